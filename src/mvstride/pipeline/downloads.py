"""The models and benchmarks that a plan needs. `prepare` checks them before any job that takes a GPU."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from mvstride import extensions
from mvstride.errors import UserError
from mvstride.evaluation.runner import Request
from mvstride.models.location import WEIGHTS, locate
from mvstride.models.storage import peft_adapter
from mvstride.pipeline.leaks import benchmark_file
from mvstride.pipeline.plan import Plan
from mvstride.records import load_records

Needs = Mapping[str, Callable[[], object]]
"""By name, functions that get a thing from the disk or else from the hub, or raise a `UserError`."""


def _whole_model(name: str) -> Path:
    """`locate` also accepts a model's settings alone, as `mvstride check` leaves them in the cache."""
    if not any((folder := locate(name)).rglob(WEIGHTS)):
        raise UserError(f"{folder} holds no {WEIGHTS} weights")
    return folder


def models(plan: Plan) -> dict[str, Callable[[], Path]]:
    """The starting model, and those that extensions load."""
    names = [plan.model]
    for extension in extensions.names("pipeline_models"):
        names += extensions.load("pipeline_models", extension)(plan)
    return {name: partial(_whole_model, name) for name in names}


def needs_hub(model: str) -> bool:
    """Whether a model is on the hub, or is a local PEFT adapter whose base is."""
    with suppress(OSError, UserError):  # no adapter, or one whose fault `locate` names
        settings = peft_adapter.read_settings(Path(model).expanduser())
        return is_hub_id(str(settings.get("base_model_name_or_path") or ""))
    return is_hub_id(model)


def is_on_hub(request: Request) -> bool:
    return bool(request.benchmark.layout.hub_id and not request.location)


def check_benchmark(plan: Plan, request: Request) -> None:
    """Read every question, and open every image and video."""
    load_records(benchmark_file(plan, request), purpose="eval")


def problems_of(needs: Needs) -> dict[str, str]:
    """Tries all, so that one trip to the login node can mend them all."""
    found = {}
    for name, get in needs.items():
        try:
            get()
        except UserError as error:
            found[name] = str(error)
    return found


def check_downloads(plan: Plan) -> None:
    asked, own_models = plan.requests, models(plan)
    problems = problems_of(own_models | {each.label: partial(check_benchmark, plan, each) for each in asked})
    from_hub = [*filter(needs_hub, own_models), *(each.label for each in asked if is_on_hub(each))]
    advice = (
        "If this machine has no internet, run `mvstride fetch` with the same pipeline and options on one "
        "that has"
    )
    if problems:
        raise UserError("\n".join([*problems.values(), *[advice] * bool(problems.keys() & from_hub)]))


def is_hub_id(text: str, folder: Path = Path()) -> bool:
    """Whether a model's name, or a source's path that counts from `folder`, names something on the hub."""
    path = Path(text).expanduser()
    is_file = path.suffix in (".yaml", ".yml", ".json", ".jsonl", ".parquet")
    return len(path.parts) == 2 and not (folder / path).parent.exists() and not is_file
