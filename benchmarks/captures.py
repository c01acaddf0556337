"""Time the importers of real captures, on synthetic ones with a real one's length and image size.

    python -m benchmarks.captures [--keep DIR] [NAME...]

A few pictures repeat throughout each capture. Commands are timed whole, start-up included, with one worker.
The last line of output is one JSON object.
"""

import argparse
import json
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.scenes import timed
from tests.scenes import capture_layouts as layouts


def _poses(count: int) -> np.ndarray:
    return layouts.POSES[np.arange(count) % len(layouts.POSES)]


@cache
def _noisy(width: int, height: int, pose: bytes) -> tuple[Any, np.ndarray]:
    """Noise makes the depth compress as badly as a sensor's."""
    image, depth = layouts.photograph(layouts.lens(width, height), np.frombuffer(pose).reshape(4, 4), True)
    return image, depth + np.random.default_rng(0).integers(0, 8, depth.shape, np.uint16)


def _scannet(scan: Path, form: str, frames: int) -> None:
    def shoot(camera: Any, pose: np.ndarray) -> tuple[Any, np.ndarray]:
        return _noisy(camera.width, camera.height, pose.tobytes())

    layouts.write_scannet(scan, form, _poses(frames), (1296, 968), edge=0.15, shoot=shoot)


def _arkitscenes(video: Path) -> None:
    """Two minutes in the raw layout: colour at 30 Hz, depth at 60 Hz and poses at 10 Hz. It has 33 boxes."""
    layouts.write_arkitscenes(video, raw=True, size=(640, 480))
    poses = np.loadtxt(video / "lowres_wide.traj")[1:5]
    np.savetxt(video / "lowres_wide.traj", [[200 + n / 10, *poses[n % 4, 1:]] for n in range(1200)])
    for name, rate in (("vga_wide", 30), ("vga_wide_intrinsics", 30), ("lowres_depth", 60)):
        files = sorted((video / name).iterdir(), key=lambda path: float(path.stem.rpartition("_")[2]))
        for n in range(120 * rate):
            source = files[n * 10 // rate % 4]
            source.with_stem(f"{video.name}_{200 + n / rate:.3f}").hardlink_to(source)
    stored = json.loads((path := video / f"{video.name}_3dod_annotation.json").read_text())
    stored["data"] = [box | {"uid": f"{box['uid']}-{n}"} for box in stored["data"] for n in range(11)]
    path.write_text(json.dumps(stored))


CAPTURES = {
    "sens": ("scannet", lambda scan: _scannet(scan, "sens", 2000)),
    "exported": ("scannet", lambda scan: _scannet(scan, "python", 2000)),
    "arkitscenes": ("arkitscenes", _arkitscenes),
    "colmap": ("colmap", lambda folder: layouts.write_colmap(folder, "binary", _poses(300), (1920, 1080))),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(CAPTURES), help=", ".join(CAPTURES))
    parser.add_argument("--keep", type=Path, help="write the captures here, or use those that are here")
    arguments, results = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.names:
            (command, write), source = CAPTURES[name], (arguments.keep or Path(scratch)) / name / "41000001"
            if not source.exists():
                write(source)
            results[name] = timed(Path(scratch, "out", name), command, source, "--workers", 1)
            print(f"{name:12} {results[name]}", flush=True)
    print(json.dumps(results))


if __name__ == "__main__":
    main()
