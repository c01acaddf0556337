"""Any multiple-choice file in VLMEvalKit's layout: plain accuracy."""

from collections.abc import Iterator, Mapping
from typing import Any

from mvstride.evaluation.benchmarks import Benchmark
from mvstride.evaluation.items import Item, listed_options, multiple_choice
from mvstride.evaluation.sources import BenchmarkFiles, BenchmarkSource
from mvstride.records.formats.media_columns import take_media
from mvstride.records.formats.references import MediaResolver
from mvstride.records.formats.values import joined


def table_item(
    source: BenchmarkSource, row: dict[str, Any], tags: Mapping[str, Any], cluster: str = ""
) -> Item:
    """A row of a maker's table, or of VLMEvalKit's copy of it, where `g_index` joins the option orders."""
    question = f"Hint: {row['hint']}\n{row['question']}" if row.get("hint") else row["question"]
    return multiple_choice(
        source.id(next((row[key] for key in ("index", "id", "idx") if key in row), None)),
        source.images(row, "image", "image_path"),
        question,
        listed_options(row),
        row["gt_answer"] if "gt_answer" in row else row["answer"],
        tags,
        cluster=cluster,
        original=str(row.get("g_index", "")),
    )


def read(source: BenchmarkSource) -> Iterator[Item]:
    resolver = MediaResolver(source.files[0].parent)
    for row in source.rows():
        if source.with_images:
            _, columns = take_media(dict(row), resolver, [], {"question", "answer", "index", "id"})
            row["images"] = joined(row[name] for name in columns)
        yield table_item(source, row, {name: row.get(name) for name in ("category", "l2-category", "split")})


BENCHMARK = Benchmark("tsv", BenchmarkFiles(None, (), vlmevalkit=True), read)
