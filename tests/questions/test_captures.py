"""No record rests on what its scene does not know."""

import json
import os
import re
from pathlib import Path

import pytest

import mvstride
from mvstride.errors import UserError
from mvstride.geoug.data.build import build
from mvstride.questions.claims import check, grounding
from mvstride.questions.settings import GeneratorSettings, Splits
from mvstride.scenes import load_scene, save_scene
from mvstride.scenes.arkitscenes import import_arkitscenes
from mvstride.scenes.colmap import import_colmap
from mvstride.scenes.rooms import RoomSettings, build_rooms

LENGTH, TILT = re.compile(r"\d ?c?m\b|met(er|re)s"), re.compile(r"tilts|tilted|pitch|(?<!y )\bdown\b")
CAMERA_TYPES = {
    "camera_turn",
    "move_direction",
    "camera_position",
    "many_camera",
    "turn_direction",
    "camera_rotation",
}
OWN_TYPES = """
from mvstride.questions.types.base import Fact, short_answer

@short_answer(1, ["How many objects are there?"])
def silent(layout, view):
    return Fact(str(len(layout.sights[view].boxes)), 0, 0)

@short_answer(1, ["Is this image wider than high?"], needs=())
def declared(layout, view):
    return Fact("yes", 0, 0)
"""


def room(folder, **changes):
    build_rooms(folder, 1, 0, RoomSettings(width=128, height=96, draft=True), workers=1)
    [made] = folder.iterdir()
    scene = load_scene(made).model_copy(update=changes)
    save_scene(scene, made)
    return scene


def records(scenes, out, **settings):
    mvstride.generate([scenes], out=out, settings=GeneratorSettings(**settings))
    return [json.loads(line) for path in out.glob("*.jsonl") for line in path.read_text().splitlines()]


def said(row):
    meta = row["meta"]
    steps = (text for step in meta["steps"] for text in (step["question"], step["answer"]))
    return " ".join([*(turn["content"] for turn in row["messages"]), meta["chain"], *steps])


def tasks(rows):
    return {row["meta"]["task"] for row in rows}


def sample(name):
    if not (path := Path(os.environ.get("MVSTRIDE_SAMPLES", "-")) / name).exists():
        pytest.skip(f"MVSTRIDE_SAMPLES has no {name}")
    return path


@pytest.mark.parametrize(
    ("unknown", "absent", "present", "claim"),
    [
        ("scale_known", LENGTH, TILT, "From image 1 to image 2, the camera moves 1.0 m forward."),
        ("up_known", TILT, LENGTH, "From image 1 to image 2, the camera tilts 10° down."),
    ],
)
def test_what_is_a_guess_is_neither_asked_nor_stated_nor_rewarded(tmp_path, unknown, absent, present, claim):
    room(tmp_path / "scenes", **{unknown: False})
    rows = records(tmp_path / "scenes", tmp_path / "data")
    assert [said(row) for row in rows if absent.search(said(row))] == []
    assert any(present.search(said(row)) for row in rows)
    assert tasks(rows) >= CAMERA_TYPES
    meta = next(row["meta"] for row in rows if row["meta"]["task"] == "camera_position")
    assert check(claim, meta) == []
    assert check(claim, {"geometry": json.dumps(json.loads(meta["geometry"]) | {"unknown": []})})


def test_a_category_that_is_not_labelled_in_full_is_never_counted_or_named(tmp_path):
    categories = sorted({item.category for item in room(tmp_path / "all").objects})
    scene = room(tmp_path / "scenes", complete_categories=[name.upper() for name in categories[::2]])
    partial = {item.id for item in scene.objects if item.category in categories[1::2]}
    rows = records(tmp_path / "scenes", tmp_path / "data")
    assert {row["meta"]["task"] for row in rows if partial & {*row["meta"]["objects"]}} <= {"object_match"}
    assert any(
        partial & {*row["meta"]["objects"]}
        for row in records(tmp_path / "all", tmp_path / "control", per_scene={"object_box": 30})
    )
    counts = [row["solution"] for row in rows if row["meta"]["task"] == "object_count"]
    assert counts
    assert all(any(name[:-1] in text for name in categories[::2]) for text in counts)


@pytest.mark.parametrize("lacks", [{"scale_known": False}, {"up_known": False}, {"complete_categories": []}])
def test_a_type_that_declares_nothing_is_not_asked_of_a_scene_that_lacks_anything(tmp_path, lacks):
    room(tmp_path / "scenes", **lacks)
    (file := tmp_path / "own.py").write_text(OWN_TYPES)
    rows = records(
        tmp_path / "scenes", tmp_path / "data", question_types=[file], types=["silent", "declared"]
    )
    assert tasks(rows) == {"declared"}
    with pytest.raises(UserError, match="the selected `types` need what it lacks"):
        records(tmp_path / "scenes", tmp_path / "none", question_types=[file], types=["silent"])


def test_geoug_uses_no_depth_of_unknown_scale(tmp_path):
    room(tmp_path / "scenes", scale_known=False)
    with pytest.raises(UserError, match="its scale is unknown"):
        build([tmp_path / "scenes"], tmp_path / "data")


@pytest.mark.parametrize("name", ["scene{:04}_{:02}", "visit-{}@4100000{}", "flat {}@{}"])
def test_the_scans_of_a_room_share_a_split(name):
    splits = [{Splits().of(name.format(room, scan)) for scan in range(5)} for room in range(60)]
    assert {len(found) for found in splits} == {1}
    assert len(set().union(*splits)) == 4


def test_the_real_kitchen_yields_all_three_levels(tmp_path):
    import_arkitscenes(sample("arkitscenes-kitchen"), tmp_path / "scenes", workers=1)
    scene = load_scene(tmp_path / "scenes" / "visit-unknown@40777060")
    assert [(view.width, view.height) for view in scene.views] == [(192, 256)] * 15
    assert scene.floor_height == pytest.approx(-1.52, abs=0.03)
    boxes = {scene.by_id[id].category: seen.box for id, seen in scene.views[7].sightings.items()}
    assert boxes["refrigerator"] == pytest.approx((56, 14, 120, 197), abs=5)  # without the panel beside it
    rows = records(tmp_path / "scenes", tmp_path / "data")
    assert {row["meta"]["level"] for row in rows} == {1, 2, 3}
    assert not any(re.search("cabinets|most table", said(row)) for row in rows)


@pytest.mark.parametrize("poses", ["", "transforms.json"])
def test_the_real_room_yields_the_camera_questions(tmp_path, poses):
    import_colmap(sample("colmap-room") / poses, tmp_path / "scenes", workers=1)
    rows = records(tmp_path / "scenes", tmp_path / "data")
    assert tasks(rows) >= CAMERA_TYPES
    assert not any(LENGTH.search(said(row)) or TILT.search(said(row)) for row in rows)
    assert {grounding(row["meta"]["chain"], row["meta"]) for row in rows if row["meta"]["chain"]} == {1}
