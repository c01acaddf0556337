"""The steps that prepare and train. Under several ranks, each runs the step, and rank 0 sets the links."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from mvstride.errors import UserError
from mvstride.inference.ranks import Rank
from mvstride.models.location import locate, model_digests
from mvstride.pipeline.experiment import stage_script
from mvstride.pipeline.folder import INTERRUPTED, POOL, TRACES, TRAINING, link_training, start_over
from mvstride.pipeline.leaks import check_leaks, with_exclusion
from mvstride.pipeline.making import make
from mvstride.pipeline.plan import Plan, Point
from mvstride.pipeline.store import folder_for, keep_file, link
from mvstride.provenance import Provenance, listed
from mvstride.provenance.user_code import run_script
from mvstride.terminal import printable
from mvstride.training.recipe import Recipe, Stage
from mvstride.training.run.folder import RECORD, RunFolder


def model_folder(plan: Plan, point: Point) -> Path:
    return locate(plan.model_at(point)).resolve()


def _mixture(store: Path, sources: list[dict[str, Any]]) -> str:
    """A mixture file for sources whose paths count from the working directory."""

    def moved(name: str, text: str) -> str:
        path = Path(text).expanduser()
        is_hub_id = name == "path" and len(path.parts) == 2 and not path.parent.exists()
        if is_hub_id and path.suffix not in (".yaml", ".yml", ".json", ".jsonl", ".parquet"):
            return text
        return os.path.relpath(path.parent.resolve() / path.name, (store / "files").resolve())

    listed = [
        source | {name: moved(name, source[name]) for name in ("path", "image_root") if source.get(name)}
        for source in sources
    ]
    return str(keep_file(store, "mixture", {"sources": listed}))


def whole_data(plan: Plan, stage: Stage) -> str:
    """The stage's data before the filter and `select`."""
    training = plan.stages[stage]
    return _mixture(plan.store, training.sources) if training.sources else training.recipe.data


def _recipe(plan: Plan, stage: Stage, model: Path, data: str) -> Recipe:
    if select := with_exclusion(plan, plan.stages[stage].select):
        data = _mixture(plan.store, [{"path": data, **select}])
    recipe = plan.stages[stage].recipe
    return recipe.model_copy(
        update={"model": str(model), "data": data, "on_engine_change": plan.engine_choice(recipe)}
    )


def _notice_another_model(plan: Plan, model: Path) -> None:
    """Every result follows from the starting model, so none of another's may stay beside its first score."""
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
    """Make the inputs, and find now what would stop the last stage a day from now."""
    for name, wanted in plan.inputs.items():
        link(
            plan.run / "inputs" / name,
            make(name, wanted, plan.store, plan.on_engine_change, plan.run / "inputs" / name),
        )

    from mvstride.pipeline.asking import check_trace_questions, pool_source
    from mvstride.training import job

    model = model_folder(plan, "base")
    _notice_another_model(plan, model)
    for stage in plan.stages:
        try:
            recipe = _recipe(plan, stage, model, whole_data(plan, stage))
            will_have_head = any(training.recipe.generation for training in plan.stages.values())
            if recipe.gate and recipe.gate.depth == "own" and will_have_head:  # but the stand-in has none
                recipe.gate = recipe.gate.model_copy(update={"depth": "stored"})
            checked = job.prepare(recipe, script=stage_script(stage))
            check_leaks(plan, checked.records)
        except UserError as error:
            raise UserError(f"{stage}: {error}") from None
        print(f"{stage}: {len(checked.records):,} records, {checked.steps:,} steps", flush=True)
    if plan.traces:
        check_trace_questions(plan)
    if plan.filter:
        pool_source(plan)


def _filtered_data(plan: Plan) -> str:
    from mvstride.pipeline.asking import pool_source

    source, pool = pool_source(plan), (plan.run / "grpo" / POOL).resolve()
    image_root = source.image_root and str(source.image_root)
    values = {"name": source.source, "system_prompt": source.system_prompt, "image_root": image_root}
    return _mixture(plan.store, [{"path": str(pool), **values}])


def _with_traces(plan: Plan) -> str:
    traces = {
        "name": "traces",
        "path": str((plan.run / "cold_start" / TRACES).resolve()),
        "system_prompt": "",
    }
    traces["image_root"] = str(Path(traces["path"]).parent)
    return _mixture(plan.store, [traces, {"path": whole_data(plan, "cold_start")}])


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
    from mvstride.training import job

    model = model_folder(plan, plan.start_of(stage))
    data = _filtered_data(plan) if stage == "grpo" and plan.filter else whole_data(plan, stage)
    data = _with_traces(plan) if stage == "cold_start" and plan.traces else data
    recipe = _recipe(plan, stage, model, data)
    checked = job.prepare(recipe, script=stage_script(stage))
    check_leaks(plan, checked.records)
    now = checked.identity(model)
    folder = _folder(plan, stage, recipe, now)
    finished = folder.is_finished()
    if Rank.of_this_process().index == 0:
        if finished:
            folder.accept(now, recipe.on_engine_change)
        _link(plan, stage, folder, now)
        print(f"{stage}: {'reusing' if finished else 'training in'} {folder.path}", flush=True)
    if not finished:
        values = recipe.model_dump(mode="json") | {"output_dir": str(folder.path)}
        run_script(stage_script(stage), keep_file(plan.store, stage, values))
