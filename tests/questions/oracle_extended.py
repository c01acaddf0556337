"""The second opinion on the extended Level III types. Like `oracle`, it imports nothing from mvstride."""

import re
from itertools import pairwise

import numpy as np

from tests.questions.oracle import MENTION, angle_between, flat, mention, named_angle, turned

QUARTERS = {"right": 90, "left": -90, "around": 180, "behind": 180, "front": 0}


def parts(question, *patterns):
    """The things {A} to {D}, the image {I} and the word {W} of the one pattern that matches."""
    groups = {key: rf"(?P<{key}>{MENTION})" for key in "ABCD"} | {
        "I": r"image (?P<I>\d+)",
        "W": r"(?P<W>\w+)",
    }
    [match] = [match for pattern in patterns if (match := re.search(pattern.format(**groups), question))]
    return match.groupdict()


def spots(world, *texts):
    """Where these things and cameras are on the floor, provided that no image shows them all."""
    mentions = [mention(text, world) for text in texts]
    assert world.needs_several_images(mentions)
    return [world.at(*each) * (1, 1, 0) for each in mentions]


def only(flags):
    [index] = np.flatnonzero(flags)
    return index


def pointing(options, ahead, line, world):
    return only([angle_between(turned(ahead, named_angle(o, "")), line) <= world.near for o in options])


def sized(options, value):
    return only([abs(np.log(value / float(option.split()[1]))) <= 0.08 + 1e-6 for option in options])


def camera_of(question):
    return "camera " + re.search(r"[Ii]mage (\d+)", question)[1]


def viewer(question, world):
    """The camera of the first image that the question speaks of, and its heading."""
    return camera_of(question), world.ahead(*mention(camera_of(question)))


def turns_in(question):
    """The sum of the turns and sides that the question names."""
    return sum(QUARTERS[word] for word in re.findall(rf"\b(?:{'|'.join(QUARTERS)})\b", question))


def gap_ends(question):
    patterns = r"(?:apart are|centers of) {A} and {B}[,?]", r"of {A} from the middle of {B}\?"
    return [*parts(question, *patterns).values()]


def closest_to(question):
    return parts(question, r"(?:closest to|that of|is nearest to) {A}[,?]")["A"]


def approached(question):
    return parts(question, r"closer to {B},? or", r"Is {B} now")["B"]


def pivot_of(question):
    return (found := re.search(rf"to the \w+ of ({MENTION})\?", question)) and found[1]


def stops_of(question):
    found = parts(
        question,
        r"from {A}(?: to|, you arrive at) {B}(?:\.|, and) .*(?:head for|reach|go on to) {C}(?:\?| next)",
        r"from {A} to {B}, on to {C} and finally to {D}\.",
        r"starts at {A}, and visits {B}, {C} and {D} in that order",
        r"from {A} via {B} and {C} to {D}\.",
    )
    return [*found.values()]


def camera_region(question, options, world):
    camera, ahead = viewer(question, world)
    start, end = spots(world, camera, parts(question, r"(?:you was|where is|way is) {B}\?")["B"])
    return pointing(options, ahead, end - start, world)


def region_region(question, options, world):
    found = parts(
        question,
        r"facing {W}\. In which direction is {C} from {B}\?",
        r"you face {W} .* where is {C} relative to {B}\?",
        r"points {W} .* leads from {B} to {C}\?",
    )
    camera, ahead = viewer(question, world)
    _, start, end = spots(world, camera, found["B"], found["C"])
    return pointing(options, turned(ahead, -named_angle(found["W"], "")), end - start, world)


def object_gap(question, options, world):
    start, end = spots(world, *gap_ends(question))
    return sized(options, np.linalg.norm(end - start))


def closest_object(question, options, world):
    pivot, *others = spots(world, closest_to(question), *options)
    distances = np.linalg.norm(np.array(others) - pivot, axis=1)
    return only(distances < 1.25 * distances.min())


def room_size(question, options, world):
    shown = {tuple(corner[:2]) for image in range(len(world.views)) for corner in world.corners_in(image)}
    [polygon] = [
        room["polygon"] for room in world.scene["regions"] if len(shown & {*map(tuple, room["polygon"])}) > 2
    ]
    x, y = np.array(polygon).T
    return sized(options, abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2)


def turn_and_move(question, options, world):
    camera, ahead = viewer(question, world)
    start, target = spots(world, camera, approached(question))
    way = turned(ahead, turns_in(question))
    [closer] = {
        np.linalg.norm(start + step * way - target) < np.linalg.norm(start - target) for step in (0.1, 1)
    }
    return options.index("closer" if closer else "farther")


def around_viewer(question, options, world):
    camera, ahead = viewer(question, world)
    start, way = world.at(*mention(pivot_of(question) or camera, world)), turned(ahead, turns_in(question))
    misses = [angle_between(flat(spots(world, camera, option)[1] - start), way) for option in options]
    assert all(miss <= 30 + 1e-6 or miss >= 60 - 1e-6 for miss in misses)
    return only([miss < 45 for miss in misses])


def walk_direction(question, options, world):
    found = parts(
        question,
        r"(?:by|are at|yourself at) {A}(?: and face|, looking at|, turned toward) {B}[.,] .* is {C}\?",
    )
    start, faced, target = spots(world, *found.values())
    return pointing(options, flat(faced - start), target - start, world)


def route(question, options, world):
    legs = np.diff(spots(world, *stops_of(question)), axis=0)
    words = []
    for before, after in pairwise(legs):
        [word] = [
            w
            for w in ("left", "right", "around")
            if angle_between(turned(flat(before), QUARTERS[w]), after) <= 30.001
        ]
        words.append(f"turn {word}")
    return options.index(", then ".join(words))


def object_motion(question, options, world):
    found = parts(question, r"(?:images,|order, and|way did) {A} (?:changed|did not|move)")
    before, after = (world.at(image, found["A"][4:]) for image in (0, 1))
    return pointing(options, world.ahead(0, None), flat(after - before), world)


def appearance_order(question, options, world):
    names = options[0].split(", ")
    assert all(f"the {name}" in question and world.image_of(name) >= 0 for name in names)
    first = {name: min(i for i in range(len(world.views)) if world.sighted(i, name)) for name in names}
    assert len(set(first.values())) == len(names)
    return options.index(", ".join(sorted(names, key=first.get)))


SOLVERS = {
    solver.__name__: solver
    for solver in (
        *(camera_region, region_region, object_gap, closest_object, room_size, turn_and_move),
        *(around_viewer, walk_direction, route, object_motion, appearance_order),
    )
} | {"around_object": around_viewer}
