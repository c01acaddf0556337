"""The steps that prepare and train. Under several ranks, each runs the step, and rank 0 sets the links."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from mvstride.errors import UserError
from mvstride.inference.ranks import Ranks
from mvstride.models.location import locate, model_digests
from mvstride.models.storage.adapter import mend_link
from mvstride.pipeline.downloads import check_downloads, is_hub_id
from mvstride.pipeline.experiment import stage_script
from mvstride.pipeline.folder import INTERRUPTED, POOL, TRAINING, link_training, start_over
from mvstride.pipeline.inputs.making import make
from mvstride.pipeline.leaks import check_leaks, with_exclusion
from mvstride.pipeline.plan import Plan, Point
from mvstride.pipeline.store import folder_for, keep_file, link
from mvstride.processes import Workers
from mvstride.provenance import Provenance, listed
from mvstride.records.fields import count_rows
from mvstride.records.mixture import Selection, select
from mvstride.terminal import printable
from mvstride.training.config import Stage
from mvstride.training.launch import BuildJob, run_with_script, wiring_of
from mvstride.training.recipe import STAGES, Recipe
from mvstride.training.run.folder import RECORD, RunFolder
from mvstride.training.run.stopping import STOPPED


def model_folder(plan: Plan, point: Point) -> Path:
    return locate(plan.model_at(point)).resolve()


def mixture_file(store: Path, sources: list[dict[str, Any]]) -> str:
    """A mixture file for sources whose paths count from the working directory."""

    def moved(name: str, text: str) -> str:
        if name == "path" and is_hub_id(text):
            return text
        path = Path(text).expanduser()
        return os.path.relpath(path.parent.resolve() / path.name, (store / "files").resolve())

    listed = [
        source | {name: moved(name, source[name]) for name in ("path", "image_root") if source.get(name)}
        for source in sources
    ]
    return str(keep_file(store, "mixture", {"sources": listed}))


def whole_data(plan: Plan, stage: Stage) -> str:
    """The stage's data before the filter and `select`."""
    training = plan.stages[stage]
    return mixture_file(plan.store, training.sources) if training.sources else training.recipe.data


def _recipe(plan: Plan, stage: Stage, model: Path, data: str) -> Recipe:
    if selection := with_exclusion(plan, plan.stages[stage].select):
        data = mixture_file(plan.store, [{"path": data, **selection}])
    recipe = plan.stages[stage].recipe
    return recipe.model_copy(
        update={"model": str(model), "data": data, "on_engine_change": plan.engine_choice(recipe)}
    )


def _notice_another_model(plan: Plan, model: Path) -> None:
    """If the starting model's files have changed, keep the earlier run apart, so that the two never mix."""
    now = Provenance("stage", content={"model": model_digests(model)})
    for stage in plan.points[1:2]:
        with suppress(UserError):
            saved = RunFolder(plan.run / stage / TRAINING).provenance(now)
            if (
                saved
                and (plan.run / stage / "final").exists()
                and (change := now.changed_inputs(saved).get("model"))
            ):
                start_over(plan.run, [change])


def prepare(plan: Plan) -> None:
    """Make the inputs and check every stage, so that a fault in the last one does not wait a day to show."""
    for name, wanted in plan.inputs.items():
        link(
            plan.run / "inputs" / name,
            make(name, wanted, plan.store, plan.on_engine_change, plan.run / "inputs" / name),
        )

    check_downloads(plan)
    model = model_folder(plan, "base")
    _notice_another_model(plan, model)
    for seed, stage in product((None, *plan.further_seeds), plan.stages):  # A seed draws its own sample.
        name = stage if seed is None else f"{stage}, seed {seed}"
        with _naming(name):
            print(f"{name}: {_check_stage(plan.for_seed(seed), stage, model)}", flush=True)
    for name, step in plan.data_steps.items():
        with _naming(name):
            step.check(plan)
    if plan.filter:
        pool_source(plan)


@contextmanager
def _naming(part: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{part}: {error}") from None


def _check_stage(plan: Plan, stage: Stage, model: Path) -> str:
    """The stage's size. The starting `model` stands in for the one that the earlier stages will make."""
    from mvstride.training.job import prepare as prepare_job

    recipe = _recipe(plan, stage, model, whole_data(plan, stage))
    before = [plan.stages[other].recipe for other in STAGES[: STAGES.index(stage)] if other in plan.stages]
    earlier = [section for other in before for section in other.sections.values()]
    sections = {name: section.before_earlier_stages(earlier) for name, section in recipe.sections.items()}
    job = prepare_job(recipe.model_copy(update=sections), wiring_of(stage_script(stage)))
    check_leaks(plan, job.records)
    return f"{len(job.records):,} records, {job.steps:,} steps"


def pool_source(plan: Plan) -> Selection:
    recipe = plan.stages["grpo"].recipe
    with Workers(None) as workers:
        found = select(
            whole_data(plan, "grpo"), recipe.image_root, recipe.system_prompt, recipe.seed, workers
        )
    if len(found) != 1 or found[0].columns or len(found[0].rows) != count_rows(found[0].path):
        raise UserError(
            "filter: the data of grpo must be one whole file, with no renamed columns. Take a part of the "
            "filtered pool with stages.grpo.select, or run `mvstride filter` on each file yourself"
        )
    return found[0]


def _filtered_data(plan: Plan) -> str:
    source, pool = pool_source(plan), (plan.run / "grpo" / POOL).resolve()
    image_root = source.image_root and str(source.image_root)
    values = {"name": source.source, "system_prompt": source.system_prompt, "image_root": image_root}
    return mixture_file(plan.store, [{"path": str(pool), **values}])


def _with_written_data(plan: Plan, stage: Stage, data: str) -> str:
    """`data`, with the records that data steps wrote for the stage. Those bring their own system prompts."""
    files = {name: path.resolve() for name, path in plan.data_files(stage).items()}
    sources = [
        {"name": name, "path": str(file), "system_prompt": "", "image_root": str(file.parent)}
        for name, file in files.items()
    ]
    return mixture_file(plan.store, [*sources, {"path": data}]) if sources else data


def _folder(plan: Plan, stage: Stage, recipe: Recipe, now: Provenance) -> RunFolder:
    """Where the stage is, or will be, in the store."""
    own = [(plan.run / stage / name).resolve() for name in (TRAINING, INTERRUPTED)]
    for path in plan.store.glob(f"{stage}-*"):
        with suppress(UserError):
            RunFolder(path).provenance()  # restores a damaged record

    def has_results(path: Path) -> bool:
        return bool(RunFolder(path).results())

    folder = folder_for(now, plan.store, stage, RECORD, has_results, recipe.on_engine_change, own)
    if recipe.resume_with_new_code and not has_results(folder):
        for path in own:
            if RunFolder(path).could_resume_with(now):
                return RunFolder(plan.store / path.name)
    return RunFolder(folder)


def _link(plan: Plan, stage: Stage, folder: RunFolder, now: Provenance) -> None:
    """Link the stage, and say why it is not the one that the run had before."""
    before, changes = RunFolder((plan.run / stage / TRAINING).resolve()), []
    if before.path != folder.path.resolve():
        try:
            saved = before.provenance(now)
            changes = (
                now.differences(saved) or [f"mvstride's code: {now.changed_engine(saved)}"] if saved else []
            )
        except UserError as error:
            saved, changes = None, [str(error)]
        if changes and not (plan.run / stage / "final").exists():
            message = f"{stage} differs from this run's earlier one, kept in {plan.store / before.path.name}:"
            print(printable(message + listed(changes), keep="\n"))
        if saved and before.could_resume_with(now):
            link(plan.run / stage / INTERRUPTED, before.path)
            print(f"To go on from its checkpoint instead, pass --stages.{stage}.resume_with_new_code true")
    link_training(plan, stage, folder.path, [f"{stage}: {change}" for change in changes])


def train(plan: Plan, stage: Stage) -> None:
    """Run the stage's script. Its job is prepared once, and then either found in the store or trained."""
    model = model_folder(plan, plan.start_of(stage))
    data = _filtered_data(plan) if stage == "grpo" and plan.filter else whole_data(plan, stage)
    recipe = _recipe(plan, stage, model, _with_written_data(plan, stage, data))
    run_with_script(stage_script(stage), stage, partial(_reuse_or_train, plan, recipe))


def _reuse_or_train(plan: Plan, recipe: Recipe, build_job: BuildJob) -> None:
    from mvstride.training import trainer
    from mvstride.training.job import prepare as prepare_job

    stage, job = recipe.stage, prepare_job(recipe, build_job)
    check_leaks(plan, job.records)
    now = job.identity(locate(job.recipe.model))
    folder = _folder(plan, stage, recipe, now)
    finished = folder.is_finished()
    if Ranks.of_this_process().index == 0:
        if finished:
            folder.accept(now, recipe.on_engine_change)
            mend_link(folder.final, locate(job.recipe.model))
        _link(plan, stage, folder, now)
        print(f"{stage}: {'reusing' if finished else 'training in'} {folder.path}", flush=True)
    if not finished:
        job = replace(job, recipe=job.recipe.model_copy(update={"output_dir": str(folder.path)}))
        ranks = Ranks()
        ranks.exit(0 if trainer.run_job(job, ranks) else STOPPED)
