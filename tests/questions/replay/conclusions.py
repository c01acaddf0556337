"""The last steps, which must answer what the question asks."""

import re

import numpy as np

from tests.questions import oracle, oracle_world
from tests.questions.replay.ground_map import angle_of
from tests.questions.replay.observations import signed
from tests.questions.replay.state import NUM, apart, note, numbers, step, worded


def roles(state):
    """None for a question that `oracle.SENTENCES` does not have, unless a step has worked them out."""
    if "roles" in state.notes:
        return state.notes["roles"]
    try:
        return oracle.roles_in(state.question)
    except ValueError:
        return None


def meaning(state, option):
    """An option's angle from the question's axis."""
    axis = (roles(state) or {}).get("N") or state.notes.get("north", "front")
    return oracle.named_angle(option, state.question) - oracle.named_angle(axis, state.question)


def measured(state, who, target):
    """The angle that the chain found from the question's axis to the line that ends at `target`."""
    axis = (who["F"],) if "F" in who else (who["P"], who["Q"])
    query = who.get("S", axis[0]), target

    def is_line(ends, names):
        keys = [map(state.key, each) for each in (ends or (), names)]
        return len(ends or ()) == len(names) and all(map(state.same, *keys))

    if axis[0].startswith("camera") and len(axis) == 1:
        assert axis[0] == f"camera {state.base + 1}", "a detour through another camera's frame"
        return angle_of(state, query)
    return next(angle for start, end, angle in state.angles if is_line(start, axis) and is_line(end, query))


def choose_nearest(state, angle, option):
    misses = {each: apart(angle, meaning(state, each)) for each in state.options}
    assert option == min(misses, key=misses.get) and misses[option] < 22.5
    state.answer = option


@worded(
    "{x}° is nearest to {y}°, and {turn} from {axis} is {option}",
    "Rounded to a multiple of 45°, {x}° is {y}°. Going {turn} from {axis} gives {option}",
    "I round {x}° to {y}°, and {turn} from {axis} is {option}",
    "{x}° is under 22.5° off {axis}, so the direction is {option}",
    "{x}° from {axis} is {option}",
    "That is {x}°, and {turn} from {axis} is {option}",
)
def direction_named(state, x, axis, option, y=None, turn=None):
    if who := roles(state):
        assert float(x) == measured(state, who, who["T"])
        assert apart(*(oracle.named_angle(w, state.question) for w in (axis, who.get("N", "front")))) == 0
    else:
        # A thing that the map's own camera sees needs no step.
        own = [seen.get("bearing") for (image, _), seen in state.observed.items() if image == state.base]
        assert float(x) == state.latest or (float(x) in own and not state.angles)
        state.notes["north"] = axis
    choose_nearest(state, float(x), option)
    assert "22.5°" not in state.sentence or abs(float(x)) < 22.5
    if turn:
        nearest = numbers(turn)[0] * (-1 if "counter" in turn else 1)
        assert nearest == float(y or x) and apart(nearest, meaning(state, option)) == 0


@worded("Measured from {north}, {asked} is at {x}°, and the nearest to that, at {y}°, is {option}")
def object_named(state, north, asked, x, y, option):
    who = roles(state)
    assert (north, asked) == (who["N"], who["W"]) and apart(float(x), meaning(state, asked)) == 0
    angles = {each: measured(state, who, each) for each in state.options}
    assert [each for each, angle in angles.items() if apart(angle, float(x)) < 22.5] == [option]
    assert float(y) == angles[option]
    state.answer = option


@note
def angle_beside(state, option, text):
    if not re.fullmatch(rf"{NUM}°", text):
        return False
    if option.startswith("the "):
        return numbers(text) == [measured(state, roles(state), option)]
    return apart(numbers(text)[0], meaning(state, option)) == 0


def turn_asked(state):
    who = roles(state)
    return state.turns[tuple(state.key(who[role])[0] for role in "FG")]


@worded(
    "Seen from {a}, {b} is turned {turn}, so the nearest option is {option}",
    "Seen from {a}, {b} is turned {turn}. By the right-hand rule a turn to the left is positive, "
    "which makes it {about}°, so the nearest option is {option}",
)
def turn_named(state, a, b, turn, option, about=None):
    assert [a, b] == [roles(state)[role] for role in "FG"] and signed(turn) == turn_asked(state)
    assert about is None or float(about) == -signed(turn)
    choose_nearest(state, signed(turn), option)


@worded("The view swings {turn} and {shift}, so the answer is {option}")
@step(r"(?:The view swings|The nearest is) (?P<option>(?:left|right) (?:and up|and down|by about \d+°))")
def swing_named(state, option, turn=None, shift=None):
    if " and " not in option:
        return choose_nearest(state, turn_asked(state), option)
    pan, tilt = state.turns[0, 1], state.notes["tilt"]
    assert not turn or (signed(turn), signed(shift)) == (pan, tilt)
    assert option == f"{'right' if pan > 0 else 'left'} and {'up' if tilt > 0 else 'down'}"
    state.answer = option


# Counts.


def shown(state, image):
    return sum(state.notes["counts"][image].values())


def repeats_in(state, image):
    """Each must be one that its image has, and be named once."""
    found = [keys for keys in state.notes.get("repeats", ()) if keys[1][0] == image]
    assert all(earlier[0] < image for earlier, _ in found) and len({own for _, own in found}) == len(found)
    for keys in found:
        objects = {instance(state, *key) for key in keys}
        assert not state.world or len(objects) == 1
    return len(found)


def instance(state, image, phrase):
    places = ["leftmost", "second", "third", "fourth", "fifth", "sixth"]
    place, kind = re.fullmatch(
        rf"(?:({'|'.join(places)}|rightmost) )?(.+?)(?: from the left)?", phrase
    ).groups()
    [count] = [n for word, n in state.notes["counts"][image].items() if oracle_world.is_plural_of(word, kind)]
    index = places.index(place) if place in places else count - 1
    assert 0 <= index < count and (place is None) == (count == 1)
    return state.world and state.world.sighted(image, kind)[index]


@worded("So image {n} adds {i} - {j} = {m}", "Image {n} repeats nothing from before, so it adds {m}")
def adds(state, n, m, i=None, j="0"):
    image = int(n) - 1
    assert (int(i or m), int(j)) == (shown(state, image), repeats_in(state, image))
    assert int(m) == int(i or m) - int(j)
    state.notes.setdefault("added", {})[image] = int(m)


@step(r"The total is (?P<terms>[\d +]+) = (?P<total>\d+)")
def total(state, terms, total):
    if state.options:
        kinds, images = re.search(oracle.COUNTED, state.question)[1].split(" and "), range(state.images)
    else:
        kinds, images = [state.notes["no more"]], sorted(state.notes["counts"])
    for image in images:
        words = state.notes["counts"][image]
        assert len(words) == len(kinds) and all(
            any(oracle_world.is_plural_of(k, w) for w in words) for k in kinds
        )
    later = [state.notes["added"][image] for image in images[1:] if shown(state, image)]
    assert numbers(terms) == [shown(state, images[0]), *later] and sum(numbers(terms)) == int(total)
    state.answer = total


# Sizes.


@worded("{a} gives both images one scale")
def one_scale(state, a):
    assert state.sighting(a, 0) == state.sighting(a, 1)


@step(rf"The ratio is (?P<x>{NUM}) / (?P<y>{NUM}) = (?P<ratio>{NUM}), so (?P<option>about {NUM})")
def ratio(state, x, y, ratio, option):
    [who] = [match for pattern in oracle.RATIO_PATTERNS if (match := pattern.search(state.question))]
    measure = oracle.measure_in(state.question)
    assert [float(x), float(y)] == [state.observed[state.key(who[role])][measure] for role in "AB"]
    assert abs(float(x) / float(y) - float(ratio)) < 0.00501
    assert option == min(state.options, key=lambda each: abs(np.log(float(ratio) / numbers(each)[0])))
    state.answer = option
