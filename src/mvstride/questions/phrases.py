"""Quantities in words, at a precision that an image can support: whole degrees and tenths of a metre."""

from collections.abc import Sequence

SIZE_PHRASES = {"height": "is {:.2f} m tall", "length": "is {:.2f} m long", "top": "tops out at {:.2f} m"}


def tenths(value: float) -> float:
    return round(value, 1) + 0.0  # Adding zero turns -0.0 into 0.0.


def degrees(value: int, negative: str = "left", positive: str = "right") -> str:
    return f"{abs(value)}° {positive if value > 0 else negative}" if value else "0°"


def heading(value: float) -> int:
    """Whole degrees to the right, above -180 and up to 180."""
    return 180 - (180 - round(value)) % 360


def faces(angle: int) -> str:
    """Half a circle is neither left nor right."""
    return f"faces {'180°' if angle == 180 else degrees(angle)}"


def side(bearing: int, left: str = "left", right: str = "right") -> str:
    return degrees(bearing, left, right) if bearing else "straight ahead (0°)"


def metres(value: float, negative: str, positive: str) -> str:
    return f"{abs(value):.1f} m {negative if value < 0 else positive}"


def clockwise(value: float) -> str:
    return degrees(round(value), "counterclockwise", "clockwise")


def box(corners: Sequence[int]) -> str:
    return str(list(corners))


def listed(items: Sequence[str]) -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} and {items[-1]}"
