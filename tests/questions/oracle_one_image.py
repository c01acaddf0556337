"""The second opinion on multiple choice about one image. Like `oracle`, it imports nothing from mvstride."""

import re

import numpy as np

from tests.questions.oracle_world import UP, angle_between, flat

# An option's words as (right, ahead, up).
WORDS = {"right": (1, 0, 0), "left": (-1, 0, 0), "above": (0, 0, 1), "below": (0, 0, -1)}
WORDS |= dict.fromkeys(["behind", "away", "ahead", "front"], (0, 1, 0))
WORDS |= dict.fromkeys(["in front", "toward", "back"], (0, -1, 0))


def nearest(options, ahead, direction, world):
    """The one option whose words, for someone facing `ahead`, point along `direction`."""
    axes = np.array([np.cross(ahead, UP), ahead, UP])
    vectors = [np.sum([WORDS[w] for w in re.findall("in front|" + "|".join(WORDS), o)], 0) for o in options]
    [index] = [i for i, vector in enumerate(vectors) if angle_between(vector @ axes, direction) <= world.near]
    return index


def named(question, *patterns):
    """The phrases {A} and {B} of the one pattern that matches."""
    groups = {key: rf"the (?P<{key}>[\w ]+?)" for key in "AB"}
    [match] = [match for pattern in patterns if (match := re.search(pattern.format(**groups), question))]
    return [phrase for _, phrase in sorted(match.groupdict().items())]


def _from_b_to_a(question, world):
    a, b = named(
        question,
        r"where is {A} (?:relative to|in relation to) {B}\?",
        r"Look at {B}\..* [wW]here is {A} relative to it\?",
    )
    return world.at(0, a) - world.at(0, b)


def relative_position(question, options, world):
    return nearest(options, world.ahead(0, None), flat(_from_b_to_a(question, world)), world)


def above_below(question, options, world):
    line, ahead = _from_b_to_a(question, world), world.ahead(0, None)
    return nearest(options, ahead, line - ahead * (line @ ahead), world)


def facing_direction(question, options, world):
    [a] = named(question, r"(?:way is|does) {A} (?:facing|face)\?")
    return nearest(options, world.ahead(0, None), world.ahead(0, a), world)


def person_view(question, options, world):
    a, b = named(
        question,
        r"(?:view of|you are| on) {A}[,.].* (?:[wW]here|direction) is {B}(?: from your|\?)",
        r"Where is {B} from the viewpoint of {A}\?",
    )
    return nearest(options, world.ahead(0, a), flat(world.at(0, b) - world.at(0, a)), world)


def person_gaze(question, options, world):
    [a] = named(question, r"(?:you are|way is|view of) {A}(?:[.,]| looking)")
    person = world.objects[world.find(0, a)]
    return nearest(options, np.array(person["front"]), np.array(person["gaze"]), world)


SOLVERS = {
    f.__name__: f for f in (relative_position, above_below, facing_direction, person_view, person_gaze)
}
