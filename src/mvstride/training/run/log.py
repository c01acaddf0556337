"""Metrics and sample completions: to files, to the terminal and, if asked, to W&B and TensorBoard."""

import json
import textwrap
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

from mvstride.files import staged, sync
from mvstride.training.job import TrainingJob
from mvstride.training.recipe import Recipe

SHOWN = (
    "loss",
    "generation_loss",
    "eval_loss",
    "eval_generation_loss",
    "reward",
    "eval_reward",
    "generation_rate",
    "completion_length",
    "kl",
    "grad_norm",
    "records_per_second",
)
SECONDS_BETWEEN_LINES = 10


def _rewind(path: Path, step: int) -> None:
    """Drop the lines after `step`, and the half-written or zeroed ones that a power cut may leave."""
    if path.exists():
        with staged(path) as partial, path.open("rb") as old, partial.open("wb") as new:
            for line in old:
                whole = line.rpartition(b"\0")[2]
                with suppress(ValueError):
                    if whole.endswith(b"\n") and json.loads(whole)["step"] <= step:
                        new.write(whole)


def read_metrics(folder: Path) -> list[dict[str, Any]]:
    path = folder / "metrics.jsonl"
    return list(map(json.loads, path.read_bytes().splitlines())) if path.exists() else []


def _start_wandb(recipe: Recipe, folder: Path) -> Any:
    import wandb

    saved_id = folder / "wandb-id"
    run_id = saved_id.read_text() if saved_id.exists() else None
    run = wandb.init(
        name=folder.name, id=run_id, resume="allow", dir=folder, config=recipe.model_dump(mode="json")
    )
    run.define_metric("*", step_metric="step")  # wandb's own counter cannot go back to a checkpoint
    saved_id.write_text(run.id)
    return run


class _TensorBoard:
    """Gets each value of a step once. It hides what an earlier launch logged after `done`."""

    def __init__(self, folder: Path, done: int) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self.writer: Any = SummaryWriter(str(folder / "tensorboard"), purge_step=done + 1, flush_secs=10)
        self._trained = done  # the last step whose training metrics it has

    def scalars(self, step: int, values: dict[str, float]) -> None:
        for key, value in values.items():
            if key.startswith("eval_"):
                self.writer.add_scalar(f"eval/{key.removeprefix('eval_')}", value, step)
            elif step > self._trained:
                self.writer.add_scalar(f"train/{key}", value, step)
        self._trained = step

    def completions(self, step: int, samples: list[dict[str, Any]]) -> None:
        """Indented, since TensorBoard would read the replies as Markdown."""
        texts = ("\n".join(f"{key}: {value}" for key, value in sample.items()) for sample in samples)
        self.writer.add_text("completions", textwrap.indent("\n\n".join(texts), "    "), step)


class Log:
    """The log of the steps that are still to run. Every rank has one, and one of them `writes`."""

    def __init__(self, job: TrainingJob, folder: Path, steps: range, *, writes: bool) -> None:
        self.recipe, self.folder, self.writes = job.recipe, folder, writes
        self.done, self.steps = steps.start - 1, job.steps
        trackers = job.recipe.report_to if writes else []
        self.wandb = _start_wandb(job.recipe, folder) if "wandb" in trackers else None
        self.tensorboard = _TensorBoard(folder, self.done) if "tensorboard" in trackers else None
        self.printed, self.first_step_end = -float("inf"), 0.0
        if writes:
            for name in ("metrics.jsonl", "completions.jsonl"):
                _rewind(folder / name, self.done)
            skipped = f" ({job.records.skipped} bad ones skipped)" if job.records.skipped else ""
            resumed = f", resuming after step {self.done}" if self.done else ""
            print(
                f"{job.recipe.stage}: {len(job.records)} records{skipped}, {job.steps} steps{resumed}",
                flush=True,
            )

    def _due(self, step: int) -> bool:
        return self.writes and (step % self.recipe.logging_steps == 0 or step in (1, self.steps))

    def _append(self, name: str, lines: list[dict[str, Any]]) -> None:
        with (self.folder / name).open("a", encoding="utf-8") as file:
            file.writelines(json.dumps(line) + "\n" for line in lines)

    def metrics(self, step: int, values: dict[str, float]) -> None:
        if step == self.done + 1:  # it includes compiling, so the time left is judged by later steps
            self.first_step_end = time.monotonic()
        if self._due(step):
            self._record(step, values)
        if self.writes and (time.monotonic() - self.printed > SECONDS_BETWEEN_LINES or step == self.steps):
            self._print(step, values)

    def validation(self, step: int, values: dict[str, float]) -> None:
        """Write the step's line again, now with the results of validation among its `values`."""
        if self.writes:
            logged = [line for line in read_metrics(self.folder)[-1:] if line.pop("step") == step]
            _rewind(self.folder / "metrics.jsonl", step - 1)
            self._record(step, (logged[0] if logged else {}) | values)
            sync(self.folder / "metrics.jsonl")  # it decides which checkpoint is the best
            self._print(step, {key: value for key, value in values.items() if key.startswith("eval_")})

    def _record(self, step: int, values: dict[str, float]) -> None:
        self._append("metrics.jsonl", [{"step": step} | values])
        if self.wandb:
            self.wandb.log({"step": step} | values)
        if self.tensorboard:
            self.tensorboard.scalars(step, values)

    def _print(self, step: int, values: dict[str, float]) -> None:
        self.printed = time.monotonic()
        line = [f"step {step}/{self.steps}", *(f"{key} {values[key]:.4g}" for key in SHOWN if key in values)]
        if self.done + 1 < step < self.steps:
            left = (self.printed - self.first_step_end) / (step - self.done - 1) * (self.steps - step)
            line.append(f"{timedelta(seconds=round(left))} left")
        print("  ".join(line), flush=True)

    def completions(self, step: int, samples: list[dict[str, Any]]) -> None:
        if self._due(step):
            self._append("completions.jsonl", [{"step": step} | sample for sample in samples])
            if self.tensorboard:
                self.tensorboard.completions(step, samples)
            if self.wandb:
                import wandb

                table = wandb.Table(list(samples[0]), [list(sample.values()) for sample in samples])
                self.wandb.log({"step": step, "completions": table})

    def close(self) -> None:
        if self.tensorboard:
            self.tensorboard.writer.close()
        if self.wandb:
            self.wandb.finish()
