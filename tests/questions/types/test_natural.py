"""Questions that have a right answer, and that a person would still not ask, or not in those words."""

import re

import numpy as np
import pytest

from mvstride.questions.generation.generate import generate
from mvstride.questions.geometry import Thing
from mvstride.questions.scene_layout import SceneLayout
from mvstride.questions.settings import GeneratorSettings
from mvstride.questions.types.directions import stance
from mvstride.questions.types.extended.sides import _covered
from mvstride.questions.types.registry import TYPES
from mvstride.scenes import load_scene
from tests.questions import oracle, oracle_world
from tests.questions.worlds import camera, read, thing, write_scene


@pytest.fixture(scope="module")
def asked(records, rooms):
    """Each record of some types, with the objects that it names."""

    def of(*tasks):
        found = [record for record in records if record["meta"]["task"] in tasks]
        assert {record["meta"]["task"] for record in found} == {*tasks}
        for record in found:
            _, objects = oracle_world.read_scene(rooms / record["meta"]["scene"])
            yield record, [objects[name] for name in record["meta"]["objects"]]

    return of


def test_every_level_three_wording_ends_with_its_one_question():
    """`mvstride rewrite` accepts no other form."""
    for kind in (kind for kind in TYPES.values() if kind.level == 3):
        for wording in (wording for wordings in kind.wordings.values() for wording in wordings):
            assert wording.endswith("?") and wording.count("?") == 1, wording


def test_a_question_names_no_two_objects_of_one_kind(asked):
    tasks = "object_object", "many_object_object", "facing", "around_viewer", "pick_then_look", "which_object"
    for record, objects in asked(*tasks):
        assert len({item["category"] for item in objects}) == len(objects), record["id"]


def test_no_object_is_named_twice_with_its_image(asked):
    for record, _ in asked("object_object", "object_region", "facing", "which_object", "side_seen"):
        names = re.findall(r"the (?:(?!the )[\w ])+? in image \d", oracle.split_question(record)[0])
        assert len(set(names)) == len(names), record["id"]


def test_directly_above_means_that_one_spans_the_others_centre(asked, rooms):
    for record, objects in asked("above_below"):
        world, options = (
            oracle_world.TrueWorld(rooms / record["meta"]["scene"], record["images"]),
            record["meta"]["options"],
        )
        a, b = (world.box(0, item["id"])[::2] for item in objects)
        beyond = abs(a.mean() - b.mean()) - max(np.ptp(a), np.ptp(b)) / 2
        assert beyond <= 1 if "directly" in options["ABCD".index(record["solution"])] else beyond >= -1
        assert not {"above", "below"} & {*options}


def test_a_walk_ends_well_away_from_its_start_and_from_what_is_asked_for(asked, rooms):
    for record, (stop, target) in asked("walk_then_look"):
        image = int(re.search(r"image (\d)", record["messages"][0]["content"])[1]) - 1
        eye = oracle_world.TrueWorld(rooms / record["meta"]["scene"], record["images"]).at(image, None)
        assert np.hypot(*(eye - stop["center"])[:2]) >= max(stop["size"][:2]) / 2 + 0.799
        assert np.hypot(*np.subtract(stop["center"], target["center"])[:2]) >= max(stop["size"][:2]) - 1e-6


def test_no_question_of_direction_picks_one_of_two_corners(asked):
    for record, _ in asked("camera_region", "region_region"):
        assert "most room corner" not in record["messages"][0]["content"]


def test_a_plant_has_no_length_or_width(asked):
    for _, [item] in asked("object_dimensions", "object_axis"):
        assert item["category"] != "plant"


def test_sizes_are_natural_in_sub_questions_too(rooms, tmp_path):
    settings = GeneratorSettings(types=["size_comparison"], splits={"test": 1}, per_scene={"level3": 64})
    generate([rooms], tmp_path, settings, workers=1)
    steps = [step for record in read(tmp_path) for step in record["meta"]["steps"]]
    answers = [step["answer"] for step in steps if step["task"] == "size_ratio"]
    tops = {name for answer in answers for name in re.findall(r"(\w+) tops out", answer)}
    lengths = {name for answer in answers for name in re.findall(r"(\w+) is \S+ m long", answer)}
    assert answers and tops <= {"painting", "window", "mirror", "clock", "whiteboard", "TV", "towel"}
    assert lengths.isdisjoint({"door", "lamp", "plant", "person"})


@pytest.mark.parametrize(
    ("category", "being"),
    [
        ("person", "you are"),
        ("armchair", "sitting on"),
        ("bed", "sitting in the middle of"),
        ("wardrobe", "standing with your back to"),
    ],
)
def test_one_takes_an_objects_place_as_a_person_could(category, being):
    assert stance(Thing("", category, (0, 0), 0, 1))["being"] == being


@pytest.mark.parametrize(("width", "covered"), [(1.2, [(0, 1)]), (0.2, [])])
def test_a_small_thing_hides_no_large_one(tmp_path, width, covered):
    objects = [thing("a", "vase", 0, 2, size=[width, 0.2, 0.8]), thing("b", "sofa", 0, 5, size=[2, 1, 0.8])]
    view = camera(0, 0, z=0.5, a=45, b=(45, {"visible": 0.3}))
    layout = SceneLayout(load_scene(write_scene(tmp_path / "s", objects, [view])), GeneratorSettings())
    assert _covered(layout, 0) == covered
