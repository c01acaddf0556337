import json

import numpy as np
import pytest
from PIL import Image

from mvstride.errors import UserError
from mvstride.questions.generation.generate import generate
from mvstride.questions.settings import GeneratorSettings
from mvstride.scenes import find_scenes, load_scene
from mvstride.scenes.rooms import RoomSettings, build_rooms
from mvstride.scenes.rooms.build import capture_room
from mvstride.scenes.rooms.figure import JACKETS
from tests.questions import oracle
from tests.questions.worlds import read

PEOPLED = RoomSettings(width=96, height=96, views=9, draft=True, figure=True, small_moves=3)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("peopled")
    assert not build_rooms(out, 12, 3, PEOPLED, workers=1).failed
    return out


@pytest.fixture(scope="module")
def scenes(folder):
    return [load_scene(path) for path in find_scenes([folder])]


def test_the_last_view_is_from_the_persons_eyes_and_others_show_them(scenes):
    for scene in scenes:
        (entry,) = scene.meta["first_person"]
        person, own = scene.by_id[entry["object"]], scene.views[entry["view"]]
        assert own is scene.views[-1]
        assert person.id not in own.sightings
        assert own.pose[:3, 2] @ person.front > 0.97
        head = np.add(person.center, (0, 0, person.size[2] * 0.42))
        assert np.linalg.norm(own.pose[:3, 3] - head) < 0.3
        assert all(view.sightings[person.id].pixels > 80 for view in scene.views[:2])


def test_the_jacket_is_as_described_and_the_front_is_unlike_the_back(scenes):
    whites = {True: [], False: []}
    for scene in scenes:
        person = scene.by_id["person-1"]
        jacket = np.array(JACKETS[scene.meta["first_person"][0]["description"].split()[-2]])
        for view in scene.views[:-1]:
            if (seen := view.sightings.get(person.id)) and seen.visible > 0.8 and seen.truncation < 0.2:
                mask = np.asarray(Image.open(scene.folder / view.mask)) == scene.objects.index(person) + 1
                pixels = np.asarray(Image.open(scene.folder / view.image))[mask].astype(float)
                hues = pixels / np.linalg.norm(pixels, axis=1, keepdims=True)
                assert np.mean(hues @ jacket > 0.998 * np.linalg.norm(jacket)) > 0.04
                towards = (view.pose[:3, 3] - person.center)[:2]
                if abs(facing := towards @ person.front[:2] / np.linalg.norm(towards)) > 0.6:
                    whites[facing > 0].append(np.mean(pixels.min(axis=1) > 140))
    assert min(whites[True]) > 0.04 > max(whites[False])


def test_a_small_move_is_one_slide_or_turn_and_keeps_much_in_view(scenes):
    overlaps, kinds = [], set()
    for scene in scenes:
        for start in range(3):
            move = np.linalg.inv(scene.views[start].pose) @ scene.views[5 + start].pose
            parts = np.abs([*move[:3, 3], move[0, 2], move[1, 2], move[0, 1]]) > 1e-3
            assert parts.sum() == 1
            kinds.add(parts.argmax())
            overlaps.append(scene.covisibility[5 + start][start])
    assert len(kinds) >= 4
    assert np.mean(overlaps) > 0.6


def test_questions_about_such_rooms_are_right(folder, scenes, tmp_path):
    generate(
        [scene.folder for scene in scenes[:4]], tmp_path, GeneratorSettings(splits={"test": 1}), workers=1
    )
    records = read(tmp_path)
    for record in records:
        oracle.verify(record, folder)
    assert sum("person-1" in record["meta"]["objects"] for record in records) > 50
    assert sum(8 in record["meta"]["views"] for record in records) > 50


def test_the_person_changes_nothing_else_in_the_room():
    plain, peopled = (capture_room(0, 1, s) for s in (RoomSettings(width=32, height=32, draft=True), PEOPLED))
    assert [item for item in peopled.objects if item.category != "person"] == plain.objects


def test_rooms_without_them_resume_and_never_mix_with_rooms_that_have_them(tmp_path, run):
    command = ["rooms", "--count", 1, "--size", "48x48", "--views", 3, "--draft", "--out"]
    run(*command, tmp_path / "plain")
    scene = json.loads((path := tmp_path / "plain" / "room-0-00000" / "scene.json").read_text())
    for key in ("figure", "small_moves", "headlamp"):  # as an earlier release stored it
        del scene["meta"]["origin"][key]
    path.write_text(json.dumps(scene))
    assert "1 already there" in run(*command, tmp_path / "plain")
    with pytest.raises(UserError, match="made with figure False, not True"):
        run(*command, tmp_path / "plain", "--figure")
    run(*command, tmp_path / "peopled", "--figure")
    with pytest.raises(UserError, match="made with figure True, not False"):
        run(*command, tmp_path / "peopled")
    with pytest.raises(UserError, match="views must be at least 4"):
        run(*command, tmp_path / "other", "--figure", "--small-moves", 2)
