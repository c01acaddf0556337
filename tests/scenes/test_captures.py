"""The importers of ScanNet, ARKitScenes and COLMAP, on captures written to the documented layouts."""

import json
import shutil

import numpy as np
import pytest
import trimesh
from PIL import Image
from scipy import ndimage

from mvstride.errors import UserError
from mvstride.pipeline.inputs.kinds import read_input
from mvstride.scenes import find_scenes, load_scene
from mvstride.scenes.camera import Camera, intrinsics, upright_poses
from mvstride.scenes.captures.casting import cast_frame
from mvstride.scenes.captures.photos import choose_frames
from mvstride.scenes.colmap.files import read_depth
from mvstride.scenes.mesh import Mesh
from mvstride.scenes.scannet.labels import complete_categories
from tests.scenes.capture_layouts import (
    MODEL_WORLD,
    POSES,
    THINGS,
    UNIT,
    boxes,
    put,
    rigid,
    write_arkitscenes,
    write_colmap,
    write_scannet,
)


@pytest.fixture
def imported(run, tmp_path):
    def call(command, source, *options):
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        run(command, source, "--out", tmp_path / "out", *options)
        [folder] = find_scenes([tmp_path / "out"])
        return load_scene(folder)

    return call


def pixels(scene, name):
    return np.asarray(Image.open(scene.folder / name)).astype(int)


def poses_of(scene):
    return np.array([view.pose for view in scene.views])


def assert_masks_cover_their_objects(scene):
    """To within the pixels that JPEG blurs, and that an object's foot shares with the floor."""
    for view in scene.views:
        image, mask = pixels(scene, view.image), pixels(scene, view.mask)
        for label, thing in enumerate(THINGS[2:], start=1):
            painted, marked = np.abs(image - thing[4]).max(axis=2) < 100, mask == label
            assert not (ndimage.binary_erosion(marked) & ~painted).any()
            assert not (ndimage.binary_erosion(painted, iterations=2) & ~marked).any()
            if ndimage.binary_erosion(painted, iterations=2).any():
                rows, columns = np.nonzero(painted)
                box = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
                assert view.sightings[scene.objects[label - 1].id].box == pytest.approx(box, abs=3)
        assert len(view.sightings) >= 2


def assert_depth_finds_the_floor(scene, height):
    for view in scene.views:
        depth = pixels(scene, view.depth) / 1000
        bottom = np.full(view.width, view.height - 1), np.arange(view.width)
        assert np.median(Camera.of(view).unproject(*bottom, depth)[:, 2]) == pytest.approx(height, abs=0.02)


@pytest.mark.parametrize("form", ["sens", "python", "c++"])
def test_scannet_gives_aligned_poses_boxes_and_masks(imported, tmp_path, form):
    write_scannet(tmp_path / "scannet/scans/scene0007_01", form, labels=["floor", "wall", "chair", "couch"])
    put(tmp_path / "scannet/scannetv2-labels.combined.tsv", "id\traw_category\tcategory\n6\tcouch\tsofa\n")
    scene = imported("scannet", tmp_path / "scannet")
    assert poses_of(scene) == pytest.approx(POSES, abs=1e-4)
    first = scene.views[0]
    assert (first.K[0][0] / first.width, first.K[1][2] / first.height) == pytest.approx((0.8, 0.47), abs=1e-3)
    assert [item.category for item in scene.objects] == ["chair", "sofa", "cabinet"]
    assert scene.complete_categories == ["chair", "sofa"]
    assert (scene.name, scene.floor_height) == ("scene0007_01", pytest.approx(0, abs=0.051))
    for item, (_, center, size, _, _) in zip(scene.objects, THINGS[2:], strict=True):
        assert (item.center, sorted(item.size)) == (
            pytest.approx(center, abs=0.01),
            pytest.approx(sorted(size), abs=0.02),
        )
    assert_masks_cover_their_objects(scene)


@pytest.mark.parametrize("form", ["sens", "python"])
def test_a_scannet_test_scan_has_its_sensors_depth_and_no_objects(imported, tmp_path, form):
    write_scannet(scan := tmp_path / "scans_test/scene0707_00", form)
    (scan / "scene0707_00.aggregation.json").unlink()
    scene = imported("scannet", scan)
    assert (scene.objects, scene.floor_height) == ([], pytest.approx(0, abs=0.02))
    assert_depth_finds_the_floor(scene, 0)


def test_casting_only_some_rays_gives_what_all_would():
    mesh = Mesh(trimesh.util.concatenate(boxes()[2:]).triangles, np.repeat([1, 2, 3], 12))
    camera = Camera(intrinsics(320, 241, 60), POSES[0], 320, 241)
    frame, (depth, mask) = cast_frame(mesh, camera), mesh.depth_and_mask(camera)
    assert np.unique(mask).tolist() == [0, 1, 2, 3]
    assert np.array_equal(frame.mask, mask)
    np.testing.assert_allclose(frame.depth, depth, rtol=0.003)


def test_a_sens_file_that_was_cut_short_is_named(imported, tmp_path):
    write_scannet(scan := tmp_path / "scene0000_00", "sens")
    put(path := scan / "scene0000_00.sens", path.read_bytes()[:-100])
    with pytest.raises(UserError, match=r"scene0000_00\.sens: it ends early"):
        imported("scannet", scan)


def test_an_object_that_is_several_spoils_the_count_of_its_kind():
    labels = ["office chair", "stack of chairs", "benches", "bench", "table", "pillow", "TV"]
    assert complete_categories(labels) == ["TV", "table"]


@pytest.mark.parametrize("raw", [False, True])
def test_arkitscenes_frames_are_upright_however_the_device_was_held(imported, tmp_path, raw):
    write_arkitscenes(tmp_path / "data/Training/41069025", raw)
    scene = imported("arkitscenes", tmp_path / "data")
    assert poses_of(scene) == pytest.approx(rigid("z", 0, (0, 0, -1.5)) @ POSES, abs=0.01)
    assert [(view.width, view.height) for view in scene.views] == [(128, 96), (96, 128)] * 2
    assert scene.floor_height == pytest.approx(-1.5, abs=0.01)
    assert [item.front for item in scene.objects] == [None, None, (-1, 0, 0)]
    assert_masks_cover_their_objects(scene)
    assert_depth_finds_the_floor(scene, -1.5)


def test_arkitscenes_videos_are_named_by_their_visit(run, tmp_path):
    write_arkitscenes(first := tmp_path / "3dod/Training/41000001", poses=POSES[:1])
    for name in ("41000002", "41000003"):
        write_arkitscenes(first.with_name(name), poses=POSES[:1])
    with pytest.raises(UserError, match=r"3dod/metadata\.csv is missing"):
        run("arkitscenes", tmp_path / "3dod", "--out", tmp_path / "out")
    put(
        tmp_path / "3dod/metadata.csv", "video_id,visit_id\n41000001,381879.0\n41000002,381879\n41000003,NA\n"
    )
    run("arkitscenes", tmp_path / "3dod", "--out", tmp_path / "out")
    names = [folder.name for folder in find_scenes([tmp_path / "out"])]
    assert names == ["visit-381879@41000001", "visit-381879@41000002", "visit-unknown@41000003"]


def test_of_each_stretch_of_a_video_the_steadiest_level_frame_is_taken():
    headings = np.radians([0, 10, 20, 21, 22, 40, 60, 80, 81, 82, 95, 95, 95])
    poses = upright_poses(np.zeros((13, 3)), headings, 0)
    poses[10:] = poses[10:] @ rigid("z", 30)
    assert choose_frames(poses, 2, times=np.arange(13.0)) == [3, 8]
    assert choose_frames(poses, 2) == [0, 5]


UP = ",".join(map(str, MODEL_WORLD[:3, 2]))


@pytest.mark.parametrize("form", ["binary", "text", "nerfstudio"])
def test_a_reconstruction_with_its_scale_and_up_has_the_true_motion(imported, tmp_path, form):
    write_colmap(tmp_path / "flat", form)
    scene = imported("colmap", tmp_path / "flat", "--scale", UNIT, f"--up={UP}")
    poses = poses_of(scene)
    assert (scene.scale_known, scene.up_known) == (True, True)
    assert np.linalg.inv(poses[0]) @ poses == pytest.approx(np.linalg.inv(POSES[0]) @ POSES, abs=1e-4)
    assert poses[:, 2, :3] == pytest.approx(POSES[:, 2, :3], abs=1e-4)
    assert [view.width for view in scene.views] == [320, 320, 240, 320]
    assert min(scene.covisibility[0][1], scene.covisibility[2][0]) > 0.5
    if form == "nerfstudio":
        assert_depth_finds_the_floor(scene, poses[0, 2, 3] - POSES[0, 2, 3])


def test_without_them_both_are_marked_as_guesses_and_no_depth_is_kept(imported, tmp_path):
    write_colmap(tmp_path / "flat", "nerfstudio")
    scene = imported("colmap", tmp_path / "flat")
    assert (scene.scale_known, scene.up_known) == (False, False)
    assert not any(view.depth for view in scene.views)
    assert poses_of(scene)[:, 2, :3] == pytest.approx(POSES[:, 2, :3], abs=np.radians(5))


def test_poses_that_do_not_fit_the_images_are_refused(imported, tmp_path):
    write_colmap(tmp_path / "flat", "nerfstudio")
    with pytest.raises(UserError, match="is upright: check the poses' axes, and --up"):
        imported("colmap", tmp_path / "flat", f"--up={','.join(map(str, MODEL_WORLD[:3, 0]))}")
    values = json.loads((path := tmp_path / "flat/transforms.json").read_text())
    for frame in values["frames"]:
        frame["transform_matrix"] = (frame["transform_matrix"] @ np.diag([1, -1, -1, 1])).tolist()
    path.write_text(json.dumps(values))
    with pytest.raises(UserError, match="share features that agree with their poses"):
        imported("colmap", tmp_path / "flat")


def test_a_text_model_reads_the_same_after_an_editor_saved_it(imported, tmp_path):
    write_colmap(tmp_path / "flat", "text", POSES[:2])
    before = poses_of(imported("colmap", tmp_path / "flat"))
    for path in (tmp_path / "flat/sparse/0").glob("*.txt"):
        path.write_text("\r\n".join(filter(None, path.read_text().split("\n"))), encoding="utf-8-sig")
    assert poses_of(imported("colmap", tmp_path / "flat")) == pytest.approx(before)


def test_reduced_copies_of_the_images_get_reduced_intrinsics(imported, tmp_path):
    write_colmap(flat := tmp_path / "flat", "nerfstudio", POSES[:1])
    full = np.array(imported("colmap", flat).views[0].K)
    [path] = (flat / "images").rename(flat / "images_2").iterdir()
    Image.open(path).reduce(2).save(path)
    view = imported("colmap", flat).views[0]
    assert (view.width, np.array(view.K)[:2]) == (160, pytest.approx(full[:2] / 2, rel=0.01))


def test_two_models_of_a_folder_are_one_room_and_share_no_scale(run, tmp_path):
    write_colmap(flat := tmp_path / "flat", "binary", POSES[:1])
    shutil.copytree(flat / "sparse/0", flat / "sparse/1")
    with pytest.raises(UserError, match="one at a time"):
        run("colmap", flat, "--out", tmp_path / "out", "--scale", 2)
    run("colmap", flat / "sparse/1", "--out", tmp_path / "out", "--scale", 2)
    run("colmap", flat / "sparse/0", "--out", tmp_path / "out")
    scenes = map(load_scene, find_scenes([tmp_path / "out"]))
    assert [(scene.name, scene.scale_known) for scene in scenes] == [("flat", False), ("flat@1", True)]


def test_a_binary_model_that_was_cut_short_is_named(imported, tmp_path):
    write_colmap(tmp_path / "flat", "binary", POSES[:2])
    put(path := tmp_path / "flat/sparse/0/images.bin", path.read_bytes()[:60])
    with pytest.raises(UserError, match=r"images\.bin is damaged or cut short"):
        imported("colmap", tmp_path / "flat")


def test_colmaps_depth_maps_are_read_row_by_row(tmp_path):
    put(tmp_path / "a.bin", b"3&2&1&" + np.arange(6, dtype="<f4").tobytes())
    assert read_depth(tmp_path / "a.bin").tolist() == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize(
    ("make", "write", "edited"),
    [
        ("scannet", lambda scan: write_scannet(scan, "sens"), "41069025.txt"),
        ("arkitscenes", write_arkitscenes, "41069025_frames/lowres_wide.traj"),
        ("colmap", lambda scan: write_colmap(scan, "text", POSES[:2]), "sparse/0/cameras.txt"),
    ],
)
def test_a_pipeline_imports_captures_and_knows_them_by_their_content(tmp_path, make, write, edited):
    write(scan := tmp_path / "here/41069025")

    def wanted():
        return read_input({"make": make, "source": str(scan), "max_views": 2}, "inputs")

    key = wanted().provenance(tmp_path).key
    wanted().write(tmp_path / "made")
    assert [len(load_scene(folder).views) for folder in find_scenes([tmp_path / "made"])] == [2]
    scan = scan.parent.rename(tmp_path / "there") / scan.name
    assert wanted().provenance(tmp_path).key == key
    put(scan / edited, (scan / edited).read_text() + "\n")
    assert wanted().provenance(tmp_path).key != key
