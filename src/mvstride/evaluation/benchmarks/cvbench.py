"""CV-Bench: ((ADE20K + COCO) / 2 + Omni3D) / 2, whatever the number of questions from each source."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from mvstride.errors import UserError
from mvstride.evaluation.benchmarks import Benchmark
from mvstride.evaluation.benchmarks.tsv import table_item
from mvstride.evaluation.intervals import Outcome
from mvstride.evaluation.items import Item, Verdict
from mvstride.evaluation.rules import Measures, plain
from mvstride.evaluation.sources import Layout, Source

HALF = {"ADE20K": "2D", "COCO": "2D", "Omni3D": "3D"}


def read(source: Source) -> Iterator[Item]:
    for row in source.rows():
        if row["source"] not in HALF:
            raise UserError(f"its source {row['source']!r} is not one of {', '.join(HALF)}")
        tags = {"task": row.get("task") or row["category"], "source": row["source"]}
        question = {"question": row["prompt"]} if "prompt" in row else {}
        yield table_item(source, row | question, tags, str(row.get("source_filename", "")))


def _weighted(outcomes: list[Outcome]) -> list[Outcome]:
    questions = Counter(outcome.tags["source"] for outcome in outcomes)
    sources = Counter(HALF[source] for source in questions)
    weight = {source: 1 / (count * sources[HALF[source]]) for source, count in questions.items()}
    return [replace(outcome, weight=weight[outcome.tags["source"]]) for outcome in outcomes]


def rule(verdicts: Sequence[Verdict]) -> Measures:
    measures = {name: _weighted(outcomes) for name, outcomes in plain(verdicts).items()}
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
    Layout("nyu-visionx/CV-Bench", ("test_[23]d.parquet", "test_[23]d.jsonl")),
    read,
    rule,
    caveat=caveat,
)
