"""Level II: how two images relate."""

import math

from mvstride.questions.phrases import box, degrees, metres, tenths
from mvstride.questions.scene_layout import SceneLayout
from mvstride.questions.types.base import Draw, Fact, require, short_answer


def signed_bucket(value: float, width: float) -> float:
    """Zero has a bucket of its own. Sharing the first positive one, it would crowd out the answers there."""
    return math.copysign(math.ceil(abs(value) / width), value)


def a_clear_object(draw: Draw) -> tuple[int]:
    return (draw.choice(sorted(draw.layout.sights[draw.views[0]].clear)),)


@short_answer(
    2,
    [
        "Find the {category} at {box} (0-1000) in image 1. If it also appears in image 2, what is its box there?",  # noqa: E501
        "Image 1 shows the {category} at {box} (0-1000). Give its box in image 2, or say that it is not visible there.",  # noqa: E501
        "Does the {category} at {box} in image 1 appear in image 2? If so, give its box there (0-1000).",
        "Image 1 shows the {category} at {box} (0-1000). Where is the same {category} in image 2, if at all?",
    ],
    a_clear_object,
    needs=(),
    # The study's records hold this one in `meta.steps`, and keep their bytes.
    sole_wording="Find the {category} at {box} in image 1. Where is it in image 2, if at all? Boxes are in 0-1000.",  # noqa: E501
)
def object_match(layout: SceneLayout, first: int, second: int, thing: int) -> Fact:
    fields = {"category": layout.things[thing].category, "box": box(layout.sights[first].boxes[thing])}
    corners = layout.sights[second].boxes.get(thing)
    subject = "The person" if fields["category"] == "person" else "It"
    if corners is None:
        return Fact(f"{subject} is not visible in image 2.", None, None, fields)
    require(thing in layout.sights[second].countable | layout.sights[second].clear)
    return Fact(
        f"{subject} is at {box(corners)} in image 2.", corners, (corners[0] + corners[2]) // 667, fields
    )


@short_answer(
    2,
    [
        "How far did the camera turn left or right?",
        "From image 1 to image 2, which way and by how many degrees did the camera pan?",
        "How many degrees to the left or right did the camera turn between the first image and the second?",
    ],
    needs=(),
)
def camera_turn(layout: SceneLayout, first: int, second: int) -> Fact:
    turn = round(layout.turn(first, second))
    action = f"turned {degrees(turn, 'to the left', 'to the right')}" if turn else "did not turn (0°)"
    return Fact(f"The camera {action}.", turn, signed_bucket(turn, 25))


@short_answer(
    2,
    [
        "How far did the camera tilt up or down?",
        "From image 1 to image 2, how does the camera's pitch change?",
        "Is the camera aimed higher or lower in the second image, and by how many degrees?",
    ],
    needs=("up",),
)
def tilt_change(layout: SceneLayout, first: int, second: int) -> Fact:
    change = round(layout.cameras[second].tilt - layout.cameras[first].tilt)
    action = f"tilted {degrees(change, 'down', 'up')}" if change else "did not tilt (0°)"
    return Fact(f"The camera {action}.", change, signed_bucket(change, 6))


def _shift(value: float, negative: str, positive: str, neither: str) -> Fact:
    value = tenths(value)
    action = f"moved {metres(value, negative, positive)}" if value else f"did not move {neither} (0 m)"
    return Fact(f"The camera {action}.", value, signed_bucket(value, 0.75))


@short_answer(
    2,
    [
        "How far did the camera move forward or backward?",
        "Compared with image 1, how far forward or backward was image 2 taken?",
        "From the first image to the second, how many meters forward or back did the camera move?",
    ],
    needs=("scale",),
)
def forward_shift(layout: SceneLayout, first: int, second: int) -> Fact:
    _, ahead = layout.cameras[first].frame.inward(layout.cameras[second].frame.at)
    return _shift(ahead, "backward", "forward", "forward or backward")


@short_answer(
    2,
    [
        "How far did the camera move left or right?",
        "Compared with image 1, how far to the left or right was image 2 taken?",
        "From the first image to the second, how many meters did the camera move sideways, and which way?",
    ],
    needs=("scale",),
)
def sideways_shift(layout: SceneLayout, first: int, second: int) -> Fact:
    right, _ = layout.cameras[first].frame.inward(layout.cameras[second].frame.at)
    return _shift(right, "to the left", "to the right", "sideways")
