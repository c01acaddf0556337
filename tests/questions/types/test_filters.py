"""Small scenes whose right answers can be worked out on paper."""

import random
from contextlib import suppress

import pytest

from mvstride.questions.references import plural
from mvstride.questions.scene_layout import SceneLayout
from mvstride.questions.settings import GeneratorSettings
from mvstride.questions.types import level1, level2
from mvstride.questions.types.base import Draw, ObjectRef, Unsuitable
from mvstride.questions.types.directions import Line, direction
from mvstride.questions.types.extended.navigation import turn_and_move
from mvstride.scenes import load_scene
from tests.questions.worlds import about_z, camera, thing, write_scene


@pytest.fixture
def layout(tmp_path):
    def make(objects, views, filters=None, **more):
        folder = write_scene(tmp_path / str(len(list(tmp_path.iterdir()))), objects, views, **more)
        return SceneLayout(load_scene(folder), GeneratorSettings(filters=filters or {}))

    return make


def names(layout, view=0):
    return {layout.things[index].id: name for index, name in layout.sights[view].names.items()}


CHAIRS = [thing("a", "chair", -2, 4), thing("b", "chair", 0, 4), thing("c", "chair", 2, 4)]
SOFA = thing("s", "sofa", 0, 3)


def test_like_objects_are_told_apart_by_place_in_each_view(layout):
    scene = layout(CHAIRS, [camera(0, 0, a=20, b=45, c=70), camera(0, 8, 180, a=70, b=45)])
    assert names(scene) == {"a": "leftmost chair", "b": "middle chair", "c": "rightmost chair"}
    assert names(scene, 1) == {"a": "rightmost chair", "b": "leftmost chair"}


def test_like_objects_too_close_in_the_picture_have_no_name(layout):
    assert names(layout(CHAIRS, [camera(0, 0, a=20, b=25, c=70)])) == {"c": "rightmost chair"}


def test_a_sliver_has_no_name_but_still_spoils_the_plain_name_and_the_count(layout):
    scene = layout(CHAIRS, [camera(0, 0, a=(0, {"truncation": 0.95}), b=45)])
    assert names(scene) == {"b": "rightmost chair"}
    with pytest.raises(Unsuitable):
        level1.object_count.function(scene, 0, "chair")


def test_a_question_is_not_about_what_is_half_hidden_or_leftmost_of_nothing_obvious(layout):
    def subjects(**sightings):
        return layout([*CHAIRS, SOFA], [camera(0, 0, **sightings)]).sights[0].subjects

    assert subjects(a=20, b=45, s=70) == [0, 1, 3]
    assert subjects(a=(20, {"visible": 0.3}), b=45, s=(70, {"visible": 0.6})) == []
    assert subjects(a=20, b=45, c=54) == [0, 2]
    assert subjects(s=(70, {"box": [70, 20, 75, 60]})) == []


def test_a_kind_is_not_counted_if_one_is_easily_overlooked(layout):
    views = [camera(0, 0, a=20, b=(45, {"pixels": 55, "visible": visible})) for visible in (1, 0.5)]
    views.append(camera(0, 0, a=20, b=(45, {"pixels": 900, "truncation": 0.7})))
    assert [sight.doubtful for sight in layout(CHAIRS, views).sights] == [set(), {"chair"}, {"chair"}]


def test_a_person_is_never_called_it():
    def wordings(name):
        fields = {"n": "1", "turn": "left", "b": name}
        return {turn_and_move.word("", fields, random.Random(seed), None) for seed in range(30)}

    assert len(wordings("the sofa")) == 3
    assert [" it" in wording for wording in wordings("the person")] == [False]
    assert plural("person") == "people"


def test_an_armchair_makes_the_chair_ambiguous(layout):
    scene = layout([CHAIRS[0], thing("b", "Arm_Chair", 0, 4)], [camera(0, 0, a=20, b=45)])
    assert names(scene) == {"a": "leftmost chair", "b": "arm chair"}
    with pytest.raises(Unsuitable):
        level1.object_count.function(scene, 0, "chair")


@pytest.mark.parametrize(
    "flaw", [{"visible": 0.4}, {"truncation": 0.5}, {"pixels": 20}, {"box": [45, 40, 48, 90]}]
)
def test_a_hidden_cut_or_tiny_object_is_not_named(layout, flaw):
    assert names(layout([SOFA], [camera(0, 0, s=45)])) == {"s": "sofa"}
    assert names(layout([SOFA], [camera(0, 0, s=(45, flaw))])) == {}


def test_a_size_is_asked_only_of_a_trusted_box_that_is_wholly_in_frame(layout):
    views = [camera(0, 0, s=45), camera(0, 0, s=(45, {"truncation": 0.2}))]
    assert [sight.measurable for sight in layout([SOFA], views).sights] == [{0}, set()]
    assert layout([SOFA | {"size_trusted": False}], views).sights[0].measurable == set()


def test_sizes_come_from_the_oriented_box_and_the_ratio_is_first_over_second(layout):
    table = thing("t", "table", 1, 3, size=[2, 1, 0.8], rotation=about_z(45).tolist())
    scene = layout([table, SOFA], [camera(0, 0, t=70, s=45)])
    answer = level1.size_ratio.function(scene, 0, 0, 1, "length").answer
    assert answer == "The table is 2.00 m long and the sofa is 0.50 m long, a ratio of 4.00."


def drawn(choose, scene, views=(0,)):
    """All that `choose` gives in many draws."""
    found = []
    for seed in range(300):
        with suppress(Unsuitable):
            found.append(choose(Draw(scene, views, random.Random(seed))))
    return found


def test_a_size_is_asked_only_where_it_is_natural(layout):
    objects = [
        thing("t", "table", -1, 3, size=[2, 1, 0.8]),
        thing("l", "lamp", 0, 3, size=[0.3, 0.3, 0.8]),
        thing("p", "painting", 1, 3, size=[0.5, 0.05, 0.8], center=[1, 3, 1.5]),
        thing("m", "mirror", 2, 3, size=[0.5, 0.05, 0.9], center=[2, 3, 1.4]),
    ]
    scene = layout(objects, [camera(0, 0, t=20, l=45, p=70, m=85)])
    assert set(drawn(level1.object_dimensions.subjects, scene)) == {(0,), (2,), (3,)}
    assert set(drawn(level1.object_axis.subjects, scene)) == {(0,)}
    pairs = drawn(level1.size_ratio.subjects, scene)
    assert {measure for *things, measure in pairs if {*things} != {2, 3}} == {"height"}
    assert {measure for *things, measure in pairs if {*things} == {2, 3}} == {"height", "top"}


def test_only_a_flat_thing_is_thick(layout):
    objects = [thing("d", "door", 0, 3, size=[0.9, 0.05, 2]), thing("s", "shelf", 2, 3, size=[1.6, 0.3, 1.8])]
    scene = layout(objects, [camera(0, 0, d=45, s=70)])
    door, shelf = (level1.object_dimensions.function(scene, 0, index) for index in (0, 1))
    assert (door.variant, shelf.variant) == ("flat", "")
    assert "0.05 m thick" in door.answer and "0.30 m wide" in shelf.answer


def test_a_tilted_pan_has_no_pitch_and_a_climb_is_no_step(layout):
    scene = layout([SOFA], [camera(0, 0, 0, -20, z=1, s=45), camera(0, 0, 90, -20, z=2, s=45)])
    kinds = level2.camera_turn, level2.tilt_change, level2.forward_shift
    assert [kind.function(scene, 0, 1).answer for kind in kinds] == [
        "The camera turned 90° to the right.",
        "The camera did not tilt (0°).",
        "The camera did not move forward or backward (0 m).",
    ]


@pytest.mark.parametrize(
    ("second", "paired"),
    [
        (camera(1, 0, s=45), True),
        (camera(0, 0, 20, s=45), True),
        (camera(0.1, 0, 2, s=45), False),
        (camera(0, -7, s=45), False),
        (camera(0, 5, 180, s=45), False),
        (camera(1, 0, b=45), False),
    ],
    ids=["step", "pan", "same place", "too far", "opposite", "only a look-alike shared"],
)
def test_pairs_are_filtered_by_distance_angle_and_shared_content(layout, second, paired):
    views, little_overlap = [camera(0, 0, s=20, b=45), second], [[1, 0.2], [0.2, 1]]
    assert bool(layout([SOFA, *CHAIRS], views, covisibility=little_overlap).pairs) == paired


def test_views_that_share_an_object_but_no_surface_are_no_pair(layout):
    views = [camera(0, 0, s=45), camera(1, 0, s=45)]
    assert not layout([SOFA], views, covisibility=[[1, 0.01], [0.5, 1]]).pairs


def test_a_direction_keeps_clear_of_sector_borders_and_of_single_views(layout):
    def lamp_from_first_camera(x, y, first_sees=False, **changes):
        first = camera(0, 0, s=45, **({"lamp": (0, {"pixels": 1})} if first_sees else {}))
        scene = layout(
            [SOFA, thing("lamp", "lamp", x, y, **changes)], [first, camera(0, 1, 60, s=0, lamp=70)]
        )
        a, b = ObjectRef(0), ObjectRef(1, 1)
        problem = direction(Draw(scene, (0, 1), random.Random(0)), (a, b), Line(a), Line(a, b), "ego")
        return problem.classes[problem.answer]

    assert lamp_from_first_camera(3, 0.7) == 90
    for spoiled in ({"y": 1.1}, {"y": 0.7, "center_error": 0.24}, {"y": 0.7, "first_sees": True}):
        with pytest.raises(Unsuitable):
            lamp_from_first_camera(3, **spoiled)


def test_a_corner_is_named_where_it_shows_in_a_rectangular_room(layout):
    def regions(polygon, heading, box=(0, 0, 10, 20)):
        view = camera(1, 0.5, heading, b=(0, {"box": box}))
        scene = layout([CHAIRS[1]], [view], regions=[{"category": "hall", "polygon": polygon}])
        return {name: scene.things[index].at for index, name in scene.sights[0].regions.items()}

    rectangle = [(0, 0), (0, 3), (0, 6), (4, 6), (4, 0)]
    assert regions(rectangle, 10) == {"leftmost room corner": (0, 6), "rightmost room corner": (4, 6)}
    assert regions(rectangle, 50) == {"room corner": (4, 6)}
    assert regions(rectangle, 50, box=(20, 0, 45, 100)) == {}
    assert regions([(0, 0), (0, 6), (2, 6), (2, 3), (5, 3), (5, 0)], 10) == {}


def test_a_small_object_is_named_only_if_nothing_hides_it(layout):
    small = {"pixels": 50}
    assert names(layout([SOFA], [camera(0, 0, s=(45, small))])) == {"s": "sofa"}
    assert names(layout([SOFA], [camera(0, 0, s=(45, small | {"visible": 0.7}))])) == {}
    assert names(layout([SOFA], [camera(0, 0, s=(45, {"visible": 0.7}))])) == {"s": "sofa"}


def test_an_ignored_category_is_neither_named_nor_counted_however_it_is_spelled(layout):
    objects, views = [SOFA, thing("t", "TV stand", 1, 3)], [camera(0, 0, s=45, t=70)]
    scene = layout(objects, views, {"ignore_categories": ["tv_stand"]})
    assert (names(scene), scene.sights[0].doubtful) == ({"s": "sofa"}, {"TV stand"})


def test_plurals():
    words = ["box", "bookshelf", "TV", "tray", "canopy", "blinds", "chest of drawers", "mattress", "knife"]
    expected = [
        "boxes",
        "bookshelves",
        "TVs",
        "trays",
        "canopies",
        "blinds",
        "chests of drawers",
        "mattresses",
        "knives",
    ]
    assert [plural(word) for word in words] == expected
