"""The second opinion on the extended Level III types. Like `oracle`, it imports nothing from mvstride."""

import re
from itertools import pairwise

import numpy as np

from tests.questions.oracle import MENTION, STANCE, mention, named_angle
from tests.questions.oracle_world import angle_between, flat, rightward, turned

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
    patterns = r"centers of {A} and {B}[,?]", r"of {A} from the middle of {B}\?"
    return [*parts(question, *patterns).values()]


def closest_to(question):
    return parts(question, r"(?:closest|nearest) to {A}[,?]")["A"]


def approached(question):
    return parts(question, r"closer to {B},? or", r"Is {B} now")["B"]


def as_viewed(question, name):
    """A name within the image from which the question looks."""
    return f"{name} in {camera_of(question).replace('camera', 'image')}"


def pivot_of(question):
    return (found := re.search(rf"to the \w+ of ({MENTION})\?", question)) and as_viewed(question, found[1])


def stops_of(question):
    found = parts(
        question,
        r"from {A}(?: to|, you reach) {B}(?:\.|, and) .*(?:head for|reach|to face) {C}(?:\?| next)",
        r"from {A} to {B}, on to {C} and finally to {D}\.",
        r"starts at {A}, and visits {B}, {C} and {D} in that order",
        r"from {A} to {B}, then to {C} and then to {D}\.",
    )
    return [*found.values()]


def camera_region(question, options, world):
    camera, ahead = viewer(question, world)
    start, end = spots(world, camera, parts(question, r"(?:you was|direction is) {B}\?")["B"])
    return pointing(options, ahead, end - start, world)


def region_region(question, options, world):
    found = parts(
        question,
        r"facing {W}\. In which direction is {C} from {B}\?",
        r"camera faces {W} .* where is {C} relative to {B}\?",
        r"points {W} .* walk from {B} to {C}\?",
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


def floor_area(world):
    shown = {tuple(corner[:2]) for image in range(len(world.views)) for corner in world.corners_in(image)}
    [polygon] = [
        room["polygon"] for room in world.scene["regions"] if len(shown & {*map(tuple, room["polygon"])}) > 2
    ]
    x, y = np.array(polygon).T
    assert len(world.scene["regions"]) == 1
    return abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2


def room_size(question, options, world):
    return sized(options, floor_area(world))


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
    return one_that_way([spots(world, camera, option)[1] - start for option in options], way)


def stand_and_face(question):
    start = r"by {A}(?: and face|, facing) {B}[.,]"
    return parts(question, start + r".* [Ii]s {C}(?:\?| to your (?:left|right))")


def stood_for(question):
    """The object whose place the reader takes, if any."""
    return (found := re.search(STANCE, question)) and found["F"]


def side_asked(question):
    return turns_in(question.rpartition(". ")[2])


def cover_of(question):
    """What hides something, and the thing asked about if the answer is yes or no."""
    found = parts(question, r"these is behind {A}\?", r"(?:, is|you find) {B} behind {A}\?")
    return as_viewed(question, found["A"]), found.get("B")


def arrival(question):
    walk = r"straight (?:up )?to {A},? and "
    found = parts(question, walk + r".* (?:you|robot) is {B}\?")
    return camera_of(question), found["A"], found["B"], turns_in(re.search(r"turns? [^.]+", question)[0])


def picking(question):
    found = parts(
        question,
        r"facing {W}\. Go to {A} or {B}, whichever .* is {C} from there",
        r"facing {W}\. Start at {A} or {B}, whichever .* to reach {C}\?",
    )
    return found, "nearer to" in question


def around_front(question, options, world):
    viewer = stood_for(question)
    start, *others = spots(world, viewer, *options)
    way = turned(world.ahead(*mention(viewer, world)), side_asked(question))
    return one_that_way([other - start for other in others], way)


def one_that_way(lines, way):
    misses = [angle_between(flat(line), way) for line in lines]
    assert all(miss <= 30 + 1e-6 or miss >= 60 - 1e-6 for miss in misses)
    return only([miss < 45 for miss in misses])


def behind_object(question, options, world):
    (cover, asked), (image, _) = cover_of(question), mention(camera_of(question))
    cover = world.at(*mention(cover, world))
    behind = []
    for name in [asked] if asked else options:
        thing = mention(name, world)
        seen = world.views[image]["sightings"].get(world.find(*thing))
        off = angle_between(flat(world.at(*thing) - cover), flat(cover - world.at(image, None)))
        assert (not seen or seen["visible"] < 0.5) if off <= 30 + 1e-6 else (not seen and off >= 75 - 1e-6)
        behind.append(off < 45)
    return options.index("yes" if behind[0] else "no") if asked else only(behind)


def walk_then_look(question, options, world):
    *names, turn = arrival(question)
    start, stop, target = spots(world, *names)
    return pointing(options, turned(flat(stop - start), turn), target - stop, world)


def pick_then_look(question, options, world):
    (found, nearer), (camera, ahead) = picking(question), viewer(question, world)
    eye, *both, target = spots(world, camera, found["A"], found["B"], found["C"])
    near, far = sorted(both, key=lambda place: np.linalg.norm(place - eye))
    assert np.linalg.norm(far - eye) > 1.249 * np.linalg.norm(near - eye)
    north = turned(ahead, -named_angle(found["W"], ""))
    return pointing(options, north, target - (near if nearer else far), world)


def walk_side(question, options, world):
    start, faced, target = spots(world, *stand_and_face(question).values())
    angle = rightward(faced - start, target - start)
    back = 135 if "135°" in question else 180
    assert min(abs(angle), abs(abs(angle) - back)) >= 11.999
    return options.index("back" if abs(angle) > back else "right" if angle > 0 else "left")


def walk_direction(question, options, world):
    found = stand_and_face(question)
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
    found = parts(question, r"(?:images,|taken,|way did) {A} (?:changed|was moved|move)")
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
        *(around_front, behind_object, walk_then_look, pick_then_look, walk_side),
    )
} | {"around_object": around_viewer}
