"""What is known of models, cached tables, datasets and replies."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from mvstride.errors import UserError
from mvstride.inference.journal import Journal, replies_provenance
from mvstride.models.location import locate, model_digests
from mvstride.provenance import digest, digests
from mvstride.questions.generation.generate import generate
from mvstride.questions.settings import GeneratorSettings
from mvstride.records import cache_folder as cache
from mvstride.records import load_records
from mvstride.scenes.rooms.build import RoomSettings, build_rooms
from mvstride.training.job import prepare
from mvstride.training.length_check import LengthCheck
from tests.pipeline.support import mvstride
from tests.provenance.support import edit, write, write_questions
from tests.training.support import recipe

SETTINGS = GeneratorSettings(types=["camera_tilt"], splits={"test": 0, "stage1": 1, "stage2": 0, "stage3": 0})


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MVSTRIDE_CACHE", str(tmp_path / "cache"))


def save_large(norm):
    write("large/config.json", "{}")
    save_file(
        {"a": np.ones(25_000_000, np.float32), "b": np.full(8, norm), "c": np.ones(9999)},
        "large/model.safetensors",
    )
    return Path("large")


def test_every_byte_of_a_large_model_counts_and_is_read_once(monkeypatch):
    monkeypatch.setattr(cache, "SETTLED_SECONDS", 0.05)
    read = []
    monkeypatch.setattr(
        cache, "file_digest", lambda path: read.append(path.name) or digests.file_digest(path)
    )
    folder = save_large(1.0)
    time.sleep(0.1)
    first = model_digests(folder)
    assert model_digests(folder) == first and read.count("model.safetensors") == 1
    assert model_digests(save_large(-1.0)) != first
    assert model_digests(save_large(1.0)) == first


def test_results_and_notes_in_a_models_folder_are_no_part_of_it(model_folder):
    before = model_digests(folder := Path(shutil.copytree(model_folder(), "model")))
    for name in (
        "README.md",
        "eval/model.json",
        "eval/mmsi/score.json",
        "checkpoint-5/config.json",
        ".cache/a.json",
    ):
        write(folder / name, "{}")
    assert model_digests(folder) == before
    write(folder / "additional_chat_templates/tools.jinja", "")
    assert model_digests(folder) != before


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\x40" + bytes(20), "cut short"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (None, "missing"),
    ],
)
def test_weights_that_are_not_whole_are_refused_by_name(content, cause):
    write("model/config.json", "{}")
    write("model/model.safetensors.index.json", json.dumps({"weight_map": {"a": "model-1.safetensors"}}))
    if content:
        Path("model/model-1.safetensors").write_bytes(content)
    with pytest.raises(UserError, match=rf"model-1\.safetensors is .*{cause}"):
        locate("model")


def test_an_edited_template_is_not_answered_by_the_old_replies(model_folder):
    shutil.copytree(model_folder(), "model"), write_questions("bench", 0)
    command = "eval", "model", "bench/rows.jsonl", "--max-new-tokens=2", "--out=scores"
    mvstride(*command)
    edit("model/chat_template.jinja", "{% for", " {% for")
    with pytest.raises(UserError, match=r"model \(content\) differs: chat_template\.jinja"):
        mvstride(*command)


def test_a_higher_limit_keeps_the_replies_that_finished(tmp_path):
    first = Journal(tmp_path / "out", replies_provenance({"model": "m", "max_new_tokens": 2}))
    with first.appending() as append:
        append({"id": "whole", "finished": True}), append({"id": "cut", "finished": False})
    assert Journal(tmp_path / "out", replies_provenance({"model": "m", "max_new_tokens": 9})).answered() == {
        "whole"
    }
    with pytest.raises(UserError, match="max_new_tokens: 9 then, 2 now"):
        Journal(tmp_path / "out", replies_provenance({"model": "m", "max_new_tokens": 2}))


def test_a_digest_depends_on_values_and_not_on_how_they_print():
    assert digest({"a": {1, 9, "x"}, "b": Path("c")}) == digest({"b": "c", "a": {"x", 9, 1}})
    with pytest.raises(TypeError):
        digest([object()])


@pytest.mark.parametrize(
    ("name", "recounts"),
    [
        ("batching/encoder.py", True),
        ("models/families/qwen.py", True),
        ("records/formats/dialects.py", True),
        ("training/objectives/grpo.py", False),
    ],
)
def test_token_counts_follow_the_code_that_counts(
    model_folder, data, change_engine, monkeypatch, name, recounts
):
    counts = prepare(recipe(model_folder(), data, "out")).records.tokens
    change_engine(name)
    monkeypatch.setattr(LengthCheck, "__call__", lambda self, record: (7, 1))
    again = prepare(recipe(model_folder(), data, "out")).records.tokens
    assert list(again) == ([7] * len(counts) if recounts else list(counts))


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:-1], lambda b: bytes(len(b))]
)
def test_any_damaged_cache_entry_is_made_again(damage):
    write_questions("data", 0)
    write("data/mixture.yaml", {"sources": [{"path": "rows.jsonl", "count": 3, "exclude": {"id": "0"}}]})

    def load():
        cache.code_version.cache_clear()
        table = load_records("data/mixture.yaml", purpose="sft", workers=1)
        return list(table), table.fingerprint

    expected = load()
    entries = sorted(filter(Path.is_file, Path("cache").rglob("*")))
    assert {".arrow", ".json", ".media", ".npz"} <= {path.suffix for path in entries}
    shutil.copytree("cache", "whole")
    for path in entries:
        shutil.rmtree("cache"), shutil.copytree("whole", "cache")
        path.write_bytes(damage(path.read_bytes()))
        assert load() == expected, path


def rooms(width):
    shutil.rmtree("rooms", ignore_errors=True)
    build_rooms(Path("rooms"), 2, 0, RoomSettings(width=width, height=96, views=3, draft=True), workers=1)
    return [Path("rooms")]


def test_questions_about_rooms_that_were_built_again_are_refused():
    generate(rooms(96), Path("questions"), SETTINGS)
    assert len(load_records("questions/stage1.jsonl", purpose="sft"))
    rebuilt = rooms(128)
    with pytest.raises(UserError, match="not the picture that this record was generated from"):
        load_records("questions/stage1.jsonl", purpose="sft")
    with pytest.raises(UserError, match=r"scenes \(content\) differs: room-0-00000, room-0-00001"):
        generate(rebuilt, Path("questions"), SETTINGS)


def test_a_second_generate_cannot_touch_the_files_of_the_first():
    second = [sys.executable, "-m", "mvstride", "generate", "rooms", "--out", "questions", "--overwrite"]
    errors = []

    def meanwhile(done, count):
        if done == 1:
            errors.append(subprocess.run(second, capture_output=True, text=True).stderr)

    summary = generate(rooms(96), Path("questions"), SETTINGS, progress=meanwhile)
    assert errors == ["error: another process is writing a dataset to questions\n"]
    assert len(Path("questions/stage1.jsonl").read_text().splitlines()) == summary.records.total() > 0
