"""A run's folder. `RUN/<stage>/` links to results in the store, and never mixes those of two plans."""

import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path

from mvstride.errors import UserError
from mvstride.files import staged
from mvstride.inference.journal import RECORD
from mvstride.pipeline.plan import POINTS, Plan, Point
from mvstride.pipeline.store import file_for, keep_file, link, points_to
from mvstride.provenance import listed
from mvstride.provenance.record import changed_settings
from mvstride.settings import load_settings
from mvstride.terminal import printable
from mvstride.training.config import Stage

PLAN, TRAINING, POOL = "plan.yaml", "training", "pool.jsonl"
INTERRUPTED = "interrupted"
"""Links to the stage's earlier, unfinished folder, which could go on with new code."""
STAGE_FILES = ("recipe.yaml", "metrics.jsonl", "final")


def _forget(run: Path, points: Iterable[Point]) -> None:
    """Drop the links to results. That to the training folder stays, to tell what has changed since."""
    for point in points:
        for path in (*(run / point / name for name in STAGE_FILES), *(run / point / "eval").glob("*")):
            if path.is_symlink():
                path.unlink()
        with suppress(OSError):
            (run / point / "eval").rmdir()


def _keep_earlier(run: Path, changes: Iterable[str]) -> None:
    """Before a run's links change, copy them, so that its results keep a name."""
    if not any(run.glob("*/final/config.json")) and not any(run.glob("*/eval/*/score.json")):
        return
    kept = next(path for number in count(1) if not (path := run.with_name(f"{run.name}.{number}")).exists())
    ours = {PLAN, *POINTS}

    def others(folder: str, names: list[str]) -> list[str]:
        here = Path(folder)
        if here == run:
            return [name for name in names if name not in ours]
        return [name for name in names if name != "eval" and not (here / name).is_symlink()]

    with staged(kept) as partial:
        shutil.copytree(run, partial, symlinks=True, ignore=others)
    message = f"{run} held another run, which is now {kept}. This one differs:{listed(changes)}"
    print(printable(message, keep="\n"), flush=True)


def start_over(run: Path, changes: Iterable[str]) -> None:
    _keep_earlier(run, changes)
    _forget(run, POINTS)


def link_tests(run: Path, point: Point, folders: Mapping[str, Path]) -> None:
    """Make `RUN/point/eval/` show these tests, and no others."""
    for path in (run / point / "eval").glob("*"):
        if path.is_symlink() and path.name not in folders:
            path.unlink()
    for name, folder in folders.items():
        link(run / point / "eval" / name, folder)


def _link_each_test(run: Path) -> None:
    """An earlier release linked `eval` as a whole."""
    for point in POINTS:
        if (whole := run / point / "eval").is_symlink():
            tests = {path.parent.name: path.parent.resolve() for path in whole.glob(f"*/{RECORD}")}
            whole.unlink()
            link_tests(run, point, tests)


def _changes(plan: Plan) -> list[str]:
    """How the plan that the run's folder was last given differs in what decides results."""
    try:
        before = load_settings(Plan, plan.run / PLAN)
    except UserError as error:
        return [str(error)]
    return list(changed_settings(before.outcome(), plan.outcome()).values())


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
    _link_each_test(plan.run)
    if not points_to(plan.run / PLAN, stored):
        if changes := _changes(plan):
            start_over(plan.run, changes)
        link(plan.run / PLAN, stored)
    return stored


def refuse_if_replaced(plan: Plan, stored: Path) -> None:
    """A queued step would otherwise start from another plan's model."""
    if not points_to(plan.run / PLAN, stored):
        raise UserError(
            f"{plan.run} has since been started with other settings; to keep both runs, give each a --name"
        )


def link_training(plan: Plan, stage: Stage, folder: Path, changes: Iterable[str]) -> None:
    """If the stage is another than before, what came after it is no longer this run's."""
    if not points_to(plan.run / stage / TRAINING, folder):
        if (plan.run / stage / "final").exists():
            _keep_earlier(plan.run, changes)
        _forget(plan.run, POINTS[POINTS.index(stage) :])
        link(plan.run / stage / TRAINING, folder)
    for name in STAGE_FILES:
        link(plan.run / stage / name, folder / name)
