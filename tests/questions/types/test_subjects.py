"""Things that a view shows, and that still make no sound question."""

import pytest

from mvstride.questions.chains.cues import find_cue
from mvstride.questions.scene_layout import SceneLayout
from mvstride.questions.settings import GeneratorSettings
from mvstride.questions.types.base import eligible
from mvstride.scenes import load_scene
from tests.questions.worlds import camera, thing, write_scene

SHELF = {"size": [0.3, 1.2, 1.8], "front": [1, 0, 0]}


@pytest.fixture
def layout_of(tmp_path):
    def make(item, *views, **filters):
        folder = write_scene(tmp_path / str(len([*tmp_path.iterdir()])), [item], [*views])
        return SceneLayout(load_scene(folder), GeneratorSettings(filters=filters))

    return make


def test_a_shallow_thing_is_no_subject_from_its_side(layout_of):
    layout = layout_of(thing("t", "bookshelf", 0, 4, **SHELF), camera(0, 0, t=45), camera(3, 1, -45, t=45))
    assert [(sight.names, sight.subjects) for sight in layout.sights] == [
        ({0: "bookshelf"}, []),
        ({0: "bookshelf"}, [0]),
    ]


def test_a_shallow_thing_that_fills_the_frames_height_is_a_subject_only_from_its_front(layout_of):
    tall = 45, {"box": [45, 0, 55, 100]}
    views = camera(2, 0, -27, t=45), camera(2, 0, -27, t=tall), camera(4, 4, -90, t=tall)
    layout = layout_of(thing("t", "bookshelf", 0, 4, **SHELF), *views)
    assert [sight.subjects for sight in layout.sights] == [[0], [], [0]]


@pytest.mark.parametrize(
    ("category", "small_objects", "subject"),
    [
        ("washing machine", False, [True, False, False]),
        ("washing machine", True, [True, True, True]),
        ("armchair", False, [True, True, True]),
    ],
)
def test_a_boxy_appliance_is_a_subject_only_from_its_front(layout_of, category, small_objects, subject):
    item = thing("t", category, 0, 4, size=[0.6, 0.6, 0.85], front=[1, 0, 0])
    front, side, back = camera(3, 1, -45, t=45), camera(0, 0, t=45), camera(-3, 4, 90, t=45)
    layout = layout_of(item, front, side, back, small_objects=small_objects)
    assert [bool(sight.subjects) for sight in layout.sights] == subject


def test_a_small_thing_is_located_only_on_request_and_only_if_little_of_it_is_hidden(layout_of):
    views = [camera(x, 0, t=(45, {"pixels": 70, "visible": shown})) for x, shown in ((0, 1), (1, 0.7))]
    assert not any(sight.locatable for sight in layout_of(thing("t", "table lamp", 0, 4), *views).sights)
    layout = layout_of(thing("t", "table lamp", 0, 4), *views, small_objects=True)
    found = [(len(sight.names), sight.locatable, sight.subjects) for sight in layout.sights]
    assert found == [(1, [0], []), (1, [], [])]


@pytest.mark.parametrize(("category", "sound"), [("dresser", True), ("kitchen counter", False)])
def test_a_row_of_units_is_no_subject_and_is_neither_counted_nor_measured(layout_of, category, sound):
    [sight] = layout_of(thing("t", category, 0, 4), camera(0, 0, t=45)).sights
    assert (category not in sight.doubtful, 0 in sight.measurable, 0 in sight.subjects) == (sound,) * 3


@pytest.mark.parametrize("category", ["kitchen sink", "ceiling light"])
def test_what_has_no_agreed_outline_is_not_measured(layout_of, category):
    [sight] = layout_of(thing("t", category, 0, 4), camera(0, 0, t=45)).sights
    assert (sight.subjects, sight.measurable) == ([0], set())


@pytest.mark.parametrize(("category", "found"), [("dresser", [0]), ("desk", [])])
def test_no_one_is_asked_which_way_a_desk_faces(layout_of, category, found):
    layout = layout_of(thing("t", category, 0, 4, front=[0, -1, 0]), camera(0, 0, t=45))
    assert eligible(layout, 0, None, True, False) == found


def test_a_chain_prefers_a_landmark_that_plainly_shows(tmp_path):
    objects = [thing(name, name, x, 4, front=[0, -1, 0]) for name, x in (("sofa", 0), ("piano", 0.5))]
    half_hidden = 20, {"visible": 0.55, "box": [20, 30, 45, 70]}
    views = [camera(x, 0, sofa=half_hidden, piano=60) for x in (0, 1)]
    layout = SceneLayout(load_scene(write_scene(tmp_path / "s", objects, views)), GeneratorSettings())
    assert [find_cue(layout, 0, 1, style, ()).things for style in ("landmarks", "compact")] == [(1,), (0,)]
    assert find_cue(layout, 0, 1, "landmarks", (1,)).things == (0,)


@pytest.mark.parametrize(("category", "cue"), [("sofa", ("front", (0,))), ("window", None)])
def test_the_front_of_a_window_gives_no_turn(layout_of, category, cue):
    views = camera(0, 0, t=45), camera(-2.83, 1.17, 45, t=45)
    layout = layout_of(thing("t", category, 0, 4, front=[0, -1, 0]), *views)
    assert find_cue(layout, 0, 1, "landmarks", ()) == cue
