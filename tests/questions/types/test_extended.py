"""The types that need a person, a retake, an orbit or a walk, and others that have a solver of their own."""

import copy
import re

import numpy as np
import pytest

from mvstride.questions.claims import grounding
from mvstride.questions.generation.generate import generate
from mvstride.questions.settings import GeneratorSettings
from mvstride.questions.types.registry import TYPES
from mvstride.scenes.rooms import RoomSettings, build_rooms
from tests.questions import oracle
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


def test_every_chain_can_be_replayed_and_states_nothing_false(records, scenes):
    hard = [record for record in records if record["meta"]["level"] == 3]
    for record in [*hard[::4], *{record["meta"]["task"]: record for record in hard}.values()]:
        replay(record, scenes)
        assert grounding(record["meta"]["chain"], record["meta"]) == 1


def test_the_independent_check_catches_a_wrong_answer_of_every_type(records, scenes):
    for record in copy.deepcopy({record["meta"]["task"]: record for record in records}).values():
        record["solution"], record["messages"][1:] = "A" if record["solution"] != "A" else "B", []
        with pytest.raises(AssertionError):
            oracle.verify(record, scenes)


@pytest.mark.slow
def test_no_mismatch_in_any_wording_nor_in_a_mirrored_world(tmp_path):
    scenes = lively_rooms(tmp_path / "rooms", 30)
    folders = sorted(scenes.glob("room*"))
    mirror = copy_scenes(folders, tmp_path / "mirror", lambda scene: move(scene, np.diag([-1.0, 1, 1])))
    records = ask(mirror, tmp_path / "out")
    verify_all(records, mirror)
    for name in NAMES:
        asked = "\n".join(r["messages"][0]["content"] for r in records if r["meta"]["task"] == name)
        for wording in (wording for wordings in TYPES[name].wordings.values() for wording in wordings):
            assert re.search(".+".join(map(re.escape, re.split(r"{\w+}", wording))), asked), wording
    verify_all([mirrored(record) for record in records], scenes)
