"""Choosing among candidate questions so that nothing short of all the images predicts the answer.

A cue is something that a guesser could know: a category that the question names, or where one image shows an
object. The ledger counts each answer under each cue, takes the candidate that evens the counts most, and
refuses one whose answer already leads under any of its cues.
"""

import math
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np

from mvstride.questions.catalog import Problem, QuestionType
from mvstride.questions.geometry import azimuth, sector
from mvstride.questions.layout import Layout
from mvstride.questions.settings import Balance

# An answer may be this many questions ahead of its share, or a small dataset could never begin.
SLACK = 1.5
# A cue that has been offered this often without one of its answers is a giveaway, and gets no slack.
GIVEAWAY = 16

Cue = tuple[float, Hashable]
"""The share that an answer may reach under the cue, and the cue."""


def cues(kind: QuestionType, problem: Problem, layout: Layout, balance: Balance) -> Iterator[Cue]:
    text, view = 0.25 + balance.text, 0.25 + balance.view
    yield 0.25, ()
    yield text, ("images", tuple(spot.slot == problem.roles[0].slot for spot in problem.roles))
    for cue in problem.text_cues(layout):
        yield text, cue
    for role, spot in enumerate(problem.roles[:3]):
        if spot.thing is not None:
            yield text, ("category", role, layout.things[spot.thing].category)
    for cue in (*problem.view_cues(layout), *_common_view_cues(problem, layout)):
        yield 1.0 if cue[0] in kind.unavoidable else view, cue  # type: ignore[index]


def _common_view_cues(problem: Problem, layout: Layout) -> Iterator[Hashable]:
    roles = problem.roles[:3]
    for role, spot in enumerate(roles):
        view = problem.views[spot.slot]
        camera, seen = layout.cameras[view], layout.sights[view].seen
        frame = camera.frame
        if spot.thing is None:
            yield "room", role, frame.bearing(layout.middle) // 20
            yield "depth", role, frame.distance(layout.middle) // 0.75
            yield "tilt", role, camera.tilt // 10
            continue
        thing = layout.things[spot.thing]
        yield "bearing", role, frame.bearing(thing.at) // 15
        yield "distance", role, round(2 * math.log(frame.distance(thing.at)))
        for other, (_, index) in enumerate(roles):
            if other != role and index is not None:
                angle = azimuth(thing.at, layout.things[index].at) - frame.heading
                yield "line", role, other, sector(angle) if index in seen else None


@dataclass(slots=True)
class Offer:
    """One scene's candidates of one Level III type. Row i of `table` indexes problem i's `cues`."""

    problems: list[Problem]
    cues: list[Hashable]
    limits: list[float]
    table: np.ndarray

    @classmethod
    def of(cls, kind: QuestionType, problems: list[Problem], layout: Layout, balance: Balance) -> "Offer":
        # Cue 0 pads the table, and never binds.
        numbers: dict[Hashable, int] = {None: 0}
        limits, rows = [math.inf], []
        for problem in problems:
            family = problem.classes, problem.family
            row = []
            for limit, cue in cues(kind, problem, layout, balance):
                row.append(numbers.setdefault((family, cue), len(numbers)))
                if len(limits) < len(numbers):
                    limits.append(limit)
            rows.append(row)
        width = max(map(len, rows), default=0)
        table = np.array([row + [0] * (width - len(row)) for row in rows], dtype=np.int32)
        return cls(problems, list(numbers), limits, table)


class Ledger:
    """The answers taken and offered under each cue, for one type in one split."""

    def __init__(self) -> None:
        self._rows: dict[Hashable, int] = {None: 0}
        self._taken = np.zeros((256, 4))
        self._offered = np.zeros((256, 4))

    def choose(self, offer: Offer) -> Iterator[Problem]:
        """Yield the best candidate left, until none is allowed. Call `take` for each one that is used."""
        if not offer.problems:
            return
        rows = np.array([self._rows.setdefault(cue, len(self._rows)) for cue in offer.cues])[offer.table]
        while len(self._rows) > len(self._taken):
            self._taken, self._offered = (
                np.vstack([a, np.zeros_like(a)]) for a in (self._taken, self._offered)
            )
        answers = np.array([problem.answer for problem in offer.problems])[:, None]
        limits, real = np.array(offer.limits)[offer.table], offer.table > 0
        # Repeated indices count once, so this counts scenes, whose candidates are much alike.
        self._offered[rows, answers] += 1
        offered = self._offered[rows]
        giveaway = (offered.sum(-1) >= GIVEAWAY) & (offered.min(-1) == 0) & (limits < 1)
        open_ = ~giveaway.any(1)
        while open_.any():
            own, total = self._taken[rows, answers], self._taken[rows].sum(-1)
            allowed = open_ & (own - SLACK < limits * np.maximum(total, 1e-9)).all(1)
            if not allowed.any():
                return
            lead = (real * (own - total / 4) / np.sqrt(total + 4)).sum(1)
            best = int(np.argmin(np.where(allowed, lead.round(9), np.inf)))
            open_[best] = False
            self._last = rows[best][real[best]], answers[best, 0]
            yield offer.problems[best]

    def take(self) -> None:
        self._taken[self._last] += 1


class Spread:
    """Level I and II questions have no options: theirs is the plainer job of filling buckets evenly."""

    def __init__(self) -> None:
        self._taken: Counter[Hashable] = Counter()

    def choose(self, buckets: list[Hashable]) -> Iterator[int]:
        left = list(range(len(buckets)))
        while left:
            best = min(left, key=lambda i: self._taken[buckets[i]])
            left.remove(best)
            self._last = buckets[best]
            yield best

    def take(self) -> None:
        self._taken[self._last] += 1
