"""DA-2K: which of two points is closer. The file always lists the closer one first, so we shuffle them."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from mvstride.evaluation.benchmarks import Benchmark
from mvstride.evaluation.benchmarks.tsv import table_item
from mvstride.evaluation.comparison import Comparison, Thing
from mvstride.evaluation.items import Item, multiple_choice, stable_hash
from mvstride.evaluation.points import Pointer, comparing, scaled
from mvstride.evaluation.sources import BenchmarkFiles, BenchmarkSource
from mvstride.records.media.loading import image_size

KEYS = ("point1", "point2")


def read(source: BenchmarkSource) -> Iterator[Item]:
    if source.files[0].suffix.lower() != ".json":
        yield from (table_item(source, row, {"scene type": row.get("category")}) for row in source.rows())
        return
    for name, pairs in json.loads(source.files[0].read_text(encoding="utf-8-sig")).items():
        source.where = f"{source.files[0]}, {name}"
        images = source.images({"images": name})
        size = image_size(images[0].source) if images else (1000, 1000)
        for pair in pairs:
            id = source.id(None)
            keys = KEYS[::-1] if stable_hash("order", id) % 2 else KEYS
            pointer = Pointer(source.marks, *size)
            options = [
                pointer.name("the point", pair[key][1], pair[key][0], colour)  # stored as [row, column]
                for key, colour in zip(keys, ("red", "green"), strict=True)
            ]
            item = multiple_choice(
                id,
                [replace(image, markers=pointer.markers) for image in images],
                "Which point is closer to the camera?" + pointer.note,
                options,
                "AB"[keys.index(pair["closer_point"])],
                {"scene type": PurePosixPath(name).parent.name},
                cluster=name,
            )
            # Without the image its size is unknown. Any size that holds both points keeps their order.
            frame = size if images else (max(1, *pair["point1"], *pair["point2"]),) * 2
            a, b = (Thing("point", scaled(pair[key][::-1], *frame)) for key in keys)
            yield comparing(item, Comparison({"A": a, "B": b}, aspect=frame[0] / frame[1]))


BENCHMARK = Benchmark(
    "da2k",
    BenchmarkFiles("depth-anything/DA-2K", ("annotations.json",), ("DA-2K.zip",), vlmevalkit=True),
    read,
    title="DA-2K",
)
