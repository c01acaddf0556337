"""How near a number must be to its solution."""

import re
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

from mvstride.errors import UserError
from mvstride.questions.quantities import TOLERANCES
from mvstride.questions.reading.values import Value

Tolerance = Callable[[Value], Fraction]
"""The allowed error of a true value, in metres, degrees and so on."""

_STATED = re.compile(r"(\d{1,9}(?:\.\d{1,30})?(?:e-\d\d?)?) ?(%?)")
_KINDS = {"length": "length", "angle": "bearing", "area": "ratio", "volume": "ratio"}


def _generated(true: Value) -> Fraction:
    absolute, relative = (
        Fraction(str(part)) for part in TOLERANCES.get(_KINDS.get(true.dimension, ""), (0, 0))
    )
    return max(absolute, relative * abs(true.size))


def tolerance_of(meta: Mapping[str, Any]) -> Tolerance:
    """As `meta.tolerance` says. Otherwise a generated measurement has its kind's, and all else has none."""
    if (stated := meta.get("tolerance")) is None:
        return _generated if meta.get("level") in (1, 2, 3) and "task" in meta else lambda true: Fraction(0)
    if not (match := _STATED.fullmatch(str(stated).strip())):
        raise UserError(
            f'its meta.tolerance {repr(stated)[:40]} is neither a share, such as "10%", '
            "nor a number in the solution's unit"
        )
    amount = Fraction(match[1])
    return lambda true: amount / 100 * abs(true.size) if match[2] else true._replace(number=amount).size
