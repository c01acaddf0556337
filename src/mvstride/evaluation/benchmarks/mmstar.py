"""MMStar, a general benchmark: plain accuracy. lmms-eval averages its 18 subcategories instead."""

from collections.abc import Iterator, Sequence

from mvstride.evaluation.benchmarks import Benchmark
from mvstride.evaluation.benchmarks.tsv import table_item
from mvstride.evaluation.items import LETTER_INSTRUCTION, Item, Verdict
from mvstride.evaluation.rules import Measures, mean_over, plain
from mvstride.evaluation.sources import BenchmarkFiles, BenchmarkSource


def read(source: BenchmarkSource) -> Iterator[Item]:
    for row in source.rows():
        subcategory = row.get("l2-category") or row["l2_category"]
        yield table_item(source, row, {"category": row["category"], "subcategory": subcategory})


def rule(verdicts: Sequence[Verdict]) -> Measures:
    measures = plain(verdicts)
    return measures | {"mean over subcategories": mean_over(measures["accuracy"], "subcategory")}


BENCHMARK = Benchmark(
    "mmstar",
    BenchmarkFiles("Lin-Chen/MMStar", ("mmstar.parquet", "MMStar.tsv"), vlmevalkit=True),
    read,
    rule,
    instruction=LETTER_INSTRUCTION,
    title="MMStar",
)
