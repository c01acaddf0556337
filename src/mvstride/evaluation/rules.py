"""The parts that scoring rules are made of.

A rule turns verdicts into named lists of outcomes. The one named "accuracy" is the official score.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from mvstride.evaluation.comparison import comparison_of
from mvstride.evaluation.intervals import QuestionScore
from mvstride.evaluation.items import Item, Verdict
from mvstride.evaluation.points import CUE, CUE_NAMES
from mvstride.records.answers import choose, grade
from mvstride.records.answers.estimates import (
    TOLERANCE,
    mean_relative_accuracy,
    relative_error,
    stated_number,
)
from mvstride.records.answers.explanations import why_unread

Measures = dict[str, list[QuestionScore]]

BY_QUESTION = "mean over questions"
"""The measure in which every question weighs the same, where the official score is another."""


def graded(item: Item, response: str, finished: bool = True) -> Verdict:
    """Right or wrong, as the correctness reward has it. `finished` is false if the token limit cut it off."""
    record = item.record
    question = "" if item.options else record.prompt[-1].text
    right = grade(
        response, record.solution, item.options, question=question, meta=record.meta, finished=finished
    )
    return Verdict(item, response, right, finished)


def graded_estimate(item: Item, response: str, finished: bool, unit: str) -> Verdict:
    """A number earns its mean relative accuracy. `unit` is the solution's, or empty for a count."""
    number = stated_number(response, item.record.prompt[-1].text, unit, finished=finished)
    if number is None:
        return Verdict(item, response, None, finished, 0.0, why_unread(response, finished), TOLERANCE)
    true = float(str(item.record.solution))
    credit = mean_relative_accuracy(number, true)
    why = f"{number:g} is {relative_error(number, true):.1%} from {true:g}, which earns {credit:g}"
    return Verdict(item, response, credit == 1, finished, credit, why * (credit < 1), TOLERANCE)


def all_right(verdicts: Iterable[Verdict], key: Callable[[Item], str]) -> list[QuestionScore]:
    """One outcome for the items that share a key: right only if every one of them is.

    Args:
        verdicts: The graded replies.
        key: Names an item's group, such as its scene.
    """
    groups = defaultdict(list)
    for verdict in verdicts:
        groups[key(verdict.item)].append(verdict)
    return [
        QuestionScore(
            name, min(verdict.earned for verdict in group), 1.0, group[0].item.cluster, group[0].item.tags
        )
        for name, group in groups.items()
    ]


def mean_over(outcomes: Sequence[QuestionScore], *facets: str) -> list[QuestionScore]:
    """The outcomes, weighted so that the categories of a facet count alike, whatever their sizes.

    Args:
        outcomes: One for each question.
        *facets: Names of tags. Each further one divides a category of the one before into equal parts.
    """
    paths = [tuple(outcome.tags[facet] for facet in facets) for outcome in outcomes]
    weights = {path: 1 / count for path, count in Counter(paths).items()}
    for depth in range(1, len(facets)):
        parts = Counter(part[:-1] for part in {path[: depth + 1] for path in weights})
        weights = {path: weight / parts[path[:depth]] for path, weight in weights.items()}
    return [replace(outcome, weight=weights[path]) for outcome, path in zip(outcomes, paths, strict=True)]


def task_mean(verdicts: Sequence[Verdict], *facets: str) -> Measures:
    """`plain`, averaged as in `mean_over`, with the mean over questions beside it."""
    measures = plain(verdicts)
    weighted = {name: mean_over(outcomes, *facets) for name, outcomes in measures.items()}
    return weighted | {BY_QUESTION: measures["accuracy"]}


def of_tasks(count: int) -> Callable[[Sequence[Item]], str | None]:
    """The caveat of a mean over `count` tasks, for when some of them are absent."""

    def caveat(items: Sequence[Item]) -> str | None:
        asked = len({item.tags["task"] for item in items})
        partial = f"only {asked} of the {count} tasks were asked, so this is a partial score"
        return partial if asked < count else None

    return caveat


def plain(verdicts: Sequence[Verdict]) -> Measures:
    """Accuracy in the published option order, and circular accuracy where other orders were asked too.

    Comparison questions are also scored by whether the 2D rule gives their answer.
    """
    reordered = {verdict.item.original for verdict in verdicts}
    measures = {
        "accuracy": all_right((v for v in verdicts if not v.item.original), lambda item: item.id),
        "circular": all_right(
            (v for v in verdicts if v.item.question in reordered), lambda item: item.question
        ),
    }
    return measures | _by_cue(measures) | {"agreement with the 2D rule": _following_the_cue(verdicts)}


def _by_cue(measures: Measures) -> Measures:
    return {
        prefix + label: [outcome for outcome in measures[name] if outcome.tags.get(CUE) == CUE_NAMES[agrees]]
        for name, prefix in (("accuracy", ""), ("circular", "circular "))
        for agrees, label in ((True, "cue-consistent"), (False, "cue-conflicting"))
    }


def _following_the_cue(verdicts: Sequence[Verdict]) -> list[QuestionScore]:
    """Whether each readable answer, in the published option order, is the 2D rule's."""
    return [
        QuestionScore(item.id, choose(verdict.response, item.options) == letter, 1.0, item.cluster, item.tags)
        for verdict in verdicts
        if not (item := verdict.item).original
        and verdict.right is not None
        and (comparison := comparison_of(item.record))
        and (letter := comparison.cue())
    ]
