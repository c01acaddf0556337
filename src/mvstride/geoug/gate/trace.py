"""The form of a gated reply, and writing one to learn from.

    <think>A [312,540] B [700,421] Draft: A. Measure? no</think><answer>A</answer>
    <think>A [312,540] B [700,421] Draft: A. Measure? yes CALL Result? RESULT B<A</think><answer>B</answer>

The marker and both gate words are single tokens of common vocabularies, so no embedding is added.
"""

import re
from itertools import groupby
from typing import Any, Literal

from mvstride.evaluation.comparison import Comparison, Thing
from mvstride.geoug.measuring import ANCHOR, ToolResult, ranking, write_call

MARKER = "?"
DRAFT, ASK, AWAIT = " Draft:", f" Measure{MARKER}", f" Result{MARKER}"
YES, NO = " yes", " no"

Gate = Literal["adaptive", "always", "never"]
Piece = tuple[str, bool]  # text, and whether it carries loss


def draft_in(text: str) -> str | None:
    """The letter drafted in a reply's text up to its marker."""
    found = re.search(rf"{DRAFT.strip()}\s*([A-Z])\b", text)
    return found[1] if found else None


def conclusion(letter: str) -> str:
    return f"</think><answer>{letter}</answer>"


def _located(name: str, thing: Thing, boxes: bool) -> str:
    box = f" box [{','.join(map(str, thing.box))}]" if boxes and thing.box else ""
    return f"{name} [{thing.point[0]},{thing.point[1]}]{box}"


def _opening(comparison: Comparison, boxes: bool, draft: Piece | None) -> list[Piece]:
    things = comparison.things | ({ANCHOR: comparison.anchor} if comparison.anchor else {})
    grounding = "<think>" + " ".join(_located(name, thing, boxes) for name, thing in things.items())
    if draft is None:
        return [(grounding + ASK, True)]
    return [(grounding + DRAFT, True), (f" {draft[0]}", draft[1]), (f".{ASK}", True)]


def _parts(pieces: list[Piece]) -> list[dict[str, Any]]:
    """As the typed parts of an assistant turn."""
    return [
        {"type": "text", "text": "".join(text for text, _ in run), "loss": learned}
        for learned, run in groupby(pieces, lambda piece: piece[1])
    ]


def draft_reply(comparison: Comparison, letter: str, boxes: bool) -> list[dict[str, Any]]:
    """Teaches locating the things and drafting the right answer, and nothing of the gate."""
    return _parts([*_opening(comparison, boxes, (letter, True)), (NO, False), (conclusion(letter), True)])


def skipping_reply(comparison: Comparison, draft: str, boxes: bool, *, drafts: bool) -> list[dict[str, Any]]:
    """Keeps a right draft. Without `drafts`, the decision comes before any answer."""
    opening = _opening(comparison, boxes, (draft, False) if drafts else None)
    return _parts([*opening, (NO + conclusion(draft), True)])


def measuring_reply(
    comparison: Comparison, draft: str, boxes: bool, result: ToolResult, *, drafts: bool
) -> list[dict[str, Any]]:
    """Measures, and answers by the `result`. Choosing to measure is taught only after a wrong draft."""
    answer = comparison.pick(result.values)
    return _parts(
        [
            *_opening(comparison, boxes, (draft, False) if drafts else None),
            (YES, draft != answer),
            (f" {write_call(comparison, boxes)}{AWAIT}", True),
            (f" {result.text}", False),
            (f" {ranking(result.values)}{conclusion(answer)}", True),
        ]
    )
