"""Choosing a split's questions so that neither the 2D rule nor their text tells their answers.

Questions are taken in twins: one that the 2D rule gets right and one that it gets wrong, from the same cell
and with the same odds for the blind baseline. Twins then share their letter, their direction and their
kind of reference, so each of those is balanced within the cue too.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast, get_args

import numpy as np

from mvstride.evaluation.comparison import GAP_BINS
from mvstride.geoug.data.candidates import NO_ANCHOR, cells, ranks
from mvstride.geoug.data.settings import QuestionSettings, References, Task
from mvstride.geoug.wordings import Reference


@dataclass(frozen=True, slots=True)
class Choice:
    candidate: np.void
    letter: str
    closer: bool
    reference: Reference


@dataclass(frozen=True)
class Shortfall:
    """A part of a file for which the scenes have too few questions."""

    part: str
    written: int
    wanted: int


def choose(
    candidates: np.ndarray, wanted: int, balanced: bool, settings: QuestionSettings, rng: np.random.Generator
) -> tuple[list[Choice], list[Shortfall]]:
    """About `wanted` of the candidates, by scene and view."""
    candidates = candidates[np.argsort(candidates["turn"], kind="stable")]
    parts = dict((_twins_by_cell if balanced else _singles_by_task)(candidates, settings))
    chosen: list[Choice] = []
    shortfalls, dealer = [], _Dealer(settings.references)
    for number, (name, sets) in enumerate(parts.items()):
        size = sets.shape[1]
        share = 2 * -(-wanted // (2 * size * len(parts)))  # Even, so that there are as many A as B.
        sets = sets[: min(share, len(sets) // 2 * 2)]
        if len(sets) < share:
            shortfalls.append(Shortfall(name, sets.size, share * size))
        forms = rng.permutation(len(sets)).tolist()
        for members, ways, form in zip(sets, sets["ways"].min(axis=1).tolist(), forms, strict=True):
            closer = not settings.farther or (form // 2 + number) % 2 == 0
            reference = dealer.deal(ways)
            chosen += [Choice(member, "AB"[form % 2], closer, reference) for member in members]
    chosen = [chosen[index] for index in rng.permutation(len(chosen)).tolist()]
    return sorted(chosen, key=lambda c: (int(c.candidate["scene"]), int(c.candidate["view"]))), shortfalls


def _twins_by_cell(candidates: np.ndarray, settings: QuestionSettings) -> Iterator[tuple[str, np.ndarray]]:
    """Each cell's twins, (n, 2), in the order in which to take them."""
    cell_of = cells(candidates)
    for cell, (task, gap) in enumerate((task, gap) for task in get_args(Task) for gap in GAP_BINS):
        if task in settings.tasks:
            members = candidates[cell_of == cell]
            yield f"{task} {gap}", _twins(members[~members["conflicts"]], members[members["conflicts"]])


def _twins(agreeing: np.ndarray, conflicting: np.ndarray) -> np.ndarray:
    """Pairs with equal odds. Scenes take turns, and pairs that leave the baseline unsure move ahead."""
    keys = (ranks(side["odds"]) * 2**16 + side["odds"] for side in (agreeing, conflicting))
    _, first, second = np.intersect1d(next(keys), next(keys), assume_unique=True, return_indices=True)
    twins = np.stack([agreeing[first], conflicting[second]], axis=1)
    places = twins["turn"].max(axis=1) + np.abs(twins["odds"][:, 0]) / 2
    return twins[np.argsort(places, kind="stable")]


def _singles_by_task(candidates: np.ndarray, settings: QuestionSettings) -> Iterator[tuple[str, np.ndarray]]:
    """Each task's candidates without any balancing of cues and gaps."""
    for task in settings.tasks:
        yield task, candidates[(candidates["anchor"] == NO_ANCHOR) == (task == "depth"), None]


class _Dealer:
    """Chooses point, box or name: of those that suit a question, the one furthest behind its share."""

    def __init__(self, references: References) -> None:
        self.weights = dict(references)
        self.dealt = dict.fromkeys(self.weights, 0)

    def deal(self, ways: int) -> Reference:
        suitable = [kind for kind in list(self.weights)[:ways] if self.weights[kind]]
        kind = min(suitable, key=lambda kind: (self.dealt[kind] + 0.5) / self.weights[kind])
        self.dealt[kind] += 1
        return cast(Reference, kind)
