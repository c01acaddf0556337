"""The training loop of all three stages."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from mvstride import private_apis
from mvstride.errors import UserError
from mvstride.inference.ranks import Ranks
from mvstride.models.location import locate
from mvstride.models.storage.adapter import BASE, has_adapter, mend_link
from mvstride.provenance.users import note_uses
from mvstride.training.engines.base import Engine, NotFiniteError
from mvstride.training.engines.optimizers import allocate_state, schedule
from mvstride.training.job import JobBuilder, TrainingJob, prepare
from mvstride.training.objectives.grpo import Grpo
from mvstride.training.objectives.sft import Supervised
from mvstride.training.planning.estimate import count_parameters
from mvstride.training.planning.resources import HostNeeds, choose_strategy, find_hardware
from mvstride.training.plugins import Objective
from mvstride.training.recipe import Recipe, load_recipe
from mvstride.training.run.best import Best
from mvstride.training.run.checkpoints import Checkpoints, read_weights
from mvstride.training.run.export import export
from mvstride.training.run.folder import BEST, RunFolder
from mvstride.training.run.log import Log, read_metrics
from mvstride.training.run.origin import Origin
from mvstride.training.run.stopping import StopRequests
from mvstride.training.run.watchdog import Watchdog
from mvstride.training.self_check import check_engine
from mvstride.training.setup import set_up


@dataclass(frozen=True)
class TrainingResult:
    """What a stage left in its `output_dir`. It is true if the stage finished."""

    output_dir: Path
    model: Path | None
    """The trained model's folder, or None if the run was asked to stop."""

    def __bool__(self) -> bool:
        return self.model is not None

    @property
    def metrics(self) -> list[dict[str, Any]]:
        """The lines of metrics.jsonl."""
        return read_metrics(self.output_dir)


def train(
    recipe: Recipe | str | Path, ranks: Ranks | None = None, *, build_job: JobBuilder | None = None
) -> TrainingResult:
    """Run a stage. It resumes from its newest checkpoint, and does nothing if it has already finished.

    Args:
        recipe: What `load_recipe` returned, or a recipe's file.
        ranks: The processes that train together. By default, those that the launcher started.
        build_job: Wires the recipe to a model, data, rewards and an objective, as in the scripts of train/.
            By default, the recipe alone decides these.
    """
    recipe = recipe if isinstance(recipe, Recipe) else load_recipe(recipe)
    ranks = ranks or Ranks()
    return run_job(prepare(RunFolder(recipe.output_dir).continuing(recipe), build_job), ranks)


def run_job(job: TrainingJob, ranks: Ranks) -> TrainingResult:
    """Train a job that `prepare` has checked. Each of the `ranks` calls this."""
    recipe = job.recipe
    folder, start = RunFolder(recipe.output_dir), locate(recipe.model)
    with closing(folder), StopRequests(folder.path) as requests, _naming_the_setting(recipe):
        ranks.on_main(lambda: folder.claim(job.recipe.model_dump(mode="json"), job.identity(start)))
        job = job.resuming(ranks.on_main(folder.provenance))
        if ranks.on_main(folder.final.exists):
            ranks.on_main(lambda: mend_link(folder.final, start))
            ranks.say(f"{folder.final} is already finished")
            return TrainingResult(folder.path, folder.final)
        ranks.on_main(lambda: note_uses(folder.path, [start / BASE, *job.inputs()]))
        origin = Origin.of_job(job, start.resolve())  # a link may lead to another model by the end
        if not (engine := _train(job, origin, folder, ranks, requests)):
            return TrainingResult(folder.path, None)
        last = None if recipe.load_best_model_at_end else engine.trained_weights()
        warning = ranks.on_main(
            lambda: export(origin, job.plugin, last or _best_weights(folder), folder.final)
        )
        ranks.say(f"saved {folder.final}" + (f"\n{warning}" if warning else ""))
    return TrainingResult(folder.path, folder.final)


def _best_weights(folder: RunFolder) -> dict[str, torch.Tensor]:
    if not (folder.path / BEST).exists():
        raise UserError(
            f"load_best_model_at_end: no checkpoint in {folder.path} has a finite score; "
            "`mvstride export` makes a model of any of them"
        )
    return read_weights(folder.path / BEST)


def _usual_objective(job: TrainingJob, engine: Engine, steps: range, reference: Any, log: Log) -> Objective:
    return Grpo(job, engine, steps, reference, log) if job.recipe.grpo else Supervised(job, engine, steps)


def _train(
    job: TrainingJob, origin: Origin, folder: RunFolder, ranks: Ranks, requests: StopRequests
) -> Engine | None:
    """The engine after the last step, or None if the run was asked to stop."""
    recipe, sizes = job.recipe, count_parameters(job.recipe, job.family)
    for caution in job.cautions():
        ranks.say(caution)
    if has_adapter(origin.start) and not recipe.lora:
        ranks.say(
            f"without `lora`, this stage starts from {recipe.model} with its adapter merged in; in bf16, "
            "that rounds the adapter's smallest updates away"
        )
    strategy = choose_strategy(recipe, sizes, find_hardware(ranks))
    needs = HostNeeds.of(recipe, sizes, strategy, job.steps)
    ranks.on_main(lambda: needs.refuse_small_disk(folder))
    engine, reference = set_up(job, origin.start, ranks, strategy)
    best, origin_text = Best(recipe), ranks.on_main(lambda: origin.text(folder.path))
    checkpoints = Checkpoints(
        folder, engine, recipe.save_total_limit, best, origin_text, background=needs.snapshot_fits()
    )
    steps = range(checkpoints.resume() + 1, job.steps + 1)
    if steps:
        allocate_state(engine.optimizer)
        check_engine(job, engine, sizes, strategy)
    with closing(Log(job, folder.path, steps, writes=ranks.is_main)) as log, Watchdog(checkpoints, requests):
        objective = (job.objective or _usual_objective)(job, engine, steps, reference, log)
        rate, stop = schedule(recipe, job.steps), False
        if best.metric and (done := checkpoints.step):
            lines, saved = ranks.on_main(lambda: (read_metrics(folder.path), folder.saved_steps()))
            best.recall(line for line in lines if line["step"] in saved)
            if job.validates_after(done) and done not in best.scores:  # the last launch ended before that
                _validate(job, objective, checkpoints, log, {})
        for step in steps:
            metrics = _take_step(job, engine, objective, step, rate(step))
            checkpoints.mark(step)
            log.metrics(step, metrics)
            checkpoints.wait(block=False)
            minutes = (time.monotonic() - checkpoints.saved_at) / 60
            overdue = recipe.save_minutes is not None and minutes >= recipe.save_minutes
            stop, overdue = ranks.any_of(requests.asked() and step < job.steps, overdue)
            # Saving comes before validation and export, so that a fault in either loses nothing.
            if stop or overdue or step % (recipe.save_steps or job.steps) == 0 or step == job.steps:
                checkpoints.save()
            if stop:
                break
            if job.validates_after(step):
                _validate(job, objective, checkpoints, log, metrics)
        checkpoints.wait()
        ranks.barrier()
    if best.metric:
        ranks.on_main(checkpoints.prune)
        if at := ranks.on_main(lambda: best.among(folder.saved_steps())):
            ranks.say(f"{folder.path / BEST} is that of step {at}, with {best.metric} {best.scores[at]:.4g}")
    if stop:
        ranks.on_main(lambda: requests.file.unlink(missing_ok=True))
        ranks.say(f"stopped after step {checkpoints.step}, as asked; the same command resumes")
    return None if stop else engine


def _validate(
    job: TrainingJob, objective: Objective, checkpoints: Checkpoints, log: Log, metrics: dict[str, float]
) -> None:
    """Of the last finished step, which is saved if it is the best so far."""
    if not job.eval_records:
        return
    step, best = checkpoints.step, checkpoints.best
    with checkpoints.engine.recent_replies.unchanged():  # the checkpoint of this step has the old ones
        results = objective.validate(job.eval_records)
    log.validation(step, metrics | results)
    if best.metric:
        best.add(step, checkpoints.ranks.gather(results)[0])
        if best.among(best.scores) == step:
            checkpoints.save()


def _take_step(
    job: TrainingJob, engine: Engine, objective: Objective, step: int, rate: float
) -> dict[str, float]:
    began, indices = time.monotonic(), job.order.records(step)
    engine.set_rate(rate)
    try:
        metrics = objective.train(step)
    except NotFiniteError as error:
        ids = ", ".join(record.id for record in job.records.take(indices))
        raise UserError(f"step {step}: {error}; it was not applied. Its records: {ids}") from None
    if engine.policy.image_cache:
        engine.policy.image_cache.release()
    seconds = time.monotonic() - began
    metrics["learning_rate"] = rate * job.recipe.learning_rate
    metrics |= {"seconds": seconds, "records_per_second": len(indices) / seconds}
    if engine.ranks.device.type == "cuda":
        metrics["peak_gib"] = torch.cuda.max_memory_allocated() / 2**30
    return metrics


@contextmanager
def _naming_the_setting(recipe: Recipe) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        budget = "vllm_gpu_memory_utilization" if recipe.grpo and recipe.grpo.use_vllm else "cache_gib"
        cache = f"{budget} or " if recipe.stage == "grpo" else ""
        recompute = "" if recipe.gradient_checkpointing is True else "gradient_checkpointing: true or "
        sharding = "" if recipe.stage == "grpo" else ", zero3"  # sampling needs the whole weights anyway
        raise UserError(
            f"out of memory: lower {cache}row_tokens (now {recipe.row_tokens}), or set {recompute}"
            "gradient_reduction: per_row; the run resumes with any of them. If the weights themselves do not "
            f"fit, use more GPUs{sharding} or lora. `mvstride check` estimates what is needed.\n{error}"
        ) from None
    except private_apis.recompile_limit_error() as error:
        raise UserError(
            f"the layers keep being compiled again; set torch_compile: false, and the run resumes.\n{error}"
        ) from None
