"""VSI-Bench: the mean of eight tasks. Four ask for numbers, which earn their mean relative accuracy."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from mvstride.errors import UserError
from mvstride.evaluation.benchmarks import Benchmark
from mvstride.evaluation.items import (
    LETTER_INSTRUCTION,
    PHRASE_INSTRUCTION,
    Item,
    Verdict,
    listed_options,
    multiple_choice,
    open_question,
)
from mvstride.evaluation.rules import Measures, graded, graded_estimate, mean_over, of_tasks, task_mean
from mvstride.evaluation.sources import BenchmarkFiles, BenchmarkSource
from mvstride.records.formats.options import listing

UNITS = {
    "object_counting": "",
    "object_abs_distance": "m",
    "object_size_estimation": "cm",
    "room_size_estimation": "m²",
}
TASKS = (*UNITS, "object_rel_distance", "object_rel_direction", "route_planning", "obj_appearance_order")
PRUNED_IDS = ("pruned_ids.txt", "removed_ids.txt")
"""Either file lists the questions that the debiased subset leaves out."""


def _in_makers_columns(row: dict[str, Any]) -> dict[str, Any]:
    """Video-R1 and Spatial-MLLM ship the questions under other names."""
    if "problem" not in row:
        return row
    video = PurePosixPath(row["path"])
    return row | {
        "id": row["problem_id"],
        "question": row["problem"],
        "question_type": row["original_question_type"],
        "ground_truth": re.sub(r"</?answer>", "", row["solution"]),
        "dataset": video.parent.name,
        "scene_name": video.stem,
    }


def _item(source: BenchmarkSource, row: dict[str, Any]) -> Item:
    kind, answer = row["question_type"], row["ground_truth"]
    if (task := re.sub(r"_(?:easy|medium|hard)$", "", kind)) not in TASKS:
        raise UserError(f"its question_type {kind!r} is not one of VSI-Bench's")
    id, scene = source.id(row["id"]), f"{row['dataset']}/{row['scene_name']}"
    video, tags = source.video(f"{scene}.mp4"), {"task": task, "type": kind}
    question = f"These are frames of a video.\n{row['question'].strip()}"
    if task in UNITS:
        if not float(answer) > 0:
            raise UserError(f"its ground_truth {answer!r} is not a positive number")
        item = open_question(id, video, question, answer, tags, cluster=scene)
        return replace(item, instruction=PHRASE_INSTRUCTION)
    options = listed_options({"options": row["options"]})
    question += f"\nOptions:{listing(options)}"
    return multiple_choice(id, video, question, options, answer, tags, cluster=scene)


def read(source: BenchmarkSource) -> Iterator[Item]:
    """Where the copy tells, an item's `meta.pruned` says whether the debiased subset leaves it out."""
    lists = [path for name in PRUNED_IDS if (path := source.files[0].with_name(name)).exists()]
    pruned = set(lists[0].read_text(encoding="utf-8-sig").split()) if lists else None
    for row in map(_in_makers_columns, source.rows()):
        item = _item(source, row)
        item.record.columns["scene_name"] = row["scene_name"]  # for the check of leaks into training data
        if "pruned" in row:
            item.record.meta["pruned"] = str(row["pruned"]).lower() in ("true", "1")
        elif pruned is not None:
            item.record.meta["pruned"] = item.id in pruned
        yield item


def grader(item: Item, response: str, finished: bool) -> Verdict:
    if item.options:
        return graded(item, response, finished)
    return graded_estimate(item, response, finished, UNITS[item.tags["task"]])


def rule(verdicts: Sequence[Verdict]) -> Measures:
    """The three difficulties of relative direction count alike within their task."""
    measures = task_mean(verdicts, "task", "type")
    kept = {verdict.item.id for verdict in verdicts if verdict.item.record.meta.get("pruned") is False}
    debiased = [outcome for outcome in measures["accuracy"] if outcome.id in kept]
    if len(debiased) < len(measures["accuracy"]):
        measures["debiased"] = mean_over(debiased, "task", "type")
    return measures


BENCHMARK = Benchmark(
    "vsi",
    BenchmarkFiles(
        "nyu-visionx/VSI-Bench",
        ("test.jsonl", "test-*.parquet"),
        ("arkitscenes.zip", "scannet.zip", "scannetpp.zip"),
        companions=PRUNED_IDS[:1],
    ),
    read,
    rule,
    caveat=of_tasks(8),
    instruction=LETTER_INSTRUCTION,
    title="VSI-Bench",
    metric="mean over tasks of accuracy and mean relative accuracy",
    grader=grader,
    weighted_categories=True,
)
