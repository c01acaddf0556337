"""Runs a plan on this machine, step by step."""

import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

from mvstride.errors import UserError
from mvstride.inference.ranks import Ranks
from mvstride.pipeline import inference_steps, results, stages
from mvstride.pipeline.experiment import is_edited
from mvstride.pipeline.folder import begin, refuse_if_replaced
from mvstride.pipeline.plan import Plan
from mvstride.pipeline.steps import PipelineStep, steps_of
from mvstride.pipeline.store import in_use, waiting_for
from mvstride.terminal import printable


def perform(plan: Plan, step: PipelineStep) -> None:
    """This process's part of a step."""
    plan = plan.for_seed(step.seed)
    if step.action == "prepare":
        stages.prepare(plan)
    elif step.action == "evaluate":
        inference_steps.evaluate_model(plan, step.point)
    elif step.action == "data":
        data_step = plan.data_steps[step.plain_name]
        data_step.run(plan, step.point, plan.data_files(data_step.stage)[step.plain_name])
    elif step.action == "filter":
        inference_steps.filter_questions(plan, step.point)
    elif step.action == "train" and step.point != "base":
        stages.train(plan, step.point)
    else:
        results.report(plan)


def step_arguments(stored: Path, step: PipelineStep) -> list[str]:
    """What Python is given, on each rank, to perform a step."""
    return ["-m", "mvstride.pipeline", str(stored.absolute()), step.name]


def _launcher(plan: Plan, step: PipelineStep) -> list[str] | None:
    """The command that starts the step's processes, or None if this process does the step itself.

    A step on a GPU gets a new process, so that it finds the memory free. So does one that loads an edited
    script, since whatever the script patches in mvstride would otherwise reach the later steps.
    """
    if not step.uses_model:
        return [sys.executable] if step.action == "prepare" and any(map(is_edited, plan.stages)) else None

    import torch

    gpus = torch.cuda.device_count()
    processes = plan.processes or max(gpus, 1)
    if processes > gpus > 0:
        raise UserError(f"processes is {processes}, but this machine has {gpus} GPUs")
    if processes == 1:
        return [sys.executable] if gpus or (step.action == "train" and is_edited(step.point)) else None
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = [f"--nproc-per-node={processes}", "--master-addr=127.0.0.1", f"--master-port={port}"]
    return [sys.executable, "-m", "torch.distributed.run", *options]


def _launch(command: list[str], step: PipelineStep) -> None:
    with subprocess.Popen(command) as child:
        previous = signal.signal(signal.SIGTERM, lambda *_: child.terminate())
        try:
            status = child.wait()
        finally:
            signal.signal(signal.SIGTERM, previous)
    if status:
        raise UserError(f"{step.name} did not finish, for the reason above; the same command resumes it")


def describe(plan: Plan) -> str:
    steps = steps_of(plan)
    width = max(16, *map(len, steps))
    lines = [f"{step.name:{width}} {step.description}" for step in steps.values()]
    return "\n".join(map(printable, [f"Run: {plan.run}", *lines]))


def run_here(plan: Plan) -> None:
    if Ranks.of_this_process().count > 1:
        raise UserError("`mvstride run` starts its own ranks: run it once, without accelerate or srun")
    with in_use(plan.store):
        _run_steps(plan, begin(plan))


def _run_steps(plan: Plan, stored: Path) -> None:
    steps = steps_of(plan).values()
    for number, step in enumerate(steps, 1):
        print(printable(f"[{number}/{len(steps)}] {step.name}: {step.description}"), flush=True)
        began = time.monotonic()
        with waiting_for(plan.store, step.work):
            refuse_if_replaced(plan, stored)
            if launcher := _launcher(plan, step):
                _launch([*launcher, *step_arguments(stored, step)], step)
            else:
                perform(plan, step)
        if step.action != "report":
            print(f"{step.name} took {time.monotonic() - began:,.0f} s\n", flush=True)
        if step.action == "evaluate":
            results.print_accuracy(plan.for_seed(step.seed), step.point)
