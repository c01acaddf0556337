import copy
import re
from collections import Counter

import numpy as np
import pytest

from mvstride.questions.generation.generate import generate
from mvstride.questions.settings import GeneratorSettings
from mvstride.questions.types.registry import TYPES
from tests.questions import oracle
from tests.questions.oracle_groups import ToldWorld
from tests.questions.worlds import about_z, camera, copy_scenes, move, read, thing, write_scene

EVERYTHING = GeneratorSettings(splits={"test": 1}, per_scene={"level3": 64})
# Plain rooms have no person, retake or walk. test_extended.py has rooms that do.
PLAIN = {name for name in TYPES if oracle.solver(name) is oracle.solve}


def verify_all(records, scenes):
    for record in records:
        try:
            oracle.verify(record, scenes)
        except (AssertionError, ValueError) as error:
            raise AssertionError(f"{record['id']}: {record['messages']}") from error


def assert_all_asked(wordings, records):
    asked = "\n".join(record["messages"][0]["content"] for record in records)
    for wording in wordings:
        assert re.search(".+".join(map(re.escape, re.split(r"{\w+}", wording))), asked), wording


def solve_from_sub_answers(records):
    for record in records:
        if record["meta"]["level"] == 3 and record["meta"]["task"] in PLAIN:
            index = oracle.solve(*oracle.split_question(record), ToldWorld(record["meta"]))
            assert "ABCD"[index] == record["solution"], record["id"]


def test_every_answer_matches_an_independent_reading_of_the_scene(records, rooms):
    verify_all(records, rooms)
    assert {record["meta"]["task"] for record in records} >= PLAIN


@pytest.mark.slow
def test_no_mismatch_in_20000_records_of_every_type_and_wording(make_rooms, tmp_path):
    scenes = make_rooms(50)
    generate([scenes], tmp_path, GeneratorSettings(splits={"test": 1}), workers=1)
    records = read(tmp_path)
    assert len(records) >= 20_000
    # Few pairs of objects both hang on a wall, and few pairs of views show six kinds: these need more draws.
    rare = {"size_comparison": 64, "which_object": 64}
    more = GeneratorSettings(types=[*rare], splits={"test": 1}, per_scene=rare)
    generate([scenes], tmp_path / "sizes", more, workers=1)
    records += read(tmp_path / "sizes")
    verify_all(records, scenes)
    for name in PLAIN:
        for variant, wordings in TYPES[name].wordings.items():
            if (name, variant) != ("size_comparison", "length"):  # the next test has rooms for these
                assert_all_asked(wordings, [r for r in records if r["meta"]["task"] == name])


def test_lengths_are_compared_where_two_images_show_three_long_low_things(tmp_path):
    for number, length in enumerate(np.linspace(0.8, 2.6, 12).tolist()):
        objects = [
            thing("a", "sofa", -3, 4, size=[length, 0.5, 0.7]),
            thing("b", "desk", 0, 4, size=[1.5, 0.6, 0.7]),
            thing("c", "bench", 3, 4, size=[1.3, 0.5, 0.7]),
        ]
        views = [camera(0, 0, -20, a=28, b=63), camera(0.5, 0, 20, b=20, c=56)]
        write_scene(tmp_path / "scenes" / f"room{number}", objects, views)
    records = []
    for seed in range(24):  # balancing lets one run ask only a few about the same three kinds
        settings = GeneratorSettings(seed=seed, types=["size_comparison"], splits={"test": 1})
        generate([tmp_path / "scenes"], tmp_path / str(seed), settings, workers=1)
        records += read(tmp_path / str(seed))
    verify_all(records, tmp_path / "scenes")
    assert_all_asked(TYPES["size_comparison"].wordings["length"], records)


def test_the_independent_check_catches_a_wrong_answer_of_every_type(records, rooms):
    examples = {r["meta"]["task"]: r for r in records if not re.search(r"image 2\.|are no ", r["solution"])}
    examples["object_match"] = next(r for r in records if r["solution"].startswith("It is at"))
    for record in copy.deepcopy(examples).values():
        if record["meta"]["options"]:
            wrong = "BCDA"["ABCD".index(record["solution"])]
        else:
            wrong = re.sub(r"\d+", lambda number: str(int(number[0]) + 2), record["solution"], count=1)
        record["solution"] = wrong
        record["messages"][1:] = [{"content": wrong}] * (not record["meta"]["options"])
        with pytest.raises(AssertionError):
            oracle.verify(record, rooms)
    assert examples.keys() >= PLAIN


def test_a_level_three_answer_follows_from_the_text_of_its_sub_answers(summaries):
    solve_from_sub_answers(summaries)


def test_a_group_brings_its_sub_questions_as_records(rooms, tmp_path):
    """All but those that no one would ask, which are about mere landmarks or the thickness of a window."""
    settings = GeneratorSettings(splits={"test": 1}, filters={"small_objects": True})
    generate(sorted(rooms.glob("room*"))[:3], tmp_path, settings, workers=1)
    records = read(tmp_path)
    written = {
        (
            r["meta"]["scene"],
            *r["meta"]["views"],
            r["messages"][0]["content"].replace("<image>", ""),
            r["solution"],
        )
        for r in records
    }
    steps = [(r["meta"]["scene"], step) for r in records for step in r["meta"]["steps"]]
    assert steps
    left = [s for scene, s in steps if (scene, *s["views"], s["question"], s["answer"]) not in written]
    assert all(s["task"] == "object_dimensions" and re.search("window|door", s["question"]) for s in left)


def test_a_chain_reaches_the_answer_then_checks_the_options_and_ends_on_its_letter(dataset):
    records = read(dataset, "stage2")
    assert records
    for record in records:
        option = record["meta"]["options"]["ABCD".index(record["solution"])]
        letter, option = record["solution"], re.escape(option)
        parts = rf"<think>(Each view: .+\n)?(Across views: .+\n)?Conclusion: .+ {option}\.\n"
        check = r"Options: (.+: (no|ruled out)\. )*"
        check += rf"{letter}\. {option}( \(.+\))?: (yes|it fits)\. [\w ]+ {letter}\."
        ending = rf"</think><answer>{letter}\. {option}</answer>"
        assert re.fullmatch(parts + check + ending, record["messages"][1]["content"])


def test_nothing_changes_when_the_world_is_shifted_and_turned(rooms, tmp_path):
    folders = sorted(rooms.glob("room*"))[:2]
    moved = copy_scenes(
        folders, tmp_path / "moved", lambda scene: move(scene, about_z(73.1), (31.7, -8.2, 2.4))
    )
    generate(folders, tmp_path / "before", EVERYTHING)
    generate([moved], tmp_path / "after", EVERYTHING)
    before, after = (
        [(r["messages"], r["meta"]["chain"]) for r in read(tmp_path / n)] for n in ("before", "after")
    )
    assert len(before) > 300
    assert before == after


def mirrored(record):
    """The record as it would read in the mirror: sides, boxes and the signs of sideways axes swap."""
    opposite = {"left": "right", "right": "left", "east": "west", "west": "east", "+": "-", "-": "+"}

    def flip_box(match):
        [[x1, y1, x2, y2]] = oracle.boxes_in(match[0])
        return str([1000 - x2, y1, 1000 - x1, y2])

    def flip(text):
        question, newline, options = text.partition("\n")
        sideways = "Y" if "+Y left" in question else "X"
        text = (
            question + newline + re.sub(rf"[-+](?={sideways}|\d+° about)", lambda m: opposite[m[0]], options)
        )
        text = re.sub(r"(?<![XY] )(left|right(?!-hand)|east|west)", lambda m: opposite[m[0]], text)
        text = re.sub(r"at \((-?)", lambda m: "at (" + "-" * (not m[1]), text)
        return re.sub(r"\[\d+, \d+, \d+, \d+\]", flip_box, text)

    record["messages"] = [{"content": flip(turn["content"])} for turn in record["messages"]]
    if not record["meta"]["options"]:
        record["solution"] = flip(record["solution"])
    else:
        del record["messages"][1:]
    return record


def test_answers_about_a_mirrored_world_are_the_mirror_of_the_truth(rooms, tmp_path):
    folders = sorted(rooms.glob("room*"))[:6]
    mirror = copy_scenes(folders, tmp_path / "mirror", lambda scene: move(scene, np.diag([-1.0, 1, 1])))
    generate([mirror], tmp_path / "out", EVERYTHING)
    records = read(tmp_path / "out")
    verify_all([mirrored(record) for record in records], rooms)
    assert {record["meta"]["task"] for record in records} >= PLAIN


def test_no_question_is_asked_twice(records):
    asked = Counter((*r["images"], r["messages"][0]["content"]) for r in records)
    assert max(asked.values()) == 1
    assert len({record["id"] for record in records}) == len(records)


def test_the_real_bedroom_yields_right_answers_at_every_level(samples, tmp_path):
    from typer.testing import CliRunner

    from mvstride.cli import app

    source = samples / "infinigen-bedroom"
    for name, boxes in (("own", []), ("boxed", ["--boxes", str(source / "truth.json")])):
        arguments = ["scenes", "infinigen", str(source), "--out", str(tmp_path / name), *boxes]
        assert CliRunner().invoke(app, arguments).exit_code == 0
        generate([tmp_path / name], tmp_path / f"{name}-out", EVERYTHING)
        records = read(tmp_path / f"{name}-out")
        assert {record["meta"]["level"] for record in records} == {1, 2, 3}
        for record in records:
            oracle.verify(record, tmp_path / name)
