"""ViewSpatial-Bench: plain accuracy. Rows have no ids, and some have only two options."""

import re
from collections.abc import Iterator

from mvstride.evaluation.benchmarks import Benchmark
from mvstride.evaluation.benchmarks.tsv import table_item
from mvstride.evaluation.items import Item
from mvstride.evaluation.sources import BenchmarkFiles, BenchmarkSource

_SCENE_OR_PHOTOGRAPH = re.compile(r"scene\d{4}|val2017/\d+")


def read(source: BenchmarkSource) -> Iterator[Item]:
    for row in source.rows():
        kind = row.get("question_type") or row["category"]
        scene = _SCENE_OR_PHOTOGRAPH.search(str(row.get("image_path", "")))
        tags = {"type": kind, "perspective": kind.partition(" - ")[0]}
        yield table_item(source, row, tags, scene[0] if scene else "")


BENCHMARK = Benchmark(
    "viewspatial",
    BenchmarkFiles("lidingm/ViewSpatial-Bench", ("ViewSpatial-Bench.json",), ("*.zip",), vlmevalkit=True),
    read,
    instruction="Reply only to the corresponding option.\nAnswer:",
    title="ViewSpatial-Bench",
)
