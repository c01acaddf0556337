import subprocess
import sys
from pathlib import Path

import pytest

from mvstride.errors import UserError
from mvstride.pipeline.file import load_plan
from mvstride.pipeline.plan import Plan
from mvstride.pipeline.steps import steps_of
from mvstride.settings import parse_overrides
from tests.pipeline.support import DEMO, ROOT, mvstride

PAPER = "recipes/pipeline.yaml"
QWEN = "Qwen/Qwen3-VL-8B-Instruct"
ABLATIONS = sorted(path.stem for path in ROOT.glob("recipes/ablations/*.yaml"))

pytestmark = pytest.mark.usefixtures("experiment")


def plan(path=PAPER, *overrides, **arguments):
    return load_plan(Path(path), parse_overrides(overrides), **arguments)


def starts(found):
    return {stage: found.model_at(found.start_of(stage)) for stage in found.stages}


@pytest.mark.parametrize(
    ("skip", "expected"),
    [
        ([], {"sft": QWEN, "cold_start": "RUN/sft/final", "grpo": "RUN/cold_start/final"}),
        (["sft"], {"cold_start": QWEN, "grpo": "RUN/cold_start/final"}),
        (["cold_start"], {"sft": QWEN, "grpo": "RUN/sft/final"}),
        (["sft", "cold_start"], {"grpo": QWEN}),
        (["grpo"], {"sft": QWEN, "cold_start": "RUN/sft/final"}),
    ],
)
def test_skipping_rewires_the_next_stage_in_a_run_of_its_own(skip, expected):
    found = plan(skip=skip)
    assert starts(found) == {stage: model.replace("RUN", str(found.run)) for stage, model in expected.items()}
    assert (found.run == Path("runs/pipeline")) == (not skip)
    assert found.baseline == (Path("runs/pipeline") if skip else None)


def test_a_skipped_first_stage_still_hands_on_its_budget_and_pipeline_wide_keys_apply():
    changes = "--stages.sft.max_image_tokens=99 --all_stages.lora.r=4 --all_stages.precision=fp32"
    found = plan(PAPER, *changes.split(), "--stages.grpo.precision=bf16", skip=["sft"])
    recipes = [training.recipe for training in found.stages.values()]
    assert [(r.max_image_tokens, r.lora.r, r.precision) for r in recipes] == [
        (99, 4, "fp32"),
        (99, 4, "bf16"),
    ]
    assert found.base_budget == 99


def test_the_filter_asks_the_stage_1_model_or_else_the_starting_one():
    assert steps_of(plan())["filter"].after == ("sft",)
    assert steps_of(plan())["grpo"].after == ("cold_start", "filter")
    assert steps_of(plan(skip=["sft"]))["filter"].point == "base"
    assert "filter" not in steps_of(plan(skip=["grpo"]))


@pytest.mark.parametrize(
    "words", ["--skip sft grpo", "--skip=sft,grpo", "--skip sft --model a/b --skip grpo"]
)
def test_several_stages_can_be_skipped_in_any_spelling(words):
    lines = mvstride("run", PAPER, *words.split(), "--dry-run").splitlines()
    assert lines[0] == "Run: runs/pipeline-no-sft-no-grpo"
    steps = ["prepare", "eval-base", "cold_start", "eval-cold_start", "report"]
    assert [line.split()[0] for line in lines[1:]] == steps


@pytest.mark.parametrize("base", [PAPER, DEMO])
def test_every_ablation_differs_from_its_base_and_from_the_others_at_both_sizes(base):
    plans = [plan(base), *(plan(f"recipes/ablations/{name}.yaml", f"--base={base}") for name in ABLATIONS)]
    work = [{step.work for step in steps_of(found).values() if step.action == "train"} for found in plans]
    assert len(set(map(frozenset, work))) == len(plans) == 14
    assert len({found.run for found in plans}) == 14
    assert work[1 + ABLATIONS.index("no-grpo")] < work[0]
    assert all(Plan.model_validate(found.model_dump(mode="json")) == found for found in plans)


def test_pooling_keeps_the_reasoning_instruction_for_the_chains_only():
    first, second, third = plan("recipes/ablations/pooled-sft.yaml").stages["sft"].sources
    assert first == {"path": "data/stage1.yaml"}
    assert second == {"path": "data/stage2.yaml", "system_prompt": plan().stages["grpo"].recipe.system_prompt}
    assert third == {"path": "data/stage3.yaml", "reply_with_solution": True}


def test_only_inputs_that_a_step_needs_are_made_each_after_its_own():
    assert list(plan(DEMO).inputs) == ["rooms", "generated", "tiny"]
    real = plan("recipes/ablations/real-only.yaml", f"--base={DEMO}")
    assert list(real.inputs) == ["rooms", "generated", "tiny", "other_rooms", "other_questions"]
    assert real.baseline == Path("runs/demo/pipeline")


def test_a_doubled_dollar_sign_is_text():
    found = plan(PAPER, "--stages.sft.system_prompt=$5 for $${x} in ${generated}")
    assert found.stages["sft"].recipe.system_prompt == "$5 for ${x} in data/generated"


def test_a_file_saved_on_windows_gives_the_same_plan():
    before = plan(DEMO)
    for path in Path("recipes").rglob("*.yaml"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert plan(DEMO) == before


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("--stagse={}", "did you mean 'stages'"),
        ("--learning_rate=1", "write all_stages.learning_rate"),
        ("--stages.sft.learning_rat=1", r"stages\.sft.*did you mean 'learning_rate'"),
        ("--stages.rl.recipe=x", "'sft', 'cold_start' or 'grpo'"),
        ("--stages.grpo.model=x", "sets model at its top level"),
        ("--stages.grpo.recipe=recipes/stage1.yaml", "not for train/grpo.py"),
        ("--stages.sft.select.cuont=1", "did you mean 'count'"),
        ("--stages.sft.data=[{path: a, weight: 2}]", "unknown key 'weight'"),
        ("--stages.sft.also_data_of=sft", "takes other stages"),
        ("--model=${smaler_model}", "did you mean 'smaller_model'"),
        ("--inputs.generated=${generated}/x", "made from itself"),
        ("--inputs.generated={make: cake}", "make must be one of"),
        ("--evaluate.benchmarks=mmsu", "mmsi"),
        (f"--base={PAPER}", "its own base"),
    ],
)
def test_a_slip_is_named_before_anything_runs(override, message):
    with pytest.raises(UserError, match=message):
        plan(PAPER, override)


@pytest.mark.parametrize("arguments", [{"skip": ["stage1"]}, {"name": "store"}, {"name": "../up"}])
def test_unknown_stages_and_names_outside_the_output_folder_are_refused(arguments):
    with pytest.raises(UserError, match=r"--skip|--name"):
        plan(**arguments)


def test_a_dry_run_needs_no_torch_data_or_slurm_and_writes_nothing():
    code = (
        "import sys; from mvstride.cli import app; "
        f"app(['run', '{PAPER}', '--slurm', '--dry-run'], standalone_mode=False); "
        "assert 'torch' not in sys.modules"
    )
    printed = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout
    assert "--dependency=afterok:COLD_START:FILTER,singleton --kill-on-invalid-dep=yes" in printed
    assert printed.count("#!/bin/bash") == 10
    assert not Path("runs").exists()


def test_all_stages_gives_each_stage_the_keys_that_it_has(experiment):
    path, shared = Path("recipes/pipeline.yaml"), {"beta": 0.5, "max_text_tokens": 9, "seed": 3}
    stages = load_plan(path, {"all_stages": shared}).stages
    assert stages["sft"].recipe.model_dump(include=set(shared)) == {"max_text_tokens": 9, "seed": 3}
    assert stages["grpo"].recipe.model_dump(include=set(shared)) == {"beta": 0.5, "seed": 3}
    with pytest.raises(UserError, match="did you mean 'seed'"):
        load_plan(path, {"all_stages": {"sead": 1}})
    with pytest.raises(UserError, match=r"stages\.sft: .*beta is a key of grpo"):
        load_plan(path, {"stages": {"sft": {"beta": 0.5}}})


def test_a_plan_with_an_extensions_parts_reads_back_as_it_was_stored(experiment):
    plan = load_plan(Path("recipes/geoug/demo.yaml"))
    stored = plan.model_dump(mode="json")
    assert stored["traces"]["data"] and stored["stages"]["grpo"]["recipe"]["gate"]["cost"]
    assert Plan.model_validate(stored).model_dump(mode="json") == stored
    assert "on_engine_change" not in plan.outcome()["traces"]
