"""1 when a reply commits to exactly the right answer, whatever its format."""

from typing import Any

from mvstride.records.answers import completion_text, is_correct, known_options


def reward(completions: list[Any], solution: list[Any], **columns: Any) -> list[float]:
    """A hedge, conflicting answers, a letter with another option's text and unfinished reasoning get 0."""
    absent = [None] * len(completions)
    clues = [columns.get(name) or absent for name in ("meta", "prompts", "options", "choices")]
    return [
        float(is_correct(completion_text(completion), expected, known_options(*row)))
        for completion, expected, *row in zip(completions, solution, *clues, strict=True)
    ]
