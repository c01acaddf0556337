"""A video's annotated boxes, as objects."""

from pathlib import Path

import numpy as np

from mvstride.scenes.box import LARGEST_SIDE, Box
from mvstride.scenes.importing import read_json, reading
from mvstride.scenes.scene import SceneObject
from mvstride.scenes.writing import rounded

NAMES = {"tv_monitor": "screen", "washer": "washing machine"}
# The classes of which each has a box of its own. A row of cabinets or shelves is cut into boxes at will,
# and a step stool may have none.
COMPLETE = (
    *("bathtub", "bed", "chair", "dishwasher", "fireplace", "oven", "refrigerator", "screen", "sink"),
    *("sofa", "stove", "table", "toilet", "washing machine"),
)
# The classes whose first axis has been seen to point out of their front.
FRONTED = ("cabinet", "dishwasher", "fireplace", "oven", "refrigerator", "shelf", "stove")


def read_objects(path: Path) -> list[SceneObject]:
    """None where the annotators skipped the video."""
    stored, boxes = read_json(path), {}
    with reading(path):
        for entry in () if stored.get("skipped") else stored["data"]:
            label = "_".join(entry["label"].lower().replace("-", " ").split())
            boxes[entry["uid"]] = NAMES.get(label, label), Box.of_obb(entry["segments"]["obbAligned"])
        _join_ranges(boxes)
        return [
            box.as_object(
                id=uid,
                category=category,
                front=rounded(box.rotation[:, 0]) if category in FRONTED else None,
                size_trusted=bool(box.size.max() < LARGEST_SIDE),
            )
            for uid, (category, box) in boxes.items()
        ]


def _join_ranges(boxes: dict[str, tuple[str, Box]]) -> None:
    """A stove and the oven under it have a box each, but are one appliance to anyone who looks at them."""
    for uid, (_, oven) in [item for item in boxes.items() if item[1][0] == "oven"]:
        for other, (category, top) in boxes.items():
            if category == "stove" and top.holds(oven.at(np.array([[0.5, 0.5, 1]])), 0.1).all():
                boxes[other] = category, Box.around(np.vstack([oven.corners, top.corners]), oven.rotation)
                del boxes[uid]
                break
