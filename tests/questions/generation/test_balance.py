import random
from collections import Counter
from types import SimpleNamespace

import numpy as np

from mvstride.questions.generation.balance import BiasBalancer, GuessBalancer
from mvstride.questions.generation.shortcut_features import Candidates
from mvstride.questions.settings import Balance
from mvstride.questions.types.base import ObjectRef
from mvstride.questions.types.extended.estimates import Longest
from mvstride.questions.types.problem import Problem


def test_the_option_that_is_typical_of_a_kind_is_right_no_more_often_than_the_other():
    """Kinds are 1 or 2 tall four times in five. Each option is right half the time, and no feature tells."""
    rng, balancer, typical = random.Random(0), BiasBalancer(Balance()), Counter()
    for _ in range(1500):
        kind = rng.randrange(10)
        answer = kind % 2 if rng.random() < 0.8 else 1 - kind % 2
        nothing = np.zeros((1, 4, 0), dtype=int), np.zeros((1, 0, 4, 0), dtype=int)
        for _ in balancer.choose(
            Candidates([Problem((), (), (1, 2), answer)], *nothing, [[(kind, answer + 1, 1)]])
        ):
            balancer.take()
            typical[answer == kind % 2] += 1
    assert typical.total() > 400 and typical[True] / typical.total() < 0.55


def test_a_size_that_the_name_gives_away_is_asked_once():
    layout = SimpleNamespace(things=[SimpleNamespace(category=name) for name in ("door", "table")])
    balancer, taken = GuessBalancer(), Counter()
    for door, table in zip([2.0, 2.05, 1.95] * 4, [0.6, 1.0, 1.8] * 4, strict=True):
        problems = [Longest((0,), (ObjectRef(0, i),), (size,)) for i, size in enumerate((door, table))]
        for problem in balancer.choose(problems, layout):
            balancer.take()
            taken[problem.roles[0].thing] += 1
    assert taken == {0: 1, 1: 12}
