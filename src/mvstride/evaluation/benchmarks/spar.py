"""SPAR-Bench: the mean of its 20 tasks. Nine ask for numbers, which earn their mean relative accuracy."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean

from mvstride.errors import UserError
from mvstride.evaluation.benchmarks import Benchmark
from mvstride.evaluation.items import (
    LETTER_INSTRUCTION,
    PHRASE_INSTRUCTION,
    Item,
    Verdict,
    multiple_choice,
    open_question,
)
from mvstride.evaluation.rules import Measures, graded, graded_estimate, of_tasks, task_mean
from mvstride.evaluation.sources import BenchmarkFiles, BenchmarkSource
from mvstride.records.answers.estimates import TOLERANCE, mean_relative_accuracy
from mvstride.records.answers.explanations import why_unread
from mvstride.records.answers.grader import final_texts

VIEW_CHANGE = "view_change_infer"
LEVELS = {
    "Low": r"(?:depth|distance)_prediction_o[co](?:_mv)?",
    "Middle": f"position_matching|camera_motion_infer|{VIEW_CHANGE}",
    "High": r"(?:distance_infer_center|obj_spatial_relation|spatial_imagination)_o[co](?:_mv)?",
}
AXES = (
    ("move_right", "move_left"),
    ("move_up", "move_down"),
    ("move_forward", "move_backward"),
    ("rotate_right", "rotate_left"),
    ("rotate_up", "rotate_down"),
)
COORDINATES = "Box coordinates run from 0 to 1000, from the image's top left corner."
"""What the makers' note on the two Middle choice tasks says, in our words."""

_MOTION = re.compile(r"((?:move|rotate)_[a-z]+)[\"'*]{0,2} ?: ?([-+]?\d{1,9}(?:\.\d{1,30})?)")


def _motion(text: str) -> list[float] | None:
    """The signed amount on each axis, where an absent direction is 0. None without one amount for each."""
    stated = {(name, float(amount)) for name, amount in _MOTION.findall(text.lower())}
    if not stated or len(amounts := dict(stated)) < len(stated):
        return None
    return [amounts.get(ahead, 0) - amounts.get(back, 0) for ahead, back in AXES]


def read(source: BenchmarkSource) -> Iterator[Item]:
    for row in source.rows():
        task, question, answer = row["task"], row["question"], row["answer"]
        if not (level := next((name for name, tasks in LEVELS.items() if re.fullmatch(tasks, task)), None)):
            raise UserError(f"its task {task!r} is not one of SPAR-Bench's")
        id, images = source.id(row.get("id", row.get("index"))), source.images(row, "image")
        tags = {"task": task, "level": level}
        if task == VIEW_CHANGE:
            if _motion(answer) is None:
                raise UserError(f"its answer {answer!r} is not a motion such as 'move_right:0.4,rotate_up:5'")
            yield replace(open_question(id, images, question, answer, tags), instruction="")
        elif level == "Low":
            item = open_question(id, images, question, float(answer), tags)
            yield replace(item, instruction=PHRASE_INSTRUCTION)
        else:
            item = multiple_choice(id, images, question, [], answer, tags)
            instruction = f"{COORDINATES}\n{LETTER_INSTRUCTION}" if level == "Middle" else None
            yield replace(item, instruction=instruction)


def _graded_motion(item: Item, response: str, finished: bool, *, as_makers: bool) -> Verdict:
    """The makers' scorer divides each axis's error by the prediction, and VLMEvalKit's by the truth."""
    stated, true = _motion("\n".join(final_texts(response, finished))), _motion(str(item.record.solution))
    if stated is None or true is None:
        return Verdict(item, response, None, finished, 0.0, why_unread(response, finished), TOLERANCE)
    credits = list(map(mean_relative_accuracy, *((true, stated) if as_makers else (stated, true))))
    credit = fmean(credits)
    why = f"its five axes earn {', '.join(f'{each:g}' for each in credits)}"
    return Verdict(item, response, credit == 1, finished, credit, why * (credit < 1), TOLERANCE)


def grader(item: Item, response: str, finished: bool) -> Verdict:
    if item.tags["task"] == VIEW_CHANGE:
        return _graded_motion(item, response, finished, as_makers=True)
    return (
        graded(item, response, finished) if item.options else graded_estimate(item, response, finished, "m")
    )


def rule(verdicts: Sequence[Verdict]) -> Measures:
    by_truth = [
        _graded_motion(v.item, v.response, v.finished, as_makers=False)
        if v.item.tags["task"] == VIEW_CHANGE
        else v
        for v in verdicts
    ]
    other = task_mean(by_truth, "task")["accuracy"]
    return task_mean(verdicts, "task") | {"with view change relative to the truth": other}


BENCHMARK = Benchmark(
    "spar",
    BenchmarkFiles("jasonzhango/SPAR-Bench", ("data/test-*.parquet", "test-*.parquet"), vlmevalkit=True),
    read,
    rule,
    caveat=of_tasks(20),
    instruction=LETTER_INSTRUCTION,
    title="SPAR-Bench",
    metric="mean over tasks of accuracy and mean relative accuracy",
    grader=grader,
    weighted_categories=True,
)
