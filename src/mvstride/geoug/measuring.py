"""The two tools that a model calls on a depth map: depth at points, and 3D distance between them."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from mvstride.errors import UserError
from mvstride.records.media.loading import image_size
from mvstride.records.record import Image, Record

if TYPE_CHECKING:
    from mvstride.evaluation.comparison import Comparison

ANCHOR, ORDER = "anchor", "order"
RADII = (5, 25)
"""The smallest and the largest window, in pixels of a map whose short side is at least `FULL_SIDE`."""
FEWEST_PIXELS = 20
FULL_SIDE = 512
MOST_POINTS = 32

# Names come back in the result, so they must not be able to spell a tag or a special token.
_NAME = re.compile(r"\w[\w ]{0,31}")
_KEYS = {"depth": {"tool", "points", "boxes"}, "distance": {"tool", "points", "boxes", "from", "pairs"}}


@dataclass(frozen=True)
class Reading:
    """The depth around one point, in metres. `pixel` is (column, row) of the map."""

    median: float
    deviation: float
    count: int
    pixel: tuple[int, int]
    radius: int

    def place(self, K: np.ndarray) -> tuple[float, float, float]:
        return back_project(*self.pixel, self.median, K)


@dataclass(frozen=True)
class ToolResult:
    """`text` is what the model reads. `values` are the same figures, and are empty after an error."""

    text: str
    values: dict[str, float] = field(default_factory=dict)
    readings: dict[str, Reading] = field(default_factory=dict)


class _Refusal(Exception):
    """What is wrong with a call, in words for the model."""


def _line(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def write_call(comparison: "Comparison", boxes: bool) -> str:
    """The call that settles a comparison. Its result is keyed by option letter."""
    things = comparison.things | ({ANCHOR: comparison.anchor} if comparison.anchor else {})
    call: dict[str, Any] = {
        "tool": "distance" if comparison.anchor else "depth",
        "points": {name: thing.point for name, thing in things.items()},
    }
    if boxes and (known := {name: thing.box for name, thing in things.items() if thing.box}):
        call["boxes"] = known
    return _line(call | ({"from": ANCHOR} if comparison.anchor else {}))


def ranking(values: dict[str, float]) -> str:
    """The names from the least value up, as in "B<A". A small model learns to compare digits only slowly."""
    order = sorted(values, key=values.__getitem__)
    return order[0] + "".join("<="[values[a] == values[b]] + b for a, b in pairwise(order))


def fallback_intrinsics(width: int, height: int) -> np.ndarray:
    focal = max(width, height)
    return np.array([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]])


def intrinsics_of(record: Record, depth: np.ndarray) -> np.ndarray | None:
    """`meta.K`, from pixels of the record's first image to those of its depth map."""
    image = next((part for part in record.media if isinstance(part, Image)), None)
    if image is None or record.meta.get("K") is None:
        return None
    try:
        K = np.array(record.meta["K"], dtype=float)
    except (TypeError, ValueError):
        K = np.empty(0)
    if K.shape != (3, 3) or not np.isfinite(K).all() or min(K[0, 0], K[1, 1]) <= 0:
        raise UserError(f"record {record.id}: meta.K must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] in pixels")
    width, height = image.size if image.digest else image_size(image.source)
    return K * [[depth.shape[1] / width], [depth.shape[0] / height], [1]]


def back_project(columns: Any, rows: Any, depth: Any, K: np.ndarray) -> tuple[Any, Any, Any]:
    """x, y and z, in the camera's axes, of what lies at these planar depths behind these pixels' centres."""
    (fx, _, cx), (_, fy, cy), _ = K.tolist()
    return (columns + 0.5 - cx) * depth / fx, (rows + 0.5 - cy) * depth / fy, depth


@cache
def _disc(radius: int) -> np.ndarray:
    rows, columns = np.ogrid[-radius : radius + 1, -radius : radius + 1]
    return rows**2 + columns**2 <= radius**2


@lru_cache(maxsize=256)
def _limits(short_side: int) -> tuple[int, int, int]:
    """The smallest and largest radius, and the pixels that a reading needs. All shrink with a small map."""
    smallest, largest = (max(1, round(radius * min(1, short_side / FULL_SIDE))) for radius in RADII)
    return smallest, largest, math.ceil(FEWEST_PIXELS * _disc(smallest).sum() / _disc(RADII[0]).sum())


def _median(ordered: np.ndarray) -> float:
    return float(ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2


def read_depth(
    depth: np.ndarray, point: Sequence[float], box: Sequence[float] | None = None
) -> Reading | None:
    """The median of a disc around `point`, without its outliers; None where too little of it has depth."""
    height, width = depth.shape
    column, row = min(int(point[0] * width / 1000), width - 1), min(int(point[1] * height / 1000), height - 1)
    smallest, largest, fewest = _limits(min(height, width))
    area = (box[2] - box[0]) * (box[3] - box[1]) * width * height / 1e6 if box else 0
    radius = min(max(math.floor(math.sqrt(area) / 10), smallest), largest)
    patch = depth[max(0, row - radius) : row + radius + 1, max(0, column - radius) : column + radius + 1]
    disc = _disc(radius)[max(0, radius - row) :, max(0, radius - column) :]
    values = patch[disc[: patch.shape[0], : patch.shape[1]]]
    values = np.sort(values[(values > 0) & (values < np.inf)].astype(float))
    if len(values) < fewest:
        return None
    offsets = np.abs(values - _median(values))
    if len(kept := values[offsets < 3 * 1.4826 * _median(np.sort(offsets))]) >= fewest:
        values = kept
    spread = values - values.sum() / len(values)
    return Reading(
        _median(values), math.sqrt(spread @ spread / len(values)), len(values), (column, row), radius
    )


def _are_coordinates(value: Any, count: int) -> bool:
    return (
        isinstance(value, list)
        and len(value) == count
        and all(type(number) in (int, float) and 0 <= number <= 1000 for number in value)
    )


def _unrepeated(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise _Refusal("a name is repeated")
    return found


def _parse(text: str) -> dict[str, Any]:
    try:
        call = json.loads(text, object_pairs_hook=_unrepeated)
    except (ValueError, RecursionError):
        raise _Refusal("not JSON") from None
    if not isinstance(call, dict) or call.get("tool") not in list(_KEYS):
        raise _Refusal("tool must be depth or distance")
    if call.keys() - _KEYS[call["tool"]]:
        raise _Refusal("unknown key")
    points, boxes = call.get("points"), call.setdefault("boxes", {})
    if not isinstance(points, dict) or not 0 < len(points) <= MOST_POINTS:
        raise _Refusal(f"give 1 to {MOST_POINTS} named points")
    if not all(map(_NAME.fullmatch, points)) or ORDER in points:
        raise _Refusal(f"names must be short words, not {ORDER}")
    if not all(_are_coordinates(point, 2) for point in points.values()):
        raise _Refusal("a point is [x,y] from 0 to 1000")
    if not isinstance(boxes, dict) or boxes.keys() - points.keys():
        raise _Refusal("each box needs a point")
    if not all(_are_coordinates(box, 4) and box[0] <= box[2] and box[1] <= box[3] for box in boxes.values()):
        raise _Refusal("a box is [x1,y1,x2,y2] from 0 to 1000")
    return call


def _pairs(call: dict[str, Any]) -> dict[str, list[str]]:
    """The two ends of each distance, by its name in the result."""
    names = list(call["points"])
    if ("from" in call) == ("pairs" in call):
        raise _Refusal("give either from or pairs")
    pairs = (
        call["pairs"] if "pairs" in call else [[name, call["from"]] for name in names if name != call["from"]]
    )
    if not (isinstance(pairs, list) and 0 < len(pairs) <= MOST_POINTS) or not all(
        isinstance(pair, list) and len(pair) == 2 and pair[0] in names and pair[1] in names for pair in pairs
    ):
        raise _Refusal("a distance needs two of the points")
    return {"-".join(pair) if "pairs" in call else pair[0]: pair for pair in pairs}


def _run(call: dict[str, Any], depth: np.ndarray, K: np.ndarray) -> ToolResult:
    pairs = _pairs(call) if call["tool"] == "distance" else None
    readings = {}
    for name, point in call["points"].items():
        if (reading := read_depth(depth, point, call["boxes"].get(name))) is None:
            raise _Refusal(f"no depth at {name}")
        readings[name] = reading
    if pairs:
        places = {name: found.place(K) for name, found in readings.items()}
        values = {name: math.dist(places[first], places[second]) for name, (first, second) in pairs.items()}
    else:
        values = {name: found.median for name, found in readings.items()}
    values = {name: round(value, 2) for name, value in values.items()}
    fields = [f'"{name}":{value:.2f}' for name, value in values.items()]
    if len(values) > 1:
        fields.append(f'"{ORDER}":"{ranking(values)}"')
    return ToolResult("{" + ",".join(fields) + "}", values, readings)


def run_call(text: str, depth: np.ndarray, K: np.ndarray | None) -> ToolResult:
    """Run a model's call. `K` is in pixels of `depth`. Whatever is wrong with the call is in the result."""
    try:
        return _run(_parse(text), depth, fallback_intrinsics(*depth.shape[::-1]) if K is None else K)
    except _Refusal as refusal:
        return ToolResult(_line({"error": str(refusal)}))
