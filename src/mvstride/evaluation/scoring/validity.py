"""A score is invalid when most of its replies were cut off or refused: it measures a limit, not a model."""

from collections.abc import Mapping
from typing import Any


def marked(summary: Mapping[str, Any]) -> dict[str, Any]:
    """`summary` with `invalid` set on itself and on each of its figures, and a note that says why."""
    cut_off, failed = summary["cut_off"], summary.get("failed", 0)
    invalid = cut_off + failed > 0.5
    cause = (
        f"{cut_off:.0%} of the replies were cut off at the token limit; raise --max-new-tokens"
        if cut_off >= failed
        else f"the endpoint refused {failed:.0%} of the questions"
    )
    notes = [f"this score is invalid: {cause}"] * invalid

    def each(figures: Mapping[str, Any]) -> dict[str, Any]:
        return {name: {**figure, "invalid": invalid} for name, figure in figures.items()}

    return {
        **summary,
        "invalid": invalid,
        "measures": each(summary["measures"]),
        "breakdowns": {facet: each(figures) for facet, figures in summary["breakdowns"].items()},
        "notes": list(dict.fromkeys([*notes, *summary["notes"]])),
    }
