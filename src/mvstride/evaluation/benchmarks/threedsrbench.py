"""3DSRBench: a question counts only if every option order is right. Its mirror image is another question."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from mvstride.evaluation.benchmarks import Benchmark
from mvstride.evaluation.items import Item, Verdict, listed_options, multiple_choice
from mvstride.evaluation.rules import Measures, all_right
from mvstride.evaluation.sources import BenchmarkFiles, BenchmarkSource


def read(source: BenchmarkSource) -> Iterator[Item]:
    originals: dict[str, str] = {}
    rows = []
    for row in source.rows():
        id = source.id(row.get("index", row.get("qid")))
        qid = str(row.get("qid", id))
        question = re.sub(r"-\d$", "", qid)
        if qid == question or question not in originals:
            originals[question] = id
        family = re.match(r"multi_object|[^_]*", row["category"])
        tags = {"category": row["category"], "family": family and family[0]}
        options = listed_options(row, empty=("", "nan", "None"))
        item = multiple_choice(
            id, source.images(row, "image"), row["question"], options, row["answer"], tags,
            cluster=question.removesuffix("-flip"),
        )  # fmt: skip
        rows.append((question, item))
    for question, item in rows:
        yield item if originals[question] == item.id else replace(item, original=originals[question])


def rule(verdicts: Sequence[Verdict]) -> Measures:
    """`non-circular` counts the published option order alone.

    The last two measures are VLMEvalKit's `vanilla` and `flip_circ_eval`.
    """
    return {
        "accuracy": all_right(verdicts, lambda item: item.question),
        "non-circular": all_right((v for v in verdicts if not v.item.original), lambda item: item.id),
        "each row alone": all_right(verdicts, lambda item: item.id),
        "circular and mirrored": all_right(verdicts, lambda item: item.cluster),
    }


def caveat(items: Sequence[Item]) -> str | None:
    if any(item.original for item in items):
        return None
    return (
        f"each question was asked in one option order; the official score needs {BENCHMARK.layout.files[0]}"
    )


BENCHMARK = Benchmark(
    "3dsrbench",
    BenchmarkFiles(
        "ccvl/3DSRBench", ("3dsrbench_v1_vlmevalkit_circular.tsv", "3dsrbench_v1-*.parquet"), vlmevalkit=True
    ),
    read,
    rule,
    caveat=caveat,
    sampled_by=lambda item: item.cluster,
    instruction="Please select the correct answer from the options above.",
    title="3DSRBench",
    metric="circular accuracy",
)
