"""The steps that put questions to a model: evaluations, traces, and the filter of the RL pool."""

from pathlib import Path
from typing import Any

from mvstride.errors import UserError
from mvstride.evaluation.evaluate import Evaluation, Request, evaluate
from mvstride.evaluation.pool import PoolFilter, filter_pool
from mvstride.evaluation.ranks import Rank
from mvstride.evaluation.traces import Traces, read_questions, write_traces
from mvstride.pipeline.folder import POOL, TRACES
from mvstride.pipeline.leaks import check_leaks
from mvstride.pipeline.plan import Plan, Point
from mvstride.pipeline.stages import model_folder, model_key, whole_data
from mvstride.pipeline.store import file_key, key, link
from mvstride.records import load_records
from mvstride.records.fields import count_rows
from mvstride.records.mixture import Selection, select
from mvstride.records.workers import Workers


def _requests(plan: Plan) -> list[Request]:
    return [Request.parse(text) for text in plan.evaluate.benchmarks] if plan.evaluate else []


def _file(location: Path) -> Path | None:
    """The file of a benchmark's questions, where that is plain to see."""
    return next((path for path in (location, location / "test.jsonl") if path.is_file()), None)


def _content(location: Path) -> str:
    """Evaluation itself refuses to add to results whose questions or images have changed."""
    return file_key(file) if (file := _file(location)) else str(location.resolve())


def _options(plan: Plan, point: Point, settings: Any, schema: Any) -> Any:
    values = settings.model_dump(include=set(schema.model_fields))
    if point == "base":  # a trained model remembers its budget
        values["max_image_tokens"] = values["max_image_tokens"] or plan.base_budget
    return schema(**values)


def evaluate_model(plan: Plan, point: Point) -> None:
    """Adding a hub benchmark or a `views` setting adds to the same results."""
    model, requests = model_folder(plan, point), _requests(plan)
    settings = _options(plan, point, plan.evaluate, Evaluation)
    local = {request.label: _content(request.location) for request in requests if request.location}
    identity = [
        model_key(model),
        settings.model_dump(exclude={"views", "controls"}, exclude_defaults=True),
        local,
    ]
    out = plan.store / f"eval-{key(identity)}"
    if Rank.of_this_process().index == 0:
        link(plan.run / point / "eval", out)
    benchmarks = [f"{r.label}={r.location.resolve()}" if r.location else r.label for r in requests]
    evaluate(model, benchmarks, out, settings.suited_to(model))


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
    identity = [model_key(model), settings.model_dump(exclude_defaults=True), questions]
    out = plan.store / f"traces-{key(identity)}" / TRACES
    if Rank.of_this_process().index == 0:
        link(plan.run / "cold_start" / TRACES, out)
    if not out.exists() and (tally := write_traces(model, data, out, settings)):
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
    identity = [model_key(model), settings.model_dump(exclude_defaults=True), records]
    out = plan.store / f"pool-{key(identity)}" / POOL
    if Rank.of_this_process().index == 0:
        link(plan.run / "grpo" / POOL, out)
    if tally := filter_pool(model, source.path, out, settings):
        print(
            f"filter: kept {tally.kept:,} of {sum(tally):,} questions; {tally.always_right:,} were always "
            f"answered right, and {tally.never_right:,} never",
            flush=True,
        )
