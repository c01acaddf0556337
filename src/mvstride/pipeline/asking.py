"""The steps that put questions to a model: evaluations, traces, and the filter of the RL pool."""

import os
from pathlib import Path
from typing import Any

from mvstride.errors import UserError
from mvstride.evaluation.runner import Evaluation, Request, run_eval
from mvstride.geoug.evaluation.gated_backends import Depth
from mvstride.geoug.gate.trace_data import Traces, read_questions, write_traces
from mvstride.inference.journal import RECORD, Placer, results_in
from mvstride.inference.ranks import Rank
from mvstride.pipeline.folder import POOL, TRACES, link_tests
from mvstride.pipeline.leaks import check_leaks
from mvstride.pipeline.plan import Plan, Point
from mvstride.pipeline.pool_filter import PoolFilter, filter_pool
from mvstride.pipeline.stages import model_folder, whole_data
from mvstride.pipeline.store import folder_for, link
from mvstride.provenance import Provenance, digest
from mvstride.records import load_records
from mvstride.records.fields import count_rows
from mvstride.records.mixture import Selection, select
from mvstride.records.workers import Workers


def _requests(plan: Plan) -> list[Request]:
    return [Request.parse(text) for text in plan.evaluate.benchmarks] if plan.evaluate else []


def _options(plan: Plan, point: Point, settings: Any, schema: Any) -> Any:
    values = settings.model_dump(include=set(schema.model_fields))
    if point == "base":  # a trained model remembers its budget
        values["max_image_tokens"] = values["max_image_tokens"] or plan.base_budget
    return schema(**values | {"on_engine_change": plan.engine_choice(settings)})


def _replies_folder(plan: Plan, kind: str, name: str, now: Provenance, settings: Any, linked: Path) -> Path:
    def has_results(folder: Path) -> bool:
        return bool(results_in(folder))

    return folder_for(
        now, plan.store, kind, f"{name}/{RECORD}", has_results, settings.on_engine_change, [linked]
    )


def evaluate_model(plan: Plan, point: Point) -> None:
    """Each test has a folder of its own in the store, so adding or changing one leaves the others done."""
    model, requests = model_folder(plan, point), _requests(plan)
    settings = _options(plan, point, plan.evaluate, Evaluation)

    def place(tests: dict[str, Provenance]) -> dict[str, Path]:
        folders = {
            name: _replies_folder(plan, "eval", name, now, settings, plan.run / point / "eval" / name)
            for name, now in tests.items()
        }
        if Rank.of_this_process().index == 0:
            link_tests(plan.run, point, folders)
        return folders

    benchmarks = [f"{r.label}={r.location.resolve()}" if r.location else r.label for r in requests]
    run_eval(model, benchmarks, place, settings.suited_to(model))


def _data_file(plan: Plan, shown: Path, settings: Any, data: Path, *content: Any) -> Placer:
    """Places replies, and the data file that the run shows as `shown`.

    That file is named after what decides it besides the replies, which includes the way to the images.
    """

    def place(now: Provenance) -> tuple[Path, Path]:
        name = f"{shown.name}.replies"
        folder = _replies_folder(plan, shown.stem, name, now, settings, shown.resolve().with_name(name))
        ways = [
            os.path.relpath(path.resolve(), folder.resolve()) for path in (data, settings.image_root or data)
        ]
        decided_by = [
            settings.model_dump(exclude={"on_engine_change", "image_root"}, exclude_defaults=True),
            ways,
            content,
        ]
        file = folder.with_name(f"{shown.stem}-{digest(decided_by)[:12]}.jsonl")
        if Rank.of_this_process().index == 0:
            link(shown, file)
            if file.exists():
                print(f"{shown.stem}: reusing {file}", flush=True)
        return folder, file

    return place


def check_trace_questions(plan: Plan) -> None:
    assert plan.traces
    try:
        read_questions(plan.traces.data, plan.traces.image_root)
        questions = load_records(plan.traces.data, purpose="grpo", image_root=plan.traces.image_root)
        check_leaks(plan, questions)
    except UserError as error:
        raise UserError(f"traces: {error}") from None


def write_own_traces(plan: Plan, drafter: Point) -> None:
    assert plan.traces
    model, data = model_folder(plan, drafter), plan.traces.data.resolve()
    settings = _options(plan, drafter, plan.traces, Traces)
    questions = load_records(data, purpose="grpo", image_root=settings.image_root).fingerprint
    depth = Depth(settings.depth, model).identity(read_questions(data, settings.image_root))
    place = _data_file(plan, plan.run / "cold_start" / TRACES, settings, data, questions, depth)
    if tally := write_traces(model, data, place, settings):
        print(f"traces: {tally}", flush=True)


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


def filter_questions(plan: Plan, judge: Point) -> None:
    model, source = model_folder(plan, judge), pool_source(plan)
    settings = _options(plan, judge, plan.filter, PoolFilter)
    settings.image_root = settings.image_root or source.image_root
    records = load_records(source.path, purpose="grpo", image_root=settings.image_root).fingerprint
    place = _data_file(plan, plan.run / "grpo" / POOL, settings, source.path, records)
    if tally := filter_pool(model, source.path, place, settings):
        print(
            f"filter: kept {tally.kept:,} of {sum(tally):,} questions; {tally.always_right:,} were always "
            f"answered right, and {tally.never_right:,} never",
            flush=True,
        )
