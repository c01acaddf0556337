"""GeoUG's part of `mvstride ask`: reading a typed comparison, and explaining what was measured."""

import re
from collections.abc import Iterator
from pathlib import Path
from string import ascii_uppercase as LETTERS
from typing import Any

from pydantic import Field

from mvstride.errors import UserError
from mvstride.evaluation.comparison import Comparison, Thing
from mvstride.geoug.gate.backends import Depth
from mvstride.records.answers import choose, options_in
from mvstride.records.record import Record
from mvstride.settings import Settings

_PLACE = re.compile(r"\[\s*(\d{1,4}(?:\s*,\s*\d{1,4})+)\s*\]")
_CLOSER = re.compile(r"\b(?:closer|closest|nearer|nearest|smaller depth|shorter way)\b", re.IGNORECASE)
_FARTHER = re.compile(r"\b(?:f[au]rther|f[au]rthest|greater depth|longer way)\b", re.IGNORECASE)
_FROM_A_THING = re.compile(r"\b(?:to|from) (?!(?:the )?(?:camera|viewer|me|you|us|where|\d+)\b)")
_FORM = (
    "readout has no model to read the question, so word it like 'Which is closer to the camera? A. cup "
    "[312, 540] B. lamp [700, 421]', or '... closer to the sofa at [500, 700]? ...'"
)


class AskOptions(Settings):
    """The options that GeoUG adds to `ask`."""

    fov: float | None = Field(default=None, ge=1, le=179)
    """The horizontal field of view, in degrees."""
    out: Path | None = None
    """For a picture of the depth map with the measured points."""


def _things(text: str) -> Iterator[Thing]:
    for place in _PLACE.findall(text):
        match numbers := tuple(map(int, place.split(","))):
            case (x, y) if max(numbers) <= 1000:
                yield Thing("point", (x, y))
            case (left, top, right, bottom) if max(numbers) <= 1000:
                yield Thing("box", ((left + right) // 2, (top + bottom) // 2), (left, top, right, bottom))
            case _:
                raise UserError(f"[{place}] is neither [x, y] nor [x1, y1, x2, y2] from 0 to 1000")


def typed_comparison(question: str) -> Comparison:
    """Each option has one point or box. One more in the rest of the text is the anchor."""
    options, stem = options_in(question), question
    for option in options:
        stem = "".join(stem.rsplit(option, 1))
    found, anchors = [list(_things(option)) for option in options], list(_things(stem))
    closer, farther = bool(_CLOSER.search(stem)), bool(_FARTHER.search(stem))
    is_located = found and all(len(things) == 1 for things in found)
    if (
        not is_located
        or closer == farther
        or len(anchors) > 1
        or (not anchors and _FROM_A_THING.search(stem))
    ):
        raise UserError(_FORM)
    things = {letter: thing for letter, (thing,) in zip(LETTERS, found, strict=False)}
    return Comparison(things, anchors[0] if anchors else None, closer)


def explain(reply: Any, question: str) -> Iterator[str]:
    """Lines on a gated reply's draft, decision, measurements and answer."""
    options = options_in(question)

    def named(letter: str) -> str:
        return ". ".join([letter, *options[LETTERS.index(letter) :][:1]])

    if reply.draft:
        yield f"Draft: {named(reply.draft)}"
    if reply.probability is not None:
        yield f"Probability of generating: {reply.probability:.1%}"
    if reply.result is None:
        yield "Measurements: none" + ", since it made no call" * reply.generated
    else:
        values = ", ".join(f"{name} {value:.2f} m" for name, value in reply.result.values.items())
        yield f"Measurements: {values or reply.result.text}"
    letter = choose(reply.text, options, finished=reply.finished)
    yield f"Answer: {named(letter) if letter else 'none could be read'}"


def draw_measurements(record: Record, reply: Any, depth: Depth, out: Path) -> None:
    """Write the depth map of `record` to `out`, with the points that `reply` measured."""
    from mvstride.geoug.exports import keep, picture_kind
    from mvstride.geoug.pictures import depth_picture, encoded

    picture = depth_picture(depth.provider.depths([record])[0], reply.result and reply.result.readings)
    keep({out: encoded(picture, picture_kind(out))})
