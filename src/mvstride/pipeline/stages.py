"""The steps that prepare and train. Under several ranks, each runs the step, and rank 0 sets the links."""

import os
import runpy
import sys
from pathlib import Path
from typing import Any

from mvstride.errors import UserError
from mvstride.evaluation.ranks import Rank
from mvstride.models.location import SMALL_FILES, fingerprint, locate
from mvstride.pipeline.experiment import own_or_shipped
from mvstride.pipeline.folder import POOL, TRACES, TRAINING, link_training
from mvstride.pipeline.inputs import make
from mvstride.pipeline.leaks import check_leaks, with_exclusion
from mvstride.pipeline.plan import Plan, Point
from mvstride.pipeline.store import keep_file, key, link
from mvstride.training.folder import RunFolder
from mvstride.training.recipe import Recipe, Stage


def model_folder(plan: Plan, point: Point) -> Path:
    return locate(plan.model_at(point)).resolve()


def model_key(folder: Path) -> str:
    """Covers the processor and the remembered prompts too. An adapter's settings only name its place."""
    small = [fingerprint(folder, path.name) for kind in SMALL_FILES for path in sorted(folder.glob(kind))]
    return key([fingerprint(folder, "*.safetensors"), small])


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
    return plan.stages[stage].recipe.model_copy(update={"model": str(model), "data": data})


def prepare(plan: Plan) -> None:
    """Make the inputs, and find now what would stop the last stage a day from now."""
    for name, wanted in plan.inputs.items():
        link(plan.run / "inputs" / name, make(name, wanted, plan.store))

    from mvstride.pipeline.asking import check_trace_questions, pool_source
    from mvstride.training import job

    model = model_folder(plan, "base")
    for stage in plan.stages:
        try:
            recipe = _recipe(plan, stage, model, whole_data(plan, stage))
            will_have_head = any(training.recipe.generation for training in plan.stages.values())
            if recipe.gate and recipe.gate.depth == "own" and will_have_head:  # but the stand-in has none
                recipe.gate = recipe.gate.model_copy(update={"depth": "stored"})
            checked = job.prepare(recipe)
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


def _run_script(script: Path, *arguments: object) -> None:
    """Run a stage's entry point in this process, which has already paid for importing torch."""
    previous, sys.argv = sys.argv, [str(script), *map(str, arguments)]
    try:
        runpy.run_path(str(script), run_name="__main__")
    except SystemExit as end:
        if end.code:
            raise
    finally:
        sys.argv = previous


def train(plan: Plan, stage: Stage) -> None:
    from mvstride.training import job

    model = model_folder(plan, plan.start_of(stage))
    data = _filtered_data(plan) if stage == "grpo" and plan.filter else whole_data(plan, stage)
    data = _with_traces(plan) if stage == "cold_start" and plan.traces else data
    recipe = _recipe(plan, stage, model, data)
    checked = job.prepare(recipe)
    check_leaks(plan, checked.records)
    identity = checked.identity(model)
    # Defaults are left out, so that a key added by a later release does not orphan finished stages.
    # `identity` holds what `group_size: auto` came to, and stored names leave out its largest value.
    defaults = {name: field.default for name, field in Recipe.model_fields.items()} | {"group_size": 8}
    decisive = {name: value for name, value in identity.items() if value != defaults.get(name)}
    folder = RunFolder(plan.store / f"{stage}-{key([decisive, model_key(model)])}")
    finished = folder.final.exists() and not folder.differences(identity)

    if Rank.of_this_process().index == 0:
        before = (plan.run / stage / TRAINING).resolve()
        if before != folder.path.resolve() and (changes := RunFolder(before).differences(identity)):
            print(f"{stage} differs from this run's earlier one, kept in {plan.store / before.name}:")
            print("".join(f"  {change}\n" for change in changes), end="")
        link_training(plan, stage, folder.path)
        print(f"{stage}: {'reusing' if finished else 'training in'} {folder.path}", flush=True)
    if not finished:
        values = recipe.model_dump(mode="json") | {"output_dir": str(folder.path)}
        _run_script(own_or_shipped(Path(f"train/{stage}.py")), keep_file(plan.store, stage, values))
