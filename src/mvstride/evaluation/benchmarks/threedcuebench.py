"""3DCueBench: plain accuracy. Its points are not in 0-1000 per axis, so questions are worded anew."""

import re
from collections.abc import Iterator
from dataclasses import replace

from mvstride.evaluation.benchmarks import Benchmark
from mvstride.evaluation.comparison import Comparison, Thing
from mvstride.evaluation.items import Item, multiple_choice
from mvstride.evaluation.points import CUE, CUE_NAMES, Pointer, comparing, scaled
from mvstride.evaluation.sources import BenchmarkFiles, BenchmarkSource

_POINT = re.compile(r"\s*(?:at\s*)?<point>.*?</point>")


def read(source: BenchmarkSource) -> Iterator[Item]:
    for row in source.rows():
        width, height = row["grid_width"], row["grid_height"]
        pointer = Pointer(source.marks, width, height)
        points = [("option_a", "point_a", "red"), ("option_b", "point_b", "green")]
        points += [("anchor", "point_anchor", "blue")] if row["split"] == "distance" else []
        named = [(_POINT.sub("", row[thing]).strip(), row[point], colour) for thing, point, colour in points]
        first, second, *anchor = (pointer.name(name, at[0], at[1], colour) for name, at, colour in named)
        a, b, *rest = (Thing(name, scaled(at, width, height)) for name, at, _ in named)
        target = f"the {anchor[0].removeprefix('the ')}, in 3D space" if anchor else "the camera"
        tags = {
            "task": row["split"],
            "gap": row.get("difficulty_bin"),
            "domain": row.get("domain"),
            "source": row.get("source"),
            CUE: CUE_NAMES.get(row.get("shortcut_point_correct", "")),
        }
        item = multiple_choice(
            source.id(row["question_id"]),
            [replace(image, markers=pointer.markers) for image in source.images(row, "image")],
            f"Which is closer to {target}?{pointer.note}",
            [first, second],
            row["answer"],
            tags,
            cluster=str(row.get("image_id", "")),
        )
        yield comparing(item, Comparison({"A": a, "B": b}, rest[0] if rest else None, aspect=width / height))


BENCHMARK = Benchmark(
    "3dcuebench",
    BenchmarkFiles(
        "rayruiyang/3DCueBench",
        ("data/test-*.parquet", "test-*.parquet"),
        revision="36ba0ed4fedc29e95acae9557b28f9aa201ca31c",
        vlmevalkit=True,
    ),
    read,
    title="3DCueBench",
)
