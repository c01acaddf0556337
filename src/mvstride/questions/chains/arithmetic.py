"""The sums that a chain shows. Each is worked from the numbers as written, and gives its result and text."""

import math
from functools import lru_cache
from typing import Self

from mvstride.questions.geometry import Frame, Point, azimuth
from mvstride.questions.phrases import tenths

ORIGIN = (0.0, 0.0)


class Angle(int):
    """Whole degrees to the right of the working frame's heading, and what lies that way."""

    of: str

    def __new__(cls, value: int, of: str) -> Self:
        angle = super().__new__(cls, value)
        angle.of = of
        return angle


def combine(first: int, sign: str, second: int) -> tuple[int, str]:
    """`first` plus or minus `second`, brought back within 180° of zero in a step of its own."""
    value = first + second if sign == "+" else first - second
    text = f"{first:d}° {sign} {_operand(second, '°')} = {value}°"
    if abs(value) <= 180:
        return value, text
    value, wrapping = combine(value, "-" if value > 0 else "+", 360)
    return value, f"{text}, which wraps to {wrapping}"


@lru_cache(maxsize=4096)
def walk(start: Point, sign: str, distance: float, angle: int) -> tuple[Point, str]:
    """The point `distance` from `start` along `angle`, or with a minus sign, against it."""
    x, y = Frame(start, angle).outward(0, distance if sign == "+" else -distance)
    end = tenths(x), tenths(y)
    leads = ("", "") if start == ORIGIN and sign == "+" else (f"{value} {sign} " for value in start)
    terms = (f"{lead}{distance} {trig} {angle:d}°" for lead, trig in zip(leads, ("sin", "cos"), strict=True))
    return end, f"({', '.join(terms)}) = {end}"


def stride(start: Frame, right: float, ahead: float) -> tuple[Point, str]:
    """Where a step of (`right`, `ahead`) in the frame `start` ends."""
    x, y = start.outward(right, ahead)
    end = tenths(x), tenths(y)
    sin, cos, r, a = (
        f"sin {start.heading:.0f}°",
        f"cos {start.heading:.0f}°",
        _operand(right),
        _operand(ahead),
    )
    return end, f"({start.at[0]} + {a} {sin} + {r} {cos}, {start.at[1]} + {a} {cos} - {r} {sin}) = {end}"


def offset(start: Point, end: Point) -> tuple[Point, str]:
    if start == ORIGIN:
        return end, str(end)
    result = tenths(end[0] - start[0]), tenths(end[1] - start[1])
    return result, f"({end[0]} - {_operand(start[0])}, {end[1]} - {_operand(start[1])}) = {result}"


def slope(vector: Point) -> tuple[int, str]:
    angle = round(azimuth(ORIGIN, vector))
    return angle, f"atan2{vector} = {angle}°"


def length(vector: Point) -> tuple[float, str]:
    metres = tenths(math.hypot(*vector))
    return metres, f"hypot{vector} = {metres} m"


def _operand(value: float, unit: str = "") -> str:
    return f"({value + 0}{unit})" if value < 0 else f"{value + 0}{unit}"
