"""The training loop of all three stages."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

import torch

from mvstride.errors import UserError
from mvstride.models.location import locate
from mvstride.training.checkpoints import resume, save_checkpoint
from mvstride.training.engine import Engine, NotFiniteError
from mvstride.training.export import export
from mvstride.training.folder import RunFolder
from mvstride.training.grpo import Grpo
from mvstride.training.job import Job, prepare
from mvstride.training.log import Log
from mvstride.training.optimizers import schedule
from mvstride.training.plugins import Objective
from mvstride.training.ranks import Ranks
from mvstride.training.recipe import Recipe
from mvstride.training.setup import set_up
from mvstride.training.sft import Supervised
from mvstride.training.stopping import STOP, stop_requests


def train(recipe: Recipe, ranks: Ranks | None = None) -> bool:
    """Run a stage, from its newest checkpoint if it has one. False means that it was asked to stop."""
    ranks = ranks or Ranks()
    folder = RunFolder(recipe.output_dir)
    job, start = prepare(folder.continuing(recipe)), locate(recipe.model)
    with closing(folder), stop_requests(folder.path) as asked_to_stop, _naming_the_setting_to_lower(recipe):
        ranks.on_main(lambda: folder.claim(job.recipe.model_dump(mode="json"), job.identity(start)))
        if ranks.on_main(folder.final.exists):
            ranks.say(f"{folder.final} is already finished")
            return True
        for caution in job.cautions():
            ranks.say(caution)
        engine, reference = set_up(job, start, ranks)
        steps = range(resume(folder, engine) + 1, job.steps + 1)
        with closing(Log(job, folder.path, steps, writes=ranks.is_main)) as log:
            objective = job.plugin.objective(job, engine, steps, reference, log) or (
                Grpo(job, engine, steps, reference, log)
                if recipe.stage == "grpo"
                else Supervised(job, engine, steps)
            )
            rate = schedule(recipe, job.steps)
            for step in steps:
                metrics = _take_step(job, engine, objective, step, rate(step))
                log.metrics(step, metrics)
                stop = step < job.steps and ranks.any(asked_to_stop())
                # Saving comes before validation and export, so that a fault in either loses nothing.
                if stop or step % recipe.save_steps == 0 or step == job.steps:
                    save_checkpoint(folder, engine, step, recipe.save_total_limit)
                if stop:
                    ranks.on_main(lambda: (folder.path / STOP).unlink(missing_ok=True))
                    ranks.say(f"stopped after step {step}, as asked; the same command resumes")
                    return False
                if job.eval_records and job.validates_after(step):
                    log.validation(step, metrics | objective.validate(job.eval_records))
        weights = engine.trained_weights()
        ranks.on_main(lambda: export(job, start, weights, folder.final))
        ranks.say(f"saved {folder.final}")
        return True


def _take_step(job: Job, engine: Engine, objective: Objective, step: int, rate: float) -> dict[str, float]:
    began, indices = time.monotonic(), job.order.records(step)
    engine.set_rate(rate)
    try:
        metrics = objective.train(step)
    except NotFiniteError as error:
        ids = ", ".join(record.id for record in job.records.take(indices))
        raise UserError(f"step {step}: {error}; it was not applied. Its records: {ids}") from None
    seconds = time.monotonic() - began
    metrics["learning_rate"] = rate * job.recipe.learning_rate
    metrics |= {"seconds": seconds, "records_per_second": len(indices) / seconds}
    if engine.ranks.device.type == "cuda":
        metrics["peak_gib"] = torch.cuda.max_memory_allocated() / 2**30
    return metrics


@contextmanager
def _naming_the_setting_to_lower(recipe: Recipe) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        budget = "vllm_gpu_memory_utilization" if recipe.use_vllm else "cache_gib"
        cache = f"{budget} or " if recipe.stage == "grpo" else ""
        raise UserError(
            f"out of memory: lower {cache}row_tokens (now {recipe.row_tokens}), or set "
            "gradient_checkpointing: true; the run resumes with either. If the weights themselves do not "
            f"fit, use more GPUs, zero3 or lora. `mvstride check` estimates what is needed.\n{error}"
        ) from None
