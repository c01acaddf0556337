"""1 when a reply is `<think>...</think><answer>...</answer>`, whether or not it is right."""

from typing import Any

from mvstride.records.answers import completion_text, is_well_formed


def reward(completions: list[Any], solution: list[Any] | None = None, **columns: Any) -> list[float]:
    """White space may stand around the two blocks; other text, or a second block, gets 0."""
    return [float(is_well_formed(completion_text(completion))) for completion in completions]
