"""A small room whose truth is known, written out as ScanNet, ARKitScenes and COLMAP lay out a capture."""

import json
import struct
import zlib
from functools import cache
from io import BytesIO

import numpy as np
import pycolmap
import trimesh
from PIL import Image
from scipy.spatial.transform import Rotation

from mvstride.scenes.camera import upright_poses
from mvstride.scenes.mesh import Mesh

# Label, centre, size, heading in degrees, colour.
THINGS = [
    ("floor", (3, 2, -0.05), (8, 8, 0.1), 0, (90, 90, 90)),
    ("wall", (3, 2, 1.4), (7, 7, 3.2), 0, (200, 200, 200)),
    ("chair", (3.8, 0.9, 0.5), (0.5, 0.7, 1.0), 30, (255, 0, 0)),
    ("sofa", (4.8, 2.8, 0.4), (0.9, 1.8, 0.8), -20, (0, 255, 0)),
    ("cabinet", (5.8, 1.2, 1.7), (0.4, 1.2, 0.7), 180, (0, 0, 255)),
]
POSES = upright_poses(
    np.array([[1, 1.5, 1.4], [1.5, 2.5, 1.5], [2, 2, 1.2], [1.2, 0.6, 1.5]]),
    np.radians([5, -15, 10, 30]),
    -0.2,
)


def rigid(axes, degrees, shift=(0, 0, 0)):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_euler(axes, degrees, degrees=True).as_matrix(), shift
    return matrix


def boxes():
    return [trimesh.creation.box(size, rigid("z", heading, at)) for _, at, size, heading, _ in THINGS]


@cache
def _world():
    return Mesh(trimesh.util.concatenate(boxes()).triangles, np.repeat(np.arange(len(THINGS)), 12))


def lens(width, height, model="PINHOLE", *distortion):
    """Off centre and with oblong pixels, so that a slip in turning it shows."""
    parameters = [0.8 * width, 0.82 * width, 0.52 * width, 0.47 * height, *distortion]
    return pycolmap.Camera(model=model, width=width, height=height, params=parameters, camera_id=1)


def photograph(camera, pose, textured=False):
    """An image in which each thing has its colour, and planar depth in millimetres."""
    shape = camera.height, camera.width
    flat = camera.cam_from_img(np.indices(shape)[::-1].reshape(2, -1).T + 0.5)
    rays = np.column_stack([flat, np.ones(len(flat))]) @ pose[:3, :3].T
    triangle, depth = _world().cast(pose[:3, 3], rays)
    colours = np.array([thing[4] for thing in THINGS])[_world().labels[triangle]]
    if textured:
        cells = np.floor((pose[:3, 3] + rays * depth[:, None]) / 0.21 + 0.3).astype(int) % 40
        colours = colours / 4 + np.random.default_rng(0).random((40,) * 3)[*cells.T, None] * 190
    image = Image.fromarray(colours.astype(np.uint8).reshape(*shape, 3))
    return image, (depth * 1000).round().astype(np.uint16).reshape(shape)


def encoded(image, format, **options):
    image.save(buffer := BytesIO(), format, **options)
    return buffer.getvalue()


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def _rows(matrix):
    return "\n".join(" ".join(f"{value:f}" for value in row) for row in matrix)


def _opencv(camera):
    fx, fy, cx, cy = camera.params
    return np.array([[fx, 0, cx - 0.5, 0], [0, fy, cy - 0.5, 0], [0, 0, 1, 0], [0, 0, 0, 1]])


ALIGNMENT = rigid("z", 35, (2, -1, 0.3))


def write_scannet(scan, form, poses=POSES, size=(162, 121), labels=(), edge=None, shoot=photograph):
    """`form` is sens, python or c++. The stored world is the true one before `ALIGNMENT`."""
    back, parts = np.linalg.inv(ALIGNMENT), boxes()
    parts = [part.subdivide_to_size(edge) for part in parts] if edge else parts
    mesh = trimesh.util.concatenate(parts).apply_transform(back)
    names = [*labels, *(thing[0] for thing in THINGS[len(labels) :])]
    groups = [{"id": n, "objectId": n, "label": name, "segments": [7 * n]} for n, name in enumerate(names)]
    segments = np.repeat(7 * np.arange(len(parts)), [len(part.vertices) for part in parts])
    for suffix, content in {
        "_vh_clean_2.ply": mesh.export(file_type="ply"),
        "_vh_clean_2.0.010000.segs.json": json.dumps({"segIndices": segments.tolist()}),
        ".aggregation.json": json.dumps({"segGroups": [*groups, groups[2] | {"id": 9}]}),
        ".txt": f"axisAlignment = {' '.join(map(str, ALIGNMENT.ravel()))}\nsceneType = Lounge\n",
    }.items():
        put(scan / f"{scan.name}{suffix}", content)
    colour, ranging = lens(*size), lens(size[0] // 2, size[1] // 2)
    frames = [(back @ pose, shoot(colour, pose)[0], shoot(ranging, pose)[1]) for pose in poses]
    frames.insert(1, (np.full((4, 4), -np.inf), *frames[0][1:]))  # tracking was lost
    jpeg = cache(lambda number: encoded(images[number], "JPEG", quality=95, subsampling=0))
    packed = cache(lambda number: zlib.compress(depths[number].astype("<u2").tobytes()))
    images, depths = ({id(frame[part]): frame[part] for frame in frames} for part in (1, 2))
    if form == "sens":
        with (scan / f"{scan.name}.sens").open("wb") as file:
            file.write(struct.pack("<IQ", 4, 15) + b"StructureSensor")
            for matrix in (_opencv(colour), np.eye(4), _opencv(ranging), np.eye(4)):
                file.write(matrix.astype("<f4").tobytes())
            file.write(struct.pack("<ii", 2, 1) + struct.pack("<IIII", *size, ranging.width, ranging.height))
            file.write(struct.pack("<f", 1000) + struct.pack("<Q", len(frames)))
            for pose, image, depth in frames:
                a, b = jpeg(id(image)), packed(id(depth))
                file.write(pose.astype("<f4").tobytes() + struct.pack("<QQQQ", 0, 0, len(a), len(b)) + a + b)
            file.write(struct.pack("<Q", 0))
        return
    # The exporter shrinks the images, and writes the intrinsics of the full size.
    full, png = _opencv(lens(1296, 968)), cache(lambda n: encoded(Image.fromarray(depths[n]), "PNG"))
    if form == "python":
        put(scan / "intrinsic" / "intrinsic_color.txt", _rows(full))
    else:
        put(scan / "_info.txt", f"m_calibrationColorIntrinsic = {' '.join(map(str, full.ravel()))} \n")
    name = "{0}/{1}.{2}" if form == "python" else "frame-{1:06}.{0}.{2}"
    for number, (pose, image, depth) in enumerate(frames):
        put(scan / name.format("color", 5 * number, "jpg"), jpeg(id(image)))
        put(scan / name.format("depth", 5 * number, "png"), png(id(depth)))
        put(scan / name.format("pose", 5 * number, "txt"), _rows(pose))


def write_arkitscenes(video, raw=False, poses=POSES, size=(128, 96)):
    """The device is turned by a further right angle for each frame, and the floor is at z = -1.5."""
    folder, colour = (video, "vga_wide") if raw else (video / f"{video.name}_frames", "lowres_wide")
    camera, lines, shift = lens(*size), [], rigid("z", 0, (0, 0, -1.5))
    for number, pose in enumerate(poses):
        held, time = pose @ rigid("z", 90 * number), 99.8000004 + number / 10
        inverse = np.linalg.inv(shift @ held)
        lines.append([time, *Rotation.from_matrix(inverse[:3, :3]).as_rotvec(), *inverse[:3, 3]])
        image, depth = photograph(camera, held)
        stem, (fx, fy, cx, cy) = f"{video.name}_{time - 0.001 * (number == 0):.3f}", camera.params
        put(folder / colour / f"{stem}.png", encoded(image, "PNG"))
        put(folder / "lowres_depth" / f"{stem}.png", encoded(Image.fromarray(depth), "PNG"))
        pincam = f"{size[0]} {size[1]} {fx} {fy} {cx - 0.5} {cy - 0.5}"
        put(folder / f"{colour}_intrinsics" / f"{stem}.pincam", pincam)
    put(
        folder / "lowres_wide.traj",
        _rows([[lines[0][0] - 0.1, *lines[0][1:]], *lines, [200, *lines[-1][1:]]]),
    )
    data = [
        {
            "uid": f"uid-{label}",
            "label": label,
            "segments": {
                "obbAligned": {
                    "centroid": np.subtract(at, (0, 0, 1.5)).tolist(),
                    "axesLengths": extents,
                    "normalizedAxes": rigid("z", heading)[:3, :3].T.ravel().tolist(),
                }
            },
        }
        for label, at, extents, heading, _ in THINGS[2:]
    ]
    put(video / f"{video.name}_3dod_annotation.json", json.dumps({"skipped": False, "data": data}))


# A reconstruction's world: turned anyhow, with a quarter of a metre as its unit.
MODEL_WORLD, UNIT = rigid("xyz", (80, 20, -50), (3, 1, -2)), 0.25


def write_colmap(folder, form, poses=POSES, size=(320, 240)):
    """`form` is binary, text or nerfstudio. Image 2 is on its side, and one that has a pose has no file."""
    camera, model, frames = lens(*size, "OPENCV", 0.1, -0.03, 0.002, -0.001), pycolmap.Reconstruction(), []
    model.add_camera_with_trivial_rig(camera)
    for number, pose in enumerate([*poses, poses[0]]):
        held, name = pose @ rigid("z", 90 * (number == 2)), f"my shot {number + 8}.jpg"
        if number < len(poses):
            image, depth = _textured(camera.width, camera.height, held.tobytes())
            put(folder / "images" / name, encoded(image, "JPEG", quality=95))
            if form == "nerfstudio":
                put(folder / "depths" / f"{number}.png", encoded(Image.fromarray(depth * 4), "PNG"))
        stored = MODEL_WORLD @ held
        stored[:3, 3] /= UNIT
        entry = pycolmap.Image(name=name, camera_id=1, image_id=5000 - 2 * number)
        model.add_image_with_trivial_frame(entry, pycolmap.Rigid3d(np.linalg.inv(stored)[:3]))
        matrix = (stored @ np.diag([1, -1, -1, 1])).tolist()
        paths = {"file_path": f"images/{name}", "depth_file_path": f"depths/{number}.png"}
        frames.append(paths | {"transform_matrix": matrix})
    if form == "nerfstudio":
        values = dict(zip(("fl_x", "fl_y", "cx", "cy", "k1", "k2", "p1", "p2"), camera.params, strict=True))
        values |= {"w": size[0], "h": size[1], "camera_model": "OPENCV", "frames": frames}
        put(folder / "transforms.json", json.dumps(values, indent=1))
    else:
        (folder / "sparse" / "0").mkdir(parents=True)
        (model.write_binary if form == "binary" else model.write_text)(folder / "sparse" / "0")


@cache
def _textured(width, height, pose):
    camera = lens(width, height, "OPENCV", 0.1, -0.03, 0.002, -0.001)
    return photograph(camera, np.frombuffer(pose).reshape(4, 4), textured=True)
