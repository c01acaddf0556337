import json
from statistics import fmean

import pytest

from mvstride.questions.claims import check, grounding, same_facts
from rewards.grounding import reward

# Camera 2 stands 1 m right of camera 1 and 2 m ahead, turned 90° right. Only it sees the lamp.
GEOMETRY = {
    "format": 1,
    "cameras": [{"at": [0, 0], "heading": 0, "tilt": -10}, {"at": [1, 2], "heading": 90, "tilt": 5}],
    "things": [
        {"names": [None, "floor lamp"], "at": [4, 2]},
        {"names": ["sofa", "sofa"], "at": [3, 4]},
        {"names": ["leftmost chair", ""], "at": [-2, 2]},
    ],
    "counts": {},
    "roles": [[0, None], [1, 0]],
    "needs": [
        *([kind, [1], 0] for kind in ("bearing", "distance")),
        *([kind, [0, 1], None] for kind in ("turn", "forward", "sideways")),
        ["bearing", [0], 1],
    ],
}
META = {"geometry": json.dumps(GEOMETRY)}
CHAIN = (
    "In image 1, the sofa is 37° right. In image 2, the floor lamp is 0° and 3.0 m away. "
    "From image 1 to image 2, the camera moves 2.0 m forward and 1.0 m right, then turns 90° right."
)


@pytest.mark.parametrize(
    ("text", "claims"),
    [
        ("The sofa is about 45 degrees to the left in the second view.", [("bearing", -45, True)]),
        ("Image 1: sofa at 37° right. It is 500 cm away.", [("bearing", 37, True), ("distance", 5, True)]),
        ("Between views 1 and 2 the camera rotated clockwise by **30°**.", [("turn", 30, False)]),
        (
            "From image 2 to image 1, it turns 90° left and tilts 15° down.",
            [("turn", -90, True), ("tilt_change", -15, True)],
        ),
        ("In image 1, the door is 10° left; the camera is tilted 10° down.", [("tilt", -10, True)]),
        (
            "In image 2, the floor lamp is straight ahead (0°) and 3.0 m away.",
            [("bearing", 0, True), ("distance", 3, True)],
        ),
        ("In image 1, the sofa is 80° right of the leftmost chair.", []),
        ("In image 7, the sofa is 5° left. From image 0 to image 1 the camera turns 5° left.", []),
    ],
)
def test_quantities_are_tied_to_their_image_and_subject(text, claims):
    assert [(claim.topic.kind, claim.stated, claim.holds) for claim in check(text, META)] == claims


def test_the_reward_is_the_true_share_of_what_the_question_rests_on():
    assert grounding(CHAIN, META) == 1
    assert grounding(CHAIN.replace("90° right", "90° left"), META) == pytest.approx(5 / 6)
    assert grounding(CHAIN.replace("3.0 m", "3.45 m"), META) == pytest.approx(5.5 / 6)
    assert grounding(CHAIN.replace("sofa is 37° right", "leftmost chair is 45° left"), META) == 1


@pytest.mark.parametrize(
    "text",
    [
        "",
        "I look at both images and think hard.",
        "The camera turns 30, 60, 90 or 120° right.",
        "The camera turns 90° left or right.",
        "The camera turns 90° right. Or the camera turns 40° right.",
        "The camera turns 90° right. From image 2 to image 1, the camera turns 90° right.",
        f"<think></think><answer>{CHAIN}</answer>",
    ],
)
def test_silence_and_guessing_many_earn_nothing(text):
    assert grounding(text, META) == 0


def test_piling_up_true_claims_earns_no_more_than_their_place():
    one = "In image 1, the sofa is 37° right. "
    more = "In image 1, the leftmost chair is 45° left. In image 2, the sofa is 45° left. "
    assert grounding(one, META) == grounding(9 * (one + more), META) == pytest.approx(1 / 6)


def test_generated_chains_are_wholly_true_and_others_chains_are_not(hard):
    sample = hard[::3]
    assert {grounding(r["meta"]["chain"], r["meta"]) for r in sample} == {1}
    assert all(claim.holds for r in sample for claim in check(r["meta"]["chain"], r["meta"]))
    assert (
        fmean(grounding(a["meta"]["chain"], b["meta"]) for a, b in zip(sample, sample[::-1], strict=True))
        < 0.15
    )


def test_the_reward_takes_both_forms_of_completion_and_records_without_geometry():
    completions = [f"<think>{CHAIN}</think>", [{"role": "assistant", "content": CHAIN}], CHAIN, CHAIN]
    assert reward(completions, ["A"] * 4, meta=[META, META, {"geometry": None}, None]) == [1, 1, 0, 0]
    assert reward([CHAIN], ["A"]) == [0]


def test_a_rewrite_may_change_words_but_not_facts():
    assert same_facts(CHAIN, CHAIN.replace("turns 90° right", "rotates right by 90 degrees"), META)
    for old, new in (("37° right", "37° left"), ("3.0 m", "3.1 m"), ("In image 1", "In image 2")):
        assert not same_facts(CHAIN, CHAIN.replace(old, new), META)


def test_an_image_that_the_question_lacks_makes_no_claim():
    meta = {"geometry": json.dumps(GEOMETRY | {"counts": {"chair": [1, 2]}, "walls": [180, 90]})}
    assert check("Between image 9 and image 1 there are 2 chairs; the wall ahead faces 20° left.", meta) == []


def test_an_object_called_picture_or_frame_does_not_hide_the_images():
    things = [{"names": ["picture", "picture"], "at": [3, 4]}, {"names": ["frame", ""], "at": [0, 2]}]
    meta = {"geometry": json.dumps(GEOMETRY | {"things": things, "needs": []})}
    text = "In picture 1, the picture is 37° right. In the frame of camera 1, camera 2 is at (1.0, 2.0)."
    assert [(c.topic.kind, c.holds) for c in check(text, meta)] == [
        *(("bearing", True), ("sideways", True), ("forward", True))
    ]


def test_a_width_and_a_long_side_are_checked_apart_from_the_length():
    sofa = {"names": ["sofa", "sofa"], "at": [3, 4], "length": 2, "width": 0.9, "axis": 170}
    meta = {"geometry": json.dumps(GEOMETRY | {"things": [sofa], "needs": []})}
    claims = check("In image 1, the sofa is 2.00 m long and 2.00 m wide, and runs lengthwise 10° left.", meta)
    assert [(c.topic.kind, c.holds) for c in claims] == [("length", True), ("width", False), ("axis", True)]
