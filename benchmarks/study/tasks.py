"""The runs' steps as tasks for the scheduler. An input that several runs need is one task."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from benchmarks.study.plans import Trial
from benchmarks.study.scheduler import Task
from mvstride.inference.journal import write_json
from mvstride.machine import set_up_process
from mvstride.pipeline.folder import TRAINING
from mvstride.pipeline.inference_steps import evaluate_model
from mvstride.pipeline.inputs.making import make
from mvstride.pipeline.plan import Plan
from mvstride.pipeline.stages import train
from mvstride.pipeline.store import link
from mvstride.provenance import digest
from mvstride.training.config import Stage
from mvstride.training.recipe import load_recipe

SHARING = "sharing.json"
SAMPLED_STEPS = 20


def set_up_worker() -> None:
    """Evaluation takes its GPU settings from the environment. With SDPA, nothing is compiled."""
    for name, value in {"ATTN_IMPLEMENTATION": "sdpa", "SELF_CHECK": "false"}.items():
        os.environ.setdefault(f"MVSTRIDE_{name}", value)
    set_up_process()

    from benchmarks.study.speedups import speed_up

    speed_up()


def _make(plan: Plan, name: str, runs: Sequence[Path]) -> None:
    folder = make(name, plan.inputs[name], plan.store, plan.on_engine_change, plan.run / "inputs" / name)
    for run in runs:
        link(run / "inputs" / name, folder)


def _train(plan: Plan, stage: Stage) -> None:
    """Held-out rooms have seeds of their own, so the pipeline's search for leaked pictures is left out."""
    train(plan.model_copy(update={"evaluate": None}), stage)


def _measure_sharing(plan: Plan) -> None:
    """An image passes through the decoder once for each distinct series of images that it ends."""
    from mvstride.training.job import prepare

    job = prepare(load_recipe(plan.run / "sft" / TRAINING / "recipe.yaml"))
    records, company, prefixes = 0, 0, 0
    for step in range(1, min(job.steps, SAMPLED_STEPS) + 1):
        shown = [[item.digest for item in row.media] for row in job.records.take(job.order.records(step))]
        records += len(shown)
        company += sum(size**2 for size in Counter(images[0] for images in shown).values())
        prefixes += len({tuple(images[: end + 1]) for images in shown for end in range(len(images))})
    sizes = {"batch": job.order.batch_size, "group_size": job.order.group_size}
    write_json(plan.run / SHARING, sizes | {"group": company / records, "images": prefixes / records})


def _inputs_in(text: str, plan: Plan, known: dict[str, str]) -> tuple[str, ...]:
    names = re.findall(re.escape(f"{plan.run / 'inputs'}/") + r"(\w+)", text)
    return tuple(known[name] for name in dict.fromkeys(names))


def task_name(variant: str, seed: int, step: str) -> str:
    return f"{variant}-{seed}-{step}"


def tasks_of(trials: Iterable[Trial]) -> list[Task]:
    """In the order of the runs, so that a study which is cut short has whole results of the first ones."""
    tasks: list[Task] = []
    users: dict[str, list[Path]] = defaultdict(list)
    for trial in trials:
        plan, known = trial.plan, dict[str, str]()
        for name, wanted in plan.inputs.items():
            after = _inputs_in(text := wanted.model_dump_json(), plan, known)
            known[name] = key = f"{name}-{digest([text.replace(str(plan.run), ''), after])[:6]}"
            if not users[key]:
                tasks.append(Task(key, partial(_make, plan, name, users[key]), after))
            users[key].append(plan.run)
        named = partial(task_name, trial.variant, trial.seed)
        made_by = {"base": _inputs_in(plan.model, plan, known)}
        if trial.starts_from:
            made_by["base"] = (task_name(trial.starts_from[0], trial.seed, trial.starts_from[1]),)
        assert plan.evaluate
        questions = _inputs_in(plan.evaluate.model_dump_json(), plan, known)
        for point in plan.points:
            if point != "base":
                data = _inputs_in(plan.stages[point].model_dump_json(), plan, known)
                after = *made_by[plan.start_of(point)], *data
                tasks.append(Task(named(point), partial(_train, plan, point), after))
                made_by[point] = (named(point),)
            if point in plan.evaluate.after:
                work = partial(evaluate_model, plan, point)
                tasks.append(Task(named(f"eval-{point}"), work, (*made_by[point], *questions)))
        if "sft" in plan.stages and not trial.seed:
            tasks.append(Task(named("sharing"), partial(_measure_sharing, plan), made_by["sft"]))
    return tasks
