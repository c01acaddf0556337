"""Questions that point at things, with coordinates in the text or with dots drawn on the image."""

from mvstride.evaluation.sources import Marks
from mvstride.records.record import Marker

_NOTE = {"text": " Points are [x, y], from 0 to 1000 across the image's width and height.", "drawn": ""}


class Pointer:
    """Words one question's points, and collects the markers that those words need."""

    def __init__(self, marks: Marks, width: float, height: float) -> None:
        self._marks, self._width, self._height = marks, width, height
        self.markers: tuple[Marker, ...] = ()
        self.note = _NOTE[marks]

    def name(self, thing: str, x: float, y: float, colour: str) -> str:
        """How the question refers to `thing`, which is at (x, y) of the width and height given."""
        x, y = 1000 * x / self._width, 1000 * y / self._height
        if self._marks == "text":
            return f"{thing} at [{round(x)}, {round(y)}]"
        self.markers += (Marker((x, y), colour),)
        return f"{thing} at the {colour} dot"
