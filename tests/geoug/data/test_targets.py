import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from mvstride.errors import UserError
from mvstride.geoug.data.build import FILES, build
from mvstride.geoug.data.settings import DataSettings
from mvstride.geoug.wordings import Motion, describe_motion
from mvstride.pipeline.inputs.kinds import read_input
from mvstride.pipeline.inputs.making import make
from mvstride.questions.settings import Splits
from mvstride.records import load_records, read_records
from tests.geoug.data.support import EVEN, asked, contents, rows

# In OpenCV's axes. A turn is about the named axis, by the right-hand rule.
WORDS = {
    "(?:move|truck) right": ("x", 1),
    "(?:move|truck) left": ("x", -1),
    "(?:move|pedestal) down": ("y", 1),
    "(?:move|pedestal) up": ("y", -1),
    "move forward|dolly in": ("z", 1),
    "move backward|dolly out": ("z", -1),
    "(?:turn|pan) right": ("Y", 1),
    "(?:turn|pan) left": ("Y", -1),
    "(?:look|tilt) up": ("X", 1),
    "(?:look|tilt) down": ("X", -1),
    "lean right|roll clockwise": ("Z", 1),
    "lean left|roll counter-clockwise": ("Z", -1),
}


def obey(pose, instruction):
    amounts = dict.fromkeys("xyzYXZ", 0.0)
    for words, (axis, sign) in WORDS.items():
        if found := re.search(rf"(?:{words}) ([\d.]+) (?:m|degrees)", instruction.lower()):
            amounts[axis] = sign * float(found[1])
    move, values = np.eye(4), list(amounts.values())
    move[:3, 3], move[:3, :3] = values[:3], Rotation.from_euler("YXZ", values[3:], degrees=True).as_matrix()
    return pose @ move


def test_obeying_an_instruction_leads_to_the_targets_camera(built, scenes):
    written = rows(built, "view", "view-test")
    for row in written:
        by_image = {view.image: view for view in scenes[row["meta"]["scene"]].views}
        source, target = (by_image[path.rsplit("/")[-1]] for path in (row["images"][0], row["target_image"]))
        error = np.linalg.inv(obey(source.pose, asked(row))) @ target.pose
        assert np.abs(error[:3, 3]).max() < 0.045
        assert np.degrees(Rotation.from_matrix(error[:3, :3]).magnitude()) < 1.2
        assert row["meta"]["overlap"] >= 0.3
    text = " ".join(map(asked, written)).lower()
    assert all(re.search(words, text) for words in WORDS)
    assert "dolly" in text
    assert "move forward" in text


def test_motions_are_worded_as_a_camera_operator_would():
    looking_north = np.array([[1, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 1.5], [0, 0, 0, 1.0]])
    looking_east = np.array([[0, 0, 1, -0.5], [-1, 0, 0, 2], [0, -1, 0, 1.7], [0, 0, 0, 1.0]])
    motion = Motion.between(looking_north, looking_east).rounded(0.1, 5)
    assert (
        describe_motion(motion) == "Move left 0.5 m, move up 0.2 m, move forward 2 m, turn right 90 degrees"
    )
    assert describe_motion(Motion(forward=-0.4, tilt=10), "short") == "back 0.4, look up 10"


def test_small_moves_give_instructions_of_one_part(few, tmp_path):
    build(few, tmp_path, DataSettings(short=True, splits={"test": 1}, view={"max_parts": 1}), workers=1)
    texts = list(map(asked, rows(tmp_path, "view-test")))
    assert len(texts) >= 4 * 5
    assert all(re.fullmatch(r"[a-z ]+ (0\.[468]|[123]0)", text) for text in texts)


def test_first_person_records_lead_from_the_person_to_their_view(built, scenes):
    written = rows(built, "ego", "ego-test")
    assert len(written) > 20
    for row in written:
        scene = scenes[row["meta"]["scene"]]
        assert (built / row["target_image"]).resolve() == scene.folder / scene.views[-1].image
        assert scene.views[row["meta"]["views"][0]].sightings["person-1"].visible >= 0.5
        assert scene.meta["first_person"][0]["description"] in asked(row)


def test_a_retake_is_no_source_of_first_person_records(scenes, built, tmp_path):
    meta = rows(built, "ego")[0]["meta"]
    scene, view = scenes[meta["scene"]], meta["views"][0]
    folder = shutil.copytree(scene.folder, tmp_path / scene.name)
    values, moved = scene.model_dump(mode="json"), scene.objects[0]
    again = {key: values["views"][view][key] for key in ("image", "sightings")}
    values["retakes"] = [{"view": view, "object": moved.id, "center": moved.center, **again}]
    (folder / "scene.json").write_text(json.dumps(values))
    settings = DataSettings(splits=EVEN, generation_from=["stage1", "stage2"])
    build([folder], tmp_path / "out", settings, workers=1)
    before = [row["id"] for row in rows(built, "ego") if row["meta"]["scene"] == scene.name]
    assert [row["id"] for row in rows(tmp_path / "out", "ego")] == before


def test_generation_records_are_read_with_their_targets(built):
    for task, kind in {"depth": "depth", "view": "image", "ego": "image"}.items():
        assert {record.target.kind for record in read_records(built / f"{task}.jsonl")} == {kind}
    for row in rows(built, "depth"):
        assert row["target_depth"] == row["images"][0].replace("view-", "depth-")


def test_every_file_keeps_to_the_scenes_that_generate_gives_its_split(built, scenes):
    split_of = {name: Splits(**EVEN).of(name) for name in scenes}
    for name in FILES:
        wanted = {"test"} if name.endswith("test") else {name} if "stage" in name else {"stage1", "stage2"}
        found = {split_of[row["meta"]["scene"]] for row in rows(built, name)}
        assert found <= wanted if name == "ego" else found == wanted
        assert {row["meta"]["split"] for row in rows(built, name)} == {"test" if "test" in name else "train"}


@pytest.mark.parametrize("name", ["depth", "view", "ego", "stage1"])
def test_training_refuses_a_test_scene_in_any_file(built, tmp_path_factory, name):
    copy = shutil.copytree(built, tmp_path_factory.mktemp("copy"), dirs_exist_ok=True)
    path, written = copy / f"{name}.jsonl", rows(built, name)[:3]
    path.write_text("".join(json.dumps(row) + "\n" for row in written))
    assert len(load_records(path, purpose="sft", workers=1)) == 3
    written[1]["meta"]["scene"] = rows(built, "test")[0]["meta"]["scene"]
    path.write_text("".join(json.dumps(row) + "\n" for row in written))
    with pytest.raises(UserError, match="test data must stay out of training"):
        load_records(path, purpose="sft", workers=1)


def test_the_bytes_depend_on_the_seed_and_not_on_workers(few, tmp_path, run):
    for name, options in {"a": ["--workers", 1], "b": ["--workers", 2], "c": ["--seed", 1]}.items():
        run("data", *few, "--out", tmp_path / name, "--set", "splits.test=1", *options)
    a, b, c = (contents(tmp_path / name) for name in "abc")
    assert a == b
    assert a["test.jsonl"] != c["test.jsonl"]


def test_other_files_are_never_replaced(few, tmp_path, run):
    run("data", *few[:2], "--out", tmp_path)
    run("data", *few[:2], "--out", tmp_path)
    (tmp_path / "ego.jsonl").write_text("mine\n")
    before = contents(tmp_path)
    for arguments in (few[:2], few[:1], [*few[:2], "--seed", 3]):
        with pytest.raises(UserError, match="already holds a different dataset"):
            run("data", *arguments, "--out", tmp_path)
        assert contents(tmp_path) == before
    run("data", *few[:2], "--out", tmp_path, "--overwrite")
    assert contents(tmp_path) != before


def test_a_damaged_or_copied_scene_costs_only_itself(few, tmp_path):
    copies = [shutil.copytree(folder, tmp_path / "scenes" / folder.name) for folder in few]
    shutil.copytree(few[0], tmp_path / "scenes" / "twin")
    (copies[1] / "mask-00.png").write_text("not a picture")
    Image.new("L", (128, 80), 3).save(copies[2] / "depth-00.png")
    (copies[3] / "scene.json").write_text((few[3] / "scene.json").read_text().replace('"view":7', '"view":8'))
    summary = build([tmp_path / "scenes"], tmp_path / "out", DataSettings(splits={"test": 1}), workers=1)
    for reason, cause in zip(
        summary.skipped, ["mask-00", "16-bit", "first_person", "a copy of"], strict=True
    ):
        assert cause in reason
    assert {row["meta"]["scene"] for row in rows(tmp_path / "out", *FILES)} == {few[0].name}


def test_a_pipeline_makes_the_data_once_for_each_setting(few, tmp_path, capsys):
    (tmp_path / "data.yaml").write_text("short: true\nsplits: {test: 1}\n")
    values = {"make": "geoug", "scenes": str(few[0]), "settings": str(tmp_path / "data.yaml")}
    first, again, other = (
        make("data", read_input(values | more, "inputs.data"), tmp_path / "store")
        for more in ({}, {}, {"changes": {"depth": {"per_scene": 2}}})
    )
    assert first == again != other
    assert capsys.readouterr().out.count("reusing") == 1
    assert [len(rows(folder, "depth-test")) for folder in (first, other)] == [8, 2]
    assert len(asked(rows(other, "ego-test")[0]).split()) == 2


def test_the_real_bedroom_gives_depth_views_and_questions(samples, tmp_path):
    from mvstride.scenes.infinigen import import_infinigen

    import_infinigen(out=tmp_path / "scenes", source=samples / "infinigen-bedroom", workers=1)
    summary = build([tmp_path / "scenes"], tmp_path / "out", DataSettings(splits={"test": 1}), workers=1)
    assert summary.records["depth-test"] == 7
    assert min(summary.records["view-test"], summary.records["test"]) > 0
