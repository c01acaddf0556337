"""The page's sample questions, each with every model's reply and why that counted as it did."""

from collections.abc import Sequence
from typing import Any

from mvstride.evaluation.report.comparisons import Model, tests_of
from mvstride.records.answers import explain, options_in


def _why(sample: dict[str, Any]) -> str:
    """A sample that was stored without its reason lacks its tolerance too, so only a choice is explained."""
    if "why" in sample or sample["right"]:
        return sample.get("why", "")
    if options := options_in(sample["question"]):
        return explain(sample["response"], sample["answer"][:1], options)
    return "no answer can be read from it" if sample["right"] is None else ""


def _reply(label: str, sample: dict[str, Any]) -> dict[str, Any]:
    why, credit = _why(sample), sample.get("credit")
    verdict = "right" if sample["right"] else f"{credit:.0%} right" if credit else "wrong"
    return {
        "model": label,
        "text": sample["response"],
        "right": sample["right"],
        "verdict": verdict,
        "why": why,
    }


def sample_cards(models: Sequence[Model]) -> dict[str, list[dict[str, Any]]]:
    """By test. A result that several runs share replies once."""
    tests: dict[str, dict[Any, dict[str, Any]]] = {test: {} for test in tests_of(models)}
    seen = set()
    for model in models:
        for test, result in model.stage.results.items():
            if result.folder.resolve() in seen:
                continue
            seen.add(result.folder.resolve())
            for sample in result.samples:
                card = tests[test].setdefault(
                    (result.score["questions"], sample["id"]), sample | {"replies": []}
                )
                card["tolerance"] = card.get("tolerance") or sample.get("tolerance")
                card["replies"].append(_reply(model.label, sample))
    return {test: list(cards.values()) for test, cards in tests.items() if cards}
