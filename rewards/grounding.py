"""How truly a chain states the turns, shifts, bearings, distances, sizes and counts under its question."""

from typing import Any

from mvstride.questions.claims import grounding, has_geometry
from mvstride.records.answers import completion_text


def reward(completions: list[Any], solution: list[Any], **columns: Any) -> list[float]:
    """From 0 to 1. Silence and hedging get 0, and so does every reply to a record that has no geometry."""
    metas: list[Any] = columns.get("meta") or [None] * len(completions)
    return [
        grounding(completion_text(completion), meta) if has_geometry(meta) else 0.0
        for completion, meta in zip(completions, metas, strict=True)
    ]
