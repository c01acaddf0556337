"""EmbSpatial-Bench: plain accuracy. Its makers published no prompt, so it is asked as EASI asks it."""

from collections.abc import Iterator

from mvstride.evaluation.benchmarks import Benchmark
from mvstride.evaluation.benchmarks.video import site
from mvstride.evaluation.items import Item, letter_at, listed_options, multiple_choice
from mvstride.evaluation.sources import BenchmarkFiles, BenchmarkSource


def read(source: BenchmarkSource) -> Iterator[Item]:
    for row in source.rows():
        options = listed_options({"options": row["answer_options"]})
        yield multiple_choice(
            source.id(row["question_id"]),
            source.images(row, "image"),
            site.question_text(row["question"], options),
            options,
            letter_at(row["answer"]),
            {"relation": row["relation"], "source": row.get("data_source")},
        )


BENCHMARK = Benchmark(
    "embspatial",
    BenchmarkFiles(
        "Phineas476/EmbSpatial-Bench", ("embspatial_bench.json", "data/test-*.parquet", "test-*.parquet")
    ),
    read,
    instruction=site.BENCHMARK.instruction,
    title="EmbSpatial-Bench",
)
