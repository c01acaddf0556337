"""The units that answers are given in."""

import math
import re
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple


class Unit(NamedTuple):
    """`scale` converts to metres, degrees, seconds or kilograms, or to a power of metres."""

    dimension: str
    scale: Fraction

    def is_decimal_multiple(self, other: "Unit") -> bool:
        """Whether a value can be written in both without rounding, as in metres and centimetres."""
        return round(math.log10(self.scale / other.scale), 9).is_integer()


_METRE = "met(?:er|re)s?"
# Dimension -> spellings -> scale.
_SCALES = {
    "length": {
        f"{_METRE}|m": "1",
        f"centi{_METRE}|cm": "0.01",
        f"milli{_METRE}|mm": "0.001",
        f"kilo{_METRE}|km": "1000",
        "feet|foot|ft": "0.3048",
        r"inch(?:es)?|in(?! ?[\w(])": "0.0254",
        "yards?|yd": "0.9144",
        "miles?": "1609.344",
    },
    "angle": {"°|deg(?:rees?)?": "1", "rad(?:ians?)?": str(180 / math.pi)},
    "share": {"%|per ?cent": "0.01"},
    "time": {"seconds?|secs?|s": "1", "minutes?|mins?": "60", "hours?|h": "3600"},
    "mass": {"kilograms?|kg": "1", "grams?|g": "0.001", "pounds?|lbs?": "0.45359237"},
}
_POWERS = {
    "area": (2, r"(?:square|sq\.?) ?(?:{0})|(?:{0})(?:\^?2|²| squared)"),
    "volume": (3, r"cubic (?:{0})|(?:{0})(?:\^?3|³| cubed)"),
}
_UNITS = {
    form.format(names): Unit(dimension, Fraction(scale) ** power)
    for dimension, (power, form) in _POWERS.items()
    for names, scale in _SCALES["length"].items()
} | {
    names: Unit(dimension, Fraction(scale))
    for dimension, scales in _SCALES.items()
    for names, scale in scales.items()
}


def unit_pattern(*dimensions: str) -> str:
    """Matches a lower-case unit of these dimensions, or of any."""
    names = (names for names, unit in _UNITS.items() if not dimensions or unit.dimension in dimensions)
    return rf"(?:{'|'.join(names)})(?:(?<=[°%])|(?![a-z0-9²³^]))"


@lru_cache(maxsize=256)
def unit_named(name: str) -> Unit:
    """The unit that `unit_pattern` matched."""
    return next(unit for names, unit in _UNITS.items() if re.fullmatch(names, name))


_ASKED = re.compile(
    rf"(?:\b(?:in|how many|units? ?(?::|of|is)|nearest) |\()(?!in\b|[sgh]\))({unit_pattern()})"
)


def unit_asked_for(question: str) -> Unit | None:
    """The unit of "How far is it, in meters?" or "How many degrees ...", in a lower-case question."""
    names = _ASKED.findall(question)
    return unit_named(names[-1]) if names else None
