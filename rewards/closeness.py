"""How close a number is to the solution: the share of ten tolerances, from 5% to 50%, that it meets."""

from typing import Any

from mvstride.records.answers import completion_text, is_correct, known_options, last_turn

COLUMNS = ("completion_finished", "meta", "prompts", "options", "choices")
TOLERANCES = [{"tolerance": f"{percent}%"} for percent in range(5, 55, 5)]


def reward(completions: list[Any], solution: list[Any], **columns: Any) -> list[float]:
    """Units are converted, and a hedge gains nothing. An answer that is no number gets 1 if right, or 0."""
    given = [columns.get(name) or [None] * len(completions) for name in COLUMNS]
    scores = []
    for completion, expected, finished, meta, prompt, *listed in zip(
        completions, solution, *given, strict=True
    ):
        text, options = completion_text(completion), known_options(meta, prompt, *listed)
        context = {"question": last_turn(prompt, "user"), "finished": finished is not False}
        met = [is_correct(text, expected, options, meta=tolerance, **context) for tolerance in TOLERANCES]
        scores.append(sum(met) / len(met))
    return scores
