"""Choosing among candidate questions so that neither the text nor a single image predicts the answer.

For each shortcut feature, `BiasBalancer` counts how much more often than chance its option has been the right
one: the feature's "lead". Summed, the leads predict an answer. The balancer takes the candidate that they
predict worst, and refuses one that they predict too well from the words or from any one image. So every
feature's lead is pushed back towards zero.

Where the options are amounts, knowing how large or how common things usually are is a shortcut that no single
feature holds. `TypicalAmounts` learns it, and the option that it would guess is held to chance too.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from mvstride.questions.generation.shortcut_features import TABLE, Candidates
from mvstride.questions.quantities import miss
from mvstride.questions.scene_layout import SceneLayout
from mvstride.questions.settings import Balance
from mvstride.questions.types.problem import Estimate, Problem

# Each of a set's options may be right for an equal share of its questions, plus at most this many.
SLACK = 2.5
# The same for the option that lies nearest to the typical amount. How sure a guess it is goes by how much
# nearer it lies than the next, in up to three steps of this size, in logarithms.
TYPICAL_SLACK, TYPICAL_STEP = 0.4, 0.12
# The replies with which a number could be guessed: 3% apart, and as far as this many steps from the truth.
GUESS_STEP, GUESS_REACH = 1.03, 12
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


class TypicalAmounts:
    """The geometric mean of each amount, over the candidates of earlier scenes."""

    def __init__(self) -> None:
        self._logs: dict[Hashable, float] = defaultdict(float)
        self._counts: Counter[Hashable] = Counter()

    def _log(self, words: Hashable, amount: float) -> float:
        """A kind that is new is taken to be as usual, or the first scenes would pass unchecked."""
        return self._logs[words] / self._counts[words] if words in self._counts else math.log(amount)

    def places(self, candidates: Candidates) -> list[Hashable]:
        """Each problem's number of options, likeliest option and sureness, or None. Then learns from them."""
        places: list[Hashable] = []
        for problem, factors in zip(candidates.problems, candidates.factors, strict=True):
            if factors:
                guess = sum(power * self._log(words, amount) for words, amount, power in factors)
                misses = [abs(math.log(option) - guess) for option in problem.classes]
                least, next_least = sorted(misses)[:2]
                places.append(
                    (len(misses), misses.index(least), min((next_least - least) // TYPICAL_STEP, 2))
                )
            else:
                places.append(None)
        for words, amount in dict.fromkeys(f[:2] for factors in candidates.factors for f in factors):
            self._logs[words] += math.log(amount)
            self._counts[words] += 1
        return places


class BiasBalancer:
    """Chooses the questions of one multiple-choice type."""

    def __init__(self, balance: Balance) -> None:
        self._balance = balance
        self._words, self._views = AnswerCounts(), AnswerCounts()
        self._sets: dict[Hashable, int] = {}
        self._excess = np.zeros((0, 4))
        self._typical = TypicalAmounts()

    def choose(self, candidates: Candidates) -> Iterator[Problem]:
        """Yield the best candidate left, until none is allowed. Call `take` for each one that is used."""
        problems = candidates.problems
        sets = np.array([self._sets.setdefault((p.family, p.classes), len(self._sets)) for p in problems])
        places = self._typical.places(candidates)
        guessed = np.array([place is not None for place in places])
        about = np.array([self._sets.setdefault(("typical", place), len(self._sets)) for place in places])
        if len(self._sets) > len(self._excess):
            self._excess = np.pad(self._excess, ((0, len(self._sets) - len(self._excess)), (0, 0)))
        answers = np.array([problem.answer for problem in problems])
        counts = np.array([[len(problem.classes)] for problem in problems], dtype=np.float32)
        # The right option's lead over chance, each wrong one's shortfall, and 0 past the last option.
        signs = np.eye(4, dtype=np.float32)[answers] - (np.arange(4) < counts) / counts
        left = np.ones(len(problems), dtype=bool)
        while True:
            in_set, words = self._excess[sets, answers], self._words.lead(candidates.words, signs)
            in_place = self._excess[about, answers] * guessed
            fair = (in_set < SLACK) & (in_place < TYPICAL_SLACK) & (words <= self._balance.text)
            open_ = np.flatnonzero(left & fair)
            views = self._views.lead(candidates.views[open_], signs[open_, None])
            allowed = (views <= self._balance.view).all(1)
            if not allowed.any():
                return
            leads = words[open_] + VIEW_WEIGHT * views.sum(1) + SET_WEIGHT * in_set[open_] + in_place[open_]
            best = open_[np.argmin(np.where(allowed, leads, np.inf))]
            left[best] = False
            self._last = (
                [sets[best], about[best]],
                candidates.words[best],
                candidates.views[best],
                signs[best],
            )
            self._allowance = problems[best].allowance
            yield problems[best]

    def take(self) -> None:
        option_sets, words, views, signs = self._last
        self._excess[option_sets] += signs
        self._words.add(words, signs, self._allowance)
        self._views.add(views, signs)


class GuessBalancer:
    """Chooses the questions of one type that asks for a number. It takes the one that the best guess from its
    words is least often right for, and refuses one for which that would be too often.
    """

    def __init__(self) -> None:
        self._hits: Counter[tuple[Hashable, float]] = Counter()
        self._asked: Counter[Hashable] = Counter()

    def choose(self, problems: Sequence[Estimate], layout: SceneLayout) -> Iterator[Problem]:
        left = [(problem, tuple(problem.words(layout)), _right_guesses(problem)) for problem in problems]
        while left:
            leads = [
                max(self._hits[words, guess] for guess in guesses) - problem.guessable * self._asked[words]
                for problem, words, guesses in left
            ]
            if min(leads) >= 1 - left[0][0].guessable:
                return
            problem, words, guesses = left.pop(leads.index(min(leads)))
            self._last = words, guesses
            yield problem

    def take(self) -> None:
        words, guesses = self._last
        self._asked[words] += 1
        self._hits.update((words, guess) for guess in guesses)


def _right_guesses(problem: Estimate) -> list[float]:
    [true] = problem.classes
    nearest = round(math.log(true, GUESS_STEP))
    guesses = (GUESS_STEP**step for step in range(nearest - GUESS_REACH, nearest + GUESS_REACH + 1))
    return [guess for guess in guesses if miss(problem.quantity, guess, true) <= 1] or [true]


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
