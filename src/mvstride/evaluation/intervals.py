"""95% intervals for weighted accuracies and for their paired differences.

Questions about one scene or photograph are not independent, so variances are taken over clusters.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import stdev

from scipy.special import stdtrit

Z = 1.959963984540054


@dataclass(frozen=True, slots=True)
class QuestionScore:
    """A question, or all the option orders of one. Every official score is a weighted mean of these."""

    id: str
    right: float
    """True or false, or a share where an answer can be partly right."""
    weight: float = 1.0
    cluster: str = ""
    tags: dict[str, str] = field(default_factory=dict)
    baseline: float = 0.0
    """What a guess earns, in a score that is adjusted for chance: (mean - baseline) / (1 - baseline)."""


@dataclass(frozen=True, slots=True)
class Estimate:
    value: float
    low: float
    high: float
    count: int

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0


def accuracy(outcomes: Sequence[QuestionScore]) -> Estimate:
    """Wilson's interval at the effective sample size (Korn and Graubard); plain Wilson without clusters."""
    outcomes = [outcome for outcome in outcomes if outcome.weight]
    values = [float(outcome.right) for outcome in outcomes]
    mean, size = _mean(outcomes, values), _effective_size(outcomes)
    alone, _ = _variance(outcomes, values, clustered=False)
    together, clusters = _variance(outcomes, values, clustered=True)
    if 1 < clusters < len(outcomes):
        inflation = max(1.0, together / alone) if alone else 1.0
        size *= (_t(len(outcomes)) / _t(clusters)) ** 2 / inflation
    centre = (mean + Z**2 / (2 * size)) / (1 + Z**2 / size)
    half = Z * math.sqrt(mean * (1 - mean) / size + Z**2 / (4 * size**2)) / (1 + Z**2 / size)
    figures = mean, min(mean, max(0.0, centre - half)), max(mean, min(1.0, centre + half))
    baseline = _baseline(outcomes)
    value, low, high = ((figure - baseline) / (1 - baseline) for figure in figures)
    return Estimate(value, low, high, len(outcomes))


def mean_score(outcomes: Sequence[QuestionScore], earned: Sequence[float]) -> float:
    """What `accuracy` would be if the outcomes earned these amounts."""
    baseline = _baseline(outcomes)
    return (_mean(outcomes, earned) - baseline) / (1 - baseline)


def difference(before: Sequence[QuestionScore], after: Sequence[QuestionScore]) -> Estimate:
    """`after` minus `before`, on the same questions.

    One imagined disagreement each way (Bonett and Price) keeps the interval open when the two always agree.
    """
    was_right = {outcome.id: outcome.right for outcome in before}
    outcomes = [outcome for outcome in after if outcome.weight]
    change = mean_change(outcomes, [float(outcome.right - was_right[outcome.id]) for outcome in outcomes])
    scale = 1 - _baseline(outcomes)
    return Estimate(change.value / scale, change.low / scale, change.high / scale, change.count)


def mean_change(outcomes: Sequence[QuestionScore], changes: Sequence[float]) -> Estimate:
    """The mean of each question's change in accuracy, which may be a fraction."""
    return mean_of(outcomes, changes, (-1.0, 1.0), imagined=2 / (_effective_size(outcomes) + 2) ** 2)


def mean_of(
    outcomes: Sequence[QuestionScore],
    values: Sequence[float],
    limits: tuple[float, float] = (-math.inf, math.inf),
    imagined: float = 0.0,
) -> Estimate:
    """The mean of any figure, with Student's interval. The outcomes give only weights and clusters."""
    mean = _mean(outcomes, values)
    alone, _ = _variance(outcomes, values, clustered=False)
    together, clusters = _variance(outcomes, values, clustered=True)
    half = _t(clusters if clusters > 1 else max(2, len(outcomes))) * math.sqrt(
        max(alone, together) + imagined
    )
    return Estimate(mean, max(limits[0], mean - half), min(limits[1], mean + half), len(outcomes))


def with_seed_spread(
    estimate: Estimate, samples: Sequence[Sequence[float]], limits: tuple[float, float]
) -> Estimate:
    """Adds, in squares, Student's interval for the mean of each independent sample of seeds."""
    spreads = [_t(len(seeds)) * stdev(seeds) / math.sqrt(len(seeds)) for seeds in samples if len(seeds) > 1]
    if not spreads:
        return estimate
    below, above = (math.hypot(end - estimate.value, *spreads) for end in (estimate.low, estimate.high))
    return replace(
        estimate, low=max(limits[0], estimate.value - below), high=min(limits[1], estimate.value + above)
    )


def _t(count: int) -> float:
    return float(stdtrit(count - 1, 0.975))


def _mean(outcomes: Sequence[QuestionScore], values: Sequence[float]) -> float:
    total = math.fsum(outcome.weight for outcome in outcomes)
    return math.fsum(outcome.weight * value for outcome, value in zip(outcomes, values, strict=True)) / total


def _baseline(outcomes: Sequence[QuestionScore]) -> float:
    return _mean(outcomes, [outcome.baseline for outcome in outcomes])


def _effective_size(outcomes: Sequence[QuestionScore]) -> float:
    return sum(outcome.weight for outcome in outcomes) ** 2 / sum(outcome.weight**2 for outcome in outcomes)


def _variance(
    outcomes: Sequence[QuestionScore], values: Sequence[float], *, clustered: bool
) -> tuple[float, int]:
    """The variance of the weighted mean, and the number of independent pieces behind it."""
    mean, total = _mean(outcomes, values), sum(outcome.weight for outcome in outcomes)
    residuals: dict[str | int, float] = defaultdict(float)
    for index, (outcome, value) in enumerate(zip(outcomes, values, strict=True)):
        residuals[(clustered and outcome.cluster) or index] += outcome.weight * (value - mean) / total
    count = len(residuals)
    return sum(residual**2 for residual in residuals.values()) * count / max(1, count - 1), count
