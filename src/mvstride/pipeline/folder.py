"""A run's folder. `RUN/<stage>/` links to results in the store, and never mixes those of two plans."""

from collections.abc import Iterable
from pathlib import Path

from mvstride.errors import UserError
from mvstride.pipeline.plan import POINTS, Plan, Point
from mvstride.pipeline.store import file_for, keep_file, link, points_to
from mvstride.training.recipe import Stage

PLAN, TRAINING, POOL, TRACES = "plan.yaml", "training", "pool.jsonl", "traces.jsonl"
STAGE_FILES = ("recipe.yaml", "metrics.jsonl", "final")


def _forget(run: Path, points: Iterable[Point]) -> None:
    """Drop the links to results. That to the training folder stays, to tell what has changed since."""
    for point in points:
        for name in (*STAGE_FILES, "eval"):
            if (path := run / point / name).is_symlink():
                path.unlink()


def plan_file(plan: Plan) -> Path:
    """Where `begin` stores the plan."""
    return file_for(plan.store, "plan", plan.model_dump(mode="json"))


def begin(plan: Plan) -> Path:
    """Give the run's folder to `plan`, and return the file from which steps read it."""
    if (plan.run / "run.json").exists():
        raise UserError(f"{plan.run} is a single stage's output_dir; choose another --name")
    for point in POINTS:
        folder = plan.run / point
        if folder.is_symlink() or any((folder / n).exists() > (folder / n).is_symlink() for n in STAGE_FILES):
            raise UserError(
                f"{folder} was not made by `mvstride run`; move it away, or choose another --name"
            )
    stored = keep_file(plan.store, "plan", plan.model_dump(mode="json"))
    if not points_to(plan.run / PLAN, stored):
        link(plan.run / PLAN, stored)
        _forget(plan.run, POINTS)
    return stored


def refuse_if_replaced(plan: Plan, stored: Path) -> None:
    """A queued step would otherwise start from another plan's model."""
    if not points_to(plan.run / PLAN, stored):
        raise UserError(
            f"{plan.run} has since been started with other settings; to keep both runs, give each a --name"
        )


def link_training(plan: Plan, stage: Stage, folder: Path) -> None:
    """If the stage is another than before, what came after it is no longer this run's."""
    if not points_to(plan.run / stage / TRAINING, folder):
        _forget(plan.run, POINTS[POINTS.index(stage) :])
        link(plan.run / stage / TRAINING, folder)
    for name in STAGE_FILES:
        link(plan.run / stage / name, folder / name)
