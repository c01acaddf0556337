"""The steps that tie two images together, and give the camera's turn."""

import re

import numpy as np

from tests.questions import oracle, oracle_world
from tests.questions.replay.observations import signed, wall_behind
from tests.questions.replay.state import (
    NAME,
    NUM,
    Facts,
    angle_sum,
    apart,
    difference,
    direction,
    point_sum,
    step,
    toward,
    worded,
)

TURNS = "{between}, the camera turns {turn}"


def pair(i, j):
    assert i != j
    return int(i) - 1, int(j) - 1


def turned(state, images, turn, words, within=3.001):
    assert signed(words) == turn, state.sentence
    state.turns[images] = turn
    if state.world:
        assert (
            apart(turn, oracle_world.rightward(*(state.world.ahead(image, None) for image in images)))
            <= within
        )


def bearings(state, name, images):
    return [state.sighting(name, image)["bearing"] for image in images]


def keeps_its_distance(state, name, images):
    return len({state.sighting(name, image)["distance"] for image in images}) == 1


@worded(
    "Count angles to the right as positive",
    "Let an angle to the right be positive, and one to the left negative",
    "I take rightward angles as positive",
)
def signs(state):
    pass


@worded("{a} and {b} are one object", "I recognize {a} as {b}")
@step(rf"(?P<a>{NAME}) is (?P<b>{NAME})(?<=\d)")
def same(state, a, b):
    keys = [oracle.mention(name[0].lower() + name[1:]) for name in (a, b)]
    state.unite(*keys)
    state.notes.setdefault("repeats", []).append(keys)


@worded(
    "Images {i} and {j} both show {a}",
    "{a} appears in images {i} and {j}",
    "I can find {a} in images {i} and {j}",
)
def shared(state, a, i, j):
    state.unite(*((image, a[4:]) for image in pair(i, j)))


@worded(
    "From camera {n}, {a} is at {sum}",
    "Relative to camera {n}, {a} sits at {sum}",
    "For camera {n}, I put {a} at {sum}",
)
def seen_at(state, n, a, sum):
    seen = state.sighting(a, int(n) - 1)
    polar = seen["distance"], seen["bearing"]
    state.local.setdefault(int(n) - 1, Facts(state))[a] = point_sum(
        sum, 2 * polar, polar[0] * toward(polar[1])
    )


@worded(
    "For camera {n}, the line from {a} to {b} is {sum}, at {other}",
    "In the view of camera {n}, going from {a} to {b} is {sum}, in the direction {other}",
    "As camera {n} sees it, I get from {a} to {b} by {sum}, heading {other}",
    "For camera {n}, from {a} to {b} is {sum}, at {other}",
)
def seen_line(state, n, a, b, sum, other):
    local = state.local[int(n) - 1]
    angle = direction(other, difference(sum, local[a], local[b]))
    state.notes.setdefault("lines", []).append((int(n) - 1, state.key(a), state.key(b), angle))


@worded(
    "That line is fixed in the room, so the turn is {sum}: " + TURNS,
    "The objects stood still, so the difference {sum} is the camera's own: " + TURNS,
    "It is the same line, so I subtract, {sum}: " + TURNS,
    "{sum}, so {between} the camera turns {turn}",
)
def by_line(state, sum, i, j, turn):
    """The latest line in one of the images, and the same line in the other."""
    images, lines = pair(i, j), state.notes["lines"]
    _, a, b, _ = next(line for line in reversed(lines) if line[0] in images)
    angles = {image: angle for image, p, q, angle in lines if state.same(p, a) and state.same(q, b)}
    turned(state, images, angle_sum(sum, angles[images[0]], "-", angles[images[1]]), turn)


@worded(
    "With up as positive, the pitch changes by {sum}: {between}, the camera tilts {turn}",
    "Taking up as positive, the two pitches differ by {sum}: {between}, the camera tilts {turn}",
    "I count up as positive and subtract the pitches, {sum}: {between}, the camera tilts {turn}",
    "{sum}, so {between} the camera tilts {turn}",
)
def by_pitch(state, sum, i, j, turn):
    before, after = (state.observed[image, None]["tilt"] for image in pair(i, j))
    state.notes["tilt"] = angle_sum(sum, after, "-", before)
    assert state.notes["tilt"] == signed(turn) and pair(i, j) in state.turns


FIXED = (
    "{a} keeps facing one way wherever the camera stands, so the turn is {sum}: " + TURNS,
    "Only a turn changes which way {a} seems to face, and here by {sum}: " + TURNS,
    "Since {a} did not rotate, I subtract its two facings, {sum}: " + TURNS,
    "{a} is fixed: {sum}, so {between} the camera turns {turn}",
)


@worded(*FIXED)
def by_front(state, a, sum, i, j, turn, kind="facing"):
    before, after = (state.sighting(a, image)[kind] for image in pair(i, j))
    turned(state, pair(i, j), angle_sum(sum, before, "-", after), turn)


@worded(*(form.replace("{a}", "the wall behind {a}") for form in FIXED))
def by_wall(state, a, sum, i, j, turn):
    by_front(state, a, sum, i, j, turn, "wall")
    if state.world:
        keys = [key for key in state.observed if key[0] in pair(i, j) and state.same(key, state.key(a))]
        assert len({wall_behind(state.world, *key)[0] for key in keys}) == 1, "they are two walls"


@worded(
    "Cameras {n} and {m} face the same wall, so the turn is {sum}: " + TURNS,
    "One wall lies ahead of cameras {n} and {m}, and its two facings differ by {sum}: " + TURNS,
    "I recognize one wall ahead of cameras {n} and {m}, and subtract its facings, {sum}: " + TURNS,
    "One wall: {sum}, so {between} the camera turns {turn}",
    "Camera {m} faces the next wall to the {side} of the one ahead of camera {n}. "
    "Their facings differ by {sum}, and with the corner the turn is {other}: " + TURNS,
    "The wall ahead of camera {m} adjoins that of camera {n} on the {side}. "
    "The facings give {sum}, and the right angle between the walls makes it {other}: " + TURNS,
    "I see camera {m} facing one wall further {side} than camera {n}. "
    "I subtract the facings, {sum}, and add the corner, {other}: " + TURNS,
    "Next wall to the {side}: {sum} and {other}, so {between} the camera turns {turn}",
)
def by_walls_ahead(state, sum, i, j, turn, n=None, m=None, side=None, other=None):
    assert n is None or (n, m) == (i, j)
    before, after = (state.notes["walls"][image] for image in pair(i, j))
    angle = angle_sum(sum, before, "-", after)
    if side:
        angle = angle_sum(other, angle, "+", {"left": -90, "right": 90}[side])
    turned(state, pair(i, j), angle, turn)


@worded(
    "{a} shifts by {sum} and {b} by {other}, and both keep their distances. "
    "So the camera stays in place and turns against the shift: " + TURNS,
    "The bearing of {a} changes by {sum} and that of {b} by {other}, at unchanged distances. "
    "With no parallax the camera stays in place, and the scene slides against its turn: " + TURNS,
    "I see {a} slide by {sum} and {b} by {other}, neither nearer nor farther. "
    "So the camera stays in place and swings the other way: " + TURNS,
    "{a} and {b} shift {shift} at the same distances, so {between} the camera stays and turns {turn}",
)
def in_place(state, a, b, i, j, turn, sum=None, other=None, shift=None):
    """Two distances and the angle between them fix the camera's place."""
    images, shifts = pair(i, j), []
    assert not state.same(state.key(a), state.key(b))
    for name, working in ((a, sum), (b, other)):
        before, after = bearings(state, name, images)
        shifts.append(angle_sum(working, after, "-", before) if working else after - before)
        assert keeps_its_distance(state, name, images)
    assert abs(shifts[0] - shifts[1]) <= 1 and (not shift or signed(shift) == shifts[0])
    turned(state, images, -shifts[0], turn)
    state.steps[images] = np.zeros(2)


@worded(
    "{a} alone would mislead: it shifts by {sum}, and with the turn added, {other} remains. "
    "That is parallax, as the camera also stepped to the {side} of its line of sight",
    "The bearing of {a} changes by {sum}, which does not cancel the turn: {other}. "
    "The rest is parallax from a step to the {side} of the line of sight",
    "I cannot read the turn off {a}, which slides by {sum}: adding the turn leaves {other}. "
    "That parallax means a step to the {side} of the line of sight",
)
def parallax(state, a, sum, other, side):
    images, turn = next(reversed(state.turns.items()))
    before, after = bearings(state, a, images)
    assert abs(angle_sum(other, angle_sum(sum, after, "-", before), "+", turn)) >= 10
    # Walk back from the object along the second line of sight, and see where that leads from the first.
    assert side == ("right" if -toward(after + turn) @ toward(before + 90) > 0 else "left")


@step(
    r"(?:Too few landmarks are shared, so judge by the overlap as a whole:"
    r"|For want of landmarks, this is an estimate from the shared background:"
    r"|I lack the landmarks to work this out, and estimate it from the overlap:|By the overlap,) "
    r"from image (?P<i>\d+) to image (?P<j>\d+),? the camera "
    rf"(?:turns (?P<turn>\d+°(?: \w+)?)|tilts (?P<tilt>\d+°(?: \w+)?)"
    rf"|(?P<move>moves {NUM} m \w+(?: and {NUM} m \w+)?|stays in place))"
)
def estimate(state, i, j, move, turn, tilt):
    """The one step that follows from nothing before it, and says so."""
    images, world = pair(i, j), state.world
    if turn:
        return turned(state, images, signed(turn), turn, within=0.501)
    if tilt:
        state.notes["tilt"] = signed(tilt)
        assert not world or abs(signed(tilt) - world.tilt(images[1]) + world.tilt(images[0])) < 0.501
        return None
    parts = [re.search(rf"{NUM} m (?:{words})", move) for words in ("left|right", "forward|backward")]
    assert all(signed(part[0]) for part in parts if part), "a move of nothing"
    state.steps[images] = np.array([signed(part[0]) if part else 0 for part in parts])
    if world:
        ahead, line = world.ahead(images[0], None), world.at(images[1], None) - world.at(images[0], None)
        assert (
            np.abs(state.steps[images] - (line @ np.cross(ahead, oracle_world.UP), line @ ahead)).max()
            < 0.0501
        )
