"""ERQA: plain accuracy. A question holds its options and its instruction, and has images inside its text."""

from collections.abc import Iterator

from mvstride.errors import UserError
from mvstride.evaluation.benchmarks import Benchmark
from mvstride.evaluation.items import Item, interleaved, multiple_choice
from mvstride.evaluation.sources import BenchmarkFiles, BenchmarkSource
from mvstride.records.formats.values import joined

_INSTRUCTION = " Please answer directly"


def read(source: BenchmarkSource) -> Iterator[Item]:
    for row in source.rows():
        text, images = row["question"], source.images(row, "image")
        item = multiple_choice(
            source.id(row.get("question_id", row.get("index"))),
            [],
            text.partition(_INSTRUCTION)[0],  # or it would be read as part of the last option
            [],
            row["answer"],
            {"type": row.get("question_type") or row["category"]},
        )
        # Each image's place in the text, counted in characters.
        if images and (places := list(map(int, joined([row.get("visual_indices")])))):
            if len(places) != len(images):
                raise UserError(f"it has {len(images)} images and {len(places)} visual_indices")
            images = [images[index] for index in sorted(range(len(images)), key=places.__getitem__)]
            for place in sorted(places, reverse=True):
                text = f"{text[:place]}<image>{text[place:]}"
        yield item.showing(interleaved(text, images))


BENCHMARK = Benchmark(
    "erqa",
    BenchmarkFiles("FlagEval/ERQA", ("data/test-*.parquet", "test-*.parquet"), vlmevalkit=True),
    read,
    instruction="",
    title="ERQA",
)
