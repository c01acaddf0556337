"""Time `mvstride geoug data` at two sizes, and see what guessers with no image score on its benchmark.

    python benchmarks/geoug_data.py [--scenes DIR] [--count 1000] [--workers 1] [--set KEY=VALUE ...]

Without --scenes, rooms are built first, which is not timed.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from mvstride.scenes import find_scenes

MVSTRIDE = [sys.executable, "-m", "mvstride"]
ROOMS = "scenes rooms --size 96x96 --views 8 --field-of-view 75 --draft --figure --small-moves 4"


def read(*paths: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for path in paths for line in path.read_bytes().splitlines()]


def run(scenes: list[Path], out: Path, options: list[str]) -> None:
    """Print one row: the peak memory is that of the largest process."""
    start = time.perf_counter()
    command = [*MVSTRIDE, "geoug", "data", *map(str, scenes), "--out", str(out), *options]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    wall = time.perf_counter() - start
    if status:
        raise SystemExit("mvstride geoug data failed")
    lines = {path.stem: path.read_bytes().count(b"\n") for path in out.glob("*.jsonl")}
    training, test = sum(lines[f"stage{n}"] for n in (1, 2, 3)), lines["test"]
    counts = len(scenes), sum(lines.values()) - training - test, training, test
    figures = wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    print("".join(f"{n:11,}" for n in counts) + "".join(f"{x:11.1f}" for x in figures), flush=True)


def features(row: dict[str, Any], kinds: dict[str, int] | None) -> list[float]:
    """The points; with `kinds`, also the boxes and what the things are."""
    comparison = row["meta"]["comparison"]
    a, b, *_ = things = comparison["things"] + [comparison["anchor"]] * bool(comparison["anchor"])
    reach = [math.dist(thing["point"], things[-1]["point"]) + 1 for thing in (a, b)]
    found = [a["point"][1] - b["point"][1], reach[0] / reach[1], *(x for t in things for x in t["point"])]
    if kinds is None:
        return found
    names = [kinds.setdefault(id.rpartition("-")[0], len(kinds)) for id in row["meta"]["objects"]]
    return [*names[:2], *found, *(x for thing in things for x in thing["box"])]


def guess(folder: Path) -> None:
    """Boosted trees, fitted to the training files, say which thing of a test question is the closer."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    sets = read(*folder.glob("stage?.jsonl")), read(folder / "test.jsonl")
    for task in ("depth", "distance"):
        train, test = ([row for row in rows if row["meta"]["task"] == task] for rows in sets)
        labels = [
            [row["meta"]["metres"][0] < row["meta"]["metres"][1] for row in rows] for rows in (train, test)
        ]
        for name, kinds in (("points", None), ("points, boxes and kinds", {})):
            trees = HistGradientBoostingClassifier(
                categorical_features=None if kinds is None else [0, 1], random_state=0
            ).fit(np.array([features(row, kinds) for row in train]), labels[0])
            right = trees.score(np.array([features(row, kinds) for row in test]), labels[1])
            print(f"{task}, from {name}: {right:.1%} of {len(test):,}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=Path)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--workers", default="1")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    options = ["--workers", arguments.workers, *(f"--set={change}" for change in arguments.set)]
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if arguments.scenes is None:
            arguments.scenes = scratch / "rooms"
            rooms = [*ROOMS.split(), "--count", str(arguments.count), "--out", str(arguments.scenes)]
            subprocess.run([*MVSTRIDE, *rooms], check=True)
        scenes = find_scenes([arguments.scenes])[: arguments.count]
        titles = "scenes", "generation", "training", "test", "wall s", "CPU s", "peak MiB"
        print("".join(f"{title:>11}" for title in titles))
        run(scenes[: max(len(scenes) // 10, 1)], scratch / "few", options)
        run(scenes, scratch / "all", options)
        guess(scratch / "all")


if __name__ == "__main__":
    main()
