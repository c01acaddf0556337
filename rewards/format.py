"""1 when a reply is `<think>...</think><answer>...</answer>`, whether or not it is right."""

from typing import Any

from mvstride.records.answers import completion_text, is_well_formed


def reward(completions: list[Any], solution: list[Any] | None = None, **columns: Any) -> list[float]:
    """White space may stand around the two blocks; other text, a second block or being cut off gets 0."""
    finished = columns.get("completion_finished") or [True] * len(completions)
    return [
        float(ended and is_well_formed(completion_text(completion)))
        for completion, ended in zip(completions, finished, strict=True)
    ]
