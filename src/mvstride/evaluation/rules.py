"""The parts that scoring rules are made of.

A rule turns verdicts into named lists of outcomes. The one named "accuracy" is the official score.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from mvstride.evaluation.comparison import comparison_of
from mvstride.evaluation.intervals import QuestionScore
from mvstride.evaluation.items import Item, Verdict
from mvstride.evaluation.points import CUE, CUE_NAMES
from mvstride.records.answers import choose

Measures = dict[str, list[QuestionScore]]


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
            name, all(verdict.right for verdict in group), 1.0, group[0].item.cluster, group[0].item.tags
        )
        for name, group in groups.items()
    ]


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
