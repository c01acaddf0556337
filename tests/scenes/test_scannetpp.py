"""A scan written to the documented layout. COLMAP's own library supplies the lenses and the pose format."""

import json
import shutil

import av
import numpy as np
import pytest
import trimesh
from PIL import Image
from scipy import ndimage
from scipy.spatial.transform import Rotation

from mvstride.errors import UserError
from mvstride.scenes import load_scene
from mvstride.scenes.camera import upright_poses
from mvstride.scenes.mesh import Mesh

pycolmap = pytest.importorskip("pycolmap")

WIDTH, HEIGHT = 160, 120
FISHEYE = ("OPENCV_FISHEYE", [80, 81, 78, 61, -0.03, 0.01, -0.004, 0.001])
UNDISTORTED = ("PINHOLE", [64, 65, 80, 60])
IPHONE = ("OPENCV", [120, 121, 81, 59, 0.25, -0.1, 0.01, -0.01])
# Label, centre, size, heading in degrees, colour.
THINGS = [
    ("floor", (3, 2, 0.099), (6, 4, 0.002), 0, (90, 90, 90)),
    ("wall", (6.05, 2, 1.5), (0.1, 4, 3), 0, (200, 200, 200)),
    ("Office  Chair", (3.6, 0.9, 0.6), (0.5, 0.7, 1.0), 30, (255, 0, 0)),
    ("couch", (4.8, 2.8, 0.5), (0.9, 1.8, 0.8), -20, (0, 255, 0)),
    ("tv", (5.6, 1.2, 1.7), (0.1, 1.2, 0.7), 0, (0, 0, 255)),
    ("REMOVE", (3, 3.6, 0.2), (0.2, 0.2, 0.2), 0, (0, 0, 0)),
]
POSES = upright_poses(np.array([[1, 1.5, 1.4], [1.5, 2.5, 1.5], [2, 2, 1.2]]), np.radians([5, -15, 10]), -0.2)


def write_scans(folder):
    """Returns the mesh, labelled by index in THINGS plus one."""
    boxes, groups = [], []
    for index, (label, center, size, heading, _) in enumerate(THINGS):
        matrix = np.eye(4)
        matrix[:3, :3], matrix[:3, 3] = Rotation.from_euler("z", heading, degrees=True).as_matrix(), center
        boxes.append(trimesh.creation.box(size, matrix))
        # As in real files: a triple is an axis, and the second is the vertical one. The TV's box is tilted.
        axes = matrix[:3, [1, 2, 0]] if label != "tv" else Rotation.from_euler("x", 0.5).as_matrix()
        obb = {
            "centroid": center,
            "axesLengths": np.array(size)[[1, 2, 0]].tolist(),
            "normalizedAxes": axes.T.ravel().tolist(),
        }
        segments = [100 + index] + [102] * (label == "floor")  # The floor claims the chair's vertices too.
        groups.append(
            {"id": index + 1, "objectId": index + 1, "label": label, "segments": segments, "obb": obb}
        )
    mesh = trimesh.util.concatenate(boxes)
    folder.mkdir(parents=True)
    mesh.export(folder / "mesh_aligned_0.05.ply")
    (folder / "segments.json").write_text(
        json.dumps({"segIndices": np.repeat(np.arange(100, 106), 8).tolist()})
    )
    (folder / "segments_anno.json").write_text(json.dumps({"segGroups": groups}))
    return Mesh(mesh.triangles, np.repeat(np.arange(1, 7), 12))


def photograph(mesh, lens, pose):
    camera = pycolmap.Camera(model=lens[0], width=WIDTH, height=HEIGHT, params=lens[1])
    flat = camera.cam_from_img(np.indices((HEIGHT, WIDTH))[::-1].reshape(2, -1).T + 0.5)
    triangle, _ = mesh.cast(pose[:3, 3], np.column_stack([flat, np.ones(len(flat))]) @ pose[:3, :3].T)
    colours = np.array([(255, 255, 255)] + [thing[4] for thing in THINGS], dtype=np.uint8)
    return Image.fromarray(colours[mesh.labels[triangle]].reshape(HEIGHT, WIDTH, 3))


def write_colmap(folder, lens, names):
    model = pycolmap.Reconstruction()
    model.add_camera_with_trivial_rig(
        pycolmap.Camera(model=lens[0], width=WIDTH, height=HEIGHT, params=lens[1], camera_id=1)
    )
    for number, (name, pose) in enumerate(zip(names, POSES, strict=True), start=1):
        image = pycolmap.Image(name=name, camera_id=1, image_id=number)
        model.add_image_with_trivial_frame(image, pycolmap.Rigid3d(np.linalg.inv(pose)[:3]))
    folder.mkdir(parents=True)
    model.write_text(folder)


def write_transforms(path, lens, names):
    frames = []
    for name, pose in zip(names, POSES, strict=True):
        matrix = pose.copy()
        matrix[:3, 1:3] *= -1
        matrix = matrix[[1, 0, 2, 3]]
        matrix[2] *= -1
        frames.append({"file_path": name, "transform_matrix": matrix.tolist(), "is_bad": name == names[1]})
    keys = ("fl_x", "fl_y", "cx", "cy", "k1", "k2", "k3", "k4")
    values = dict(zip(keys, lens[1], strict=False)) | {"w": WIDTH, "h": HEIGHT, "camera_model": lens[0]}
    missing = frames[0] | {"file_path": "DSC09999.JPG"}
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(values | {"frames": frames[:2], "test_frames": [frames[2], missing]}))


@pytest.fixture
def scan(tmp_path):
    scan = tmp_path / "release" / "data" / "7b6477cb95"
    mesh = write_scans(scan / "scans")
    stills, frames = [f"DSC0000{n}.JPG" for n in range(3)], [f"frame_00000{n}.jpg" for n in (0, 2, 4)]
    write_colmap(scan / "dslr" / "colmap", FISHEYE, [f"99cb7fd2_{name}" for name in stills])
    write_colmap(scan / "iphone" / "colmap", IPHONE, [f"iphone/{name}" for name in frames])
    write_transforms(scan / "dslr" / "nerfstudio" / "transforms.json", FISHEYE, stills)
    write_transforms(scan / "dslr" / "nerfstudio" / "transforms_undistorted.json", UNDISTORTED, stills)
    for folder, lens, names in [
        ("dslr/resized_images", FISHEYE, stills),
        ("dslr/resized_undistorted_images", UNDISTORTED, stills),
        ("iphone/rgb", IPHONE, frames),
    ]:
        (scan / folder).mkdir()
        for name, pose in zip(names, POSES, strict=True):
            photograph(mesh, lens, pose).save(scan / folder / name, quality=95, subsampling=0)
    with av.open(scan / "iphone" / "rgb.mkv", "w") as video:
        stream = video.add_stream("ffv1", rate=60, width=WIDTH, height=HEIGHT, pix_fmt="bgr0")
        for pose in POSES[[0, 2, 1, 0, 2]]:
            video.mux(stream.encode(av.VideoFrame.from_image(photograph(mesh, IPHONE, pose))))
        video.mux(stream.encode())
    return scan


def imported(run, scan, *options):
    run("scannetpp", scan.parents[1], "--out", scan.parents[2] / "out", *options)
    return load_scene(scan.parents[2] / "out" / scan.name)


@pytest.mark.parametrize(
    "name",
    ["scans/mesh_aligned_0.05.ply", "dslr/colmap/images.txt", "dslr/resized_undistorted_images/DSC00000.JPG"],
)
def test_an_edited_scan_is_not_taken_for_the_imported_one(run, scan, name):
    assert imported(run, scan).model_dump() == imported(run, scan).model_dump()
    content = bytearray((scan / name).read_bytes())
    content[-5] ^= 1
    (scan / name).write_bytes(content)
    with pytest.raises(UserError, match=f"another version of .*{name}"):
        imported(run, scan)


def assert_masks_cover_their_objects(scene):
    """To within a pixel, which is what resampling and JPEG blur."""
    for view in scene.views:
        image, mask = (
            np.asarray(Image.open(scene.folder / name)).astype(int) for name in (view.image, view.mask)
        )
        for label, thing in enumerate(THINGS[2:5], start=1):
            painted, marked = np.abs(image - thing[4]).max(axis=2) < 128, mask == label
            assert not (ndimage.binary_erosion(marked) & ~painted).any()
            assert not (ndimage.binary_erosion(painted) & ~marked).any()
        assert len(view.sightings) >= 2


@pytest.mark.parametrize(
    ("camera", "removed", "views", "focal"),
    [
        ("dslr", [], [0, 2], 64),
        ("auto", ["dslr/colmap"], [0, 2], 64),
        ("dslr", ["dslr/resized_undistorted_images"], [0, 2], 80),
        ("dslr", ["dslr/nerfstudio"], [0, 1, 2], 80),
        ("iphone", [], [0, 1, 2], 136),
        ("auto", ["dslr", "iphone/rgb"], [0, 1, 2], 136),
    ],
)
def test_every_kind_of_download_gives_true_poses_and_pinhole_images(run, scan, camera, removed, views, focal):
    for folder in removed:
        shutil.rmtree(scan / folder)
    scene = imported(run, scan, "--camera", camera)
    assert np.array([view.pose for view in scene.views]) == pytest.approx(POSES[views], abs=1e-5)
    assert scene.views[0].K[0][0] == pytest.approx(focal, rel=0.02)
    assert_masks_cover_their_objects(scene)


def test_arkit_poses_serve_where_colmap_is_absent(run, scan, tmp_path):
    shutil.rmtree(scan / "iphone" / "colmap")
    mesh, entries = write_scans(tmp_path / "again"), {}
    for number, pose in zip((0, 2, 4), POSES, strict=True):
        photograph(mesh, UNDISTORTED, pose).save(
            scan / "iphone" / "rgb" / f"frame_00000{number}.jpg", quality=95, subsampling=0
        )
        intrinsic = [[64 * 12, 0, 960], [0, 65 * 12, 720], [0, 0, 1]]
        entries[f"frame_00000{number}"] = {
            "aligned_pose": pose.tolist(),
            "pose": np.eye(4).tolist(),
            "intrinsic": intrinsic,
        }
    (scan / "iphone" / "pose_intrinsic_imu.json").write_text(json.dumps(entries))
    scene = imported(run, scan, "--camera", "iphone", "--max-side", 160, "--max-views", 2)
    assert [view.K[0][0] for view in scene.views] == [64, 64]
    assert_masks_cover_their_objects(scene)


def test_objects_get_upright_boxes_and_plain_names(run, scan):
    table = scan.parents[1] / "metadata" / "semantic_benchmark" / "map_benchmark.csv"
    table.parent.mkdir(parents=True)
    table.write_text("class,semantic_map_to,instance_map_to\ncouch,sofa,sofa\ntv,,\n")
    scene = imported(run, scan)
    assert [item.category for item in scene.objects] == ["office chair", "sofa", "TV"]
    assert scene.floor_height == pytest.approx(0.1, abs=0.005)
    for item, (_, center, size, heading, _) in zip(scene.objects, THINGS[2:5], strict=True):
        assert item.front is None
        assert np.array(item.rotation)[:, 2] == pytest.approx((0, 0, 1))
        local = Rotation.from_euler("z", -heading, degrees=True).apply(item.corners - center)
        assert np.abs(local) == pytest.approx(np.tile(size, (8, 1)) / 2, abs=1e-3)


def test_poses_in_the_wrong_frame_are_an_error(run, scan):
    shutil.rmtree(scan / "dslr" / "colmap")
    path = scan / "dslr" / "nerfstudio" / "transforms_undistorted.json"
    values = json.loads(path.read_text())
    for frame in values["frames"] + values["test_frames"]:
        frame["transform_matrix"] = (POSES[0] @ np.diag([1, -1, -1, 1])).tolist()
    path.write_text(json.dumps(values))
    with pytest.raises(UserError, match="check the poses' axes"):
        imported(run, scan)


def test_a_split_chooses_scans_and_names_the_broken_ones(run, scan, tmp_path):
    for name in ("damaged", "unlisted"):
        shutil.copytree(scan, scan.with_name(name))
    (scan.with_name("damaged") / "scans" / "segments.json").write_text('{"segIndices": [1, 2]}')
    (tmp_path / "split.txt").write_text(f"damaged\r\n\r\n{scan.name}\r\nabsent\r\n", encoding="utf-8-sig")
    with pytest.raises(UserError, match=r"damaged: .*is for 2 vertices.*\n  absent: .* is missing"):
        imported(run, scan, "--split", tmp_path / "split.txt")
    assert [path.name for path in (tmp_path / "out").iterdir()] == [scan.name]
