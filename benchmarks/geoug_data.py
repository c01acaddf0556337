"""Time `mvstride geoug data` at two sizes, and see what baselines with no image score on its benchmark.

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
ROOMS = (
    "scenes rooms --palette category --size 96x96 --views 8 --field-of-view 75 --draft "
    "--figure --small-moves 4 --seed 3"
)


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


def features(row: dict[str, Any], order: int, kinds: list[str]) -> list[float]:
    """The points, and whatever the text says of boxes and kinds. An `order` of -1 swaps A and B."""
    comparison, objects = row["meta"]["comparison"], row["meta"]["objects"]
    a, b, *_ = things = comparison["things"][::order] + [comparison["anchor"]] * bool(comparison["anchor"])
    reach = [math.dist(thing["point"], things[-1]["point"]) + 1 for thing in (a, b)]
    found = [(a["point"][1] - b["point"][1]) / 100, math.log(reach[0] / reach[1])]
    for thing, id in zip(things, objects[:2][::order] + objects[2:], strict=True):
        box = thing["box"]
        boxed = [*(x / 300 - 1.6 for x in box), *(math.log(box[i + 2] - box[i] + 1) - 5 for i in (0, 1))]
        found += [x / 300 - 1.6 for x in thing["point"]]
        found += boxed if row["meta"]["reference"] == "box" else [0] * len(boxed)
        found += [says_kinds(row) and kind == kind_of(id) for kind in kinds]
    return found


def says_kinds(row: dict[str, Any]) -> bool:
    first = row["meta"]["comparison"]["things"][0]
    return first["name"] in first["option"]


def kind_of(id: str) -> str:
    return id.rpartition("-")[0]


def examples(rows: list[dict[str, Any]], kinds: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each question in both orders of its options, and whether the first thing is the closer."""
    orders = [(row, order) for row in rows for order in (1, -1)]
    labels = [np.less(*row["meta"]["metres"][::order]) for row, order in orders]
    return np.array([features(row, order, kinds) for row, order in orders], np.float32), np.array(labels)


def guess(folder: Path) -> None:
    """Blind baselines, fitted to the training files, say which thing of a test question is closer."""
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.neural_network import MLPClassifier

    baselines = {
        "boosted trees": HistGradientBoostingClassifier(random_state=0),
        "a network": MLPClassifier((128, 64), early_stopping=True, n_iter_no_change=5, random_state=0),
    }
    sets = read(*sorted(folder.glob("stage?.jsonl"))), read(folder / "test.jsonl")
    kinds = sorted({kind_of(id) for row in filter(says_kinds, sets[0]) for id in row["meta"]["objects"]})
    for task in ("depth", "distance"):
        train, test = ([row for row in rows if row["meta"]["task"] == task] for rows in sets)
        known, asked = examples(train, kinds), examples(test, kinds)
        for name, baseline in baselines.items():
            right = baseline.fit(*known).score(*asked)
            print(f"{task}, {name}: {right:.1%} of {len(test):,}", flush=True)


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
