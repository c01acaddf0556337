import pytest

from mvstride.questions.grading import grade, tolerance_text
from mvstride.questions.types.registry import TYPES

BOXES = "There are 2 chairs, at [0, 0, 100, 100] and [500, 500, 600, 700]."
SIZES = "The bed is 0.50 m tall and the lamp is 1.50 m tall, a ratio of 0.33."

# Type, solution, then replies that are right, wrong and unparseable.
CASES = [
    (
        "object_bearing",
        "The sofa is 20° to the left.",
        ["25° left", "It's to the left by about **17 degrees**.", "Maybe 5° right. No, 20° left."],
        ["20° right", "26° left", "20° left or right", "5, 20 or 40° left", "straight ahead"],
        ["left", "20°", ""],
    ),
    ("camera_tilt", "The camera is level (0°).", ["level", "2° upward"], ["4° down"], ["10° left", "tilted"]),
    (
        "camera_turn",
        "The camera turned 100° to the right.",
        ["109° clockwise"],
        ["100° counterclockwise"],
        [],
    ),
    ("object_count", "There are no mirrors.", ["0", "None."], ["1"], []),
    (
        "object_size",
        "The bed is 200 cm along its longest dimension.",
        ["190", "2.1 m"],
        ["2", "150 cm"],
        ["long"],
    ),
    (
        "object_dimensions",
        "The bed is 2.00 m long, 1.50 m wide and 0.50 m tall.",
        ["200 x 150 x 50 cm", "2.1 m, 1.4 m, 0.5 m", "Height: 50 cm, length: 2 m, width: 1.5 m"],
        ["2 x 0.5 x 1.5 m", "It is 2 m tall, 1.5 m wide and 0.5 m long."],
        ["2 m"],
    ),
    (
        "object_axis",
        "The bed runs along a line 85° to the left.",
        ["88° right", "75° left"],
        ["60° right"],
        [],
    ),
    ("walk_count", "3", ["3", "There are three chairs."], ["4", "2 or 3"], ["some"]),
    ("walk_distance", "2.0 m", ["2.2", "about 190 cm"], ["2.3", "2 cm"], ["far"]),
    ("walk_size", "140 cm", ["150", "1.3 m"], ["1.4", "160 cm"], []),
    ("walk_area", "20.0 m²", ["22", "18 square meters", "215 sq ft", "$21\\,m^2$"], ["24 m²"], ["20 m"]),
    ("object_facing", "The bed faces 175° to the left.", ["175° right", "180°"], ["5° left"], []),
    (
        "forward_shift",
        "The camera moved 1.0 m backward.",
        ["Back 85 cm", "1.2 meters backwards"],
        ["1 m forwards"],
        [],
    ),
    (
        "sideways_shift",
        "The camera did not move forward or backward (0 m).",
        ["0.1 m left"],
        ["0.5 m left"],
        ["2 m ahead"],
    ),
    ("object_distance", "The bed is 3.0 m away.", ["3.3", "10 feet"], ["3.4 m", "1-3 m"], ["far"]),
    ("object_count", "There are 0 chairs.", ["None.", "I see no chairs in image 1"], ["two"], ["a few"]),
    (
        "category_boxes",
        BOXES,
        ["Two: [500, 510, 600, 700], [0, 0, 90, 100]"],
        ["2", "2: [0, 0, 100, 100], [0, 0, 100, 100]", BOXES.replace("2 chairs", "3 chairs")],
        ["chairs"],
    ),
    ("object_box", "The bed is at [0, 0, 100, 100].", ["(0,0),(100,60)"], ["[0, 0, 1000, 1000]"], ["[0, 0]"]),
    (
        "object_match",
        "It is not visible in image 2.",
        ["Absent", "The one at [1, 2, 3, 4] doesn't appear."],
        ["[1, 2, 3, 4]"],
        ["Yes"],
    ),
    (
        "object_xyz",
        "The bed is at (-1.0, 0.5, 3.0) m.",
        ["x=-0.8, y=0.5, z=3.2"],
        ["(1.0, 0.5, 3.0)"],
        ["3 m"],
    ),
    ("size_ratio", SIZES, ["52 cm and 1.45 m"], [SIZES.replace("0.33", "3.00"), "1.5 m and 0.5 m"], ["0.33"]),
    (
        "region_position",
        "The work area is 9° to the right and 2.0 m away.",
        ["2.1 m, 7° right"],
        ["9° right, 3 m"],
        [],
    ),
]


@pytest.mark.parametrize(
    ("task", "solution", "right", "wrong", "unparseable"), CASES, ids=[c[0] for c in CASES]
)
def test_replies_are_judged_by_their_quantities(task, solution, right, wrong, unparseable):
    meta = {"level": TYPES[task].level, "task": task}
    for verdict, replies in (("right", right), ("wrong", wrong), ("unparseable", unparseable)):
        assert {reply: grade(reply, solution, meta) for reply in replies} == dict.fromkeys(replies, verdict)


def test_a_rule_states_its_tolerance():
    texts = [tolerance_text({"task": task}) for task in ("region_position", "object_count")]
    assert texts == ["5°, and 0.1 m or 10%", ""]


def test_every_solution_is_right_by_its_own_rule(records):
    short = [record for record in records if not record["meta"]["options"]]
    assert {grade(r["solution"], r["solution"], r["meta"]) for r in short} == {"right"}
