"""Questions that the geometry allows, and that make no sense to someone who looks at the room."""

import random

import pytest

from mvstride.questions.generation.generate import generate
from mvstride.questions.scene_layout import SceneLayout
from mvstride.questions.settings import GeneratorSettings
from mvstride.questions.types import level1
from mvstride.questions.types.base import Draw, ObjectRef, Unsuitable
from mvstride.questions.types.directions import require_standing_room
from mvstride.questions.types.extended.drawing import require_open_way
from mvstride.questions.types.registry import TYPES
from mvstride.scenes import load_scene
from tests.questions.worlds import about_z, camera, read, thing, write_scene


@pytest.fixture
def layout_of(tmp_path):
    def make(objects, *views, **filters):
        folder = write_scene(tmp_path / str(len([*tmp_path.iterdir()])), objects, [*views] or [camera(0, 0)])
        return SceneLayout(load_scene(folder), GeneratorSettings(filters=filters))

    return make


def passes(check, layout, *arguments):
    try:
        check(Draw(layout, (0,), random.Random(0)), *arguments)
    except Unsuitable:
        return False
    return True


@pytest.mark.parametrize(
    ("x", "size", "turn", "open_way"),
    [
        (0, [1.6, 0.8, 0.8], 0, False),
        (0.7, [1.6, 0.8, 0.8], 0, False),
        (0.7, [1.6, 0.8, 0.8], 90, True),
        (0.7, [1.6, 0.8, 0.8], 45, False),
        (0, [0.4, 0.4, 0.8], 0, True),
        (0, [2, 2, 0.02], 0, True),
    ],
)
def test_a_walk_leads_through_no_large_furniture(layout_of, x, size, turn, open_way):
    box = {"center": [x, 3, size[2] / 2], "size": size, "rotation": about_z(turn).tolist()}
    ends = [thing("a", "sofa", 0, 1, size=[2, 0.9, 0.8]), thing("b", "sink", 0, 5)]
    layout = layout_of([*ends, thing("c", "obstacle", x, 3, **box)])
    assert passes(require_open_way, layout, [ObjectRef(0, 0), ObjectRef(0, 1)]) == open_way


@pytest.mark.parametrize(
    ("spot", "sound"),
    [
        (thing("a", "curtain", 0.8, 4, size=[0.4, 0.1, 2]), False),
        (thing("a", "curtain", 3, 4, size=[0.4, 0.1, 2]), True),
        (thing("a", "jug", 0, 0, center=[3, 2, 0.9], size=[0.2, 0.15, 0.2]), False),
        (thing("a", "microwave", 0, 0, center=[3, 2, 1], size=[0.5, 0.35, 0.3]), True),
    ],
)
def test_one_stands_apart_from_what_one_faces_and_not_on_a_table(layout_of, spot, sound):
    layout = layout_of([spot, thing("b", "window", 0, 4, size=[1.2, 0.1, 1])])
    assert passes(require_standing_room, layout, ObjectRef(0, 0), ObjectRef(0, 1)) == sound


@pytest.mark.parametrize("small_objects", [False, True])
def test_a_speck_or_a_glimpse_of_another_lamp_spoils_a_count(layout_of, small_objects):
    objects = [thing("a", "plant", -2, 4), thing("b", "table lamp", 0, 4), thing("c", "floor lamp", 3, 4)]
    view = camera(0, 0, a=(20, {"pixels": 30}), b=45, c=(90, {"truncation": 0.9}))
    [sight] = layout_of(objects, view, small_objects=small_objects).sights
    assert sight.doubtful == {"floor lamp", *(() if small_objects else ("plant", "table lamp"))}


def test_plants_and_vases_are_added_up_only_on_request(layout_of):
    objects = [thing("a", "plant", -2, 4), thing("b", "vase", 2, 4)]
    views = camera(-1, 0, a=30), camera(1, 0, b=60)

    def counted(**filters):
        layout = layout_of(objects, *views, **filters)
        draws = (Draw(layout, (0, 1), random.Random(seed)) for seed in range(20))
        return any(passes(lambda _, draw: TYPES["total_count"].function(draw), layout, d) for d in draws)

    assert not counted() and counted(counted_together=[["plant", "vase"]])


@pytest.mark.parametrize(
    ("category", "size", "says", "alone"),
    [
        ("wardrobe", [1.2, 0.6, 2], "0.60 m deep", True),
        ("bed", [1.4, 2, 0.6], "1.40 m wide", True),
        ("painting", [1, 0.04, 0.7], "0.04 m thick", True),
        ("window", [1, 0.04, 1], "0.04 m thick", False),
        ("rug", [3, 2, 0.02], "0.02 m tall", False),
    ],
)
def test_the_shorter_side_is_called_what_people_call_it(layout_of, category, size, says, alone):
    layout = layout_of([thing("t", category, 0, 4, size=size, front=[0, -1, 0])], camera(0, 0, t=45))
    fact = level1.object_dimensions.function(layout, 0, 0)
    assert says in fact.answer and fact.alone == alone


@pytest.mark.parametrize(("category", "long"), [("TV", False), ("dresser", True)])
def test_a_screen_has_no_length(layout_of, category, long):
    [item] = layout_of([thing("t", category, 0, 4, size=[1.2, 0.4, 0.8])]).things
    assert ("length" in level1.measures(item)) == long


@pytest.mark.parametrize("small_objects", [False, True])
def test_a_mere_landmark_gets_a_record_only_on_request(rooms, tmp_path, small_objects):
    settings = GeneratorSettings(splits={"test": 1}, filters={"small_objects": small_objects})
    folder = sorted(rooms.glob("room*"))[0]
    generate([folder], tmp_path, settings, workers=1)
    layout = SceneLayout(load_scene(folder), settings)
    subjects = [{layout.things[t].id for t in sight.subjects} for sight in layout.sights]
    asked = [record["meta"] for record in read(tmp_path) if record["meta"]["task"] == "ground_distance"]
    assert any(meta["objects"][0] not in subjects[meta["views"][0]] for meta in asked) == small_objects


def test_no_wording_leaves_open_whose_forward_it_means_or_calls_the_visible_hidden():
    def wordings(name):
        return [wording for group in TYPES[name].wordings.values() for wording in group]

    assert all("forward" in wording.lower() for wording in wordings("object_motion"))
    assert not any("hidden" in wording for wording in wordings("behind_object"))
    assert not any("that camera" in wording for wording in wordings("pick_then_look"))
    # "Where is the corner in image 2?" reads as a question about that image.
    assert not any("here is {b}" in w for name in ("camera_region", "walk_then_look") for w in wordings(name))


@pytest.mark.parametrize(("limit", "terse"), [(None, False), (2, False), (1, True)])
def test_only_a_dataset_of_one_wording_asks_for_a_match_tersely(limit, terse):
    fields, rng = {"category": "sofa", "box": "[1, 2, 3, 4]"}, random.Random(0)
    questions = {TYPES["object_match"].word("", fields, rng, limit) for _ in range(30)}
    assert any(question.endswith("Boxes are in 0-1000.") for question in questions) == terse
