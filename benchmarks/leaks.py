"""How often the leak check misses a copy or matches a distinct picture, and how fast it is.

    python benchmarks/leaks.py [--rooms DIR] [--photos FOLDER ...]

Without --rooms, 1,200 small rooms are built first.
"""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from mvstride.processes import Workers
from mvstride.records import RecordTable, load_records
from mvstride.records.leaks.overlap import NONE, find_overlap
from mvstride.records.leaks.picture_matching import near_hashes
from mvstride.scenes.rooms import RoomSettings, build_rooms

SMALL_ROOMS = RoomSettings(
    palette="category", width=96, height=96, views=8, field_of_view=75, draft=True, maps=False
)
COPIES = {  # suffix, scale, options
    "PNG saved again": (".png", 1, {"compress_level": 1}),
    "JPEG, quality 75": (".jpg", 1, {"quality": 75}),
    "JPEG, quality 30": (".jpg", 1, {"quality": 30}),
    "WebP": (".webp", 1, {}),
    "half size, JPEG": (".jpg", 0.5, {}),
    "double size, JPEG": (".jpg", 2, {}),
}


def table(pictures: list[Path], scratch: Path) -> RecordTable:
    path = Path(tempfile.mkdtemp(dir=scratch), "rows.jsonl")
    rows = ({"query": "Where?", "response": "Here.", "images": [str(picture)]} for picture in pictures)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return load_records(path, purpose="eval", workers=1)


def matched(train: RecordTable, held_out: RecordTable) -> int:
    with Workers(1) as workers:
        return int((find_overlap(train, held_out, workers)[1] != NONE).sum())


def misses(name: str, originals: list[Path], scratch: Path) -> None:
    held_out = table(originals, scratch)
    for kind, (suffix, scale, options) in COPIES.items():
        folder = Path(tempfile.mkdtemp(dir=scratch))
        copies = [folder / f"{number}{suffix}" for number in range(len(originals))]
        for original, copy in zip(originals, copies, strict=True):
            picture = Image.open(original).convert("RGB")
            picture.resize([round(scale * side) for side in picture.size]).save(copy, **options)
        missed = len(copies) - matched(table(copies, scratch), held_out)
        print(f"{name}, {kind}: {missed} of {len(copies):,} copies missed", flush=True)


def false_matches(rooms: list[list[Path]], scratch: Path) -> None:
    halves = [table([view for room in rooms[side::2] for view in room], scratch) for side in (0, 1)]
    for state in ("first", "again"):
        start = time.process_time()
        count = matched(*halves)
        seconds, sizes = time.process_time() - start, " x ".join(f"{len(half):,}" for half in halves)
        print(
            f"distinct rooms, {sizes} pictures, {state}: {count} matched, {seconds:.2f} s of CPU", flush=True
        )


def search_speed() -> None:
    many, few = (np.random.default_rng(n).integers(1, 2**64, n, np.uint64) for n in (1_000_000, 30_000))
    start = time.process_time()
    list(near_hashes(many, few))
    print(f"searching 1,000,000 random hashes for 30,000: {time.process_time() - start:.1f} s of CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rooms", type=Path)
    parser.add_argument("--photos", type=Path, nargs="*", default=[])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ["MVSTRIDE_CACHE"] = str(scratch / "cache")
        if not arguments.rooms:
            build_rooms(scratch / "rooms", 1200, 3, SMALL_ROOMS)
        folders = sorted((arguments.rooms or scratch / "rooms").absolute().glob("room-*"))
        rooms = [sorted(folder.glob("view-*")) for folder in folders]
        false_matches(rooms, scratch)
        misses("rooms", [views[0] for views in rooms], scratch)
        if photos := [path.absolute() for folder in arguments.photos for path in sorted(folder.iterdir())]:
            misses("photos", photos, scratch)
    search_speed()


if __name__ == "__main__":
    main()
