"""MMSI-Bench: plain accuracy. Options are inside the question; the `thought` column gives the answer away."""

from collections.abc import Iterator

from mvstride.evaluation.benchmarks import Benchmark
from mvstride.evaluation.benchmarks.tsv import table_item
from mvstride.evaluation.items import LETTER_INSTRUCTION, Item
from mvstride.evaluation.sources import BenchmarkFiles, BenchmarkSource


def read(source: BenchmarkSource) -> Iterator[Item]:
    for row in source.rows():
        kind = row.get("question_type") or row["category"]
        yield table_item(source, row, {"type": kind.replace("\N{EN DASH}", "-")})


BENCHMARK = Benchmark(
    "mmsi",
    BenchmarkFiles("RunsenXu/MMSI-Bench", ("MMSI_Bench.parquet", "MMSI_bench.tsv"), vlmevalkit=True),
    read,
    instruction=f"{LETTER_INSTRUCTION} Enclose the option's letter within ``.",
    title="MMSI-Bench",
)
