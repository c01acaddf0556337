from collections import Counter
from pathlib import Path

import pytest
from typer.testing import CliRunner

from mvstride.cli import app
from mvstride.errors import UserError
from mvstride.questions.generation.generate import generate
from mvstride.questions.grading import RULES
from mvstride.questions.settings import SPLITS, GeneratorSettings, Splits
from mvstride.questions.types.registry import TYPES
from mvstride.settings import load_settings, validate
from tests.questions.worlds import camera, copy_scenes, read, write_scene

FEW = {"types": ["camera_tilt", "camera_turn", "move_direction", "object_object"], "splits": {"test": 1}}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def tasks(folder):
    return Counter(record["meta"]["task"] for record in read(folder))


def test_the_shipped_settings_file_states_every_default():
    path = Path(__file__).parents[3] / "data" / "generator.yaml"
    shipped = load_settings(GeneratorSettings, path)
    assert shipped == GeneratorSettings()
    assert shipped.model_dump(exclude_unset=True) == shipped.model_dump()


def test_every_short_answer_type_has_a_grading_rule():
    assert set(RULES) == {name for name, kind in TYPES.items() if not kind.has_options}


def test_each_file_holds_what_its_stage_trains_on(dataset):
    shapes = {
        split: {(r["meta"]["level"], len(r["messages"]), r["meta"]["split"]) for r in read(dataset, split)}
        for split in SPLITS
    }
    assert shapes == {
        "stage1": {(level, 2, "train") for level in (1, 2, 3)},
        "stage2": {(3, 2, "train")},
        "stage3": {(3, 1, "train")},
        "test": {(level, 2, "test") for level in (1, 2, 3)},
    }
    assert all((dataset / image).is_file() for image in {i for r in read(dataset) for i in r["images"]})


def test_every_file_loads_in_arrow_with_one_schema(dataset):
    from pyarrow import json as arrow_json

    first, *others = (arrow_json.read_json(dataset / f"{split}.jsonl").schema for split in SPLITS)
    assert all(schema == first for schema in others)


def test_splits_follow_their_shares_and_depend_on_the_name_alone():
    names = [f"scene{number}" for number in range(5000)]
    counts = Counter(map(Splits().of, names))
    assert [counts[split] / 5000 for split in SPLITS] == pytest.approx([0.54, 0.18, 0.18, 0.1], abs=0.02)
    # A larger test share takes scenes from the stages, and moves none between them.
    assert all(Splits(test=0.3).of(name) in (Splits().of(name), "test") for name in names)


def test_a_scene_keeps_its_split_under_another_seed_and_other_neighbours(rooms, dataset, tmp_path):
    settings = load_settings(
        GeneratorSettings, dataset / "settings.yaml", {"seed": 9, "types": ["camera_position"]}
    )
    generate(sorted(rooms.glob("room*"))[3:], tmp_path, settings)
    for split in SPLITS:
        assert {r["meta"]["scene"] for r in read(tmp_path, split)} <= {
            r["meta"]["scene"] for r in read(dataset, split)
        }


def test_the_same_seed_gives_the_same_bytes_for_any_number_of_workers(rooms, tmp_path):
    for name, workers, seed in (("one", 1, 0), ("three", 3, 0), ("other", 1, 1)):
        generate([rooms], tmp_path / name, GeneratorSettings(**FEW, seed=seed), workers=workers)
    assert contents(tmp_path / "one") == contents(tmp_path / "three")
    assert read(tmp_path / "one") != read(tmp_path / "other")


def test_counts_per_scene_are_met_by_level_and_by_type(rooms, tmp_path):
    per_scene = {"level1": 5, "camera_turn": 2, "level3": 1, "object_object": 0}
    generate([rooms], tmp_path, GeneratorSettings(**FEW, per_scene=per_scene, sub_questions=0))
    assert tasks(tmp_path) == {"camera_tilt": 50, "camera_turn": 20, "move_direction": 10}


def test_totals_count_sub_questions_and_are_spread_over_the_scenes(rooms, tmp_path):
    total = {"level3": 23, "camera_turn": 17, "camera_tilt": 500}
    summary = generate([rooms], tmp_path, GeneratorSettings(**FEW, total=total))
    counts = tasks(tmp_path)
    assert (counts["move_direction"] + counts["object_object"], counts["camera_turn"]) == (23, 17)
    assert summary.shortfalls == {"camera_tilt": (counts["camera_tilt"], 500)}
    scenes = Counter(r["meta"]["scene"] for r in read(tmp_path) if r["meta"]["level"] == 3)
    assert len(scenes) == 10 and max(scenes.values()) == 3


@pytest.mark.parametrize(("task", "side"), [("sideways_shift", "left"), ("forward_shift", "backward")])
def test_answers_of_zero_crowd_out_neither_side(task, side, tmp_path):
    for number in range(12):
        step = 0.3 + number / 30
        views = [camera(x, y) for x, y in [(0, 0), (step, 0), (step, step), (0, step)]]
        write_scene(tmp_path / "scenes" / f"room{number}", [], views)
    settings = GeneratorSettings(types=[task], per_scene={task: 4}, splits={"test": 1})
    generate([tmp_path / "scenes"], tmp_path / "out", settings, workers=1)
    moves = [record["solution"] for record in read(tmp_path / "out") if "not" not in record["solution"]]
    assert len(moves) > 20 and abs(2 * sum(side in move for move in moves) - len(moves)) <= 2


def test_wordings_and_styles_can_be_narrowed(rooms, tmp_path):
    generate([rooms], tmp_path, GeneratorSettings(types=["camera_position"], wordings=1, styles=["ego"]))
    assert {record["messages"][0]["content"].split("\n")[0] for record in read(tmp_path)} == {
        "<image><image>Where is camera 1 relative to camera 2?",
        "<image><image>Where is camera 2 relative to camera 1?",
    }


def test_a_broken_or_copied_scene_is_named_and_the_others_are_kept(rooms, tmp_path):
    scenes = copy_scenes(sorted(rooms.glob("room*"))[:3], tmp_path / "my scènes")
    broken, good, imageless = sorted(scenes.iterdir())
    (broken / "scene.json").write_text('{"format": 1')
    for picture in [*imageless.rglob("*.png"), *imageless.rglob("*.jpg")]:
        picture.unlink()
    (copy_scenes([good], tmp_path / "more") / good.name).rename(scenes / "twin")
    arguments = ["generate", str(scenes), "--out", str(tmp_path / "out"), "--set", "types=[move_direction]"]
    result = CliRunner().invoke(app, [*arguments, "--workers", "2"])
    assert result.exit_code == 0
    assert all(
        text in result.stderr for text in (broken.name, imageless.name, f"twin is a copy of {good.name}")
    )
    assert {record["meta"]["scene"] for record in read(tmp_path / "out")} == {good.name}


def test_two_scenes_of_one_name_are_refused(rooms, tmp_path):
    with pytest.raises(UserError, match="share a name"):
        generate([rooms, copy_scenes(sorted(rooms.glob("room*"))[:1], tmp_path / "again")], tmp_path / "out")


def test_a_different_dataset_is_never_overwritten_unasked(rooms, tmp_path):
    one, two = sorted(rooms.glob("room*"))[:2]
    generate([one], tmp_path, GeneratorSettings(**FEW))
    before = contents(tmp_path)
    generate([one], tmp_path, GeneratorSettings(**FEW))
    for scene, seed in ((two, 0), (one, 1)):
        with pytest.raises(UserError, match="--overwrite"):
            generate([scene], tmp_path, GeneratorSettings(**FEW, seed=seed))
    with pytest.raises(UserError, match="no scene yields"):
        generate([one], tmp_path, GeneratorSettings(**FEW, filters={"min_area": 1}), overwrite=True)
    assert contents(tmp_path) == before
    generate([two], tmp_path, GeneratorSettings(**FEW), overwrite=True)
    assert {record["meta"]["scene"] for record in read(tmp_path)} == {two.name}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"types": ["camera_tlit"]}, "did you mean 'camera_tilt'"),
        ({"total": {"level_3": 5}}, "did you mean 'level3'"),
        ({"splits": {"stage1": 0, "stage2": 0, "stage3": 0}}, "must be above 0"),
    ],
)
def test_bad_settings_name_the_fix(values, message):
    with pytest.raises(UserError, match=message):
        validate(GeneratorSettings, values, "settings")
