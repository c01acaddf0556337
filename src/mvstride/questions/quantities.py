"""Reading angles and lengths from free text, and how near to the truth each kind must be."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from mvstride.questions.reading.notation import plain_notation
from mvstride.questions.reading.units import unit_named, unit_pattern

# Kind: the larger of an absolute allowance (degrees or metres) and a share of the true value.
TOLERANCES = {
    "bearing": (5, 0),
    "tilt": (3, 0),
    "facing": (15, 0),
    "wall": (15, 0),
    "axis": (15, 0),
    "turn": (8, 0.1),
    "tilt_change": (4, 0),
    "forward": (0.2, 0.15),
    "sideways": (0.2, 0.15),
    "distance": (0.1, 0.1),
    "height": (0.02, 0.1),
    "length": (0.02, 0.1),
    "width": (0.02, 0.1),
    "top": (0.02, 0.1),
    "area": (0.01, 0.15),
    "ratio": (0.01, 0.15),
    "count": (0.25, 0),
}
# The degrees after which a kind of angle repeats. An axis has no front end.
PERIODS = {"bearing": 360, "facing": 360, "wall": 360, "turn": 360, "axis": 180}

# Word: the axis that it lies on, and its sign.
DIRECTIONS = {
    **dict.fromkeys(("left", "counterclockwise", "counter-clockwise", "anticlockwise"), ("across", -1)),
    **dict.fromkeys(("right", "clockwise"), ("across", 1)),
    **dict.fromkeys(("down", "below", "lower"), ("vertical", -1)),
    **dict.fromkeys(("up", "above", "higher"), ("vertical", 1)),
    **dict.fromkeys(("back", "behind"), ("along", -1)),
    **dict.fromkeys(("forward", "ahead"), ("along", 1)),
}

NUMBER = r"(?:\d{1,9}(?:\.\d{1,9})?|\.\d{1,9})(?!\d)"
DIRECTION = rf"(?:{'|'.join(sorted(DIRECTIONS, key=len, reverse=True))})(?:wards?|s)?\b"
_ABOUT = r"(?:(?:by|about|around|roughly|approximately|some|nearly|at|of)\s|~){0,3}"
_TOWARD = r"(?:(?:to|towards?|on|off|the|its|my|your|further|farther|more)\s){0,3}"
# A direction before the number counts only if none follows: "left by 20°", "20° to the left".
QUANTITY = (
    rf"(?:\b(?P<before>{DIRECTION})[\s,:(]{{1,3}}{_ABOUT})?"
    rf"(?<![\w.])(?P<numbers>-?{NUMBER}(?:°?\s?(?:-|\u2013|/|,|to|or|, or)\s?{NUMBER}){{0,50}})\s?"
    rf"(?P<unit>{unit_pattern('length', 'angle')})"
    rf"(?:\s?{_TOWARD}(?P<after>{DIRECTION}(?:(?:\sor\s|/){_TOWARD}{DIRECTION})?))?"
)
_QUANTITY = re.compile(QUANTITY)


class Quantity(NamedTuple):
    """`values` are degrees or metres, signed by the direction. A hedge such as "20 or 40°" has several."""

    angle: bool
    axis: str | None
    values: tuple[float, ...]


def plain(text: str) -> str:
    """Lower case, single spaces, and no Markdown or LaTeX between a number and its words."""
    return re.sub(r"[^\S\n]+", " ", re.sub(r"[*_$`{}]", "", plain_notation(text).lower()))


def read_quantity(match: re.Match[str]) -> Quantity:
    unit = unit_named(match["unit"])
    angle, scale = unit.dimension == "angle", float(unit.scale)
    numbers = [float(number) * scale for number in re.findall(NUMBER, match["numbers"])]
    words = re.findall(DIRECTION, match["after"] or match["before"] or "")
    found = [DIRECTIONS[re.sub(r"(?<!^for)wards?$|s$", "", word)] for word in words]
    if not found:
        sign = -1 if match["numbers"].startswith("-") else 1
        return Quantity(angle, None, tuple(sign * number for number in numbers))
    return Quantity(angle, found[0][0], tuple(s * number for _, s in found for number in numbers))


def quantities(text: str) -> Iterator[Quantity]:
    return map(read_quantity, _QUANTITY.finditer(plain(text)))


def miss(kind: str, stated: float, true: float) -> float:
    """The error in tolerances: up to 1 is right."""
    absolute, relative = TOLERANCES[kind]
    error = abs(math.remainder(stated - true, PERIODS[kind]) if kind in PERIODS else stated - true)
    return round(error / max(absolute, relative * abs(true)), 6)
