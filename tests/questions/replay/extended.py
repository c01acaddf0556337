"""The last steps of the extended types, which must answer what `oracle_extended` reads in the question."""

import re
from itertools import pairwise

import numpy as np

from tests.questions import oracle_extended as asked
from tests.questions.replay.conclusions import measured
from tests.questions.replay.observations import signed
from tests.questions.replay.state import NAME, NUM, SUM, angle_sum, apart, numbers, step, worded


def items(text, pattern):
    """The matches of `pattern` that make up a list in words."""
    assert re.sub(pattern, "#", text).replace(" and ", ", ") == ", ".join(
        "#" * len(re.findall(pattern, text))
    )
    return re.findall(pattern, text)


def same(state, a, b):
    return state.same(state.key(a), state.key(b))


def choose_number(state, value, option):
    assert option == min(state.options, key=lambda each: abs(np.log(value / numbers(each)[0])))
    state.answer = option


@worded("They are {x} m apart, which is {option}")
def gap(state, x, option):
    assert float(x) == state.distances[asked.gap_ends(state.question)]
    choose_number(state, float(x), option)


@step(rf"From (?P<a>{NAME}) it is (?P<each>.+), so the closest is (?P<option>{NAME})")
def closest(state, a, each, option):
    stated = {name: float(metres) for metres, name in items(each, rf"({NUM}) m to (the .+?)(?=,| and |$)")}
    assert a == asked.closest_to(state.question)
    worked = state.distances if "center" in state.question else state.gaps
    assert stated == {name: worked[a, name] for name in state.options}
    assert [name for name in stated if stated[name] <= stated[option]] == [option]
    state.answer = option


@step(
    rf"Two walls of (?P<x>{NUM}) m and (?P<y>{NUM}) m meet at (?P<a>{NAME}), "
    rf"and (?P=x) \* (?P=y) = (?P<area>{NUM}), which is (?P<option>.+)"
)
def floor_area(state, x, y, a, area, option):
    walls = [(ends, metres) for ends, metres in state.distances.items if state.same(ends[0], state.key(a))]
    assert [metres for _, metres in walls] == [float(x), float(y)]
    assert all(phrase.endswith("room corner") for ends, _ in walls for _, phrase in ends)
    assert abs(float(x) * float(y) - float(area)) < 0.0501
    if state.options:
        return choose_number(state, float(area), option)
    assert option == f"{area} m²"
    state.answer = option


@step(
    rf"From (?P<camera>camera \d+), (?P<b>{NAME}) is at (?P<x>{NUM})°\. "
    rf"After a turn of (?P<turn>\d+° \w+) it is at (?P<sum>{SUM})\. "
    r"That is (?P<amount>less|more) than 90° off your way, so you get (?P<option>\w+)"
)
def closer(state, camera, b, x, turn, sum, amount, option):
    assert camera == asked.camera_of(state.question) == f"camera {state.base + 1}"
    assert same(state, b, asked.approached(state.question)) and signed(turn) == asked.turns_in(state.question)
    off = angle_sum(sum, state.course(camera, b), "-", signed(turn))
    assert float(x) == state.course(camera, b)
    assert (amount, option) == (("less", "closer") if abs(off) < 90 else ("more", "farther"))
    state.answer = option


@step(
    rf"From (?P<a>{NAME}), (?P<each>[^.]+)\. The direction asked for is (?P<wanted>{SUM}|{NUM}°), "
    rf"and the nearest to it is (?P<option>{NAME})"
)
def on_that_side(state, a, each, wanted, option):
    stated = {name: float(angle) for name, angle in items(each, rf"(the .+?) is at ({NUM})°")}
    if viewer := asked.stood_for(state.question):
        assert same(state, a, viewer)
        assert stated == {name: measured(state, {"F": viewer}, name) for name in state.options}
    else:
        camera = asked.camera_of(state.question)
        assert camera == f"camera {state.base + 1}" and same(
            state, a, asked.pivot_of(state.question) or camera
        )
        assert stated == {name: state.course(a, name) for name in state.options}
    way = (
        angle_sum(wanted, numbers(wanted)[0], "+", numbers(wanted)[1])
        if "=" in wanted
        else numbers(wanted)[0]
    )
    assert apart(way, asked.turns_in(state.question)) == 0
    assert [name for name in stated if apart(stated[name], way) < 45] == [option]
    state.answer = option


@step(r"The course changes by (?P<each>.+), so you (?P<option>turn .+)")
def route_turns(state, each, option):
    stops = asked.stops_of(state.question)
    sums, names = zip(*items(each, rf"({SUM}) at (the .+?)(?= and |$)"), strict=True)
    assert [*names] == stops[1:-1]
    legs = pairwise(state.course(a, b) for a, b in pairwise(stops))
    turns = [angle_sum(text, after, "-", before) for text, (before, after) in zip(sums, legs, strict=True)]
    words = re.findall(r"turn (\w+)", option)
    assert all(apart(turn, asked.QUARTERS[word]) < 45 for turn, word in zip(turns, words, strict=True))
    state.answer = option


@worded("{a} is first in clear view in image {n}")
def first_seen(state, a, n):
    assert state.key(a)[0] == int(n) - 1
    state.notes.setdefault("first", {})[a[4:]] = int(n)


@step(r"Going by images (?P<images>[\d, and]+), the order is (?P<option>.+)")
def order(state, images, option):
    firsts = [state.notes["first"][name] for name in option.split(", ")]
    assert numbers(images) == firsts == sorted(set(firsts))
    state.answer = option


@step(
    rf"Behind (?P<a>{NAME}) means within 45° of the line of sight, and (?P<each>[^.]+), "
    r"so the answer is (?P<option>[^.]+)"
)
def behind(state, a, each, option):
    cover, thing = asked.cover_of(state.question)
    who = {"P": asked.camera_of(state.question), "Q": cover, "S": cover}
    stated = {name: float(angle) for name, angle in items(each, rf"(the .+?) is at ({NUM})°")}
    assert same(state, a, cover)
    assert stated == {name: measured(state, who, name) for name in ([thing] if thing else state.options)}
    found = [name for name in stated if abs(stated[name]) < 45]
    assert [option] == (["yes" if found else "no"] if thing else found)
    state.answer = option


@step(
    rf"(?P<x>{NUM})° is (?:between (?P<low>{NUM})° and (?P<high>{NUM})°|more than 135° from ahead), "
    r"which is (?P<option>left|right|back)"
)
def side(state, x, low, high, option):
    start, faced, target = asked.stand_and_face(state.question).values()
    assert float(x) == measured(state, {"P": start, "Q": faced}, target)
    back = 135 if "135°" in state.question else 180
    if low:
        assert (float(low), float(high)) == {"right": (0, back), "left": (-back, 0)}[option]
    assert float(low) < float(x) < float(high) if low else option == "back" and abs(float(x)) > back
    state.answer = option


@worded("After the turn, {b} is at {sum}")
def turned_on_arrival(state, b, sum):
    camera, stop, target, turn = asked.arrival(state.question)
    assert same(state, b, target)
    state.latest = angle_sum(sum, measured(state, {"P": camera, "Q": stop, "S": stop}, target), "-", turn)


@worded("As {x} is less than {y}, the {word} one is {a}")
def picked(state, x, y, word, a):
    (found, nearer), camera = asked.picking(state.question), asked.camera_of(state.question)
    near, far = sorted((state.distances[camera, found[key]], found[key]) for key in "AB")
    assert (near[0], far[0]) == (float(x), float(y)) and near[0] < far[0]
    assert word == ("nearer" if nearer else "farther") and same(state, a, (near if nearer else far)[1])
    state.notes["roles"] = {"F": camera, "N": found["W"], "S": a, "T": found["C"]}
