"""The pipeline file, and the plan that it resolves to. Planning reads settings files, and no data."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field, PositiveInt, StringConstraints

from mvstride.errors import UserError
from mvstride.evaluation.evaluate import Evaluation, Request
from mvstride.evaluation.pool import PoolFilter
from mvstride.pipeline.inputs import Input, read_input
from mvstride.pipeline.variables import Variables
from mvstride.records.mixture import Mixture, Source
from mvstride.settings import Settings, merge, read_yaml, validate
from mvstride.training.recipe import Listed, Recipe, Stage, load_recipe

STAGES: tuple[Stage, ...] = get_args(Stage)
Point = Literal["base", "sft", "cold_start", "grpo"]
"""A model of the chain: the starting one, or a stage's output."""
POINTS: tuple[Point, ...] = get_args(Point)

BUDGETS = ("max_image_tokens", "max_video_tokens", "max_video_frames")
STORE = "store"

Changes = Annotated[dict[str, Any], BeforeValidator(lambda value: {} if value is None else value)]


class PipelineFile(Settings):
    """docs/experiments.md describes each key. Sections with `${name}` are checked once it is filled in."""

    output_dir: str = "runs"
    inputs: dict[Annotated[str, StringConstraints(pattern=r"^\w+$")], Any] = Field(default={})
    model: str | None = None
    stages: dict[Stage, Changes] = Field(min_length=1)
    all_stages: Changes = Field(default={})
    skip: Annotated[list[Stage], Listed] = Field(default=[])
    filter: dict[str, Any] | None = None
    evaluate: dict[str, Any] | None = None
    compare_with: Point | None = None
    processes: PositiveInt | None = None
    cluster: str = "scripts/cluster.sh"


class Benchmarks(Evaluation):
    benchmarks: Annotated[list[str], Listed] = Field(min_length=1)
    after: Annotated[list[Point], Listed] = Field(default=list(POINTS))


class Filter(PoolFilter):
    judge: Literal["base", "sft", "cold_start"] = "sft"


class Training(Settings):
    """A stage. The recipe's `model` and `output_dir` are known only once the stage before has ended."""

    recipe: Recipe
    sources: list[dict[str, Any]] = Field(default=[])
    """A mixture, in place of the recipe's `data`."""
    select: dict[str, Any] = Field(default={})
    """A source's keys, applied to the stage's data as a whole."""


class Plan(Settings):
    """Everything that a run does. Queued jobs read this, so later edits to the files do not reach them."""

    format: Literal[1] = 1
    run: Path
    model: str
    inputs: dict[str, Input]
    stages: dict[Stage, Training]
    filter: Filter | None
    evaluate: Benchmarks | None
    base_budget: PositiveInt | None
    """The image budget of the first stage, with which the starting model is evaluated too."""
    baseline: Path | None
    processes: PositiveInt | None
    cluster: Path

    @property
    def store(self) -> Path:
        return self.run.parent / STORE

    @property
    def points(self) -> list[Point]:
        return ["base", *(stage for stage in STAGES if stage in self.stages)]

    def latest(self, point: Point) -> Point:
        """`point`, or, if it is skipped, the last one before it that is not."""
        return [other for other in self.points if POINTS.index(other) <= POINTS.index(point)][-1]

    def start_of(self, stage: Stage) -> Point:
        return self.points[self.points.index(stage) - 1]

    def model_at(self, point: Point) -> str:
        return self.model if point == "base" else str(self.run / point / "final")


def _read(path: Path, overrides: Mapping[str, Any], children: tuple[Path, ...] = ()) -> dict[str, Any]:
    """A file laid over its `base`. Unlike `extends`, it can be overridden, and names the baseline."""
    if path.resolve() in children:
        raise UserError(f"{path} is its own base")
    values = merge(read_yaml(path), overrides)
    if "stage" in values or "learning_rate" in values:
        raise UserError(
            f"{path}: a pipeline takes a recipe's keys under all_stages or stages, "
            "as in --stages.sft.learning_rate; for an example see recipes/pipeline.yaml"
        )
    if not values.get("base"):
        return values
    return merge(_read(Path(str(values["base"])), {}, (*children, path.resolve())), values)


def _training(
    stage: Stage, values: dict[str, Any], budgets: dict[str, Any], where: str
) -> tuple[Training, str | None]:
    """The stage, and the model that its recipe names."""
    path, select, sources = values.pop("recipe", None), values.pop("select", None) or {}, []
    if not isinstance(path, str):
        raise UserError(f"{where}: recipe must name a recipe file")
    if taken := sorted(values.keys() & {"model", "output_dir", "stage"}):
        raise UserError(f"{where}: the pipeline sets {taken[0]} itself; remove it here")
    if isinstance(values.get("data"), list):
        sources = [{"path": item} if isinstance(item, str) else item for item in values["data"]]
        validate(Mixture, {"sources": sources}, f"{where}.data")
        values["data"] = ""
    if not isinstance(select, dict) or "path" in select:
        raise UserError(f"{where}.select: give a source's keys, such as count or exclude, and no path")
    validate(Source, {"path": "data", **select}, f"{where}.select")
    try:
        recipe = load_recipe(Path(path), values | {"model": "", "output_dir": ""}, stage)
    except UserError as error:
        raise UserError(f"{where}: {error}") from None
    budgets |= {key: value for key in BUDGETS if (value := getattr(recipe, key))}
    recipe = recipe.model_copy(update=budgets | {"stage": stage})
    return Training(recipe=recipe, sources=sources, select=select), read_yaml(Path(path)).get("model")


def load_plan(
    path: Path,
    overrides: Mapping[str, Any] | None = None,
    *,
    skip: Collection[str] = (),
    name: str | None = None,
) -> Plan:
    """The plan for the pipeline at `path`. Its run is named after the file and the stages in `skip`."""
    if unknown := [stage for stage in skip if stage not in STAGES]:
        raise UserError(f"--skip: '{unknown[0]}' is not one of {', '.join(STAGES)}")
    values = _read(path, overrides or {})
    base = values.pop("base", None)
    file = validate(PipelineFile, values, path)
    extra = [stage for stage in STAGES if stage in skip and stage in file.stages and stage not in file.skip]
    name = name or "-no-".join([path.stem, *extra])
    if name == STORE or not re.fullmatch(r"[^/.][^/]*", name):
        raise UserError(f"a run cannot be named '{name}'; choose another --name")
    run = Path(file.output_dir).expanduser() / name

    # A skipped stage is read too, for the budgets and the model that it hands on, but needs no input.
    used, unused = (Variables(file.inputs, run / "inputs", path) for _ in range(2))
    model = used.fill(file.model)
    stages: dict[Stage, Training] = {}
    budgets: dict[str, Any] = {}
    base_budget = None
    for stage in (stage for stage in STAGES if stage in file.stages):
        skipped = stage in file.skip or stage in skip
        changes = (unused if skipped else used).fill(merge(file.all_stages, file.stages[stage]))
        training, own_model = _training(stage, changes, budgets, f"{path}: stages.{stage}")
        if not (model := model or own_model):
            raise UserError(f"{path}: set model, since the recipe of {stage} names none")
        base_budget = base_budget or training.recipe.max_image_tokens
        if not skipped:
            stages[stage] = training

    evaluate, pool = None, None
    if file.evaluate is not None:
        evaluate = validate(Benchmarks, used.fill(file.evaluate), f"{path}: evaluate")
        for benchmark in evaluate.benchmarks:
            Request.parse(benchmark)
    if file.filter is not None and "grpo" in stages:
        pool = validate(Filter, used.fill(file.filter), f"{path}: filter")
    if not stages and not (evaluate and "base" in evaluate.after):
        raise UserError(f"{path}: every stage is skipped and nothing is evaluated")

    compared = path.stem if extra else Path(str(base)).stem if base else name
    baseline = run.parent / compared / (file.compare_with or "") if compared != name else None
    return Plan(
        run=run,
        model=str(model),
        inputs={key: read_input(value, f"{path}: inputs.{key}") for key, value in used.needed.items()},
        stages=stages,
        filter=pool,
        evaluate=evaluate,
        base_budget=base_budget,
        baseline=baseline,
        processes=file.processes,
        cluster=Path(file.cluster),
    )
