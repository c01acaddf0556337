"""`generate` from Python, and question types from the user's own files."""

import json
import sys
from pathlib import Path

import pytest

from mvstride.errors import UserError
from mvstride.questions.api import generate
from mvstride.questions.audit.checks import audit
from mvstride.scenes.rooms import RoomSettings, build_rooms

HOOK = """
from dataclasses import dataclass

from mvstride.questions.types.base import Fact, ObjectRef, short_answer
from mvstride.questions.types.level1 import an_object
from mvstride.questions.types.problem import Posed, Problem, multiple_choice
from my_units import UNIT

@short_answer(1, ["How high is the {name}?"], an_object, graded_as="object_distance")
def altitude(layout, view, thing):
    height = round(layout.things[thing].z, 1)
    return Fact(f"It is {height} {UNIT} up.", height, 0, {"name": layout.sights[view].name(thing)})

@dataclass(slots=True)
class Quadrant(Problem):
    def pose(self, group):
        group.motion(0, 1, shift=False)
        return Posed({}, ["first", "second", "third", "fourth"], "So it is.")

@multiple_choice(["Into which quadrant did the camera turn?"])
def quadrant(draw):
    answer = int(draw.layout.turn(*draw.views) % 360 // 90)
    return Quadrant(draw.views, (ObjectRef(0), ObjectRef(1)), (45, 135, 225, 315), answer)
"""
OWN = {"question_types": "hooks/mine.py", "types": ["altitude", "quadrant"], "splits": {"test": 1}}


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rooms")
    build_rooms(
        folder,
        4,
        0,
        RoomSettings(palette="category", width=128, height=96, draft=True, maps=False),
        workers=1,
    )
    return folder


@pytest.fixture(autouse=True)
def hook(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    Path("hooks").mkdir()
    Path("hooks/my_units.py").write_text("UNIT = 'm'")
    Path("hooks/mine.py").write_text(HOOK)
    return Path("hooks/mine.py")


def test_strings_and_keys_give_what_the_command_writes(scenes, mvstride):
    Path("mine.yaml").write_text("types: [camera_tilt]\nseed: 1\n")
    summary = generate(str(scenes), out="python", settings="mine.yaml", seed=2, splits={"test": 1})
    mvstride(
        "generate", scenes, "--out", "shell", "--settings", "mine.yaml", "--seed", 2, "--set", "splits.test=1"
    )
    assert (summary.out, summary.records) == (Path("python"), {("test", "camera_tilt"): 12})
    for name in ("test.jsonl", "settings.yaml"):
        assert Path("python", name).read_bytes() == Path("shell", name).read_bytes()
    assert "question_types" not in Path("python/settings.yaml").read_text()
    with pytest.raises(UserError, match="did you mean 'seed'"):
        generate(scenes, out="other", sed=1)


def test_own_types_run_in_workers_and_are_audited(scenes):
    for workers in (1, 2):
        summary = generate(scenes, f"out{workers}", workers=workers, per_scene={"altitude": 40}, **OWN)
    assert Path("out1/test.jsonl").read_bytes() == Path("out2/test.jsonl").read_bytes()
    found = audit(Path("out2")).types
    assert found["quadrant"].letters.total() == summary.records["test", "quadrant"] > 0
    # Answers that all differ, but lie within the tolerance of the rule that the records name.
    rows = list(map(json.loads, Path("out2/test.jsonl").read_text().splitlines()))
    for number, row in enumerate(row for row in rows if row["meta"]["task"] == "altitude"):
        row["solution"] = f"It is 1.{number:04} m up."
    Path("out2/test.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert audit(Path("out2")).types["altitude"].constant == 1
    with pytest.raises(UserError, match="'altitude' is no level or type"):
        generate(scenes, "later", types=["altitude"])


def test_an_edit_to_a_module_beside_the_file_makes_another_dataset(scenes):
    generate(scenes, "out", **OWN)
    Path("hooks/my_units.py").write_text("UNIT = 'meters'")
    with pytest.raises(UserError, match=r"hooks/my_units.py \(code\) differs"):
        generate(scenes, "out", **OWN)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (HOOK, "x = 1", "has no function with @short_answer"),
        ("def quadrant", "def facing", "there already is a type facing"),
        ('"object_distance"', '"object_distanse"', "did you mean 'object_distance'"),
        ('"object_distance"', '"object_box"', "the rule of object_box cannot read its answer"),
        ("{name}", "{nme}", "altitude has no variant or field named 'nme'"),
        ("return Fact(", "Fact(", "altitude must return a Fact"),
        ("135, 225, 315", "135", "quadrant must return a Problem with 2 to 4 classes"),
    ],
    ids=range(7),
)
def test_a_slip_in_the_file_is_named_and_writes_nothing(scenes, hook, old, new, message):
    hook.write_text(HOOK.replace(old, new))
    with pytest.raises(UserError, match=message):
        generate(scenes, "out", **OWN)
    assert not list(Path().glob("out/*.jsonl"))
