"""`mvstride fetch`: on a login node, download what a plan's jobs would ask the hub for."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from mvstride.errors import UserError
from mvstride.pipeline.cluster.slurm import read_cluster
from mvstride.pipeline.downloads import check_benchmark, is_hub_id, is_on_hub, models, needs_hub, problems_of
from mvstride.pipeline.experiment import own_or_shipped
from mvstride.pipeline.plan import Plan
from mvstride.pipeline.stages import mixture_file
from mvstride.pipeline.store import keep_file
from mvstride.processes import Workers
from mvstride.records.cache_folder import cache_folder
from mvstride.records.mixture import Mixture, Source, select
from mvstride.settings import load_settings
from mvstride.terminal import printable

STEP = "fetch"

_AS_A_JOB = """
source "$0"
if declare -F set_up >/dev/null; then set_up; fi
unset HF_HUB_OFFLINE HF_DATASETS_OFFLINE TRANSFORMERS_OFFLINE
exec "$PYTHON" "$@"
"""


def fetch(plan: Plan) -> None:
    """Download in a new process that has the jobs' environment, so that both use the same caches."""
    read_cluster(cluster := own_or_shipped(plan.cluster))
    stored = keep_file(plan.store, "plan", plan.model_dump(mode="json")).absolute()
    command = [
        "bash",
        "-ec",
        _AS_A_JOB,
        str(cluster.absolute()),
        "-m",
        "mvstride.pipeline",
        str(stored),
        STEP,
    ]
    if subprocess.run(command, env=os.environ | {"PYTHON": sys.executable}).returncode:
        raise UserError("the downloads did not finish, for the reason above; the same command resumes them")


def _hub_sources(source: Source, folder: Path, seen: set[Path]) -> Iterator[Source]:
    """The hub's datasets in a source, through any mixture files. Local data need not exist yet."""
    path = folder / Path(source.path).expanduser()
    if source.count == 0 or source.fraction == 0:
        return
    if is_hub_id(source.path, folder):
        yield source
    elif path.suffix.lower() in (".yaml", ".yml") and path.is_file() and path.resolve() not in seen:
        seen.add(path.resolve())
        for inner in load_settings(Mixture, path).sources:
            yield from _hub_sources(inner, path.parent, seen)


def _datasets(plan: Plan) -> dict[str, Callable[[], object]]:
    def get(source: dict[str, Any]) -> None:
        with Workers(None) as workers:
            select(mixture_file(plan.store, [source]), None, "", 0, workers)

    listed = [
        Source.model_validate(source)
        for training in plan.stages.values()
        for source in (
            *training.sources,
            *({"path": path} for path in (training.recipe.data, training.recipe.eval_data) if path),
        )
    ]
    seen: set[Path] = set()
    found = (
        each.model_dump(include={"path", "subset", "split"}, exclude_none=True)
        for source in listed
        for each in _hub_sources(source, Path(), seen)
    )
    return {f"dataset {' '.join(source.values())}": partial(get, source) for source in found}


def download(plan: Plan) -> None:
    """Get and check all that is on the hub. What is local, or made by the pipeline, is left to `prepare`."""
    from huggingface_hub.constants import HF_HUB_CACHE

    needs: dict[str, Callable[[], object]] = {
        f"model {name}": get for name, get in models(plan).items() if needs_hub(name)
    }
    for request in filter(is_on_hub, plan.requests):
        needs[f"benchmark {request.label}"] = partial(check_benchmark, plan, request)
    needs |= _datasets(plan)
    if not needs:
        print("This pipeline needs nothing from the hub.")
        return
    caches = f"Downloads go to {HF_HUB_CACHE}, and unpacked archives to {cache_folder('benchmarks')}"
    print(printable(f"{caches}. Every node must see both."), flush=True)
    problems: dict[str, str] = {}
    for name, get in needs.items():
        problems |= problems_of({name: get})
        print(printable(f"{name}: {'failed' if name in problems else 'ready'}"), flush=True)
    if problems:
        raise UserError("\n".join(problems.values()))
