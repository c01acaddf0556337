"""Scenes with more than four walls."""

from mvstride.questions.chains.cues import wall_behind
from mvstride.questions.regions import crosses_a_wall
from mvstride.questions.scene_layout import SceneLayout
from mvstride.questions.settings import GeneratorSettings
from mvstride.questions.types.extended.sides import _covered
from mvstride.scenes import load_scene
from tests.questions.worlds import camera, thing, write_scene

WEST = {"category": "office", "polygon": [(0, 0), (4, 0), (4, 4), (0, 4)]}
EAST = {"category": "bedroom", "polygon": [(4.12, 0), (8, 0), (8, 4), (4.12, 4)]}
BENT = {"category": "office", "polygon": [(0, 0), (6, 0), (6, 2), (2, 2), (2, 6), (0, 6)]}


def layout_of(folder, *regions):
    scene = write_scene(folder, [], [camera(1, 1), camera(1, 1, 90)], regions=regions)
    return SceneLayout(load_scene(scene), GeneratorSettings())


def test_a_wall_that_may_have_a_doorway_is_no_cue_and_two_rooms_have_no_named_corner(tmp_path):
    one, two = layout_of(tmp_path / "one", WEST), layout_of(tmp_path / "two", WEST, EAST)
    assert [wall_behind(one, view, None).front for view in (0, 1)] == [-180, -90]
    assert wall_behind(two, 0, None).front == -180 and wall_behind(two, 1, None) is None
    assert (len(one.corners), two.corners) == (1, [])


def test_doors_are_not_counted_where_a_doorway_could_pass_for_one(tmp_path):
    def counted(name, *regions, **filters):
        scene = write_scene(
            tmp_path / name, [thing("t", "door", 1, 4)], [camera(1, 1, t=45)], regions=regions
        )
        [sight] = SceneLayout(load_scene(scene), GeneratorSettings(filters=filters)).sights
        return "door" not in sight.doubtful

    assert counted("one", WEST) and not counted("two", WEST, EAST)
    assert counted("loose", WEST, EAST, small_objects=True)


def test_what_a_wall_hides_is_not_behind_the_thing_before_that_wall(tmp_path):
    def covered(name, *regions):
        objects = [thing("w", "wardrobe", 3, 2, size=[1, 1, 0.8]), thing("s", "stool", 6, 2)]
        views = [camera(0.5, 2, 90, z=0.4, w=45)]
        scene = write_scene(tmp_path / name, objects, views, regions=regions)
        return _covered(SceneLayout(load_scene(scene), GeneratorSettings()), 0)

    hall = {"category": "office", "polygon": [(0, 0), (8, 0), (8, 4), (0, 4)]}
    assert (covered("one", hall), covered("two", WEST, EAST)) == ([(0, 1)], [])


def test_a_way_may_end_in_a_wall_but_not_pass_through_one(tmp_path):
    rooms = layout_of(tmp_path / "bent", BENT).rooms
    ways = [((5, 1), (1, 5)), ((5, 1), (1, 1)), ((1, 1), (6.1, 1))]
    assert [crosses_a_wall(rooms, *way) for way in ways] == [True, False, False]
