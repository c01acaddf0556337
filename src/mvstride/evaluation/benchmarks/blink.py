"""BLINK's validation split: the mean of its 14 tasks. A question's task is part of its id."""

import re
from collections.abc import Iterator
from typing import Any

from mvstride.errors import UserError
from mvstride.evaluation.benchmarks import Benchmark
from mvstride.evaluation.benchmarks.tsv import table_item
from mvstride.evaluation.items import Item
from mvstride.evaluation.rules import of_tasks, task_mean
from mvstride.evaluation.sources import BenchmarkFiles, BenchmarkSource

OPTION_COUNTS = {
    **dict.fromkeys(("Art_Style", "Jigsaw", "Multi-view_Reasoning", "Object_Localization"), 2),
    **dict.fromkeys(("Relative_Depth", "Spatial_Relation", "Visual_Similarity"), 2),
    "Relative_Reflectance": 3,
    **dict.fromkeys(("Counting", "Forensic_Detection", "IQ_Test", "Functional_Correspondence"), 4),
    **dict.fromkeys(("Semantic_Correspondence", "Visual_Correspondence"), 4),
}
_ID = re.compile(r"(?:val|test)_(.+)_\d+")


def _from_answer_key(key: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The makers' val_answers.json maps ids to letters. It has no questions, so only letters can be read."""
    for id, answer in key.items():
        letters = "ABCD"[: OPTION_COUNTS[_ID.sub(r"\1", id)]]
        yield {"idx": id, "question": " or ".join(letters), "answer": answer}


def read(source: BenchmarkSource) -> Iterator[Item]:
    for found in source.rows():
        for row in _from_answer_key(found) if all(map(_ID.fullmatch, found)) else [found]:
            if row["answer"] == "hidden":
                raise UserError("the answers of BLINK's test split are withheld; name its val split")
            id = _ID.fullmatch(str(row.get("idx", row.get("index"))))
            if images := [row[name] for name in ("image_1", "image_2", "image_3", "image_4") if name in row]:
                row["images"] = images
            question = row.get("prompt", row["question"])
            yield table_item(source, row | {"question": question}, {"task": id[1] if id else row["category"]})


BENCHMARK = Benchmark(
    "blink",
    BenchmarkFiles("BLINK-Benchmark/BLINK", ("*/val-*.parquet", "val-*.parquet"), vlmevalkit=True),
    read,
    lambda verdicts: task_mean(verdicts, "task"),
    caveat=of_tasks(14),
    instruction="",
    title="BLINK",
    metric="mean over tasks",
)
