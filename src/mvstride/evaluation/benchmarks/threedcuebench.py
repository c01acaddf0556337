"""3DCueBench: plain accuracy. Its points are not in 0-1000 per axis, so questions are worded anew."""

import re
from collections.abc import Iterator
from dataclasses import replace

from mvstride.evaluation.benchmarks import Benchmark
from mvstride.evaluation.items import Item, multiple_choice
from mvstride.evaluation.points import Pointer
from mvstride.evaluation.sources import Layout, Source

_POINT = re.compile(r"\s*(?:at\s*)?<point>.*?</point>")
_CUE = {True: "agrees", False: "conflicts", None: None}


def read(source: Source) -> Iterator[Item]:
    for row in source.rows():
        pointer = Pointer(source.marks, row["grid_width"], row["grid_height"])
        points = [("option_a", "point_a", "red"), ("option_b", "point_b", "green")]
        points += [("anchor", "point_anchor", "blue")] if row["split"] == "distance" else []
        first, second, *anchor = (
            pointer.name(_POINT.sub("", row[thing]).strip(), row[point][0], row[point][1], colour)
            for thing, point, colour in points
        )
        target = f"the {anchor[0].removeprefix('the ')}, in 3D space" if anchor else "the camera"
        tags = {
            "task": row["split"],
            "gap": row.get("difficulty_bin"),
            "domain": row.get("domain"),
            "source": row.get("source"),
            "2D cue": _CUE[row.get("shortcut_point_correct")],
        }
        yield multiple_choice(
            source.id(row["question_id"]),
            [replace(image, markers=pointer.markers) for image in source.images(row, "image")],
            f"Which is closer to {target}?{pointer.note}",
            [first, second],
            row["answer"],
            tags,
            cluster=str(row.get("image_id", "")),
        )


BENCHMARK = Benchmark(
    "3dcuebench",
    Layout(
        "rayruiyang/3DCueBench",
        ("data/test-*.parquet", "test-*.parquet"),
        revision="36ba0ed4fedc29e95acae9557b28f9aa201ca31c",
    ),
    read,
)
