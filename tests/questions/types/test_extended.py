"""The types that need a person, a retake, an orbit or a walk, and others that have a solver of their own."""

import copy
import json
import re

import numpy as np
import pytest
from typer.testing import CliRunner

from mvstride.cli import app
from mvstride.questions.claims import grounding
from mvstride.questions.generation.generate import generate
from mvstride.questions.settings import GeneratorSettings
from mvstride.questions.types.registry import TYPES
from mvstride.scenes.rooms import RoomSettings, build_rooms
from rewards.correctness import reward
from tests.questions import oracle, oracle_world
from tests.questions.replay import replay
from tests.questions.types.test_answers import PLAIN, mirrored, verify_all
from tests.questions.worlds import copy_scenes, move, read

NAMES = sorted(TYPES.keys() - PLAIN)
SETTINGS = GeneratorSettings(types=NAMES, splits={"test": 1}, sub_questions=0)


def lively_rooms(out, count):
    settings = RoomSettings(
        palette="category",
        width=96,
        height=72,
        view_sets=["orbit:4", "walk:24", "tour:8"],
        figure=True,
        turned_head=True,
        retakes=2,
        draft=True,
        maps=False,
    )
    assert not build_rooms(out, count, 7, settings, workers=1).failed
    return out


def ask(scenes, out):
    generate([scenes], out, SETTINGS, workers=1)
    return read(out)


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    return lively_rooms(tmp_path_factory.mktemp("lively"), 6)


@pytest.fixture(scope="module")
def records(scenes, tmp_path_factory):
    return ask(scenes, tmp_path_factory.mktemp("asked"))


def test_every_answer_matches_an_independent_reading_of_the_scene(records, scenes):
    verify_all(records, scenes)
    assert sorted({record["meta"]["task"] for record in records}) == NAMES


def test_no_one_is_put_in_a_hanging_things_place_or_asked_the_side_of_what_is_behind(records, scenes):
    checked = set()
    for meta in (record["meta"] for record in records):
        if meta["task"] not in ("around_front", "walk_side") or "back" in meta["options"]:
            continue
        scene, objects = oracle_world.read_scene(scenes / meta["scene"])
        first, *others = (objects[name] for name in meta["objects"])
        if meta["task"] == "around_front":
            assert first["center"][2] - first["size"][2] / 2 - scene["floor_height"] <= 0.151
        else:
            lines = (np.subtract(item["center"], first["center"]) for item in others)
            assert 29.999 <= abs(oracle_world.rightward(*lines)) <= 150.001
        checked.add(meta["task"])
    assert len(checked) == 2


def test_any_option_of_what_is_hidden_is_small_enough_to_be_hidden(records, scenes):
    found = [record["meta"] for record in records if record["meta"]["task"] == "behind_object"]
    assert found
    for meta in found:
        _, objects = oracle_world.read_scene(scenes / meta["scene"])
        cover, *others = (max(objects[name]["size"][:2]) for name in meta["objects"])
        assert max(others) <= 2 * cover + 1e-6


def test_every_chain_can_be_replayed_and_states_nothing_false(records, scenes):
    hard = [record for record in records if record["meta"]["level"] == 3]
    for record in [*hard[::4], *{record["meta"]["task"]: record for record in hard}.values()]:
        replay(record, scenes)
        assert grounding(record["meta"]["chain"], record["meta"]) == 1


def test_the_independent_check_catches_a_wrong_answer_of_every_type(records, scenes):
    for record in copy.deepcopy({record["meta"]["task"]: record for record in records}).values():
        letter = "A" if record["solution"] != "A" else "B"
        number = re.sub(r"[\d.]+", lambda found: f"{float(found[0]) + 1:g}", record["solution"])
        record["solution"], record["messages"][1:] = letter if record["meta"]["options"] else number, []
        with pytest.raises(AssertionError):
            oracle.verify(record, scenes)


def test_a_number_from_a_walk_is_graded_alike_by_the_reward_and_by_evaluation(scenes, tmp_path):
    kinds = ["walk_count", "walk_distance", "walk_size", "walk_area"]
    settings = GeneratorSettings(types=kinds, splits={"test": 0, "stage1": 0, "stage3": 0})
    generate([scenes], tmp_path, settings, workers=1)
    rows = read(tmp_path, "stage2")
    verify_all(rows, scenes)
    assert {row["meta"]["task"] for row in rows} == {*kinds}
    # Every other reply is the chain's own, and the rest are twice the truth.
    replies = [
        row["messages"][1]["content"] if n % 2 else str(2 * float(row["solution"].split()[0]))
        for n, row in enumerate(rows)
    ]
    rewards = reward(replies, [row["solution"] for row in rows], meta=[row["meta"] for row in rows])
    assert rewards == [n % 2 for n in range(len(rows))]
    lines = (
        json.dumps({"id": row["id"], "response": reply}) for row, reply in zip(rows, replies, strict=True)
    )
    (tmp_path / "replies.jsonl").write_text("\n".join(lines))
    files = "--data", str(tmp_path / "stage2.jsonl"), "--predictions", str(tmp_path / "replies.jsonl")
    scored = CliRunner().invoke(app, ["score", "records", *files, "--json"], catch_exceptions=False)
    assert json.loads(scored.stdout)["accuracy"] == pytest.approx(np.mean(rewards))


@pytest.mark.slow
def test_no_mismatch_in_any_wording_nor_in_a_mirrored_world(tmp_path):
    scenes = lively_rooms(tmp_path / "rooms", 30)
    folders = sorted(scenes.glob("room*"))
    mirror = copy_scenes(folders, tmp_path / "mirror", lambda scene: move(scene, np.diag([-1.0, 1, 1])))
    records = ask(mirror, tmp_path / "out")
    # Few figures look straight ahead, so the wordings about a person's view need more draws.
    more = GeneratorSettings(types=["person_view"], splits={"test": 1}, per_scene={"person_view": 32})
    generate([mirror], tmp_path / "people", more, workers=1)
    records += read(tmp_path / "people")
    verify_all(records, mirror)
    # A room gives one question about its area at most, and those solvers read nothing from the wording.
    for name in sorted({*NAMES} - {"room_size", "walk_area"}):
        asked = "\n".join(r["messages"][0]["content"] for r in records if r["meta"]["task"] == name)
        for wording in (wording for wordings in TYPES[name].wordings.values() for wording in wordings):
            assert re.search(".+".join(map(re.escape, re.split(r"{\w+}", wording))), asked), wording
    verify_all([mirrored(record) for record in records], scenes)
