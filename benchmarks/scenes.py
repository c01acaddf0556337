"""Time building, importing and loading scenes.

    python benchmarks/scenes.py [--workers N] [--infinigen SCENE]

The scan is a built-in room, cut into as many triangles and photographed at the size of a real one.
Commands are timed whole, start-up included. The last line of output is one JSON object.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from random import Random

import numpy as np
import trimesh
from PIL import Image
from scipy.spatial.transform import Rotation

from mvstride.scenes import find_scenes, load_scene
from mvstride.scenes.rooms.build import RoomSettings, capture_room
from mvstride.scenes.rooms.plain.plans import ROOM_TYPES, furnish
from mvstride.scenes.rooms.plain.shell import shell
from mvstride.scenes.rooms.shapes import triangulate

ROOMS = {
    "96x96 draft, no maps": (400, ["--size", "96x96", "--views", "8", "--draft", "--no-maps"]),
    "128x96": (100, ["--size", "128x96", "--views", "8"]),
    "640x480": (12, []),
}


def write_scan(scan: Path, views: int = 80, size: tuple[int, int] = (1920, 1440)) -> None:
    rng = Random("room 0 0")
    room = furnish(ROOM_TYPES["living room"], rng, "category")
    triangles, labels, _ = triangulate([shell(room, rng, False), *room.things])
    faces = np.arange(len(triangles) * 3).reshape(-1, 3)
    vertices, faces, parents = trimesh.remesh.subdivide_to_size(
        triangles.reshape(-1, 3), faces, 0.06, return_index=True
    )
    segments = np.zeros(len(vertices), dtype=int)
    segments[faces] = labels[parents, None]
    names = ["wall", *(thing.model.category for thing in room.things)]
    groups = [{"id": number, "label": name, "segments": [number]} for number, name in enumerate(names)]
    for folder in ("scans", "iphone/colmap", "iphone/rgb"):
        (scan / folder).mkdir(parents=True)
    trimesh.Trimesh(vertices, faces, process=False).export(scan / "scans" / "mesh_aligned_0.05.ply")
    (scan / "scans" / "segments.json").write_text(json.dumps({"segIndices": segments.tolist()}))
    (scan / "scans" / "segments_anno.json").write_text(json.dumps({"segGroups": groups}))
    capture = capture_room(
        0, 0, RoomSettings(palette="category", width=320, height=240, views=views, draft=True)
    )
    (fx, _, cx), (_, fy, cy), _ = capture.frames[0].camera.resized(*size).K
    (scan / "iphone/colmap/cameras.txt").write_text(
        f"1 OPENCV {size[0]} {size[1]} {fx} {fy} {cx} {cy} 0.001 0 0 0\n"
    )
    lines = []
    for number, (frame, image) in enumerate(zip(capture.frames, capture.images, strict=True)):
        inverse = np.linalg.inv(frame.camera.pose)
        pose = [*Rotation.from_matrix(inverse[:3, :3]).as_quat(scalar_first=True), *inverse[:3, 3]]
        lines.append(f"{number} {' '.join(map(str, pose))} 1 frame_{number:06}.jpg\n\n")
        Image.fromarray(image).resize(size).save(scan / f"iphone/rgb/frame_{number:06}.jpg")
    (scan / "iphone/colmap/images.txt").write_text("".join(lines))
    print(f"the scan has {len(faces):,} triangles")


def timed(out: Path, *arguments: object) -> dict[str, float]:
    def cpu() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start, start_cpu = time.perf_counter(), cpu()
    command = [sys.executable, "-m", "mvstride", "scenes", *map(str, arguments), "--out", str(out)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    seconds, cpu_seconds = time.perf_counter() - start, cpu() - start_cpu
    folders, start_cpu = find_scenes([out]), time.process_time()
    for folder in folders:
        load_scene(folder)
    each = {
        "seconds": seconds,
        "cpu_seconds": cpu_seconds,
        "load_cpu_ms": 1000 * (time.process_time() - start_cpu),
        "megabytes": sum(path.stat().st_size for path in out.rglob("*.*")) / 1e6,
    }
    return {key: round(value / len(folders), 3) for key, value in each.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--infinigen", type=Path, help="a rendered Infinigen scene")
    arguments = parser.parse_args()
    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        write_scan(root / "scan")
        commands = {
            f"rooms {name}": ["rooms", "--count", n, *options] for name, (n, options) in ROOMS.items()
        }
        commands["scannetpp"] = ["scannetpp", root / "scan"]
        if arguments.infinigen:
            commands["infinigen"] = ["infinigen", arguments.infinigen]
        for name, command in commands.items():
            results[name] = timed(root / "out" / name, *command, "--workers", arguments.workers)
            print(f"{name:28} each scene: {results[name]}")
    print(json.dumps(results))


if __name__ == "__main__":
    main()
