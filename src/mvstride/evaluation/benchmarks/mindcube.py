"""MindCube: plain accuracy without the translation setting. A question's setting is part of its id."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from mvstride.evaluation.benchmarks import Benchmark
from mvstride.evaluation.benchmarks.tsv import table_item
from mvstride.evaluation.items import Item, Verdict
from mvstride.evaluation.rules import Measures, plain
from mvstride.evaluation.sources import BenchmarkFiles, BenchmarkSource

SETTINGS = ("around", "rotation", "translation", "among")
PREAMBLE = (
    "The images show one scene from several viewpoints. Work out how its objects are arranged, and choose "
    "exactly one option. Reply with only its letter and text inside answer tags, as in "
    "<answer>A. Above</answer>."
)
"""What the makers' raw question-answering prompt asks for, in our words."""


def read(source: BenchmarkSource) -> Iterator[Item]:
    for row in source.rows():
        # VLMEvalKit's copies number their rows, and give the setting as the category.
        name = str(row["id"] if "gt_answer" in row else row.get("id") or row["category"]).lower()
        setting = next((setting for setting in SETTINGS if setting in name), "other")
        paths = [image for image in row.get("images", ()) if isinstance(image, str)]
        item = table_item(source, row, {"setting": setting}, min(paths, default=""))
        yield replace(item, preamble=PREAMBLE)


def rule(verdicts: Sequence[Verdict]) -> Measures:
    return {
        name: [
            replace(outcome, weight=float(outcome.tags["setting"] != "translation")) for outcome in outcomes
        ]
        for name, outcomes in plain(verdicts).items()
    }


BENCHMARK = Benchmark(
    "mindcube",
    BenchmarkFiles(
        "MLL-Lab/MindCube",
        ("data/raw/MindCube_tinybench.jsonl", "raw/MindCube_tinybench.jsonl"),
        ("data.zip",),
        vlmevalkit=True,
    ),
    read,
    rule,
    instruction="",
    title="MindCube",
)
