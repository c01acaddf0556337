"""The steps that put questions to a model: evaluations and the filter of the RL pool."""

import os
from pathlib import Path
from typing import Any

from mvstride.evaluation.runner import Evaluation, run_eval
from mvstride.inference.journal import RECORD, Placer, results_in
from mvstride.inference.ranks import Ranks
from mvstride.pipeline.folder import POOL, link_tests
from mvstride.pipeline.plan import Plan, Point
from mvstride.pipeline.pool_filter import PoolFilter, filter_pool
from mvstride.pipeline.stages import model_folder, pool_source
from mvstride.pipeline.store import folder_for, link
from mvstride.provenance import Provenance, digest
from mvstride.records import load_records


def options_at(plan: Plan, point: Point, settings: Any, schema: Any) -> Any:
    """A section's `settings` as an instance of `schema`, for asking the model at `point`."""
    values = settings.model_dump(include=set(schema.model_fields))
    if point == "base":  # a trained model remembers its budgets
        budgets = {"max_image_tokens": plan.base_budget, **plan.base_video_budgets}
        values |= {key: values[key] or budget for key, budget in budgets.items()}
    return schema(**values | {"on_engine_change": plan.engine_choice(settings)})


def _replies_folder(plan: Plan, kind: str, name: str, now: Provenance, settings: Any, linked: Path) -> Path:
    def has_results(folder: Path) -> bool:
        return bool(results_in(folder))

    return folder_for(
        now, plan.store, kind, f"{name}/{RECORD}", has_results, settings.on_engine_change, [linked]
    )


def evaluate_model(plan: Plan, point: Point) -> None:
    """Each test has a folder of its own in the store, so adding or changing one leaves the others done."""
    model, requests = model_folder(plan, point), plan.requests
    settings = options_at(plan, point, plan.evaluate, Evaluation)

    def place(tests: dict[str, Provenance]) -> dict[str, Path]:
        folders = {
            name: _replies_folder(plan, "eval", name, now, settings, plan.run / point / "eval" / name)
            for name, now in tests.items()
        }
        if Ranks.of_this_process().index == 0:
            link_tests(plan.run, point, folders)
        return folders

    benchmarks = [request.resolved for request in requests]
    run_eval(model, benchmarks, place, settings.suited_to(model))


def data_file_placer(plan: Plan, shown: Path, settings: Any, data: Path, *content: Any) -> Placer:
    """Chooses the store's folder for replies to the questions in `data`, and the file made from the replies.

    The run links to that file as `shown`. Its name is a digest of what decides it besides the replies:
    the `settings`, the digests in `content`, and the relative path to the images.
    """

    def place(now: Provenance) -> tuple[Path, Path]:
        name = f"{shown.name}.replies"
        folder = _replies_folder(plan, shown.stem, name, now, settings, shown.resolve().with_name(name))
        relative_paths = [
            os.path.relpath(path.resolve(), folder.resolve()) for path in (data, settings.image_root or data)
        ]
        decided_by = [
            settings.model_dump(exclude={"on_engine_change", "image_root"}, exclude_defaults=True),
            relative_paths,
            content,
        ]
        file = folder.with_name(f"{shown.stem}-{digest(decided_by)[:12]}.jsonl")
        if Ranks.of_this_process().index == 0:
            link(shown, file)
            if file.exists():
                print(f"{shown.stem}: reusing {file}", flush=True)
        return folder, file

    return place


def filter_questions(plan: Plan, point: Point) -> None:
    model, source = model_folder(plan, point), pool_source(plan)
    settings = options_at(plan, point, plan.filter, PoolFilter)
    settings.image_root = settings.image_root or source.image_root
    records = load_records(source.path, purpose="grpo", image_root=settings.image_root).fingerprint
    place = data_file_placer(plan, plan.run / "grpo" / POOL, settings, source.path, records)
    if tally := filter_pool(model, source.path, place, settings):
        print(
            f"filter: kept {tally.kept:,} of {tally.questions:,} questions; {tally.always_right:,} were "
            f"always answered right, and {tally.never_right:,} never",
            flush=True,
        )
