"""Each part runs the product through its own commands, checks the result, and returns its figures."""

import json
import math
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial

import torch

from benchmarks.speed.suite import WORKLOADS
from benchmarks.speed.workloads import PRESETS, Data, with_spread_lengths
from mvstride.training.run.stopping import STOP
from tests.training.support import ROOT, launch_command, metrics

STEPS = 3


class Machine:
    """A scratch folder, and commands that end by the part's `deadline`."""

    def __init__(self, folder, preset):
        self.folder, self.preset_name, self.preset = folder, preset, PRESETS[preset]
        self.data, self.gpus, self.deadline = Data(folder), torch.cuda.device_count(), math.inf

    def run(self, *command, status=0, meanwhile=lambda: None):
        """Returns what it printed."""
        offline = {"HF_HUB_OFFLINE": "1", "MVSTRIDE_CACHE": str(self.folder / "cache")}
        with (self.folder / "output").open("w+") as output:
            process = subprocess.Popen(
                list(map(str, command)),
                cwd=ROOT,
                env=os.environ | offline,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            try:
                while process.poll() is None and time.monotonic() < self.deadline:
                    meanwhile()
                    time.sleep(0.2)
            finally:
                ended = process.poll() is not None
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            output.seek(0)
            printed = output.read()
        assert ended, f"out of time, after:\n{printed[-3000:]}"
        assert status is None or process.returncode == status, printed[-3000:]
        return printed

    def python(self, *arguments):
        return self.run(sys.executable, *arguments)

    def model(self):
        """With random weights, whose replies end at random. Another process makes it, and frees the GPU."""
        if not (folder := self.folder / "model").exists():
            script = "import sys; from benchmarks.speed.workloads import *; "
            script += "write_model(Path(sys.argv[1]), PRESETS[sys.argv[2]], 'cuda')"
            self.python("-c", script, self.folder / "weights", self.preset_name)
            with_spread_lengths(self.folder / "weights", folder, self.preset)
        return folder


def _self_check(printed):
    [line] = {line for line in printed.splitlines() if line.startswith("self-check passed")}
    return line


def stage(machine, number, script, shape):
    """The shipped recipe: in full on 8 GPUs, or else with LoRA. It is stopped, and resumed for one step.

    Its self-check holds the compiled layers and the graphs, in bf16 and at this size, to the stock model.
    """
    recipe = f"recipes/{'' if machine.gpus >= 8 else 'lora/'}stage{number}.yaml"
    batch = machine.gpus * (machine.preset.prompts if script == "grpo" else machine.preset.batch)
    folder, data = machine.folder / script, machine.data.write(shape, 2 * batch)
    command = [*launch_command(machine.gpus), f"train/{script}.py", recipe, "--model", machine.model()]
    command += ["--data", data, "--output_dir", folder, "--global_batch_size", batch, "--max_steps", 1000]
    if script == "grpo":
        command += ["--rewards", "benchmarks/speed/reward.py"]
        command += ["--max_completion_length", 6 * machine.preset.reply]

    def stop_soon():
        log = folder / "metrics.jsonl"
        if log.exists() and log.read_bytes().count(b"\n") == STEPS - 1:
            (folder / STOP).touch()

    printed = machine.run(*command, status=None, meanwhile=stop_soon)  # the launcher has its own status
    assert "as asked" in printed, printed[-3000:]
    before = metrics(folder)
    (folder / STOP).touch()
    assert f"resuming after step {len(before)}" in machine.run(*command, status=None)
    lines = metrics(folder)
    shutil.rmtree(folder)
    assert lines[:-1] == before
    assert all(math.isfinite(line["loss"]) and line["grad_norm"] > 0 for line in lines), lines
    assert all(line.get("sampler_gap", 0) < 0.1 for line in lines), lines
    return {"recipe": recipe, "self_check": _self_check(printed), "steps": lines}


def evaluation(machine):
    data, out = machine.data.write(Data.grouped, machine.preset.questions), machine.folder / "scores"
    printed = machine.python(
        "-m", "mvstride", "eval", machine.model(), data, "--out", out, "--max-new-tokens", 16
    )
    return {"self_check": _self_check(printed)}


def tests(machine, *paths):
    """In fp32, against the CPU or against each other."""
    printed = machine.python("-m", "pytest", "--gpu", "-m", "gpu", "-q", "--tb=short", *paths)
    return {"tests": printed.splitlines()[-1]}


def demo(machine):
    return {"output": machine.python("-m", "mvstride", "demo", "--out", machine.folder / "demo")[-3000:]}


def bench(machine, workload):
    printed = machine.python(
        "-m", "benchmarks.speed", workload, "--preset", machine.preset_name, "--rounds", 1
    )
    return json.loads(next(line for line in reversed(printed.splitlines()) if line.startswith('{"hardware"')))


PARTS = {
    "stage1": partial(stage, number=1, script="sft", shape=Data.paper_mix),
    "stage3": partial(stage, number=3, script="grpo", shape=Data.chains),
    "equality": lambda machine: tests(
        machine, "tests/models/test_gpu_path.py", "tests/inference/test_speculation.py"
    ),
    "recurrence": lambda machine: tests(machine, "tests/models/test_recurrence.py"),
    "resume": lambda machine: tests(machine, "tests/training/test_gpu_runs.py"),
    "planted_faults": lambda machine: tests(machine, "tests/inference/test_self_check.py"),
    "stage2": partial(stage, number=2, script="cold_start", shape=Data.chains),
    "evaluation": evaluation,
    **{
        f"bench_{workload}": partial(bench, workload=workload)
        for workload in WORKLOADS
        if workload != "grpo_chains"
    },
    "demo": demo,
}
