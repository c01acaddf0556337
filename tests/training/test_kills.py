"""Runs that are killed with SIGKILL, again and again, end with the weights of an unbroken run.

MVSTRIDE_KILLS sets the number of kills of each run; every second one aims at the writing of a checkpoint.
"""

import contextlib
import os
import random
import subprocess
import time

import psutil
import pytest
import torch

from mvstride.settings import write_yaml
from mvstride.training.run.folder import RunFolder
from tests.training.support import ON_CPU, ROOT, grpo_settings, launch_command, metrics, recipe, weights

KILLS = int(os.environ.get("MVSTRIDE_KILLS", "2"))
STEPS = 5 * KILLS + 4


def logged(folder):
    path = folder / "metrics.jsonl"
    return path.read_bytes().count(b"\n") if path.exists() else 0


def kill_when(command, condition, delay):
    """Kill the launcher, the ranks and their workers, `delay` seconds after the condition holds."""
    launcher = psutil.Popen(command, env=os.environ | ON_CPU)
    processes, deadline = [], time.monotonic() + 600
    try:
        for waiting_for in condition:
            processes = launcher.children(recursive=True)  # listed beforehand, since listing takes a while
            while not waiting_for():
                assert launcher.poll() is None, "the run ended before it could be killed"
                assert time.monotonic() < deadline
                time.sleep(0.001)
        time.sleep(delay)
    finally:
        for process in [*reversed(processes), *launcher.children(recursive=True), launcher]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        launcher.wait()
        psutil.wait_procs(processes, timeout=2)


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("stage", ["sft", "grpo"])
def test_a_killed_run_ends_with_the_same_bits(model_folder, data, tmp_path, stage, ranks):
    settings = {"max_steps": STEPS, "save_steps": 2, "dataloader_num_workers": 1}
    if stage == "grpo":
        settings |= grpo_settings(tmp_path) | {"deepspeed": "zero3", "global_batch_size": 3}
    write_yaml(tmp_path / "recipe.yaml", recipe(model_folder(), data, "unset", **settings).model_dump())
    unbroken, killed = tmp_path / "unbroken", tmp_path / "killed"

    def command(folder):
        return [
            *launch_command(ranks),
            ROOT / f"train/{stage}.py",
            tmp_path / "recipe.yaml",
            "--output_dir",
            folder,
        ]

    draw, half_written = random.Random(f"{stage}{ranks}"), 0
    for kill in range(KILLS):
        step = logged(killed) + draw.randint(2, 3)
        reached = [lambda step=step: logged(killed) >= step - 1, lambda step=step: logged(killed) >= step]
        if kill % 2:
            kill_when(command(killed), reached, draw.uniform(0, 0.03))
        else:
            writing = [*reached, lambda: any(killed.glob(".checkpoint-*.partial/*"))]
            kill_when(command(killed), writing, 0)
        half_written += any(killed.glob(".checkpoint-*.partial"))
        assert not (killed / "final").exists()
    assert half_written, "no kill fell within a checkpoint"
    assert RunFolder(killed).saved_steps(), "the last launch would not be a resume"

    for folder in (killed, unbroken):
        subprocess.run(command(folder), env=os.environ | ON_CPU, check=True, timeout=600)
    torch.testing.assert_close(weights(killed / "final"), weights(unbroken / "final"), rtol=0, atol=0)
    assert [(line["step"], line["loss"]) for line in metrics(killed)] == [
        (step, line["loss"]) for step, line in enumerate(metrics(unbroken), 1)
    ]
    assert not list(killed.glob(".*.partial"))
