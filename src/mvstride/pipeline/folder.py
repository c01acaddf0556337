"""A run's folder. `RUN/<stage>/` links to results in the store, and never mixes those of two plans.

Further seeds have the same layout in `RUN/seed-N/`.
"""

import shutil
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path

from mvstride.errors import UserError
from mvstride.evaluation.report.runs import seed_folders
from mvstride.files import staged
from mvstride.inference.journal import RECORD
from mvstride.pipeline.plan import POINTS, Plan, Point
from mvstride.pipeline.store import file_for, keep_file, link, points_to, waiting_for
from mvstride.provenance import digest, listed
from mvstride.provenance.record import changed_settings
from mvstride.provenance.users import note_user, note_uses
from mvstride.settings import load_settings
from mvstride.terminal import printable
from mvstride.training.config import Stage

PLAN, TRAINING, POOL = "plan.yaml", "training", "pool.jsonl"
INTERRUPTED = "interrupted"
"""Links to the stage's earlier, unfinished folder, which could go on with new code."""
UNCHECKED = ".unchecked"
"""Marks a seed's stage whose links are from before the run was last started."""
STAGE_FILES = ("recipe.yaml", "metrics.jsonl", "final")


def _forget(run: Path, points: Iterable[Point]) -> None:
    """Drop the links to results. That to the training folder stays, to tell what has changed since."""
    for point in points:
        for path in (*(run / point / name for name in STAGE_FILES), *(run / point / "eval").glob("*")):
            if path.is_symlink():
                path.unlink()
        with suppress(OSError):
            (run / point / "eval").rmdir()


def _seeds(run: Path) -> list[Path]:
    """The folder of each seed that the run has or once had."""
    return [run, *seed_folders(run)]


def _keep_earlier(run: Path, changes: Iterable[str], newer: Collection[Path] = ()) -> None:
    """Before a run's links change, copy them, so that its results keep a name. `newer` stages stay out."""
    seeds, results = _seeds(run), ("*/final/config.json", "*/eval/*/score.json")
    if not any(any(seed.glob(pattern)) for seed in seeds for pattern in results):
        return
    kept = next(path for number in count(1) if not (path := run.with_name(f"{run.name}.{number}")).exists())
    ours = {PLAN, *POINTS, *(seed.name for seed in seeds[1:])}

    def others(folder: str, names: list[str]) -> list[str]:
        here = Path(folder)
        if here in seeds:
            return [name for name in names if name not in ours or here / name in newer]
        return [name for name in names if name != "eval" and not (here / name).is_symlink()]

    with staged(kept) as partial:
        shutil.copytree(run, partial, symlinks=True, ignore=others)
    message = f"{run} held another run, which is now {kept}. This one differs:{listed(changes)}"
    print(printable(message, keep="\n"), flush=True)


def start_over(run: Path, changes: Iterable[str]) -> None:
    _keep_earlier(run, changes)
    for seed in _seeds(run):
        _forget(seed, POINTS)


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
    for folder in (seed / point for seed in _seeds(plan.run) for point in POINTS):
        if folder.is_symlink() or any((folder / n).exists() > (folder / n).is_symlink() for n in STAGE_FILES):
            raise UserError(
                f"{folder} was not made by `mvstride run`; move it away, or choose another --name"
            )
    stored = keep_file(plan.store, "plan", plan.model_dump(mode="json"))
    note_user(plan.store, plan.run)
    sources = [source.get("path") for training in plan.stages.values() for source in training.sources]
    note_uses(plan.run, [plan.model, *sources, *(training.recipe.data for training in plan.stages.values())])
    _link_each_test(plan.run)
    if not points_to(plan.run / PLAN, stored):
        if changes := _changes(plan):
            start_over(plan.run, changes)
        link(plan.run / PLAN, stored)
    if plan.further_seeds or seed_folders(plan.run):
        for training in (path for seed in _seeds(plan.run) for path in seed.glob(f"*/{TRAINING}")):
            training.with_name(UNCHECKED).touch()
    return stored


def refuse_if_replaced(plan: Plan, stored: Path) -> None:
    """A queued step would otherwise start from another plan's model."""
    if not points_to(plan.run / PLAN, stored):
        raise UserError(
            f"{plan.run} has since been started with other settings; to keep both runs, give each a --name"
        )


def link_training(plan: Plan, stage: Stage, folder: Path, changes: Iterable[str]) -> None:
    """If the stage is another than before, what came after it is no longer this run's.

    Nor is it in the seeds that have yet to come to this stage: a mean over seeds must not mix two methods.
    """
    points, own = POINTS[POINTS.index(stage) :], plan.run / stage
    with waiting_for(plan.store, f"links-{digest(plan.home.name)[:12]}"):
        if not points_to(own / TRAINING, folder):
            seeds = _seeds(plan.home)
            stale = [seed for seed in seeds if seed == plan.run or (seed / stage / UNCHECKED).exists()]
            had_another = (own / TRAINING).exists() or (own / "final").exists()
            if had_another and any((seed / stage / "final").exists() for seed in stale):
                newer = [seed / point for seed in seeds if seed not in stale for point in points]
                _keep_earlier(plan.home, changes, newer)
            for seed in stale if had_another else [plan.run]:
                _forget(seed, points)
            link(own / TRAINING, folder)
        for name in STAGE_FILES:
            link(own / name, folder / name)
        (own / UNCHECKED).unlink(missing_ok=True)
