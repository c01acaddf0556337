"""The parts that scoring rules are made of.

A rule turns verdicts into named lists of outcomes. The one named "accuracy" is the official score.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from mvstride.evaluation.intervals import Outcome
from mvstride.evaluation.items import Item, Verdict

Measures = dict[str, list[Outcome]]


def all_right(verdicts: Iterable[Verdict], key: Callable[[Item], str]) -> list[Outcome]:
    """One outcome for the items that share a key: right only if every one of them is."""
    groups = defaultdict(list)
    for verdict in verdicts:
        groups[key(verdict.item)].append(verdict)
    return [
        Outcome(name, all(verdict.right for verdict in group), 1.0, group[0].item.cluster, group[0].item.tags)
        for name, group in groups.items()
    ]


def plain(verdicts: Sequence[Verdict]) -> Measures:
    """Accuracy in the published option order, and circular accuracy where other orders were asked too."""
    reordered = {verdict.item.original for verdict in verdicts}
    return {
        "accuracy": all_right((v for v in verdicts if not v.item.original), lambda item: item.id),
        "circular": all_right(
            (v for v in verdicts if v.item.question in reordered), lambda item: item.question
        ),
    }
