"""Whole runs through the CUDA branches, on a GPU or on the stand-in with exact values."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from mvstride.errors import UserError
from mvstride.models import compiling
from tests.support import assert_same_tensors
from tests.training.support import (
    grpo_settings,
    launch_command,
    metrics,
    recipe,
    run,
    stopped,
    update,
    write_lines,
)

pytestmark = pytest.mark.gpu
ENGINES = {
    "zero1": {"deepspeed": "zero1"},
    "zero2": {"deepspeed": "zero2", "gradient_reduction": "per_step"},
    "zero2_per_row": {"deepspeed": "zero2", "gradient_reduction": "per_row"},
    "zero3": {"deepspeed": "zero3"},
}


def run_under_zero(jobs, folder):
    script = [Path(__file__).with_name("rank_script.py"), write_lines(folder / "jobs.json", [jobs])]
    launcher = launch_command(torch.cuda.device_count(), deepspeed=True)
    subprocess.run([*([sys.executable] if "STANDIN_SM" in os.environ else launcher), *script], check=True)


def test_passing_the_recompile_limit_is_an_error(model_folder, data, tmp_path, monkeypatch):
    """In GRPO a layer needs two graphs: one to sample, and one to train."""
    torch._dynamo.reset()
    monkeypatch.setattr(compiling, "RECOMPILE_LIMIT", 1)
    with pytest.raises(UserError, match="keep being compiled again; set torch_compile: false"):
        run(model_folder(), data, tmp_path / "run", self_check=False, **grpo_settings(tmp_path))


@pytest.mark.parametrize("kind", ["sft in bf16", "grpo", "grpo with lora"])
def test_a_resumed_step_has_the_same_loss_to_the_bit(model_folder, data, tmp_path, kind):
    """A backward pass on a GPU may add in another order each time, so the update is only near the same."""
    settings = {"max_steps": 2, "save_steps": 1, "row_tokens": 512, "self_check": False} | {
        "sft in bf16": {"precision": "bf16"},
        "grpo": grpo_settings(tmp_path),
        "grpo with lora": grpo_settings(tmp_path) | {"lora": {"r": 2}},
    }[kind]
    unbroken = run(model_folder(), data, tmp_path / "unbroken", **settings)
    shutil.copytree(unbroken, tmp_path / "resumed", ignore=shutil.ignore_patterns("final", "checkpoint-2"))
    resumed = run(model_folder(), data, tmp_path / "resumed", **settings)
    assert [line["loss"] for line in metrics(resumed)] == [line["loss"] for line in metrics(unbroken)]
    assert_same_tensors(update(resumed, model_folder()), update(unbroken, model_folder()), 5e-2)
    assert all(line.get("sampler_gap", 0) < 1e-3 and line["grad_norm"] > 0 for line in metrics(resumed))


def test_zero_makes_the_plain_engines_update_across_a_resume(model_folder, data, tmp_path):
    """On all the GPUs that there are. The stand-in has no NCCL, so there it is one rank of a fake group."""
    common = {"optim": "sgd", "learning_rate": 0.1, "global_batch_size": 8, "row_tokens": 130}
    cases = {"sft": common, "grpo": common | grpo_settings(tmp_path) | {"global_batch_size": 2}}
    pairs = [*(("sft", engine) for engine in ENGINES), ("grpo", "zero2"), ("grpo", "zero3")]
    jobs = []
    for case, engine in pairs:
        job = recipe(model_folder(), data, tmp_path / f"{case}-{engine}", **cases[case], **ENGINES[engine])
        jobs += [job.model_dump() | {"stop": True, "self_check": False}, job.model_dump()]
    run_under_zero(jobs, tmp_path)
    plain = {case: run(model_folder(), data, tmp_path / case, **settings) for case, settings in cases.items()}
    for case, engine in pairs:
        assert (tmp_path / f"{case}-{engine}/checkpoint-1/zero").is_dir()
        ours = update(tmp_path / f"{case}-{engine}", model_folder())
        assert_same_tensors(ours, update(plain[case], model_folder()), 2e-3)


def test_a_run_moves_from_one_process_to_zero_and_back(model_folder, data, tmp_path):
    settings = {
        "max_steps": 3,
        "attn_implementation": "sdpa",
        "self_check": False,
        "resume_with_new_code": True,
    }
    stages, start = ("zero2", "zero3"), model_folder()
    folders = [stopped(start, data, tmp_path / stage, **settings) for stage in stages]
    jobs = [recipe(start, data, folder, deepspeed=folder.name, **settings).model_dump() for folder in folders]
    run_under_zero([job | {"stop": True} for job in jobs], tmp_path)
    expected = update(run(start, data, tmp_path / "unbroken", **settings), start)
    for folder in folders:
        assert (folder / "checkpoint-2/zero").is_dir()
        assert_same_tensors(update(run(start, data, folder, **settings), start), expected, 2e-2)
