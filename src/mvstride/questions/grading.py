"""The rule of each question type without options, which `records.answers.grade` applies to its replies."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any, Literal, NamedTuple

from mvstride.errors import UserError
from mvstride.questions.quantities import NUMBER, QUANTITY, TOLERANCES, miss, plain, quantities
from mvstride.questions.reading.notation import in_digits
from mvstride.questions.reading.units import unit_named, unit_pattern
from mvstride.questions.reading.values import COUNT, stated_values

Verdict = Literal["right", "wrong", "unparseable"]
Box = tuple[float, ...]

MIN_IOU = 0.5
# A point may be off by this share of its distance from the camera.
POINT_TOLERANCE = 0.15

_SIGNED = rf"([-+]?{NUMBER})"
_BOX = re.compile(r"[\[(] ?" + r"\)? ?, ?\(?".join([_SIGNED] * 4) + r" ?[\])]")
_POINT = re.compile(r"(?<![\w.])" + r" ?m? ?, ?".join(rf"(?:{axis} ?[=:] ?)?{_SIGNED}" for axis in "xyz"))
_DENIED = re.compile(rf"(?:\bnot|rather than|instead of) (?:to the )?{QUANTITY}")
_ZERO = re.compile(r"\b(?:level|straight ahead|cent(?:e?red)|(?:did|does) ?n[o']t (?:turn|tilt|move))\b")
_TRIPLE = re.compile(r" ?(?:[x\u00d7,]|by) ?".join([f"({NUMBER})"] * 3) + rf" ?({unit_pattern('length')})?")
_DIMENSION = re.compile(r"\b(?:(long|length)|(wide|width|deep|depth|thick|thickness)|(tall|high|height))\b")
_ABSENT = re.compile(r"\b(?:absent|no|not|cannot)\b|n't\b")


class Rule(NamedTuple):
    """`read` returns None where the text states no answer. It gets the text and the question."""

    read: Callable[[str, str], Any]
    agree: Callable[[Any, Any], bool]
    tolerance: str = ""


def allowed(kind: str, unit: str) -> str:
    """The tolerance of a kind of quantity, in words."""
    absolute, relative = TOLERANCES[kind]
    return f"{absolute:g}{unit}" + (f" or {relative:.0%}" if relative else "")


def _measured(read: Callable[[str, str], Any], kind: str, unit: str) -> Rule:
    return Rule(
        read, lambda s, true: all(miss(kind, value, true[0]) <= 1 for value in s), allowed(kind, unit)
    )


def _signed(kind: str, axis: str, *, angle: bool) -> Rule:
    def read(text: str, question: str) -> tuple[float, ...] | None:
        stated = [
            q.values
            for q in quantities(_DENIED.sub("", text))
            if q.angle == angle and (q.axis == axis or q.values in ((0,), (180,)))
        ]
        if stated:
            return stated[-1]
        return (0.0,) if _ZERO.search(text) and not any(quantities(text)) else None

    return _measured(read, kind, "°" if angle else " m")


def _length(kind: str, unit: float, dimension: str = "length") -> Rule:
    """A bare number counts `unit`s of a metre, or of a square metre."""

    def read(text: str, question: str) -> list[float] | None:
        scales = {dimension: 1, COUNT: unit}
        values = stated_values(text, question, dimension)
        return [abs(float(v.size)) * scales[v.dimension] for v in values if v.dimension in scales] or None

    return _measured(read, kind, " m²" if dimension == "area" else " m")


def _count(text: str, question: str) -> set[float] | None:
    values = stated_values(text, question, COUNT)
    return {float(value.number) for value in values if value.dimension == COUNT} or None


def _boxes(text: str) -> list[Box]:
    return [tuple(map(float, corners)) for corners in _BOX.findall(text)]


def _overlap(a: Box, b: Box) -> bool:
    width, height = (max(min(a[i + 2], b[i + 2]) - max(a[i], b[i]), 0) for i in (0, 1))
    union = sum((x2 - x1) * (y2 - y1) for x1, y1, x2, y2 in (a, b)) - width * height
    return width * height > 0 and width * height >= MIN_IOU * union


def _same_boxes(stated: Sequence[Box], true: Sequence[Box]) -> bool:
    if len(stated) != len(true):
        return False
    hits = [(i, j) for i, j in product(range(len(true)), repeat=2) if _overlap(stated[i], true[j])]
    return len({i for i, _ in hits}) == len({j for _, j in hits}) == len(true)


def _counted_boxes(text: str, question: str) -> tuple[set[float], list[Box]] | None:
    boxes = _boxes(text)
    # The count comes before the boxes, which may be numbered.
    count = _count(_BOX.split(text)[0].split("\n")[0], question)
    return None if count is None and not boxes else (count or {len(boxes)}, boxes)


def _match(text: str, question: str) -> list[Box] | None:
    """A reply may repeat the box from image 1 before it says that the object is absent."""
    if _ABSENT.search(_BOX.split(text)[-1]):
        return []
    return _boxes(text)[-1:] or None


def _point(text: str, question: str) -> tuple[float, ...] | None:
    found = _POINT.findall(text)
    return tuple(map(float, found[-1])) if found else None


def _sizes(text: str, question: str) -> tuple[float, float, float] | None:
    lengths = [abs(q.values[0]) for q in quantities(text) if not q.angle]
    ratios = re.findall(rf"({NUMBER})(?!\.\d)", text.rpartition("ratio")[2]) if "ratio" in text else []
    if len(lengths) < 2 or not lengths[1]:
        return None
    return lengths[0], lengths[1], float(ratios[-1]) if ratios else lengths[0] / lengths[1]


def _dimensions(text: str, question: str) -> list[float] | None:
    """Length, width and height, in that order unless a word beside each says which it is."""
    lengths = [abs(q.values[0]) for q in quantities(text) if not q.angle]
    if len(lengths) != 3:  # "2 x 0.9 x 0.8 m", whose one unit holds for all
        listed = _TRIPLE.search(text)
        scale = float(unit_named(listed[4]).scale) if listed and listed[4] else 1
        return [float(number) * scale for number in listed.groups()[:3]] if listed else None
    words = [found.lastindex for found in _DIMENSION.finditer(text)][-3:]
    return [lengths[words.index(place)] for place in (1, 2, 3)] if len(set(words)) == 3 else lengths


def _both(first: Rule, second: Rule) -> Rule:
    def read(text: str, question: str) -> tuple[Any, Any] | None:
        parts = first.read(text, question), second.read(text, question)
        return None if None in parts else parts

    return Rule(
        read,
        lambda stated, true: first.agree(stated[0], true[0]) and second.agree(stated[1], true[1]),
        f"{first.tolerance}, and {second.tolerance}",
    )


_IOU = f"an overlap (IoU) of {MIN_IOU}"
_BEARING = _signed("bearing", "across", angle=True)
_DISTANCE, _SIZE = _length("distance", 1), _length("length", 0.01)
_COUNT = Rule(_count, lambda stated, true: stated == true)

RULES = {
    "object_count": _COUNT,
    "category_boxes": Rule(
        _counted_boxes, lambda s, true: s[0] == true[0] and _same_boxes(s[1], true[1]), _IOU
    ),
    "object_box": Rule(lambda text, question: _boxes(text)[-1:] or None, _same_boxes, _IOU),
    "object_bearing": _BEARING,
    "camera_tilt": _signed("tilt", "vertical", angle=True),
    "object_distance": _DISTANCE,
    "ground_distance": _DISTANCE,
    "object_size": _SIZE,
    "object_dimensions": Rule(
        _dimensions, lambda s, true: max(map(miss, ["length"] * 3, s, true)) <= 1, allowed("length", " m")
    ),
    "object_axis": _signed("axis", "across", angle=True),
    "size_ratio": Rule(
        _sizes,
        lambda stated, true: max(map(miss, ("length", "length", "ratio"), stated, true)) <= 1,
        f"{allowed('length', ' m')}, and {allowed('ratio', '')} for the ratio",
    ),
    "object_xyz": Rule(
        _point,
        lambda s, true: math.dist(s, true) <= POINT_TOLERANCE * math.hypot(*true),
        f"{POINT_TOLERANCE:.0%} of its distance",
    ),
    "object_facing": _signed("facing", "across", angle=True),
    "region_position": _both(_BEARING, _DISTANCE),
    "object_match": Rule(_match, _same_boxes, _IOU),
    "camera_turn": _signed("turn", "across", angle=True),
    "tilt_change": _signed("tilt_change", "vertical", angle=True),
    "forward_shift": _signed("forward", "along", angle=False),
    "sideways_shift": _signed("sideways", "across", angle=False),
    "walk_count": _COUNT,
    "walk_distance": _DISTANCE,
    "walk_size": _SIZE,
    "walk_area": _length("area", 1, "area"),
}


def _rule_name(meta: Mapping[str, Any]) -> str:
    """A user's own type names its rule in the record, so grading never runs code that a data file names."""
    return str(meta.get("graded_as") or meta.get("task"))


def can_grade(meta: Mapping[str, Any]) -> bool:
    return meta.get("level") in (1, 2, 3) and _rule_name(meta) in RULES


def tolerance_text(meta: Mapping[str, Any]) -> str:
    """How far a right answer may be off, such as "0.1 m or 10%". Empty where it must be exact."""
    return RULES[_rule_name(meta)].tolerance


def _read(text: str, meta: Mapping[str, Any], question: str = "") -> Any:
    return RULES[_rule_name(meta)].read(in_digits(plain(text)), question)


def has_rule(solution: str, meta: Mapping[str, Any]) -> bool:
    """Whether `meta` names a type with a rule, and `solution` is of that type's form."""
    return can_grade(meta) and _read(solution, meta) is not None


def grade(reply: str, solution: str, meta: Mapping[str, Any], question: str = "") -> Verdict:
    """Judge the final answer in `reply`, which should hold no reasoning block. `question` is lower case."""
    if not can_grade(meta) or (true := _read(solution, meta)) is None:
        raise UserError(f"{solution!r} is not a solution to a Level {meta.get('level')} '{meta.get('task')}'")
    if (stated := _read(reply, meta, question)) is None:
        return "unparseable"
    return "right" if RULES[_rule_name(meta)].agree(stated, true) else "wrong"
