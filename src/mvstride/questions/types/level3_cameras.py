"""Level III: where the cameras stand and look."""

from dataclasses import dataclass

from mvstride.questions.geometry import wrap
from mvstride.questions.phrases import degrees
from mvstride.questions.types.base import Draw, ObjectRef, require
from mvstride.questions.types.directions import AHEAD, BEHIND, DIAGONAL, Line, Options, direction, offset
from mvstride.questions.types.group import Group
from mvstride.questions.types.problem import Posed, Problem, multiple_choice
from mvstride.questions.view_sets import SAME_SPOT, baseline

FIRST, SECOND = ObjectRef(0), ObjectRef(1)
AXES = {"y_up": "+Y up, -Z ahead and +X right", "z_up": "+Z up, +X ahead and +Y left"}
# A turn or a tilt smaller than this, in degrees, is too slight to be named in an option.
MIN_TURN, MIN_TILT = 12, 8
# A turn on the spot has no parallax, so it can be told more finely: to within so many degrees of these.
SLIGHT: Options = (20, 40, -40, -20)
SLIGHT_SPREAD = 6


def in_axes(*wordings: str) -> dict[str, list[str]]:
    return {style: [text.replace("{axes}", axes) for text in wordings] for style, axes in AXES.items()}


@multiple_choice(
    [
        "Which way did the camera move, relative to its first heading?",
        "The images were taken in order. As seen from image 1, in which direction did the camera move?",
        "You took image 1, then moved to a new spot and took image 2. Relative to the way you first faced, which way did you move?",  # noqa: E501
        "From the viewpoint of image 1, in which direction did the camera move to take image 2?",
        "Relative to where it was pointing in the first image, which way did the camera travel to take the second?",  # noqa: E501
        "You have just taken image 1. Without turning, which way would you step to reach the spot where image 2 was taken?",  # noqa: E501
    ],
    needs=(),
)
def move_direction(draw: Draw) -> Problem:
    return direction(draw, (FIRST, SECOND), Line(FIRST), Line(FIRST, SECOND), "move", variant="")


@multiple_choice(
    {
        "ego": [
            "Where is {b} relative to {a}?",
            "If you stand at {a} and look the way it points, in which direction is {b}?",
            "Camera 1 took image 1, and camera 2 took image 2. From the viewpoint of {a}, where is {b}?",
            "You are looking through {a}. In which direction is {b}?",
            "Seen from {a}, where is {b}?",
        ],
        **in_axes(
            "In the coordinate system of {a} ({axes}), ignoring any tilt, in which direction is {b}?",
            "Put the origin at {a}, with {axes}. Ignoring tilt, in which direction is {b}?",
            "The axes of {a} are {axes}. Ignoring tilt and height, in which direction from it is {b}?",
        ),
    },
    needs=(),
)
def camera_position(draw: Draw) -> Problem:
    a, b = draw.shuffled(FIRST, SECOND)
    return direction(draw, (a, b), Line(a), Line(a, b), draw.style("ego", "ego", "y_up", "z_up"))


@multiple_choice(
    [
        "Suppose {a} faces {premise}. In which direction is {c} from {b}?",
        "If {a} is pointing {premise}, where is {c} relative to {b}?",
        "Camera 1 took image 1, and so on. If {a} points {premise}, which way would you walk from {b} to {c}?",  # noqa: E501
        "Given that {a} faces {premise}, where is {c} in relation to {b}?",
    ],
    many=True,
    needs=(),
)
def many_camera(draw: Draw) -> Problem:
    a, b, c = map(ObjectRef, draw.slots(3))
    return direction(draw, (a, b, c), Line(a), Line(b, c), "compass", variant="")


@multiple_choice(
    [
        "Suppose {a} sees {b} from the {premise}. From which side does {c} see it?",
        "If {a} is {premise} of {b}, on which side of {again} is {c}?",
        "Suppose {a} is to the {premise} of {b}. In which direction from {again} is {c}?",
    ],
    needs=("scale", "up"),
)
def side_seen(draw: Draw) -> Problem:
    a, c = draw.shuffled(FIRST, SECOND)
    subjects = draw.layout.sights[draw.views[a.slot]].subjects
    b = ObjectRef(
        a.slot, draw.choice([thing for thing in draw.layout.shared(*draw.views) if thing in subjects])
    )
    require(draw.layout.things[b.thing or 0].category != "person")
    sets = (AHEAD, DIAGONAL)
    return direction(draw, (a, b, c), Line(b, a), Line(b, c), "compass", variant="", sets=sets)


@dataclass(slots=True)
class Turn(Problem):
    """How far the second role is turned from the first. Classes are angles, or quadrants of turn and tilt."""

    def pose(self, group: Group) -> Posed:
        a, b = self.roles
        derives, tilts = group.writer.derives, self.variant == "tilt"
        step = group.motion(*((a.slot, b.slot) if derives else (0, 1)), shift=False, tilt=tilts)
        turn = step["turn"] if derives or a == FIRST else -step["turn"]
        options = [self._option(int(option)) for option in self.classes]
        if tilts:
            require(_quadrant(turn, step["tilt_change"]) == self.classes[self.answer])
            reason = f"The view swings {degrees(turn)} and {degrees(step['tilt_change'], 'down', 'up')}"
        else:
            misses = [abs(wrap(turn - option)) for option in self.classes]
            require(misses.pop(self.answer) + 1 < min(misses))
            reason = f"Seen from {group.name(a)}, {group.name(b)} is turned {degrees(turn)}"
            if self.variant in AXES:
                reason += ". By the right-hand rule a turn to the left is positive"
                reason += f", which makes it {-turn:+d}°" * derives
        right = options[self.answer]
        if group.writer.compact and self.variant not in AXES:
            conclusion = f"{'The view swings' if tilts else 'The nearest is'} {right}."
        else:
            conclusion = (
                f"{reason}, so the {'nearest option' if derives and not tilts else 'answer'} is {right}."
            )
        return Posed({"a": group.name(a), "b": group.name(b)}, options, conclusion)

    def _option(self, angle: int) -> str:
        side = "right" if angle > 0 else "left"
        if self.variant == "tilt":
            return f"{side} and {'up' if abs(angle) < 90 else 'down'}"
        if self.variant in AXES:
            return f"{-angle:+d}° about +{self.variant[0].upper()}"
        return f"{side} by about {abs(angle)}°"


def _quadrant(turn: float, tilt: float) -> int:
    return (45 if tilt > 0 else 135) * (1 if turn > 0 else -1)


def _turn(draw: Draw, a: ObjectRef, b: ObjectRef, variant: str) -> Turn:
    turn = draw.layout.turn(draw.views[a.slot], draw.views[b.slot])
    cameras = (draw.layout.cameras[view] for view in draw.views)
    if abs(turn) <= max(SLIGHT) + SLIGHT_SPREAD and baseline(*cameras) < SAME_SPOT:
        nearest = draw.choice([i for i, option in enumerate(SLIGHT) if abs(turn - option) <= SLIGHT_SPREAD])
        return Turn(draw.views, (a, b), SLIGHT, nearest, variant)
    answer = offset(draw, Line(a), Line(b))
    options = draw.choice([options for options in (AHEAD, DIAGONAL, BEHIND) if answer in options])
    return Turn(draw.views, (a, b), options, options.index(answer), variant)


@multiple_choice(
    {
        "": [
            "Which way did the camera turn?",
            "The images were taken in order. How did the camera's heading change?",
            "You took image 1 and then image 2. How did you turn in between?",
            "How did the camera turn between the two shots?",
            "From the first image to the second, which way and how far did the camera turn?",
        ],
        "tilt": [
            "Which way did the camera turn and tilt?",
            "The images were taken in order. How did the viewing direction change?",
            "From image 1 to image 2, which way did the camera's aim shift?",
            "From the first image to the second, how did the camera pan and tilt?",
        ],
    },
    needs=(),
)
def turn_direction(draw: Draw) -> Problem:
    first, second = draw.views
    if draw.rng.random() < 0.7 or "up" not in draw.layout.known:
        return _turn(draw, FIRST, SECOND, "")
    turn = draw.layout.turn(first, second)
    tilt = draw.layout.cameras[second].tilt - draw.layout.cameras[first].tilt
    require(abs(turn) >= MIN_TURN and abs(tilt) >= MIN_TILT)
    return Turn(draw.views, (FIRST, SECOND), DIAGONAL, DIAGONAL.index(_quadrant(turn, tilt)), "tilt")


@multiple_choice(
    {
        "ego": [
            "How is {b} turned relative to {a}?",
            "You are facing the same way as {a}. How would you turn to face the same way as {b}?",
            "Compared with {a}, which way is {b} pointing?",
            "How would {a} have to turn to point the same way as {b}?",
        ],
        **in_axes(
            "Use the right-hand rule, and ignore any tilt. In the coordinate system of {a} ({axes}), how is {b} rotated?",  # noqa: E501
            "Put the origin at {a}, with {axes}. Ignoring tilt and using the right-hand rule, how is {b} turned?",  # noqa: E501
            "The axes of {a} are {axes}, and rotations follow the right-hand rule. Ignoring tilt, which rotation would point it the same way as {b}?",  # noqa: E501
        ),
    },
    needs=(),
)
def camera_rotation(draw: Draw) -> Problem:
    a, b = draw.shuffled(FIRST, SECOND)
    return _turn(draw, a, b, draw.style("ego", "ego", "y_up", "z_up"))
