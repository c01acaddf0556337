"""Why a reply is wrong, and the credit that a number earns."""

import numpy as np
import pytest

from mvstride.records.answers import explain
from mvstride.records.answers.estimates import mean_relative_accuracy, stated_number


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        ("B", ""),
        ("A. left", "it chose A, not B"),
        ("B. left", "its letter B disagrees with its text, which is option A"),
        ("<answer>B. upwards</answer>", "its letter B disagrees with its text"),
        ("E", "E is not one of the options"),
        ("<answer>A</answer><answer>B</answer>", "it gives several answers: A and B"),
        ("B or A", "it names B, but offers another option too"),
        ("<think>It is B", "it was cut off before it gave an answer"),
        (" ", "the reply is empty"),
        ("Nice room.", "no answer can be read from it"),
    ],
)
def test_why_a_choice_is_wrong(reply, why):
    assert explain(reply, "B", ["left", "right"]) == why


@pytest.mark.parametrize(
    ("meta", "why"),
    [
        ({}, "its answer differs from the solution"),
        ({"tolerance": "5%"}, "its answer is outside the tolerance: 5%"),
        ({"level": 1, "task": "mine"}, "its answer is outside the tolerance: 0.25 m"),
        ({"level": 1, "task": "object_distance"}, "its answer is outside the tolerance: 0.1 m or 10%"),
    ],
)
def test_why_a_measurement_is_wrong(meta, why):
    assert explain("3 m", "2.5 m", meta=meta) == why


@pytest.mark.parametrize(
    ("reply", "unit", "number"),
    [
        ("3m", "m", 3),
        ("<think>Perhaps 9.</think><answer>1.2 m</answer>", "cm", 120),
        ("The room is about 20.5 square meters.", "m²", 20.5),
        ("In frame 12, there are three chairs.", "", 3),
        ("2 to 3", "m", None),
        ("more than 2", "m", None),
        ("20 m", "m²", None),
        ("<think>It is 3", "", None),
        ("", "", None),
    ],
)
def test_the_number_that_a_reply_commits_to(reply, unit, number):
    assert stated_number(reply, "How many chairs, or how large?", unit) == number


def test_mean_relative_accuracy_rounds_as_numpy_does():
    allowed = 1 - np.linspace(0.5, 0.95, 10)
    for true in (4, 5, 20, 100):
        for value in range(3 * true):
            assert mean_relative_accuracy(value, true) == (abs(value - true) / true <= allowed).mean()
    assert (mean_relative_accuracy(3.3, 4), mean_relative_accuracy(6, 5)) == (0.7, 0.6)
