"""The overlap (intersection over union) of the reply's box with the solution's, both as [x1, y1, x2, y2]."""

import re
from typing import Any

from mvstride.records.answers import completion_text, split_reply

_PAIR = r"\s*(-?\d{1,9}(?:\.\d+)?)\s*,\s*(-?\d{1,9}(?:\.\d+)?)\s*"
_BOX = re.compile(rf"[\[(]{_PAIR}(?:,|\)\s*,\s*\(){_PAIR}[\])]")  # or (x1, y1), (x2, y2)

Box = tuple[float, ...]


def _box(text: str, finished: bool = True) -> Box | None:
    """The one box in the answer block or, in a finished text without one, outside the reasoning."""
    blocks, outside, _ = split_reply(text) or ([], "", "")
    answer = " ".join(blocks) or (outside if finished else "")
    boxes = {tuple(map(float, found)) for found in _BOX.findall(answer)}
    return boxes.pop() if len(boxes) == 1 else None


def _area(left: float, top: float, right: float, bottom: float) -> float:
    return max(right - left, 0) * max(bottom - top, 0)


def _iou(one: Box, other: Box) -> float:
    shared = _area(*map(max, one[:2], other[:2]), *map(min, one[2:], other[2:]))
    return shared / (_area(*one) + _area(*other) - shared) if shared else 0.0


def reward(completions: list[Any], solution: list[Any], **columns: Any) -> list[float]:
    """From 0 to 1. No box or several boxes get 0, and so does every reply where the solution is no box."""
    finished = columns.get("completion_finished") or [True] * len(completions)
    stated = [_box(completion_text(one), ended) for one, ended in zip(completions, finished, strict=True)]
    true = [_box(str(expected)) for expected in solution]
    return [_iou(one, other) if one and other else 0.0 for one, other in zip(stated, true, strict=True)]
