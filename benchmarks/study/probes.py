"""Why a type stays at chance: its labels, its pictures or the model.

Boosted trees are asked only for an answer's side: left or right, up or down. If they get it from the true
poses, the labels are consistent. If they get it from the pixels, the pictures carry it.
"""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
from PIL import Image
from sklearn.ensemble import HistGradientBoostingClassifier

from benchmarks.study.results import PROBES
from mvstride.evaluation.intervals import QuestionScore, accuracy
from mvstride.inference.journal import read_whole_lines, write_json
from mvstride.pipeline.plan import Plan
from mvstride.scenes import load_scene

TASKS = ("camera_tilt", "tilt_change", "object_bearing", "camera_turn")
MOST_RECORDS = 15_000
SIDE, STRIPS = 64, 8

Row = dict[str, Any]
_scene = cache(load_scene)


def side(text: str) -> str | None:
    found = re.search(r"° (?:to the )?(left|right|up|down)", text)
    return found and found[1]


def _rows(path: Path) -> dict[str, list[Row]]:
    """By task, those whose answer has a side."""
    found = defaultdict(list)
    with path.open(encoding="utf-8") as lines:
        for row in map(json.loads, lines):
            task = row["meta"]["task"]
            if task in TASKS and side(row["solution"]) and len(found[task]) < MOST_RECORDS:
                found[task].append(row | {"folder": path.parent.resolve() / row["meta"]["folder"]})
    return found


def _geometry(row: Row) -> np.ndarray:
    """From scene.json alone: the world's up, the last image's axis and the object, in camera 1."""
    scene = _scene(row["folder"])
    first, last = (scene.views[row["meta"]["views"][end]].pose for end in (0, -1))
    offsets = [np.array(scene.by_id[name].center) - first[:3, 3] for name in row["meta"]["objects"]]
    return np.r_[
        (np.array([(0, 0, 1), last[:3, 2], *offsets]) @ first[:3, :3]).ravel(), last[2, 2] - first[2, 2]
    ]


@cache
def _looks(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """A picture's colours in an 8 x 2 grid, and for each upright strip how much of each colour it has."""
    image = Image.open(path).convert("RGB").resize((SIDE, SIDE))
    hue, saturation, value = np.asarray(image.convert("HSV")).astype(int).transpose(2, 0, 1)
    colours = np.where(
        saturation < 25, 48 + value // 64, hue // 22 * 4 + (saturation > 100) * 2 + (value > 140)
    )
    strips = [np.bincount(strip.ravel(), minlength=52) for strip in np.hsplit(colours, STRIPS)]
    return np.asarray(image.resize((2, 8), Image.Resampling.BOX), float).ravel(), np.array(strips, float)


def _pixels(row: Row, shown: Row) -> np.ndarray:
    """What `row`'s question names, with the pictures of `shown`."""
    scene = _scene(shown["folder"])
    grids, strips = zip(
        *(_looks(scene.folder / scene.views[v].image) for v in shown["meta"]["views"]), strict=True
    )
    across = np.linspace(-1, 1, STRIPS)
    places = [across @ strip / (strip.sum(0) + 1) for strip in strips]  # where each colour lies
    features = [*grids, *places]
    if len(strips) == 2:
        shared = np.sqrt(np.minimum(*(strip.sum(0) for strip in strips)))
        shifts = (places[1] - places[0]) * shared
        first, second = (strip / (strip.sum(0) + 8) for strip in strips)
        matches = [np.trace(first @ second.T, offset) for offset in range(1 - STRIPS, STRIPS)]
        features += [grids[1] - grids[0], np.r_[shifts.sum(), matches]]
    question = row["messages"][0]["content"]
    kinds = [_scene(row["folder"]).by_id[name].category for name in row["meta"]["objects"]]
    ordinal = ("rightmost" in question) - ("leftmost" in question)
    return np.concatenate([[crc32("".join(kinds).encode()) % 251, ordinal], *features])


def _score(rows: Sequence[Row], answers: Sequence[str | None]) -> dict[str, Any]:
    outcomes = [
        QuestionScore(row["id"], bool(answer == side(row["solution"])), cluster=row["meta"]["scene"])
        for row, answer in zip(rows, answers, strict=True)
    ]
    return asdict(accuracy(outcomes))


def run_probes(plan: Plan) -> None:
    """Probes learn from the run's training data, and are scored beside its model on unseen rooms."""
    inputs = plan.run / "inputs"
    training, held_out = _rows(inputs / "generated/stage1.jsonl"), _rows(inputs / "held_out/test.jsonl")
    predictions = read_whole_lines(plan.run / "sft/eval/records/predictions.jsonl")
    replies = {line["id"]: line["response"] for line in predictions}
    found = {}
    for task in TASKS:
        rows, tests = training[task], held_out[task]
        labels = [side(row["solution"]) for row in rows]
        poses = HistGradientBoostingClassifier(max_iter=30, random_state=0).fit(
            list(map(_geometry, rows)), labels
        )
        pixels = HistGradientBoostingClassifier(max_iter=200, categorical_features=[0], random_state=0)
        pixels.fit(np.array(list(map(_pixels, rows, rows))), labels)
        strangers = [*tests[len(tests) // 2 :], *tests[: len(tests) // 2]]
        answers = {
            "true geometry": poses.predict(list(map(_geometry, tests))),
            "pixels": pixels.predict(np.array(list(map(_pixels, tests, tests)))),
            "another room's pixels": pixels.predict(np.array(list(map(_pixels, tests, strangers)))),
            "model": [side(replies[row["id"]]) for row in tests],
        }
        found[task] = {name: _score(tests, given) for name, given in answers.items()}
    write_json(plan.run / PROBES, found)
