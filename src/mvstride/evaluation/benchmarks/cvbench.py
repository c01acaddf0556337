"""CV-Bench: ((ADE20K + COCO) / 2 + Omni3D) / 2, whatever the number of questions from each source."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from mvstride.errors import UserError
from mvstride.evaluation.benchmarks import Benchmark
from mvstride.evaluation.benchmarks.tsv import table_item
from mvstride.evaluation.comparison import Comparison, Thing
from mvstride.evaluation.intervals import QuestionScore
from mvstride.evaluation.items import LETTER_INSTRUCTION, Item, Verdict
from mvstride.evaluation.points import comparing, scaled
from mvstride.evaluation.rules import BY_QUESTION, Measures, mean_over, plain
from mvstride.evaluation.sources import BenchmarkFiles, BenchmarkSource
from mvstride.records.media.loading import image_size
from mvstride.records.record import Image

HALF = {"ADE20K": "2D", "COCO": "2D", "Omni3D": "3D"}
_BOXED = re.compile(r"(?:, | or |to )the ((?:(?!the ).)+?) \(highlighted by an? \w+ box\)")


def read(source: BenchmarkSource) -> Iterator[Item]:
    items, boxes = [], []
    for row in source.rows():
        if row["source"] not in HALF:
            raise UserError(f"its source {row['source']!r} is not one of {', '.join(HALF)}")
        tags = {"task": row.get("task") or row["category"], "source": row["source"]}
        question = {"question": row["prompt"]} if "prompt" in row else {}
        items.append(table_item(source, row | question, tags, str(row.get("source_filename", ""))))
        boxes.append(_boxes(row.get("bbox")))
    # The dataset's card does not say whether a box is two corners, or a corner with a width and a height.
    # In the second form, many rows would have x2 < x1 or y2 < y1.
    are_corners = all(x2 >= x1 and y2 >= y1 for own in boxes for x1, y1, x2, y2 in own)
    for item, own in zip(items, boxes, strict=True):
        yield _located(item, own if are_corners else [[x, y, x + w, y + h] for x, y, w, h in own])


def _boxes(cell: Any) -> list[list[float]]:
    is_listed = isinstance(cell, list) and all(isinstance(box, list) and len(box) == 4 for box in cell)
    return [list(map(float, box)) for box in cell] if is_listed else []


def _located(item: Item, boxes: list[list[float]]) -> Item:
    """The file gives the boxes of options A and B, and then the anchor's, which the question names first."""
    names = _BOXED.findall(item.record.prompt[-1].text)
    if len(boxes) not in (2, 3) or len(names) != len(boxes) or sorted(names[-2:]) != sorted(item.options):
        return item
    names = [*item.options, *names[:-2]]
    image = next((part for part in item.record.media if isinstance(part, Image)), None)
    width, height = image_size(image.source) if image else (max(1, *map(max, boxes)),) * 2
    things = [
        Thing(name, scaled([(x1 + x2) / 2, (y1 + y2) / 2], width, height), scaled(box, width, height))
        for name, box in zip(names, boxes, strict=True)
        for x1, y1, x2, y2 in [box]
    ]
    a, b = things[:2]
    anchor = things[2] if len(things) == 3 else None
    return comparing(item, Comparison({"A": a, "B": b}, anchor, aspect=width / height, by_boxes=True))


def _weighted(outcomes: list[QuestionScore]) -> list[QuestionScore]:
    halved = [replace(o, tags=o.tags | {"half": HALF[o.tags["source"]]}) for o in outcomes]
    weighted = zip(outcomes, mean_over(halved, "half", "source"), strict=True)
    return [replace(outcome, weight=other.weight) for outcome, other in weighted]


def rule(verdicts: Sequence[Verdict]) -> Measures:
    unweighted = plain(verdicts)
    measures = {BY_QUESTION: unweighted["accuracy"]}
    measures |= {name: _weighted(outcomes) for name, outcomes in unweighted.items()}
    for prefix, outcomes in (("", measures["accuracy"]), ("circular ", measures["circular"])):
        for half in ("2D", "3D"):
            measures[prefix + half] = [
                outcome for outcome in outcomes if HALF[outcome.tags["source"]] == half
            ]
    return measures


def caveat(items: Sequence[Item]) -> str | None:
    absent = HALF.keys() - {item.tags["source"] for item in items}
    return (
        f"no question is from {' or '.join(sorted(absent))}, so this is a partial score" if absent else None
    )


BENCHMARK = Benchmark(
    "cvbench",
    BenchmarkFiles("nyu-visionx/CV-Bench", ("test_[23]d.parquet", "test_[23]d.jsonl"), vlmevalkit=True),
    read,
    rule,
    caveat=caveat,
    instruction=LETTER_INSTRUCTION,
    title="CV-Bench",
    metric="mean over the 2D and 3D halves",
)
