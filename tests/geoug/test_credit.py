import numpy as np
import pytest

from mvstride.geoug.gate.controller import Attempt
from mvstride.geoug.gate.credit import Judged, credits


def rollout(draft, final, *, generated=False, forced=False, p=0.7, letter="A", marker=True):
    """Two tokens of grounding, two of draft, the gate and two more."""
    places = {"draft_at": 2, "gate_at": 4} if marker else {}
    attempt = Attempt("", True, letter, p, generated or forced, forced, **places)
    return Judged(attempt, 7, final, draft)


def parts(group, index=0, cost=0.1):
    """The advantages of grounding, draft, gate and the rest."""
    credit = credits(group, cost)[index]
    assert credit.segments.tolist() == [0, 0, 1, 1, 2, 3, 3]
    assert (credit.advantages[[0, 2, 5]] == credit.advantages[[1, 3, 6]]).all()
    return pytest.approx(credit.advantages[[0, 2, 4, 5]].tolist())


def test_generation_that_fixes_a_draft():
    assert parts([rollout(0, 1, generated=True)]) == [0, 0, 0.54, 0]


def test_a_skip_that_saves_the_cost():
    assert parts([rollout(1, 1), rollout(1, 1, forced=True)]) == [0, 0, 0.14, 0]


def test_measuring_is_judged_against_the_other_generating_rollouts_only():
    group = [rollout(1, 0, generated=True), rollout(0, 1, forced=True), rollout(0, 0), rollout(0, 0)]
    assert parts(group) == [-1, 0, 0.3 * -1.1 / 0.5, -1]
    assert parts(group, 1) == [1, 0, 0, 1]  # a forced gate was no decision


def test_a_skip_that_does_not_repeat_its_draft_is_blamed_after_the_gate():
    assert parts([rollout(1, 0)]) == [0, 0, 0, -2]


@pytest.mark.parametrize(
    ("others", "estimate"),
    [
        ([rollout(0, 1, forced=True), rollout(1, 0, forced=True), rollout(0, 0, generated=True)], 1),
        ([rollout(1, 1, forced=True), rollout(1, 0, forced=True), rollout(0, 0, generated=True)], 0.5),
        ([rollout(0, 0, generated=True), *[rollout(1, 1, generated=True)] * 3], 0.75),
    ],
    ids=["forced with the same draft", "any forced", "natural"],
)
def test_a_skip_is_compared_with_the_best_estimate_of_generating(others, estimate):
    assert parts([rollout(0, 0), *others]) == [0, 0, -0.7 * (estimate - 0.1) / 0.5, 0]


def test_with_no_estimate_a_skip_gets_nothing():
    assert parts([rollout(0, 0), rollout(1, 1)]) == [0, 0, 0, 0]


@pytest.mark.parametrize("cost", [0.1, 0.3])
def test_the_cost_survives_when_every_rollout_generates_and_is_right(cost):
    assert parts([rollout(1, 1, generated=True)] * 4, cost=cost) == [0, 0, 0.3 * -cost / 0.5, 0]


def test_without_a_marker_the_whole_rollout_is_judged_by_its_reward():
    credit = credits([rollout(0, 0, marker=False), rollout(0, 1, generated=True)], 0.1)[0]
    np.testing.assert_allclose(credit.advantages, [-0.45 / 0.5] * 7)
    assert not credit.segments.any()


@pytest.mark.parametrize("fault", [{"letter": None}, {"p": None}])
def test_an_unread_draft_or_gate_sends_only_the_gate_to_its_reward(fault):
    assert parts([rollout(0, 0, **fault), rollout(0, 1, forced=True)]) == [0, 0, -0.45 / 0.5, 0]
