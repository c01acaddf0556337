"""The steps that put cameras and things on one map, and measure lines on it."""

import re

import numpy as np

from tests.questions import oracle_world
from tests.questions.replay.motion import bearings, keeps_its_distance, pair
from tests.questions.replay.state import (
    NAME,
    angle_sum,
    apart,
    difference,
    direction,
    numbers,
    point_sum,
    toward,
    worded,
)


def camera(image):
    return f"camera {image + 1}"


def way_to(state, n):
    """The pair of images whose turn leads to camera `n`."""
    return next(images for images in state.turns if images[1] == int(n) - 1)


def walk(text, start, length, angle):
    lead = [[value] if start.any() or length < 0 else [] for value in start]
    operands = [*lead[0], abs(length), angle, *lead[1], abs(length), angle]
    return point_sum(text, operands, start + length * toward(angle))


@worded(
    "Work in the frame of camera {n}: points are (right, ahead) in meters, "
    "and angles to the right are positive",
    "Use the frame of camera {n}, with points as (right, ahead) in meters and rightward angles positive",
    "I draw a map in the frame of camera {n}, writing (right, ahead) in meters and taking right as positive",
    "In the frame of camera {n}",
    "Let the heading of camera {n} be 0°",
)
def frame(state, n):
    assert state.base is None
    state.base = int(n) - 1


@worded(
    "So camera {n} heads {sum}",
    "The heading of camera {n} is then {sum}",
    "Adding the turns, I find that camera {n} heads {sum}",
    "Camera {n} heads {sum}",
)
def heading(state, n, sum):
    start, end = way_to(state, n)
    state.headings[camera(end)] = angle_sum(sum, state.heading(camera(start)), "+", state.turns[start, end])


@worded(
    "With the turn taken out, near things shift against far ones as for a step from camera {i} "
    "to camera {j} along {x}° in the frame of camera {n}"
)
def step_direction(state, i, j, x, n):
    """An estimate, in a scene without scale. It needs the turn between the two images."""
    (start, end), world = pair(i, j), state.world
    assert n == i and {(start, end), (end, start)} & state.turns.keys()
    state.notes["step", start, end] = float(x)
    if start == state.base:
        state.courses[camera(start), camera(end)] = state.latest = float(x)
    if world:
        line = world.at(end, None) - world.at(start, None)
        assert apart(float(x), oracle_world.rightward(world.ahead(start, None), line)) <= 0.501


@worded(
    "From camera {n}, {a} lies along {sum}",
    "The line of sight from camera {n} to {a} runs along {sum}",
    "Adding its bearing to the heading of camera {n}, I find {a} along {sum}",
)
def along(state, n, a, sum):
    image, phrase = state.key(a)
    bearing = state.sighting(a, int(n) - 1)["bearing"] if phrase else state.notes["step", int(n) - 1, image]
    state.courses[f"camera {n}", a] = state.latest = angle_sum(
        sum, state.heading(f"camera {n}"), "+", bearing
    )


@worded(
    "Stepping back from {a}, camera {n} is at {sum}",
    "Going back along that line from {a}, camera {n} is at {sum}",
    "I walk back from {a} and find that camera {n} is at {sum}",
    "Back from {a}, camera {n} is at {sum}",
)
def camera_at(state, a, n, sum):
    image = int(n) - 1
    distance = state.sighting(a, image)["distance"]
    state.places[camera(image)] = walk(sum, state.place(a), -distance, state.sight_line(image, a))


@worded(
    "{a} keeps its distance and shifts only by the turn, so camera {n} stands where camera {m} does",
    "The turn explains the whole shift of {a}, at an unchanged distance, "
    "so camera {n} stands where camera {m} does",
    "I see no parallax in {a} and no change of distance, so camera {n} stands where camera {m} does",
    "{a} shows no parallax, so camera {n} stands where camera {m} does",
)
def camera_stays(state, a, n, m):
    images = pair(m, n)
    before, after = bearings(state, a, images)
    assert keeps_its_distance(state, a, images) and apart(before, after + state.turns[images]) <= 2
    state.steps[images] = np.zeros(2)


@worded(
    "After that step, camera {n} is at {sum}",
    "With that step added, camera {n} is at {sum}",
    "I add that step, and camera {n} is at {sum}",
    "So camera {n} is at {sum}",
)
def camera_steps(state, n, sum):
    images = way_to(state, n)
    (right, ahead), start = state.steps[images], state.place(camera(images[0]))
    angle = state.heading(camera(images[0]))
    operands = [number for value in start for number in (value, ahead, angle, right, angle)]
    expected = start + ahead * toward(angle) + right * toward(angle + 90)
    state.places[f"camera {n}"] = point_sum(sum, operands, expected)


@worded("So {a} is at {sum}", "That puts {a} at {sum}", "I mark {a} at {sum}")
def at(state, a, sum):
    """From whichever camera's line of sight and distance the sum uses."""
    length, angle = numbers(sum)[-4:-2]
    sights = [(ends[0][0], value) for ends, value in state.courses.items if state.same(ends[1], state.key(a))]
    image = next(
        i for i, value in reversed(sights) if value == angle and state.sighting(a, i)["distance"] == length
    )
    state.places[a] = walk(sum, state.place(camera(image)), length, angle)


@worded(
    "The front of {a} points along {sum}",
    "In this frame, the front of {a} points along {sum}",
    "Adding the camera's heading, I find the front of {a} along {sum}",
)
def front(state, a, sum):
    facing = numbers(sum)[1]
    keys = (key for key, seen in state.observed.items() if seen.get("facing") == facing)
    image = next(key[0] for key in keys if key[0] != state.base and state.same(key, state.key(a)))
    state.headings[a] = state.latest = angle_sum(sum, state.heading(camera(image)), "+", facing)


def vector(state, a, b, text):
    return difference(text, state.place(a), state.place(b))


@worded(
    "The line from {a} to {b} is {sum}, at {other}",
    "Going from {a} to {b} is {sum}, in the direction {other}",
    "I get from {a} to {b} by {sum}, heading {other}",
    "From {a} to {b} is {sum}, at {other}",
)
def line(state, a, b, sum, other):
    state.courses[a, b] = state.latest = direction(other, vector(state, a, b, sum))


@worded(
    "From {a} to {b} is {sum}, a distance of {other}",
    "Going from {a} to {b} is {sum}, which measures {other}",
    "I get from {a} to {b} by {sum}, a distance of {other}",
)
def distance(state, a, b, sum, other):
    *operands, result = numbers(other)
    assert other.startswith("hypot") and operands == [*vector(state, a, b, sum)]
    assert abs(result - np.linalg.norm(operands)) < 0.0501
    state.distances[a, b] = state.distances[b, a] = result


@worded(
    "The line from {a} to {b} is the line of sight reversed: {sum}",
    "Going from {a} to {b} reverses the line of sight: {sum}",
    "I reverse the line of sight to get from {a} to {b}: {sum}",
    "From {a} to {b} is the reverse: {sum}",
)
def reverse(state, a, b, sum):
    angle = state.course(b, a)
    state.courses[a, b] = state.latest = angle_sum(sum, angle, "-" if angle > 0 else "+", 180)


def ends_of(words):
    """One name for a heading or a front, and two for a line."""
    found = re.fullmatch(rf"the (?:heading|front) of ({NAME})|the line from ({NAME}) to ({NAME})", words)
    return found and tuple(filter(None, found.groups()))


def angle_of(state, ends):
    return state.heading(*ends) if len(ends) == 1 else state.course(*ends)


@worded(
    "Measured from {axis}, {query} is at {sum}",
    "Taking {axis} as zero, {query} is at {sum}",
    "I subtract {axis} from {query}: {sum}",
    "Less {axis}, {query} is at {sum}",
)
def relative(state, axis, query, sum):
    # "I subtract the line from A to B from the line from ..." has to be split where both halves are whole.
    both = re.fullmatch(
        r"(.+) from (the (?:line from|heading of|front of) .+|that direction)", f"{axis} from {query}"
    )
    lines = [ends_of(words) for words in both.groups()]
    start = angle_of(state, lines[0]) if lines[0] else state.notes["axis"]
    end = angle_of(state, lines[1]) if lines[1] else state.latest
    state.latest = angle_sum(sum, end, "-", start)
    state.angles.append((*lines, state.latest))
