"""What generation records and comparison questions say. The first of each list is the plainest."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

import numpy as np

from mvstride.evaluation.comparison import POINT_NOTE, Thing
from mvstride.records.record import DEPTH_INSTRUCTION

MotionStyle = Literal["plain", "film", "short"]
Reference = Literal["box", "point", "name"]

DEPTH_INSTRUCTIONS = (
    DEPTH_INSTRUCTION,
    "Draw this picture's depth map, in metres.",
    "How far ahead of the camera is each pixel? Reply with a depth map.",
    "Turn the image into metric depth.",
    "Give the depth of everything in view, at its true scale.",
    "Make a metric depth map of the scene.",
)

VIEW_INSTRUCTIONS = (
    "{motion}. Show the new view.",
    "{motion}. What does the camera see now?",
    "Draw the scene after this camera motion. {motion}.",
    "{motion}. Distances are along the camera's own axes as they are now, and the turns come after, in "
    "order. Draw the picture that it would then take.",
)

EGO_INSTRUCTIONS = (
    "Show what {person} sees.",
    "Draw the scene through the eyes of {person}.",
    "Stand in the place of {person} and look the same way. What is in view?",
    "Turn this picture into the first-person view of {person}.",
)
SHORT_EGO_INSTRUCTION = "Their view."

# By whether there is an anchor, and whether the closer thing is asked for.
QUESTIONS = {
    (False, True): (
        "Which is closer to the camera?",
        "Which of the two lies at the smaller depth?",
        "From where this was taken, which one is nearer?",
    ),
    (False, False): (
        "Which is farther from the camera?",
        "Which of the two lies at the greater depth?",
        "From where this was taken, which one is farther away?",
    ),
    (True, True): (
        "Which is closer to {anchor}, in 3D space?",
        "In the real scene, which one is the shorter way from {anchor}?",
        "Measured in a straight line through the room, which is nearer to {anchor}?",
    ),
    (True, False): (
        "Which is farther from {anchor}, in 3D space?",
        "In the real scene, which one is the longer way from {anchor}?",
        "Measured in a straight line through the room, which is farther from {anchor}?",
    ),
}
SHORT_QUESTIONS = {
    (False, True): "Closer?",
    (False, False): "Farther?",
    (True, True): "Closer to {anchor}?",
    (True, False): "Farther from {anchor}?",
}
GATED_PROMPT = (
    "Inside <think> </think> tags, locate the things, draft an answer, and say whether to measure on a depth "
    "map. Then give the option's letter inside <answer> </answer> tags."
)

COORDINATE_NOTES = {
    "point": POINT_NOTE,
    "box": " Boxes are [x1, y1, x2, y2], from 0 to 1000 across the image's width and height.",
    "name": "",
}

# For each part of a `Motion`, the words for a negative and for a positive amount.
_MOVES: dict[MotionStyle, Sequence[tuple[str, str]]] = {
    "plain": [
        ("move left", "move right"),
        ("move up", "move down"),
        ("move backward", "move forward"),
        ("turn left", "turn right"),
        ("look down", "look up"),
        ("lean left", "lean right"),
    ],
    "film": [
        ("truck left", "truck right"),
        ("pedestal up", "pedestal down"),
        ("dolly out", "dolly in"),
        ("pan left", "pan right"),
        ("tilt down", "tilt up"),
        ("roll counter-clockwise", "roll clockwise"),
    ],
    "short": [
        ("left", "right"),
        ("up", "down"),
        ("back", "forward"),
        ("turn left", "turn right"),
        ("look down", "look up"),
        ("lean left", "lean right"),
    ],
}


class Motion(NamedTuple):
    """Metres along the first camera's own axes, then degrees about the axes as each turn leaves them."""

    right: float = 0
    down: float = 0
    forward: float = 0
    pan: float = 0
    """To the right."""
    tilt: float = 0
    """Upwards."""
    roll: float = 0
    """Clockwise, seen from behind the camera."""

    @classmethod
    def between(cls, start: np.ndarray, end: np.ndarray) -> Self:
        """From one camera-to-world pose with OpenCV axes to another."""
        shift = (start[:3, :3].T @ (end[:3, 3] - start[:3, 3])).tolist()
        (_, _, x), (down_x, down_y, y), (_, _, z) = (start[:3, :3].T @ end[:3, :3]).tolist()
        turns = math.atan2(x, z), math.atan2(-y, math.hypot(x, z)), math.atan2(down_x, down_y)
        return cls(*shift, *map(math.degrees, turns))

    def rounded(self, metres: float, degrees: float) -> "Motion":
        """To the nearest multiples of these steps."""
        steps = (metres,) * 3 + (degrees,) * 3
        return Motion(*(round(round(x / step) * step, 6) + 0.0 for x, step in zip(self, steps, strict=True)))


def describe_motion(motion: Motion, style: MotionStyle = "plain") -> str:
    """Such as "Move right 0.4 m, turn left 20 degrees". Parts that are 0 are left out."""
    units = ("",) * 6 if style == "short" else (" m",) * 3 + (" degrees",) * 3
    parts = [
        f"{words[amount > 0]} {abs(amount):g}{unit}"
        for amount, words, unit in zip(motion, _MOVES[style], units, strict=True)
        if amount
    ]
    text = ", ".join(parts) or "stay still"
    return text if style == "short" else text.capitalize()


def refer(thing: Thing, by: Reference, *, short: bool = False) -> str:
    """How a question or an option speaks of `thing`."""
    if by == "name":
        return thing.name if short else f"the {thing.name}"
    place = list(thing.box if by == "box" and thing.box else thing.point)
    return str(place).replace(" ", "") if short else f"the {thing.name} at {place}"
