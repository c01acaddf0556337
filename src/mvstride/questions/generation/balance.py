"""Choosing among candidate questions so that neither the text nor a single image predicts the answer.

For each shortcut feature, `BiasBalancer` counts how much more often than chance its option has been the right
one: the feature's "lead". Summed, the leads predict an answer. The balancer takes the candidate that they
predict worst, and refuses one that they predict too well from the words or from any one image. So every
feature's lead is pushed back towards zero.
"""

from collections import Counter
from collections.abc import Hashable, Iterator

import numpy as np

from mvstride.questions.generation.shortcut_features import TABLE, Candidates
from mvstride.questions.settings import Balance
from mvstride.questions.types.problem import Problem

# Each of a set's options may be right for an equal share of its questions, plus at most this many.
SLACK = 2.5
# The weights of the leads from one image and within the option set. The lead from the words has weight 1.
VIEW_WEIGHT, SET_WEIGHT = 0.3, 0.2


class AnswerCounts:
    """Each feature's lead over chance, scaled like a standard score."""

    def __init__(self) -> None:
        self._excess, self._expected, self._leads = np.zeros((3, TABLE), dtype=np.float32)

    def lead(self, features: np.ndarray, signs: np.ndarray) -> np.ndarray:
        """How far the right option's features are ahead of the options' mean."""
        return (self._leads.take(features).sum(-1) * signs).sum(-1).round(4)

    def add(self, features: np.ndarray, signs: np.ndarray, allowance: float = 0) -> None:
        """A lead starts only beyond `allowance` answers."""
        flat = features.ravel().astype(np.intp)
        np.add.at(self._excess, flat, np.broadcast_to(signs[:, None], features.shape).ravel())
        chances = (signs != 0) * -signs.min()
        np.add.at(self._expected, flat, np.broadcast_to(chances[:, None], features.shape).ravel())
        excess = self._excess[flat]
        excess -= excess.clip(-allowance, allowance)
        self._leads[flat] = excess / np.sqrt(self._expected[flat] + 4)


class BiasBalancer:
    """Chooses the questions of one multiple-choice type."""

    def __init__(self, balance: Balance) -> None:
        self._balance = balance
        self._words, self._views = AnswerCounts(), AnswerCounts()
        self._sets: dict[Hashable, int] = {}
        self._excess = np.zeros((0, 4))

    def choose(self, candidates: Candidates) -> Iterator[Problem]:
        """Yield the best candidate left, until none is allowed. Call `take` for each one that is used."""
        problems = candidates.problems
        sets = np.array([self._sets.setdefault((p.family, p.classes), len(self._sets)) for p in problems])
        if len(self._sets) > len(self._excess):
            self._excess = np.pad(self._excess, ((0, len(self._sets) - len(self._excess)), (0, 0)))
        answers = np.array([problem.answer for problem in problems])
        counts = np.array([[len(problem.classes)] for problem in problems], dtype=np.float32)
        # The right option's lead over chance, each wrong one's shortfall, and 0 past the last option.
        signs = np.eye(4, dtype=np.float32)[answers] - (np.arange(4) < counts) / counts
        left = np.ones(len(problems), dtype=bool)
        while True:
            in_set, words = self._excess[sets, answers], self._words.lead(candidates.words, signs)
            open_ = np.flatnonzero(left & (in_set < SLACK) & (words <= self._balance.text))
            views = self._views.lead(candidates.views[open_], signs[open_, None])
            allowed = (views <= self._balance.view).all(1)
            if not allowed.any():
                return
            leads = words[open_] + VIEW_WEIGHT * views.sum(1) + SET_WEIGHT * in_set[open_]
            best = open_[np.argmin(np.where(allowed, leads, np.inf))]
            left[best] = False
            self._last = sets[best], candidates.words[best], candidates.views[best], signs[best]
            self._allowance = problems[best].allowance
            yield problems[best]

    def take(self) -> None:
        option_set, words, views, signs = self._last
        self._excess[option_set] += signs
        self._words.add(words, signs, self._allowance)
        self._views.add(views, signs)


class BucketBalancer:
    """Chooses the questions of one short-answer type, always from the bucket that has the fewest so far."""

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
