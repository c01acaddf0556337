from random import Random

import numpy as np
import pytest

from mvstride.errors import UserError
from mvstride.provenance.digests import digest
from mvstride.scenes import load_scene
from mvstride.scenes.rooms import RoomSettings
from mvstride.scenes.rooms.build import capture_room
from mvstride.scenes.rooms.palette import vary
from mvstride.scenes.rooms.plain import furniture

SMALL = {"width": 64, "height": 48, "draft": True}


def test_two_categories_get_the_same_colours_and_a_wide_range_of_sizes():
    rng = Random(0)
    plain = [[make(rng) for _ in range(200)] for make in (furniture.sofa, furniture.armchair)]
    varied = [[vary(model, rng) for model in models] for models in plain]

    def colour_gap(kinds):
        sofas, armchairs = (np.mean([model.parts[-1][6:9] for model in models], axis=0) for models in kinds)
        return np.abs(sofas - armchairs).max()

    assert colour_gap(plain) > 0.5 and colour_gap(varied) < 0.07
    assert np.std([model.size[0] for model in varied[1]]) > 2.5 * np.std(
        [model.size[0] for model in plain[1]]
    )


def test_rooms_of_the_category_palette_stay_as_they_are(tmp_path, run):
    command = ["rooms", "--count", 1, "--size", "64x48", "--views", 4, "--out", tmp_path]
    run(*command, "--palette", "category")
    scene = load_scene(tmp_path / "room-0-00000")
    assert "palette" not in scene.meta["origin"]
    places = [item.center for item in scene.objects] + [view.pose[:3, 3] for view in scene.views]
    assert digest(np.round(places, 3).tolist()) == "2bc9276f535c98c2"
    with pytest.raises(UserError, match="made with palette category, not varied"):
        run(*command)


def test_no_object_is_right_in_front_of_a_camera():
    def obstructed(palette):
        settings = RoomSettings(**SMALL, view_sets=["turn:3", "walk:4", "tour:5"], palette=palette)
        frames = [frame for index in range(12) for frame in capture_room(4, index, settings).frames]
        return np.mean([(frame.depth[frame.mask > 0] < 0.65).any() for frame in frames])

    assert obstructed("varied") < 0.02 and obstructed("category") > 0.06
