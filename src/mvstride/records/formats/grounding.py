"""Coordinates that a row keeps beside its text: ms-swift's `objects`, and SPAR-7M's markers."""

import re
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from mvstride.errors import UserError
from mvstride.records.limits import MAX_MARKERS
from mvstride.records.media.loading import image_size
from mvstride.records.record import Box, Image, Marker, Message

_SLOT = re.compile(r"<ref-object>|<bbox>")
_COLOURS = ("red", "blue", "green", "yellow")
MARKER_KEYS = frozenset(
    [f"{colour}_{shape}" for colour in _COLOURS for shape in ("point", "bbox")]
    + ["point_list", "bbox_list", "point_img_idx", "bbox_img_idx"]
)


def _listed(value: Any, name: str) -> list[Any]:
    if not isinstance(value, list | None):
        raise UserError(f"'{name}' must be a list, not {repr(value)[:40]}")
    if len(value or ()) > MAX_MARKERS:
        raise UserError(f"'{name}' is longer than the limit of {MAX_MARKERS:,}")
    return value or []


def _numbers(value: Any, name: str, *lengths: int) -> list[float]:
    numbers = _listed(value, name)
    if len(numbers) not in lengths or not all(isinstance(n, int | float) and abs(n) < 1e6 for n in numbers):
        wanted = " or ".join(map(str, lengths))
        raise UserError(f"'{name}' must hold {wanted} numbers, not {repr(value)[:60]}")
    return numbers


def _position(index: Any, images: list[Image], name: str) -> int:
    if not isinstance(index, int) or not 0 <= index < len(images):
        raise UserError(f"'{name}' names image {repr(index)[:20]}, but the record has {len(images)}")
    return index


def _boxes(objects: dict[str, Any], images: list[Image]) -> list[Box]:
    boxes, owners = _listed(objects.get("bbox"), "bbox"), _listed(objects.get("image_id"), "image_id")
    unit = objects.get("bbox_type") or "real"
    if unit not in ("real", "norm1"):
        raise UserError(f"'bbox_type' must be real or norm1, not {repr(unit)[:40]}")
    found, sizes = [], {}
    for number, box in enumerate(boxes):
        owner = _position(owners[number] if number < len(owners) else 0, images, "image_id")
        if owner not in sizes:
            sizes[owner] = image_size(images[owner].source) if unit == "real" else (1, 1)
        shares = [n / sizes[owner][axis % 2] for axis, n in enumerate(_numbers(box, "bbox", 2, 4))]
        if not all(-0.1 <= share <= 1.1 for share in shares):
            raise UserError(f"the box {box} lies outside its image; is its 'bbox_type' really {unit}?")
        inside = tuple(min(max(share, 0.0), 1.0) for share in shares)
        found.append(Box(str([round(1000 * share) for share in inside]), owner, inside))
    return found


def fill_objects(messages: list[Message], objects: dict[str, Any]) -> list[Message]:
    """Put the names in place of `<ref-object>`, and `[x1, y1, x2, y2]` in 0-1000 in place of `<bbox>`."""
    images = [part for message in messages for part in message.parts if isinstance(part, Image)]
    boxes = _boxes(objects, images)
    values = {
        "<ref-object>": [str(name) for name in _listed(objects.get("ref"), "ref")],
        "<bbox>": [box.text for box in boxes],
    }
    for slot, texts in values.items():
        if (slots := sum(message.text.count(slot) for message in messages)) != len(texts):
            raise UserError(f"the text has {slots} {slot} but 'objects' lists {len(texts)}")
    pending = {slot: iter(texts) for slot, texts in values.items()}

    def fill(text: str) -> str:
        return _SLOT.sub(lambda slot: next(pending[slot[0]]), text)

    remaining = iter(boxes)
    return [
        replace(
            message,
            parts=tuple(fill(part) if isinstance(part, str) else part for part in message.parts),
            boxes=tuple(islice(remaining, message.text.count("<bbox>"))),
        )
        for message in messages
    ]


class _Task(NamedTuple):
    shapes: tuple[str, ...]
    colours: tuple[str, ...] = _COLOURS  # in the order of the row's image indices


# SPAR rows hold more coordinates than their questions mention, and order them by task. The first match wins.
_TASKS = {
    r".*_hard|distance_infer_center_oc.*|(?:view_change|camera_motion)_infer": _Task(()),
    r"appearance_order|room_size|obj_count|nav": _Task(()),
    r"distance_infer_center_oo.*": _Task(("point",), ("red", "green", "blue")),
    r"distance_prediction_oc.*": _Task(("point",), ("red",)),
    r"distance_prediction_oo.*|depth_prediction_oc.*": _Task(("point",), ("red", "blue")),
    r"depth_prediction_oo.*": _Task(("point",)),
    r"spatial_imagination.*": _Task(("bbox",), ("green", "blue", "red", "yellow")),
    r"position_matching|spatial_volume_infer|obj_frame_locate": _Task(("bbox",), ("red",)),
    r"obj_spatial_relation.*": _Task(("bbox",)),
}


def _marks(row: dict[str, Any], name: str, shape: str, task: _Task) -> list[Marker]:
    length = 2 if shape == "point" else 4

    def first(key: str) -> Any:
        return _listed(row[key], key)[0]

    if coloured := [colour for colour in task.colours if row.get(f"{colour}_{shape}")]:
        labelled = name.startswith("spatial_imagination") and name.endswith("_video")
        found = [(f"{c}_{shape}", c, f"object{n}" if labelled else "") for n, c in enumerate(coloured)]
        entries = [(key, first(key), colour, label) for key, colour, label in found]
    elif row.get(key := f"{shape}_list"):
        listed = _listed(first(key), key)
        labels = ["objectA"] * (shape == "point") + [f"object{n}" for n in range(len(listed))]
        entries = [(key, numbers, "red", label) for numbers, label in zip(listed, labels, strict=False)]
    else:
        return []
    markers = []
    for key, numbers, colour, label in entries:
        if not all(-100 <= n <= 1100 for n in _numbers(numbers, key, length)):
            raise UserError(f"'{key}' must be in 0-1000, not {numbers}")
        markers.append(Marker(tuple(map(float, numbers)), colour, label))
    return markers


def mark_images(images: list[Image], row: dict[str, Any]) -> list[Image]:
    """`images` with the points and boxes that a SPAR row's question speaks of."""
    name = str(row.get("type", ""))
    task = next(
        (task for names, task in _TASKS.items() if re.fullmatch(names, name)), _Task(("point", "bbox"))
    )
    marked = list(images)
    for shape in task.shapes:
        markers, key = _marks(row, name, shape, task), f"{shape}_img_idx"
        if row.get(key) and len(images) > 1 and name != "position_matching":
            owners = _listed(_listed(row[key], key)[0], key)
        else:
            owners = [0] * len(markers) if len(images) <= 1 or name == "position_matching" else []
        if len(owners) < len(markers):
            raise UserError(f"'{key}' gives the image of {len(owners)} of its {len(markers)} markers")
        for marker, owner in zip(markers, owners, strict=False):
            image = marked[_position(owner, images, key)]
            marked[owner] = replace(image, markers=(*image.markers, marker))
    return marked
