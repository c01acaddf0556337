import json
import math

import numpy as np
import pytest

from mvstride.errors import UserError
from mvstride.scenes import find_scenes, load_scene
from mvstride.scenes.rooms import RoomSettings, build_rooms
from mvstride.settings import validate

TINY = {"width": 48, "height": 48, "draft": True, "maps": False}
SETS = ["turn", "look", "step", "orbit:4", "walk:32", "tour:3"]


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    out = tmp_path_factory.mktemp("sets")
    assert not build_rooms(out, 6, 2, RoomSettings(**TINY, views=5, view_sets=SETS), workers=1).failed
    return [load_scene(folder) for folder in find_scenes([out])]


def motions(scenes, kind):
    """For each set: moves along the earlier view's level (right, ahead), pans and tilts in degrees."""
    for scene in scenes:
        (views,) = (s.views for s in scene.view_sets if s.kind == kind)
        poses = np.array([scene.views[view].pose for view in views])
        headings = np.arctan2(poses[:, 1, 2], poses[:, 0, 2])
        moves = np.diff(poses[:, 0, 3] + 1j * poses[:, 1, 3]) * 1j * np.exp(-1j * headings[:-1])
        yield moves, np.degrees(np.diff(np.unwrap(headings))), np.degrees(np.arcsin(poses[:, 2, 2]))


def test_the_sets_divide_the_views_in_the_order_asked(scenes):
    for scene in scenes:
        found = [(s.kind, len(s.views)) for s in scene.view_sets]
        assert found == [("turn", 5), ("look", 5), ("step", 5), ("orbit", 4), ("walk", 32), ("tour", 3)]
        assert [view for s in scene.view_sets for view in s.views] == list(range(len(scene.views)))


@pytest.mark.parametrize("kind", ["turn", "look"])
def test_a_turn_stays_on_its_spot_and_pans_one_way(scenes, kind):
    for moves, pans, tilts in motions(scenes, kind):
        assert np.abs(moves).max() == 0
        assert 15 <= np.abs(pans).min() <= np.abs(pans).max() <= 45
        assert len(set(np.sign(pans))) == 1
        assert (np.ptp(tilts) < 0.01) == (kind == "turn")


def test_a_step_follows_one_axis_and_does_not_turn(scenes):
    for moves, pans, _ in motions(scenes, "step"):
        assert np.abs(pans).max() < 0.01
        assert np.minimum(np.abs(moves.real), np.abs(moves.imag)).max() < 1e-4
        assert 0.3 <= np.abs(moves).min() <= np.abs(moves).max() <= 0.8


def test_a_walk_goes_in_small_strides_and_looks_all_round(scenes):
    for moves, pans, _ in motions(scenes, "walk"):
        assert np.abs(moves).max() <= 0.45
        assert np.abs(moves).sum() > 4
        assert np.abs(pans).max() <= 30
        assert abs(pans.sum()) > 300


def test_an_orbit_faces_its_object_from_several_sides(scenes):
    for scene, (_, pans, _) in zip(scenes, motions(scenes, "orbit"), strict=True):
        (orbit,) = (s for s in scene.view_sets if s.kind == "orbit")
        assert 20 < np.abs(pans).min() <= np.abs(pans).max() <= 90.01
        for view in (scene.views[index] for index in orbit.views):
            way = scene.by_id[orbit.object].center - view.pose[:3, 3]
            assert way @ view.pose[:3, 2] / np.linalg.norm(way) > math.cos(math.radians(0.5))
            assert orbit.object in view.sightings


def test_rooms_without_view_sets_store_none_and_are_not_mixed_with_others(tmp_path):
    plain, turning = RoomSettings(**TINY, views=2), RoomSettings(**TINY, views=2, view_sets=["turn"])
    for name, first, second in (("plain", plain, turning), ("turning", turning, plain)):
        build_rooms(tmp_path / name, 1, 0, first, workers=1)
        with pytest.raises(UserError, match="was made with view_sets"):
            build_rooms(tmp_path / name, 1, 0, second, workers=1)
    assert "view_sets" not in (tmp_path / "plain/room-0-00000/scene.json").read_text()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"view_sets": "turns"}, "did you mean 'turn'"),
        ({"view_sets": "walk:33"}, "walk takes 2 to 32 views, not '33'"),
        ({"view_sets": "orbit:"}, "orbit takes 2 to 32 views, not ''"),
        ({"view_sets": "step", "views": 1}, "step takes 2 to 32 views, not '1'"),
        ({"view_sets": "tour,turn", "figure": True}, "end view_sets with one"),
    ],
)
def test_a_set_that_cannot_be_built_is_refused(values, message):
    with pytest.raises(UserError, match=message):
        validate(RoomSettings, values, "rooms")


@pytest.mark.parametrize(
    ("view_set", "message"),
    [
        ({"views": [0, 54]}, "has view 54, but views are 0 to 53"),
        ({"views": [1, 2, 1]}, "has view 1 more than once"),
        ({"views": [0, 1], "object": "yacht"}, "'yacht', which is no object's id"),
    ],
)
def test_a_stored_set_must_fit_its_scene(scenes, tmp_path, view_set, message):
    values = scenes[0].model_dump(mode="json") | {"view_sets": [{"kind": "orbit", **view_set}]}
    (tmp_path / "scene.json").write_text(json.dumps(values))
    with pytest.raises(UserError, match=message):
        load_scene(tmp_path)
