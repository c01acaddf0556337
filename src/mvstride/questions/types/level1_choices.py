"""Level I, multiple choice: where things lie and point in one image, for the camera or for a person."""

import math
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations

from mvstride.questions.geometry import SECTOR, azimuth, sector, wrap
from mvstride.questions.references import SEATS, covers
from mvstride.questions.scene_layout import Knowledge, SceneLayout
from mvstride.questions.types.base import (
    EVERYTHING,
    Draw,
    ObjectRef,
    QuestionType,
    Wordings,
    question_type,
    require,
)
from mvstride.questions.types.directions import CARDINAL, DIAGONAL, Line, measure, offset
from mvstride.questions.types.group import Group
from mvstride.questions.types.problem import Posed, Problem

CAMERA = Line(ObjectRef(0))
SIDES = (90, -90)
FRONT_HALF, BACK_HALF = (45, 0, -45), (135, -180, -135)


def _names(*clockwise: str) -> dict[int, str]:
    return {int(wrap(45 * index)): name for index, name in enumerate(clockwise)}


ON_THE_FLOOR = _names(
    *("behind", "behind and to the right", "to the right", "in front and to the right"),
    *("in front", "in front and to the left", "to the left", "behind and to the left"),
)
UPRIGHT = _names(
    *("directly above", "above and to the right", "to the right", "below and to the right"),
    *("directly below", "below and to the left", "to the left", "above and to the left"),
)
FACING = _names(
    *("away from the camera", "away and to the right", "to the right", "toward the camera and to the right"),
    *("toward the camera", "toward the camera and to the left", "to the left", "away and to the left"),
)
AROUND = _names("front", "front-right", "right", "back-right", "back", "back-left", "left", "front-left")
LOOKING = {0: "straight ahead", 45: "ahead and to the right", -45: "ahead and to the left"}
LOOKING |= {90: "to the right", -90: "to the left"}

# A reader may go by the room or by the picture, so the two must agree to within this many degrees.
MAX_PERSPECTIVE = 30
# Above, below and beside are asked where the depths differ by at most this share of the distance.
MAX_DEPTH = 0.6
# A face can be read on a person who spans this much of the image's height, in thousandths, and who
# looks at most this many degrees past the camera.
MIN_PERSON, MAX_PROFILE = 350, 95


@dataclass(slots=True, kw_only=True)
class Glance(Problem):
    """Answered by looking, with no chain. Wordings call the roles {a} and {b}."""

    names: Mapping[int, str]

    def words(self, layout: SceneLayout) -> Sequence[Hashable]:
        """Two categories together can give the answer away (clock, rug), so they count twice."""
        return 2 * [tuple(layout.things[thing or 0].category for _, thing in self.roles)]

    def pose(self, group: Group) -> Posed:
        sight = group.layout.sights[self.views[0]]
        fields = {
            key: f"the {sight.name(ref.thing or 0)}" for key, ref in zip("ab", self.roles, strict=False)
        }
        return Posed(fields, [self.names[int(angle)] for angle in self.classes], "")


@dataclass(slots=True, kw_only=True)
class OnTheFloor(Glance):
    """From a camera that may stand anywhere, the names tell little, and pushing back at once overshoots."""

    allowance = 2


@dataclass(slots=True, kw_only=True)
class Upright(Glance):
    """Whatever their names, what hangs is usually above what stands."""

    def words(self, layout: SceneLayout) -> Sequence[Hashable]:
        things = [layout.things[thing or 0] for _, thing in self.roles]
        return [tuple(thing.category for thing in things), *2 * [tuple(thing.raised for thing in things)]]


def one_image(
    wordings: Wordings, *, needs: Collection[Knowledge] = EVERYTHING
) -> Callable[[Callable[[Draw], Problem]], QuestionType]:
    return question_type(1, 1, wordings, has_options=True, needs=needs)


def _glance(
    draw: Draw,
    roles: tuple[ObjectRef, ...],
    answer: int | None,
    sets: Sequence[tuple[int, ...]],
    names: Mapping[int, str],
    variant: str = "",
) -> Glance:
    options = draw.choice([options for options in sets if answer in options])
    kind = OnTheFloor if names is ON_THE_FLOOR else Upright if names is UPRIGHT else Glance
    return kind(draw.views, roles, options, options.index(answer or 0), variant, names=names)


def _from_the_camera(draw: Draw, line: Line, tolerance: float = MAX_PERSPECTIVE) -> int:
    """A line's sector from the camera's heading, which the line of sight must roughly confirm."""
    answer = offset(draw, CAMERA, line)
    eye = draw.layout.cameras[draw.views[0]].frame.at
    seen = measure(draw, line)[0] - azimuth(eye, draw.thing(line.start).at)
    require(abs(wrap(seen - answer)) <= tolerance)
    return answer


def _two_objects(draw: Draw) -> tuple[ObjectRef, ObjectRef]:
    a, b = draw.object(0), draw.object(0)
    require(draw.unlike(a, b))  # or "leftmost" would give it away
    return a, b


@one_image(
    [
        "As seen from the camera, where is {a} relative to {b}?",
        "In this view, where is {a} in relation to {b}?",
        "Look at {b}. From the camera's point of view, where is {a} relative to it?",
    ],
    needs=("scale", "up"),
)
def relative_position(draw: Draw) -> Problem:
    a, b = _two_objects(draw)
    one, other = draw.thing(a), draw.thing(b)
    # Otherwise "above" or "below" would be the natural answer.
    require(abs(one.z - other.z) <= math.dist(one.at, other.at) / 2)
    return _glance(draw, (a, b), _from_the_camera(draw, Line(b, a)), (CARDINAL, DIAGONAL), ON_THE_FLOOR)


@one_image(
    [
        "In this view, where is {a} relative to {b}?",
        "In this image, where is {a} in relation to {b}?",
        "Look at {b}. Where is {a} relative to it?",
    ],
    needs=("scale", "up"),
)
def above_below(draw: Draw) -> Problem:
    a, b = _two_objects(draw)
    one, other, camera = draw.thing(a), draw.thing(b), draw.layout.cameras[draw.views[0]]
    (x1, y1), (x2, y2) = camera.frame.inward(one.at), camera.frame.inward(other.at)
    right, up = x1 - x2, one.z - other.z
    length = math.hypot(right, up)
    require(one.sizes and other.sizes and length >= draw.layout.filters.min_separation)
    require(abs(y1 - y2) <= MAX_DEPTH * length)
    swing = math.degrees(math.atan2(one.error + other.error, length))
    answer = sector(azimuth((0, 0), (right, up)), draw.layout.filters.sector_margin + swing)
    require(answer is not None)
    # One is above the other only if neither reaches the other's centre, and beside it only if one does.
    apart = abs(up) > max((thing.sizes or {})["height"] for thing in (one, other)) / 2
    require(apart == (answer not in SIDES))
    boxes = [draw.layout.sights[draw.views[0]].boxes[ref.thing or 0] for ref in (b, a)]
    # Likewise, it is directly above only if one spans the other's centre in the image.
    spans = any(x1 <= (left + right) / 2 <= x2 for (x1, _, x2, _), (left, _, right, _) in permutations(boxes))
    require(spans == (answer in (0, -180)))
    pictured = azimuth(*(((x1 + x2) * camera.aspect, -y1 - y2) for x1, y1, x2, y2 in boxes))
    require(abs(wrap(pictured - (answer or 0))) <= MAX_PERSPECTIVE)
    return _glance(draw, (a, b), answer, (CARDINAL, DIAGONAL, FRONT_HALF, BACK_HALF), UPRIGHT)


@one_image(
    [
        "Which way is {a} facing?",
        "As seen from the camera, in which direction does {a} face?",
        "In this view, which way does {a} face?",
    ],
    needs=("scale", "up"),
)
def facing_direction(draw: Draw) -> Problem:
    a = draw.object(0, front=True)
    sets = (CARDINAL, DIAGONAL, BACK_HALF, (90, -180, -90))
    # Some options are only one sector apart, so the line of sight must lead to the very same one.
    return _glance(draw, (a,), _from_the_camera(draw, Line(a), SECTOR / 2), sets, FACING)


@one_image(
    {
        "person": [
            "From the point of view of {a}, where is {b}?",
            "Imagine you are {a}. In which direction is {b}?",
            "Where is {b} from the viewpoint of {a}?",
        ],
        "seat": [
            "You are sitting on {a}, facing forward. Where is {b}?",
            "For someone sitting on {a}, in which direction is {b}?",
            "Imagine taking a seat on {a}. Where is {b} from your point of view?",
        ],
    },
    needs=("scale", "up"),
)
def person_view(draw: Draw) -> Problem:
    a, b = draw.object(0, front=True), draw.object(0)
    category = draw.thing(a).category
    require(a != b and any(covers(word, category) for word in ("person", *SEATS)))
    require(draw.thing(b).z <= 2)  # a ceiling light is overhead
    variant = "person" if covers("person", category) else "seat"
    sets = (CARDINAL, DIAGONAL, (90, 0, -90))
    return _glance(draw, (a, b), offset(draw, Line(a), Line(a, b)), sets, AROUND, variant)


@one_image(
    [
        "Imagine you are {a}. Which way are you looking?",
        "Relative to their own body, which way is {a} looking?",
        "From the point of view of {a}, in which direction are they looking?",
    ],
    needs=("scale", "up"),
)
def person_gaze(draw: Draw) -> Problem:
    sight = draw.layout.sights[draw.views[0]]
    a = ObjectRef(0, draw.choice([t for t in sight.subjects if draw.layout.things[t].gaze]))
    _, top, _, bottom = sight.boxes[a.thing or 0]
    require(top > 0 and bottom - top >= MIN_PERSON)
    person, eye = draw.thing(a), draw.layout.cameras[draw.views[0]].frame.at
    body, face = person.gaze or (0, 0)
    require(abs(wrap(face - azimuth(person.at, eye))) <= MAX_PROFILE)
    answer = sector(face - body, draw.layout.filters.sector_margin)
    return _glance(draw, (a,), answer, (FRONT_HALF, (90, 0, -90)), LOOKING)
