import random

import pytest
from scipy.stats import binomtest

from mvstride.evaluation.intervals import QuestionScore, accuracy, difference


def outcomes(rights, per_cluster=1):
    return [
        QuestionScore(str(n), bool(right), cluster=str(n // per_cluster)) for n, right in enumerate(rights)
    ]


@pytest.mark.parametrize(("right", "count"), [(0, 1), (0, 10), (3, 10), (10, 10), (372, 1000)])
def test_independent_questions_get_wilsons_interval(right, count):
    estimate = accuracy(outcomes([1] * right + [0] * (count - right)))
    assert (estimate.low, estimate.high) == pytest.approx(
        binomtest(right, count).proportion_ci(method="wilson"), abs=1e-9
    )


def test_intervals_cover_the_truth_when_scenes_differ():
    """Taking these 300 questions as independent covers the truth about 60% of the time."""
    draw, covered, covered_in_pairs = random.Random(0), 0, 0
    for _ in range(300):
        ease = [draw.uniform(0, 1) for _ in range(15)]
        before = outcomes([draw.random() < p for p in ease for _ in range(20)], 20)
        gain = [draw.uniform(0, 1) for _ in range(15)]  # The true gain is half of the half that was wrong.
        after = outcomes([o.right or draw.random() < gain[int(o.cluster)] for o in before], 20)
        covered += accuracy(before).low <= 0.5 <= accuracy(before).high
        change = difference(before, after)
        covered_in_pairs += change.low <= 0.25 <= change.high
    assert 0.91 < covered / 300 < 0.99
    assert 0.90 < covered_in_pairs / 300 < 0.99


def test_pairing_finds_a_gain_that_separate_intervals_hide():
    before, after = outcomes([1] * 500 + [0] * 500), outcomes([1] * 520 + [0] * 480)
    assert accuracy(after).low < accuracy(before).high
    change = difference(before[::-1], after)
    # Bonett and Price: 0.02 +- 1.96 * sqrt(22 / 1002 - (20 / 1002)^2) / sqrt(1002) = 0.02 +- 0.0091
    assert (change.value, change.low, change.high) == pytest.approx((0.02, 0.0109, 0.0291), abs=1e-4)


def test_agreeing_on_a_few_questions_does_not_prove_equality():
    change = difference(outcomes([1, 0] * 5), outcomes([1, 0] * 5))
    assert change.low < -0.2 < 0.2 < change.high
