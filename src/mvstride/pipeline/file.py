"""From a pipeline file to its plan. This reads settings files, and no data or weights."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    StringConstraints,
    create_model,
)

from mvstride import extensions
from mvstride.errors import UserError
from mvstride.evaluation.runner import Request, expand_suites, refuse_repeated
from mvstride.inference.backends import VIDEO_BUDGETS
from mvstride.models.inference_config import BUDGETS
from mvstride.pipeline.inputs.kinds import read_input
from mvstride.pipeline.inputs.variables import Variables
from mvstride.pipeline.plan import STORE, Benchmarks, Filter, Plan, Training
from mvstride.provenance import EngineChoice
from mvstride.records.mixture import Mixture, Source
from mvstride.settings import Listed, Settings, merge, read_yaml, validate
from mvstride.training.config import Stage
from mvstride.training.recipe import STAGES, keys_for, read_recipe, stages_with

Changes = Annotated[dict[str, Any], BeforeValidator(lambda value: {} if value is None else value)]


def _distinct(seeds: list[int]) -> list[int]:
    if len(set(seeds)) < len(seeds):
        raise ValueError("a seed is listed twice")
    return seeds


class _OwnKeys(Settings):
    """docs/experiments.md describes each key. Sections with `${name}` are checked once it is filled in."""

    output_dir: str = "runs"
    inputs: dict[Annotated[str, StringConstraints(pattern=r"^\w+$")], Any] = Field(default={})
    model: str | None = None
    stages: dict[Stage, Changes] = Field(min_length=1)
    all_stages: Changes = Field(default={})
    skip: Annotated[list[Stage], Listed] = Field(default=[])
    seeds: Annotated[list[NonNegativeInt], Listed, AfterValidator(_distinct)] = Field(default=[])
    filter: dict[str, Any] | None = None
    evaluate: dict[str, Any] | None = None
    on_leak: Literal["refuse", "drop"] = "refuse"
    on_engine_change: EngineChoice = "refuse"
    processes: PositiveInt | None = None
    cluster: str = "scripts/cluster.sh"


_STEP_KEYS: dict[str, Any] = dict.fromkeys(extensions.names("data_steps"), (dict[str, Any] | None, None))
PipelineFile = create_model("PipelineFile", __base__=_OwnKeys, **_STEP_KEYS)


class StageKeys(Settings):
    """What a stage has besides the keys of its recipe."""

    recipe: Path
    select: Changes = Field(default={})
    also_data_of: Annotated[list[Stage], Listed] = Field(default=[])


def _read(path: Path, overrides: Mapping[str, Any], children: tuple[Path, ...] = ()) -> dict[str, Any]:
    """A file laid over its `base`. Unlike `extends`, it can be overridden, and names the baseline."""
    if path.resolve() in children:
        raise UserError(f"{path} is its own base")
    values = merge(read_yaml(path), overrides)
    if misplaced := [key for key in values.keys() - PipelineFile.model_fields if stages_with(key)]:
        key = min(misplaced)
        raise UserError(
            f"{path}: {key} is a recipe's key, not a pipeline's; "
            f"write all_stages.{key} or stages.{stages_with(key)[0]}.{key}"
            + ", or list several in seeds"
            * (key == "seed")
        )
    if not values.get("base"):
        return values
    return merge(_read(Path(str(values["base"])), {}, (*children, path.resolve())), values)


def _anchored(source: dict[str, Any]) -> dict[str, Any]:
    """A source whose held-out files count from the working directory, like all of a pipeline's paths."""
    named = {key: source[key] for key in ("exclude_scenes_of", "exclude_overlap_with") if source.get(key)}
    lists = {key: [files] if isinstance(files, str) else files for key, files in named.items()}
    return source | {
        key: [str(Path(f).expanduser().absolute()) for f in files] for key, files in lists.items()
    }


class _Stages:
    """Reads the stages of one file."""

    def __init__(self, file: _OwnKeys, path: Path) -> None:
        self._file, self._path = file, path

    def _own(self, stage: Stage, variables: Variables) -> tuple[StageKeys, Training]:
        where = f"{self._path}: stages.{stage}"
        if stage not in self._file.stages:
            raise UserError(f"{where} is missing")
        values = variables.fill(merge(keys_for(stage, self._file.all_stages), self._file.stages[stage]))
        keys = validate(StageKeys, {k: values.pop(k) for k in StageKeys.model_fields if k in values}, where)
        if taken := sorted(values.keys() & {"model", "output_dir", "stage"}):
            raise UserError(f"{where}: the pipeline chains the stages, and sets {taken[0]} at its top level")
        if self._file.seeds:
            if "seed" in values:
                raise UserError(f"{where}: `seeds` gives every stage its seed; remove either that or `seed`")
            values["seed"] = self._file.seeds[0]
        sources = []
        if isinstance(values.get("data"), list):
            sources = [{"path": item} if isinstance(item, str) else item for item in values["data"]]
            validate(Mixture, {"sources": sources}, f"{where}.data")
            values["data"] = ""
        if "path" in keys.select:
            raise UserError(f"{where}.select takes a part of the stage's data; name other files in `data`")
        validate(Source, {"path": "data", **keys.select}, f"{where}.select")
        try:
            recipe = read_recipe(keys.recipe, values | {"model": "", "output_dir": ""}, stage)
        except UserError as error:
            raise UserError(f"{where}: {error}") from None
        recipe.stage = stage
        return keys, Training(
            recipe=recipe, sources=list(map(_anchored, sources)), select=_anchored(keys.select)
        )

    def read(self, stage: Stage, variables: Variables) -> tuple[Training, str | None]:
        """The stage, and the model that its recipe names."""
        keys, training = self._own(stage, variables)
        if keys.also_data_of:
            training.sources = training.sources or [{"path": training.recipe.data}]
        for name in keys.also_data_of:
            other = self._own(name, variables)[1]
            if other.select or name == stage:
                raise UserError(f"{self._path}: also_data_of takes other stages, which have no `select`")
            # Chains keep their instruction. GRPO's questions have no chain, so they are answered directly.
            how: dict[str, Any] = {"system_prompt": other.recipe.system_prompt}
            how = {"reply_with_solution": True} if name == "grpo" else how
            how |= other.recipe.model_dump(include={"image_root"}, exclude_none=True)
            training.sources += [how | source for source in other.sources or [{"path": other.recipe.data}]]
        return training, read_yaml(keys.recipe).get("model")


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
    dropped = [stage for stage in STAGES if stage in skip and stage in file.stages and stage not in file.skip]
    name = name or "-no-".join([path.stem, *dropped])
    if name == STORE or not re.fullmatch(r"[^/.][^/]*", name):
        raise UserError(f"a run cannot be named '{name}'; choose another --name")
    run = Path(file.output_dir).expanduser() / name

    # A skipped stage is read too, for the model and the budgets that it hands on, but needs no input.
    used, unused = (Variables(file.inputs, run / "inputs", path) for _ in range(2))
    model, reader = used.fill(file.model), _Stages(file, path)
    stages: dict[Stage, Training] = {}
    budgets: dict[str, int] = {}
    first_budgets: dict[str, int] = {}
    for stage in (stage for stage in STAGES if stage in file.stages):
        skipped = stage in file.skip or stage in skip
        training, own_model = reader.read(stage, unused if skipped else used)
        if not (model := model or own_model):
            raise UserError(f"{path}: set model, since the recipe of {stage} names none")
        budgets |= training.recipe.model_dump(include=set(BUDGETS), exclude_none=True)
        training.recipe = training.recipe.model_copy(update=budgets)
        first_budgets = budgets | first_budgets
        if not skipped:
            stages[stage] = training

    evaluate, pool, data_steps = None, None, {}
    if file.evaluate is not None:
        evaluate = validate(Benchmarks, used.fill(file.evaluate), f"{path}: evaluate")
        evaluate.benchmarks = expand_suites(evaluate.benchmarks)
        refuse_repeated([Request.parse(benchmark) for benchmark in evaluate.benchmarks])
    for key, section in file.model_dump(include=set(_STEP_KEYS), exclude_none=True).items():
        if (kind := extensions.load("data_steps", key)).stage in stages:
            data_steps[key] = validate(kind, used.fill(section), f"{path}: {key}")
    if file.filter is not None and "grpo" in stages:
        pool = validate(Filter, used.fill(file.filter), f"{path}: filter")
    if not stages and not (evaluate and "base" in evaluate.after):
        raise UserError(f"{path}: every stage is skipped and nothing is evaluated")

    compared = path.stem if dropped or not base else Path(str(base)).stem
    return Plan(
        run=run,
        model=str(model),
        inputs={key: read_input(value, f"{path}: inputs.{key}") for key, value in used.needed.items()},
        stages=stages,
        data_steps=data_steps,
        filter=pool,
        evaluate=evaluate,
        seeds=file.seeds,
        on_leak=file.on_leak,
        on_engine_change=file.on_engine_change,
        base_budget=first_budgets.get("max_image_tokens"),
        base_video_budgets={key: first_budgets[key] for key in VIDEO_BUDGETS if key in first_budgets},
        baseline=None if compared == name else run.parent / compared,
        processes=file.processes,
        cluster=Path(file.cluster),
    )
