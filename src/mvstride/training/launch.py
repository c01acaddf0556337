"""How the scripts in train/ start: from a command line, or inside a step of a pipeline."""

import re
import sys
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from mvstride.errors import UserError, plain_errors
from mvstride.machine import set_up_process
from mvstride.provenance.user_code import load_hook, run_script
from mvstride.settings import parse_overrides
from mvstride.training.config import Stage
from mvstride.training.recipe import read_recipe, recipe_class
from mvstride.training.run.stopping import STOPPED

BuildJob = Callable[[Any], Any] | None
"""From a recipe to its `TrainingJob`. Naming that class here would load torch."""

_caller: ContextVar[Callable[[Stage, BuildJob], None] | None] = ContextVar("caller", default=None)


def main(stage: Stage, build_job: BuildJob = None) -> None:
    """Train the recipe that the command line names, or the pipeline that runs the script, and exit.

    Args:
        stage: "sft", "cold_start" or "grpo". A recipe of the wrong kind is refused.
        build_job: The script's wiring, a function from the recipe to the result of `make_job`. By default,
            the recipe alone decides the model, data, rewards and objective.
    """
    if caller := _caller.get():
        caller(stage, build_job)
        sys.exit(0)
    usage = f"usage: accelerate launch train/{stage}.py RECIPE [--key value ...]"
    if {"-h", "--help"} & set(sys.argv[1:2]):
        print(usage)
        return
    set_up_process()
    with plain_errors():
        if len(sys.argv) < 2 or sys.argv[1].startswith("--"):
            raise UserError(usage)
        recipe = read_recipe(Path(sys.argv[1]), parse_overrides(sys.argv[2:]), stage)

        from mvstride.inference.ranks import Ranks  # torch loads only once the recipe is known to be valid
        from mvstride.training.trainer import train

        ranks = Ranks()
        ranks.exit(0 if train(recipe, ranks, build_job=build_job) else STOPPED)


def run_with_script(script: Path, stage: Stage, work: Callable[[BuildJob], None]) -> None:
    """Run `script` in this process. When it calls `main`, `work` gets its `build_job` and does the rest."""
    called: list[Stage] = []

    def caller(own_stage: Stage, build_job: BuildJob) -> None:
        if recipe_class(own_stage) is not recipe_class(stage):
            raise UserError(f'{script} calls main("{own_stage}"), so it cannot train {stage}')
        called.append(own_stage)
        work(build_job)

    token = _caller.set(caller)
    try:
        run_script(script)
    finally:
        _caller.reset(token)
    if not called:
        raise UserError(f'{script} ended without calling main("{stage}", build_job), so nothing was trained')


def wiring_of(script: Path) -> BuildJob:
    """The script's `build_job`, for checking a stage without starting it. None if it defines none."""
    if not re.search(rb"(?m)^def build_job\b", script.read_bytes()):
        return None
    return load_hook(script, "build_job", key="script")
