"""The second opinion on gaps, and on numbers from a walk. Like `oracle`, it imports nothing from mvstride.

A solver of a question without options gives the true number, its unit, and the step to which it is rounded.
"""

import re

import numpy as np
from scipy.optimize import lsq_linear

from tests.questions.oracle import mention
from tests.questions.oracle_extended import closest_to, floor_area, only, parts, spots
from tests.questions.oracle_world import is_plural_of


def gap(world, *names):
    """The least distance between a point in one box and a point in the other, as bounded least squares."""
    a, b = (mention(name, world) for name in names)
    edges = np.concatenate([world.edges(*a), -world.edges(*b)]).T
    best = lsq_linear(edges, world.at(*b) - world.at(*a), (-0.5, 0.5), method="bvls")
    return np.linalg.norm(best.fun)


def gap_ends(question):
    found = parts(
        question,
        r"apart are {A} and {B} at their",
        r"any part of {A} and any part of {B},",
        r"gap between {A} and {B},",
    )
    return [*found.values()]


def measured(question):
    return parts(question, r"(?:dimension of|Find) {A}(?:,| in these)")["A"]


def counted(question):
    return re.search(r"[hH]ow many (?:different )?(.+?) (?:are there|does it|appear)", question)[1]


def smallest_gap(question, options, world):
    pivot = closest_to(question)
    spots(world, pivot, *options)
    gaps = np.array([gap(world, pivot, option) for option in options])
    return only(gaps < 1.249 * gaps.min())


def walk_distance(question, world):
    spots(world, *gap_ends(question))
    return gap(world, *gap_ends(question)), " m", 0.1


def walk_size(question, world):
    assert "centimeters" in question
    return 100 * np.linalg.norm(world.edges(*mention(measured(question), world)), axis=1).max(), " cm", 1


def walk_area(question, world):
    return floor_area(world), " m²", 0.1


def walk_count(question, world):
    kinds = {item["category"] for item in world.objects.values()}
    [kind] = [kind for kind in kinds if is_plural_of(counted(question).lower(), kind.lower())]
    every = {name for name, item in world.objects.items() if item["category"].endswith(kind)}
    sightings = [view["sightings"] for view in world.views]
    for name in every:
        assert any(s[name]["visible"] * (1 - s[name]["truncation"]) >= 0.4 for s in sightings if name in s)
    assert not any(every <= shown.keys() for shown in sightings), "one image shows them all"
    return len(every), "", 0


SOLVERS = {f.__name__: f for f in (smallest_gap, walk_distance, walk_size, walk_area, walk_count)}
