"""Level I: what one image shows."""

import math

from mvstride.questions.geometry import Thing, wrap
from mvstride.questions.phrases import SIZE_PHRASES, box, degrees, heading, listed, side, tenths
from mvstride.questions.references import SCREENS, SHAPELESS, plural
from mvstride.questions.regions import lone_regions
from mvstride.questions.scene_layout import SceneLayout
from mvstride.questions.types.base import Draw, Fact, require, short_answer

# Below this, in metres, two decimals no longer give a size to within a few percent.
MIN_SIZE = 0.1
MIN_LENGTH = 0.7
# Nobody asks how tall a lower thing is, such as a rug.
MIN_HEIGHT = 0.05


def an_object(draw: Draw) -> tuple[int | None]:
    return (draw.object(0, small=True).thing,)


def a_subject(draw: Draw) -> tuple[int | None]:
    return (draw.object(0).thing,)


def a_category(draw: Draw) -> tuple[str]:
    return (draw.choice([*draw.layout.sights[draw.views[0]].instances]),)


def any_category(draw: Draw) -> tuple[str]:
    return a_category(draw) if draw.rng.random() < 0.8 else (draw.choice(draw.layout.categories),)


def measures(*things: Thing) -> list[str]:
    """Those that one would compare. No one asks how long a window, a TV, a lamp or a round plant is, and
    how high their tops are only of things that hang on a wall.
    """
    sizes = [thing.sizes or {} for thing in things]
    lying = all(each["length"] >= max(each["height"], MIN_LENGTH) for each in sizes)
    natural = {
        "height": True,
        "length": lying and all(map(_has_length, things)),
        "top": all(thing.flat and thing.raised for thing in things),
    }
    return [measure for measure in SIZE_PHRASES if natural[measure]]


def _has_length(thing: Thing) -> bool:
    screen = thing.category.lower().endswith(SCREENS)
    return thing.oblong and not (thing.flat or screen or thing.category in SHAPELESS)


def dimension_phrases(values: dict[str, float], *, flat: bool, deep: bool = False) -> dict[str, str]:
    """Such as "0.90 m wide", for each of an object's length, width and height."""
    words = {"length": "long", "width": "thick" if flat else "deep" if deep else "wide", "height": "tall"}
    return {measure: f"{values[measure]:.2f} m {word}" for measure, word in words.items()}


def two_sizes(draw: Draw) -> tuple[int | None, int | None, str]:
    first, second = draw.object(0, size=True), draw.object(0, size=True)
    require(draw.unlike(first, second))
    return first.thing, second.thing, draw.choice(measures(draw.thing(first), draw.thing(second)))


def an_oblong_object(draw: Draw) -> tuple[int | None]:
    """One that has a longer horizontal side."""
    ref = draw.object(0, size=True)
    require(draw.thing(ref).oblong and draw.thing(ref).category not in SHAPELESS)
    return (ref.thing,)


def a_lying_object(draw: Draw) -> tuple[int | None]:
    """One whose longest side is horizontal."""
    [thing] = an_oblong_object(draw)
    sizes = draw.layout.things[thing or 0].sizes or {}
    require(sizes["length"] >= sizes["height"])
    return (thing,)


def _fields(layout: SceneLayout, view: int, thing: int) -> dict[str, str]:
    return {"object": f"the {layout.sights[view].name(thing)}"}


def _plain(layout: SceneLayout, view: int, *things: int) -> bool:
    """Whether these are more than landmarks, which may be small or half hidden."""
    sight = layout.sights[view]
    return layout.filters.small_objects or {*sight.subjects, *lone_regions(sight)}.issuperset(things)


def _about(layout: SceneLayout, view: int, thing: int, predicate: str, value: object, bucket: object) -> Fact:
    answer = f"The {layout.sights[view].name(thing)} {predicate}."
    return Fact(answer, value, bucket, _fields(layout, view, thing), alone=_plain(layout, view, thing))


def _instances(layout: SceneLayout, view: int, category: str) -> tuple[list[int], str]:
    require(category not in layout.sights[view].doubtful)
    found = layout.sights[view].instances.get(category, [])
    several = f"There are {len(found) or 'no'} {plural(category)}"
    return found, f"There is 1 {category}" if len(found) == 1 else several


def _side(bearing: int) -> str:
    return side(bearing, "to the left", "to the right")


@short_answer(
    1,
    [
        "How many {things} are there?",
        "Count the {things} in this image.",
        "How many {things} can you see?",
        "How many {things} are in view?",
    ],
    any_category,
    needs=(),
)
def object_count(layout: SceneLayout, view: int, category: str) -> Fact:
    found, sentence = _instances(layout, view, category)
    return Fact(f"{sentence}.", len(found), min(len(found), 4), {"things": plural(category)})


@short_answer(
    1,
    [
        "Count the {things} and give their boxes (0-1000).",
        "How many {things} are there? Give a box for each, as [x1, y1, x2, y2] on a 0-1000 scale.",
        "Find all {things} in the image. Say how many there are, and give their bounding boxes (0-1000).",
    ],
    a_category,
    needs=(),
)
def category_boxes(layout: SceneLayout, view: int, category: str) -> Fact:
    found, sentence = _instances(layout, view, category)
    if found:
        sentence += f", at {listed([box(layout.sights[view].boxes[thing]) for thing in found])}"
    return Fact(f"{sentence}.", found, min(len(found), 4), {"things": plural(category)})


@short_answer(
    1,
    [
        "Give the bounding box of {object} (0-1000).",
        "Locate {object} with a box [x1, y1, x2, y2] on a 0-1000 scale.",
        "What is the bounding box of {object}, on a 0-1000 scale?",
    ],
    an_object,
    needs=(),
)
def object_box(layout: SceneLayout, view: int, thing: int) -> Fact:
    corners = layout.sights[view].boxes[thing]
    return _about(layout, view, thing, f"is at {box(corners)}", corners, (corners[0] + corners[2]) // 500)


@short_answer(
    1,
    [
        "At what angle to the left or right is {object}?",
        "How many degrees to the left or right of the camera's heading is {object}?",
        "What is the horizontal bearing of {object} from the camera?",
        "How far to the left or right of straight ahead is {object}, in degrees?",
    ],
    an_object,
    needs=(),
)
def object_bearing(layout: SceneLayout, view: int, thing: int) -> Fact:
    bearing = round(layout.cameras[view].frame.bearing(layout.things[thing].at))
    return _about(layout, view, thing, f"is {_side(bearing)}", bearing, bearing // 10)


@short_answer(
    1,
    [
        "How far is the camera tilted up or down?",
        "What is the camera's pitch relative to the horizon?",
        "Is the camera looking up or down, and by how many degrees?",
    ],
    needs=("up",),
)
def camera_tilt(layout: SceneLayout, view: int) -> Fact:
    tilt = round(layout.cameras[view].tilt)
    state = f"tilted {degrees(tilt, 'down', 'up')}" if tilt else "level (0°)"
    return Fact(f"The camera is {state}.", tilt, tilt // 6)


@short_answer(
    1,
    [
        "How far is {object} from the camera in a straight line?",
        "What is the straight-line distance from the camera to the center of {object}?",
        "Estimate the straight-line distance from the camera to {object}, in meters.",
    ],
    an_object,
    needs=("scale",),
)
def object_distance(layout: SceneLayout, view: int, thing: int) -> Fact:
    distance = tenths(math.hypot(*layout.cameras[view].xyz(layout.things[thing])))
    return _about(layout, view, thing, f"is {distance} m away", distance, round(3 * math.log(distance)))


@short_answer(
    1,
    [
        "How far away is {object}, measured along the floor?",
        "What is the horizontal distance from the camera to the center of {object}?",
        "Ignoring height, how many meters away is {object}?",
    ],
    a_subject,
    needs=("scale", "up"),
)
def ground_distance(layout: SceneLayout, view: int, thing: int) -> Fact:
    distance = tenths(layout.cameras[view].frame.distance(layout.things[thing].at))
    predicate = f"is {distance} m away along the floor"
    return _about(layout, view, thing, predicate, distance, round(3 * math.log(distance)))


@short_answer(
    1,
    {
        "height": [
            "How tall are {first} and {second}, and what is the ratio of the first height to the second?",
            "Estimate the heights of {first} and {second}, then divide the first by the second.",
            "Compare {first} with {second}: how tall is each, and what is the ratio of their heights?",
        ],
        "length": [
            "How long are {first} and {second}, and what is the ratio of the first length to the second?",
            "Estimate the lengths of {first} and {second}, then divide the first by the second.",
            "Compare {first} with {second}: how long is each, and what is the ratio of their lengths?",
        ],
        "top": [
            "How high above the floor are the tops of {first} and {second}, and what is the ratio of the two heights?",  # noqa: E501
            "Estimate how far above the floor the tops of {first} and {second} are, then divide the first height by the second.",  # noqa: E501
        ],
    },
    two_sizes,
    needs=("scale", "up"),
)
def size_ratio(layout: SceneLayout, view: int, first: int, second: int, measure: str) -> Fact:
    a, b = (round((layout.things[thing].sizes or {})[measure], 2) for thing in (first, second))
    require(min(a, b) >= MIN_SIZE and 0.1 <= a / b <= 10)
    one, other = layout.sights[view].name(first), layout.sights[view].name(second)
    says = SIZE_PHRASES[measure].format
    answer = f"The {one} {says(a)} and the {other} {says(b)}, a ratio of {a / b:.2f}."
    fields = {"first": f"the {one}", "second": f"the {other}"}
    bucket = measure, round(2 * math.log(a / b))
    return Fact(answer, (a, b), bucket, fields, measure, _plain(layout, view, first, second))


@short_answer(
    1,
    [
        "What is the longest dimension of {object}, in centimeters?",
        "About how many centimeters does {object} measure along its longest dimension?",
        "Estimate the largest dimension of {object}, in centimeters.",
    ],
    lambda draw: (draw.object(0, size=True).thing,),
    needs=("scale", "up"),
)
def object_size(layout: SceneLayout, view: int, thing: int) -> Fact:
    sizes = layout.things[thing].sizes or {}
    longest = round(100 * max(sizes["height"], sizes["length"]))
    require(longest >= 100 * MIN_SIZE)
    predicate = f"is {longest} cm along its longest dimension"
    return _about(layout, view, thing, predicate, longest, round(3 * math.log(longest)))


@short_answer(
    1,
    {
        "": [
            "What are the length, width and height of {object}?",
            "Estimate the length, width and height of {object}, in meters.",
            "How big is {object}? Give its length, width and height.",
        ],
        "flat": [
            "Estimate the size of {object}: its length from side to side, its thickness and its height.",
            "How long is {object} from side to side, how thick and how tall?",
        ],
        "deep": [
            "Estimate the size of {object}: its length from side to side, its depth and its height.",
            "How long is {object} from side to side, how deep and how tall?",
        ],
    },
    an_oblong_object,
    needs=("scale", "up"),
)
def object_dimensions(layout: SceneLayout, view: int, thing: int) -> Fact:
    item = layout.things[thing]
    sizes = (item.sizes or {}) | {"width": item.width}
    values = {measure: max(round(sizes[measure], 2), 0.01) for measure in ("length", "width", "height")}
    require(max(values.values()) >= MIN_SIZE)
    predicate = f"is {listed([*dimension_phrases(values, flat=item.flat, deep=item.broad).values()])}"
    fact = _about(layout, view, thing, predicate, values, round(3 * math.log(max(values.values()))))
    variant = "flat" if item.flat else "deep" * item.broad
    # No image shows how far a window or a door reaches into its wall.
    natural = not item.category.endswith(("window", "door")) and values["height"] >= MIN_HEIGHT
    return fact._replace(variant=variant, alone=fact.alone and natural)


@short_answer(
    1,
    {
        "": [
            "Seen from above, how many degrees left or right of the camera's heading does the long side of {object} run?",  # noqa: E501
            "On a floor plan, what angle does the long side of {object} make with the camera's heading, and to which side?",  # noqa: E501
        ],
        "flat": [
            "Seen from above, {object} is a thin line. How many degrees left or right of the camera's heading does that line run?",  # noqa: E501
            "On a floor plan, {object} would be drawn as a line. What angle would it make with the camera's heading, and to which side?",  # noqa: E501
        ],
    },
    a_lying_object,
    needs=("scale", "up"),
)
def object_axis(layout: SceneLayout, view: int, thing: int) -> Fact:
    require(layout.things[thing].oblong)
    axis = 90 - round(90 - layout.things[thing].axis + layout.cameras[view].frame.heading) % 180
    fact = _about(layout, view, thing, f"runs along a line {_side(axis)}", axis, axis // 20)
    return fact._replace(variant="flat" * layout.things[thing].flat)


@short_answer(
    1,
    [
        "Give the center of {object} in camera coordinates (x right, y down, z forward), in meters.",
        "In meters from the camera, with x right, y down and z forward, where is the center of {object}?",
        "What are the camera-frame coordinates of {object}? Use meters, x right, y down, z forward.",
    ],
    a_subject,
    needs=("scale",),
)
def object_xyz(layout: SceneLayout, view: int, thing: int) -> Fact:
    x, y, z = map(tenths, layout.cameras[view].xyz(layout.things[thing]))
    return _about(layout, view, thing, f"is at ({x}, {y}, {z}) m", (x, y, z), (x > 0, round(z)))


@short_answer(
    1,
    [
        "Which way does {object} face, in degrees left or right of the camera's heading?",
        "If 0° is the way the camera is looking and 180° is the opposite, how many degrees to the left or right does {object} face?",  # noqa: E501
        "How many degrees left or right of the camera's heading does the front of {object} point?",
    ],
    lambda draw: (draw.object(0, front=True).thing,),
    needs=("scale", "up"),
)
def object_facing(layout: SceneLayout, view: int, thing: int) -> Fact:
    facing = heading(wrap((layout.things[thing].front or 0) - layout.cameras[view].frame.heading))
    angle = "the opposite way (180°)" if facing == 180 else degrees(facing, "to the left", "to the right")
    predicate = f"faces {angle}"
    return _about(layout, view, thing, predicate, facing, facing // 30)


@short_answer(
    1,
    [
        "Where is {object}? Give its bearing and its distance along the floor.",
        "At what angle to the left or right is {object}, and how far away along the floor?",
        "How many degrees to the left or right is {object}, and how far is it from the camera, ignoring height?",  # noqa: E501
    ],
    lambda draw: (draw.choice(lone_regions(draw.layout.sights[draw.views[0]])),),
    needs=("scale", "up"),
)
def region_position(layout: SceneLayout, view: int, region: int) -> Fact:
    frame, at = layout.cameras[view].frame, layout.things[region].at
    bearing, distance = round(frame.bearing(at)), tenths(frame.distance(at))
    predicate = f"is {_side(bearing)} and {distance} m away"
    return _about(layout, view, region, predicate, (bearing, distance), bearing // 10)
