"""Each file and each setting of a pipeline is changed in turn, in a way that a seed draws.

The real steps run, up to the moment at which they would train or ask a model.
"""

import json
import os
import random
import shutil
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, get_args, get_origin

import PIL.Image
import pytest
import yaml
from pydantic import BaseModel

from mvstride.errors import UserError
from mvstride.geoug.pipeline.inputs import GeoUGData
from mvstride.inference.backends import LocalBackend
from mvstride.pipeline.file import PipelineFile, load_plan
from mvstride.pipeline.inputs import kinds as inputs
from mvstride.pipeline.inputs.making import make
from mvstride.pipeline.plan import Benchmarks, Filter
from mvstride.pipeline.runner import perform
from mvstride.pipeline.steps import steps_of
from mvstride.scenes.rooms.furnished import path_tracer
from mvstride.settings import merge
from mvstride.training.recipe import recipe_class, stages_with
from tests.provenance.support import RUN, write, write_questions
from tests.scenes.furnished.models import write_library

SEED = int(os.environ.get("MVSTRIDE_SEED", 0))
STEPS = ("eval-base", "sft", "cold_start", "grpo", "eval-grpo")
# The steps that read a file, by the start of its path. What follows a redone stage reads its new model.
READERS = {
    "model/": {"eval-base", "sft"},
    "sft/": {"sft"},
    "validation/": {"sft"},
    "train/sft.py": {"sft"},
    "recipes/sft.yaml": {"sft"},
    "recipes/common.yaml": {"sft", "cold_start", "grpo"},
    "runs/pipeline/sft/final/": {"cold_start"},
    "cold_start/": {"cold_start"},
    "train/cold_start.py": {"cold_start"},
    "recipes/cold_start.yaml": {"cold_start"},
    "runs/pipeline/cold_start/final/": {"grpo"},
    "grpo/": {"grpo"},
    "train/grpo.py": {"grpo"},
    "recipes/grpo.yaml": {"grpo"},
    "rewards/": {"grpo"},
    "scoring/": {"grpo"},
    "runs/pipeline/grpo/final/": {"eval-grpo"},
    "bench/": {"eval-base", "eval-grpo"},
}
SPEED_AND_LOGGING = {
    *("deepspeed", "row_tokens", "gradient_checkpointing", "gradient_reduction", "attn_implementation"),
    *("torch_compile", "cache_gib", "dataloader_num_workers", "vllm_gpu_memory_utilization", "self_check"),
    "speculative_decoding",
    *("logging_steps", "eval_steps", "eval_text_tokens", "report_to"),
    *("save_steps", "save_minutes", "save_total_limit", "image_cache_gib"),
    *("metric_for_best_model", "greater_is_better"),
}
# With sound data and unchanged code, these have nothing to decide.
IDLE = {"skip_bad_records", "allow_urls", "on_engine_change", "resume_with_new_code"}
NEED_VALIDATION = {"eval_text_tokens", "metric_for_best_model", "greater_is_better", "load_best_model_at_end"}
VALUES = {
    **{"group_size": 2, "mode": "reasoning"},
    **{"objective": "other/objective.py", "advantage_estimator": "rloo", "loss_type": "dapo"},
    **{"data": "other/rows.jsonl", "eval_data": "other/rows.jsonl", "image_root": "other"},
    **{"rewards": ["other/reward.py"], "reward_weights": [2], "freeze": ["vision"], "lora": {"r": 2}},
    **{"generation": {}, "gate": {"forced": 1}, "deepspeed": "zero3", "report_to": ["wandb"]},
    **{"benchmarks": ["records=other/rows.jsonl"], "views": ["none"], "limit": 2, "precision": "bf16"},
    **{"instruction": "Be brief.", "metric_for_best_model": "loss"},
}


class RedoneError(Exception):
    pass


@pytest.fixture
def outcome(experiment, monkeypatch):
    """What a step does under some overrides: "reused", "redone" or "refused"."""

    def redo(*_, **__):
        raise RedoneError

    monkeypatch.setattr("mvstride.training.trainer.run_job", redo)
    monkeypatch.setattr(LocalBackend, "respond", redo)
    links = shutil.copytree(RUN, Path("runs/links"), symlinks=True)

    def outcome(step, overrides=None):
        plan = load_plan(Path("pipeline.yaml"), overrides)
        try:
            perform(plan, steps_of(plan)[step])
        except (RedoneError, UserError) as error:
            return "refused" if isinstance(error, UserError) else "redone"
        finally:
            shutil.rmtree(RUN)
            shutil.copytree(links, RUN, symlinks=True)
        return "reused"

    return outcome


@pytest.fixture
def other_files(experiment):
    write_questions("other", 9)
    write("other/objective.py", "def objective(*parts): ...\n")
    write("other/reward.py", "def reward(completions, **_): return [0] * len(completions)\n")


def change_file(path, draw):
    """The least change of its kind."""
    content = path.read_bytes()
    if path.suffix == ".png":
        with PIL.Image.open(path) as picture:
            at = draw.randrange(picture.width), draw.randrange(picture.height)
            picture.putpixel(at, tuple(level ^ 1 for level in picture.getpixel(at)))
            picture.save(path)
    elif path.suffix == ".safetensors":
        at = draw.randrange(8 + int.from_bytes(content[:8], "little"), len(content))
        path.write_bytes(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :])
    elif path.suffix == ".jsonl":
        rows = [json.loads(line) for line in content.splitlines()]
        for row in rows:
            row["messages"][0]["content"] = row["messages"][0]["content"].replace("is", "was")
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    elif path.suffix == ".yaml":
        key = {"mixture": "sources", "mvstride": "max_video_frames"}.get(path.stem, "weight_decay")
        value = [{"path": "rows.jsonl", "count": 2}] if key == "sources" else draw.randint(2, 9)
        write(path, yaml.safe_load(content) | {key: value})
    else:
        path.write_bytes(content + {".py": b"\nCHANGED = 1\n", ".json": b" ", ".jinja": b"{##}"}[path.suffix])


@contextmanager
def changed(path, draw):
    """The file keeps its time of modification, as under `cp -p`."""
    content, status = path.read_bytes(), path.stat()
    change_file(path, draw)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    yield
    path.write_bytes(content)


def test_a_changed_file_redoes_each_step_that_reads_it_and_no_other(outcome):
    draw = random.Random(SEED)
    files = [path for path in Path().rglob("*") if path.is_file() and path.parts[0] != "runs"]
    files = [path for path in files if "__pycache__" not in path.parts and path.name != "pipeline.yaml"]
    files = sorted([*files, *RUN.glob("*/final/*")])
    assert len(files) > 50
    for path in files:
        [readers] = [steps for start, steps in READERS.items() if str(path).startswith(start)]
        bystander = draw.choice(sorted(set(STEPS) - readers))
        with changed(path, draw):
            found = {step: outcome(step) for step in (*readers, bystander)}
        assert found == dict.fromkeys(readers, "redone") | {bystander: "reused"}, path
    assert {outcome(step) for step in STEPS} == {"reused"}


def _options(annotation):
    """The plain types and the literal values that an annotation allows."""
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    parts = [option for part in get_args(annotation) for option in _options(part)]
    return parts or [annotation]


def other_values(schema, key, current, draw):
    """Values for `key` besides `current`, not all of them valid."""
    options = _options(schema.model_fields[key].annotation)
    words = [option for option in options if isinstance(option, str)]
    values = [VALUES[key]] if key in VALUES else draw.sample(words, len(words))
    values = [[word] for word in words] if isinstance(current, list) and key not in VALUES else values
    number = current if isinstance(current, int | float) else 0
    values += [True, False] if bool in options else []
    values += [number + draw.randint(1, 3), number - 1] if int in options else []
    values += [number * draw.uniform(0.5, 0.9), number + draw.uniform(0.1, 0.5)] if float in options else []
    values += [f"{current or ''}Be brief."] if str in options else []
    return [value for value in values if value != current]


def nested(dotted, value):
    for name in reversed(dotted.split(".")):
        value = {name: value}
    return value


def first_valid(candidates, check):
    for candidate in candidates:
        try:
            check(candidate)
        except UserError:
            continue
        return candidate
    raise AssertionError(f"none is valid: {candidates}")


def overriding(section, schema, key, current, draw, base=None):
    values = other_values(schema, key, current, draw)
    candidates = [merge(base or {}, nested(f"{section}.{key}", value)) for value in values]
    return first_valid(candidates, lambda overrides: load_plan(Path("pipeline.yaml"), overrides))


def test_a_changed_recipe_key_redoes_its_stage_unless_it_is_for_speed_or_logging(outcome, other_files):
    draw, plan, found = random.Random(SEED), load_plan(Path("pipeline.yaml")), {}
    keys = {key for stage in plan.stages for key in recipe_class(stage).model_fields}
    for key in sorted(keys - {"stage", "model", "output_dir"}):
        stage = "sft" if key in NEED_VALIDATION else draw.choice(stages_with(key))
        current = getattr(plan.stages[stage].recipe, key)
        needs = {"load_in_4bit": "lora", "greater_is_better": "metric_for_best_model"}.get(key)
        base = nested(f"stages.{stage}.{needs}", VALUES[needs]) if needs else None
        overrides = overriding(f"stages.{stage}", recipe_class(stage), key, current, draw, base)
        found[key] = outcome(stage, overrides)
    assert {key for key in found if found[key] == "reused"} == SPEED_AND_LOGGING | IDLE
    # Refusals are of what this experiment cannot do: it has no vLLM, no generation records and no depth.
    assert {key for key in found if found[key] == "refused"} <= {
        "use_vllm",
        "generation",
        "gate",
        "image_root",
    }


def test_a_changed_setting_of_evaluation_asks_anew(outcome, other_files):
    draw, settings = random.Random(SEED), load_plan(Path("pipeline.yaml")).evaluate
    # `after` chooses steps, and the rest concern marks, gates and videos, which these questions lack.
    idle = {"after", "on_engine_change", "marks", "depth", "controls", "max_video_frames", "max_video_tokens"}
    for key in sorted(Benchmarks.model_fields.keys() - idle):
        current = getattr(settings, key)
        overrides = overriding("evaluate", Benchmarks, key, current, draw)
        assert outcome("eval-base", overrides) == "redone", overrides
        assert outcome("cold_start", overrides) in ("reused", "refused" * (key == "benchmarks")), overrides


def test_a_changed_setting_of_the_filter_asks_anew(outcome, other_files, monkeypatch):
    from mvstride.endpoint import Completion

    def respond(self, records, **_):
        return ((index, [Completion(letter, True) for letter in "AB"]) for index in range(len(records)))

    draw, base = random.Random(SEED), {"filter": {"samples": 2}}
    with monkeypatch.context() as patch:
        patch.setattr(LocalBackend, "respond", respond)
        outcome("filter", base)
    settings = load_plan(Path("pipeline.yaml"), base).filter
    assert outcome("filter", base) == "reused"
    for key in sorted(Filter.model_fields.keys() - {"on_engine_change"}):
        overrides = overriding("filter", Filter, key, getattr(settings, key), draw, base)
        assert outcome("filter", overrides) == "redone", overrides


def test_the_pipelines_own_keys(outcome, other_files, model_folder):
    changes = {
        "model": ("sft", str(model_folder("qwen2_5_vl")), "redone"),
        "output_dir": ("sft", "elsewhere", "redone"),
        "skip": ("grpo", ["cold_start"], "redone"),
        "all_stages": ("grpo", {"seed": 1}, "redone"),
        "stages": ("sft", {"sft": {"select": {"count": 3}}}, "redone"),
        "seeds": ("sft", [1, 0], "redone"),
        "processes": ("sft", 2, "reused"),
        "cluster": ("sft", "another.sh", "reused"),
        "on_leak": ("sft", "drop", "reused"),
        "on_engine_change": ("sft", "redo", "reused"),
    }
    assert PipelineFile.model_fields.keys() - changes.keys() == {"inputs", "evaluate", "filter", "traces"}
    for key, (step, value, expected) in changes.items():
        assert outcome(step, {key: value}) == expected, key


def leaves(settings, prefix=""):
    for key in type(settings).model_fields:
        value = getattr(settings, key)
        if isinstance(value, BaseModel):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, type(settings), key, value


def test_a_changed_setting_or_file_of_an_input_makes_it_anew(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rooms = {"make": "rooms", "count": 1, "width": 32, "height": 32, "views": 8, "draft": True}
    rooms["figure"] = True  # which turned_head needs
    scenes = make("rooms", inputs.read_input(rooms, "rooms"), Path("store"))
    write_questions("texts", 0)
    wanted = [rooms, {"make": "tiny_model", "texts": ["texts/rows.jsonl"]}]
    wanted += [{"make": kind, "scenes": [str(scenes)]} for kind in ("questions", "geoug")]
    for kind in (inputs.Rooms, inputs.Questions, GeoUGData, inputs.TinyModel):
        monkeypatch.setattr(kind, "write", lambda self, folder: folder.mkdir(exist_ok=True))

    def folder(values):
        return make("input", inputs.read_input(values, "input"), Path("store"))

    draw, tried = random.Random(SEED), 0
    for values in wanted:
        first = folder(values)
        for dotted, schema, key, current in leaves(inputs.read_input(values, "input")):
            if key in ("path_tracer", "samples") and values is rooms:
                continue  # they need assets, and are tried below
            if type(current) in (int, float, bool):
                candidates = [
                    merge(values, nested(dotted, v)) for v in other_values(schema, key, current, draw)
                ]
                assert folder(first_valid(candidates, lambda v: inputs.read_input(v, ""))) != first, dotted
                tried += 1
        files = [Path(path) for path in values.get("texts", ())]
        files += (
            sorted(scenes.glob("*/view-*")) + list(scenes.glob("*/scene.json")) if "scenes" in values else []
        )
        for path in files:
            with changed(path, draw):
                assert folder(values) != first, path
        assert folder(values) == first
    assert tried > 30
    furnished = rooms | {"assets": str(write_library(tmp_path / "assets")), "draft": False}
    monkeypatch.setattr(path_tracer, "mitsuba", lambda: None)
    renderers = ({}, {"path_tracer": True}, {"path_tracer": True, "samples": 4})
    assert len({folder(furnished | renderer) for renderer in renderers}) == 3
