"""1 when a reply commits to the right answer, whatever its format. Evaluation gives the same verdict."""

from typing import Any

from mvstride.records.answers import completion_text, is_correct, known_options, last_turn

COLUMNS = ("completion_finished", "meta", "prompts", "options", "choices")


def reward(completions: list[Any], solution: list[Any], **columns: Any) -> list[float]:
    """A hedge, conflicting answers, a letter with another option's text and unfinished reasoning get 0."""
    given = [columns.get(name) or [None] * len(completions) for name in COLUMNS]
    return [
        float(
            is_correct(
                completion_text(completion),
                expected,
                known_options(meta, prompt, *options),
                question=last_turn(prompt, "user"),
                meta=meta,
                finished=finished is not False,
            )
        )
        for completion, expected, finished, meta, prompt, *options in zip(
            completions, solution, *given, strict=True
        )
    ]
