"""The steps to a gap between closest points, and to a number from a walk."""

import numpy as np

from tests.questions import oracle_walks
from tests.questions.replay.state import NAME, NUM, SUM, angle_sum, step, worded


def measures(state, name):
    """The image that gave an object's dimensions, and all that it showed of it."""
    key = state.key(name)
    [found] = [
        (own[0], seen) for own, seen in state.observed.items() if "width" in seen and state.same(own, key)
    ]
    return found


@worded("{a} reaches about ({x} + {y}) / 4 = {z} m on every side")
def reach_all_round(state, a, x, y, z):
    seen = measures(state, a)[1]
    assert (float(x), float(y)) == (seen["length"], seen["width"])
    assert float(x) < max(1.25 * float(y), float(y) + 0.15) + 0.02, "it has a long side"
    assert abs((float(x) + float(y)) / 4 - float(z)) < 0.00501
    state.reaches[a] = float(z)


@worded("On the map, the length of {a} lies along {sum}")
def axis(state, a, sum):
    image, seen = measures(state, a)
    state.axes[a] = angle_sum(sum, state.heading(f"camera {image + 1}"), "+", seen["axis"])


@step(
    rf"The line from (?P<a>{NAME}) to (?P<b>{NAME}) meets the length of (?P<c>{NAME}) at (?P<sum>{SUM}), "
    rf"so (?P=c) reaches \((?P<x>{NUM}) \|cos (?P<angle>{NUM})°\| \+ (?P<y>{NUM}) \|sin (?P=angle)°\|\) / 2 "
    rf"= (?P<z>{NUM}) m along it"
)
def reach_along(state, a, b, c, sum, x, y, z, angle):
    image, seen = measures(state, c)
    runs = state.axes[c] if state.heading(f"camera {image + 1}") else seen["axis"]
    assert float(angle) == angle_sum(sum, state.course(a, b), "-", runs) and c in (a, b)
    assert (float(x), float(y)) == (seen["length"], seen["width"])
    along = np.exp(1j * np.radians(float(angle)))
    assert abs((float(x) * abs(along.real) + float(y) * abs(along.imag)) / 2 - float(z)) < 0.00501
    state.reaches[c, b if c == a else a] = float(z)


@worded("Between {a} and {b}, that leaves {x} - {y} - {z} = {w} m")
def gap(state, a, b, x, y, z, w):
    reaches = (state.reaches.get(ends) or state.reaches[ends[0]] for ends in ((a, b), (b, a)))
    assert [float(x), float(y), float(z)] == [state.distances[a, b], *reaches]
    assert abs(float(x) - float(y) - float(z) - float(w)) < 0.0501
    state.gaps[a, b] = float(w)


@worded("The gap is {x} m")
def the_gap(state, x):
    assert float(x) == state.gaps[oracle_walks.gap_ends(state.question)]
    state.answer = f"{x} m"


@worded("The greatest of {x}, {y} and {z} is {w} m, which is {n} cm")
def longest(state, x, y, z, w, n):
    seen = measures(state, oracle_walks.measured(state.question))[1]
    assert [float(x), float(y), float(z)] == [seen[measure] for measure in ("length", "width", "height")]
    assert float(w) == max(map(float, (x, y, z))) == int(n) / 100
    state.answer = f"{n} cm"


@worded("The other frames show no further {things}")
def no_more(state, things):
    assert things == oracle_walks.counted(state.question)
    state.notes["no more"] = things
    if world := state.world:
        counted = set().union(*(world.instances(image, [things]) for image in state.notes["counts"]))
        assert len(counted) == oracle_walks.walk_count(state.question, world)[0]
