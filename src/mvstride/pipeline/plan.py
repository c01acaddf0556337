"""What a run does, with every file read and every `${name}` filled in."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    PrivateAttr,
    SerializeAsAny,
    model_serializer,
    model_validator,
)

from mvstride import extensions
from mvstride.evaluation.generation import GenerationOptions
from mvstride.evaluation.report.runs import seed_folder
from mvstride.evaluation.runner import Evaluation, Request
from mvstride.pipeline.inputs.kinds import PipelineInput, input_class
from mvstride.pipeline.pool_filter import PoolFilter
from mvstride.provenance import EngineChoice
from mvstride.provenance.users import STORE
from mvstride.settings import Listed, Settings
from mvstride.training.config import Stage
from mvstride.training.recipe import STAGES, Recipe, migrated, recipe_of

Point = Literal["base", "sft", "cold_start", "grpo"]
"""A model of the chain: the starting one, or a stage's output."""
POINTS: tuple[Point, ...] = get_args(Point)


class Benchmarks(Evaluation):
    benchmarks: Annotated[list[str], Listed] = Field(min_length=1)
    after: Annotated[list[Point], Listed] = Field(default=list(POINTS))


class Filter(PoolFilter):
    judge: Literal["base", "sft", "cold_start"] = "sft"


class DataStep(Settings):
    """The base of an extension's step, in which the model before a stage writes more records for that stage.

    Its fields are the keys of the step's section in a pipeline file.
    """

    stage: ClassVar[Stage]
    """The stage that waits for the step, and trains on its records besides its own data."""

    def describe(self, model: str) -> str:
        """What the step does with `model`, for `--dry-run`."""
        raise NotImplementedError

    def check(self, plan: "Plan") -> None:
        """Raise a `UserError` if the step could not run. This is called before any stage of `plan` trains."""

    def run(self, plan: "Plan", point: Point, out: Path) -> None:
        """Ask the model at `point`, and make `out` a link to the file of records. Every rank calls this."""
        raise NotImplementedError


def _stored_recipe(value: Any) -> Any:
    return recipe_of(migrated(value)) if isinstance(value, dict) else value


def _stored_input(value: Any) -> Any:
    return input_class(value.get("make")).model_validate(value) if isinstance(value, dict) else value


class Training(Settings):
    """A stage. The recipe's `model` and `output_dir` are known only once the stage before has ended."""

    recipe: Annotated[SerializeAsAny[Recipe], BeforeValidator(_stored_recipe)]
    sources: list[dict[str, Any]] = Field(default=[])
    """A mixture, in place of the recipe's `data`."""
    select: dict[str, Any] = Field(default={})
    """A source's keys, applied to the stage's data as a whole."""


class Plan(Settings):
    """Everything that a run does. Queued jobs read this, so later edits to the files do not reach them."""

    format: Literal[1] = 1
    run: Path
    model: str
    inputs: dict[str, Annotated[SerializeAsAny[PipelineInput], BeforeValidator(_stored_input)]]
    stages: dict[Stage, Training]
    data_steps: dict[str, SerializeAsAny[DataStep]] = Field(default={})
    """In plan.yaml, each is a key of the top level, as in the pipeline file."""
    filter: Filter | None
    evaluate: Benchmarks | None
    base_budget: PositiveInt | None
    """The image budget of the first stage, with which the starting model is evaluated too."""
    base_video_budgets: dict[str, PositiveInt] = Field(default={})
    """Likewise, its limits on a video's frames and tokens."""
    baseline: Path | None
    processes: PositiveInt | None
    cluster: Path
    on_leak: Literal["refuse", "drop"] = "refuse"
    on_engine_change: EngineChoice = "refuse"
    seeds: list[NonNegativeInt] = Field(default=[])
    """The recipes have the first. The stages are repeated with each of the others."""
    _home: Path | None = PrivateAttr(default=None)

    @model_validator(mode="before")
    @classmethod
    def _gather_data_steps(cls, values: dict[str, Any]) -> dict[str, Any]:
        values, steps = dict(values), {}
        for name in extensions.names("data_steps"):
            if (step := values.pop(name, None)) is not None:
                steps[name] = extensions.load("data_steps", name).model_validate(step)
        return {"data_steps": steps} | values

    @model_serializer(mode="wrap")
    def _spread_data_steps(self, serialize: Any) -> dict[str, Any]:
        values = serialize(self)
        steps = values.pop("data_steps", {})
        return values | steps

    @property
    def home(self) -> Path:
        """The whole run's folder. It is `run`, except that a further seed's `run` lies inside it."""
        return self._home or self.run

    @property
    def store(self) -> Path:
        return self.home.parent / STORE

    @property
    def requests(self) -> list[Request]:
        return [Request.parse(text) for text in self.evaluate.benchmarks] if self.evaluate else []

    @property
    def further_seeds(self) -> list[int]:
        return self.seeds[1:] if self.stages else []

    def for_seed(self, seed: int | None) -> "Plan":
        """The part of the run that has one of `further_seeds`, or, for None, the first seed."""
        if seed is None:
            return self
        stages = {
            stage: training.model_copy(update={"recipe": training.recipe.model_copy(update={"seed": seed})})
            for stage, training in self.stages.items()
        }
        plan = self.model_copy(update={"run": seed_folder(self.home, seed), "stages": stages})
        return plan._within(self.home)

    def _within(self, home: Path) -> "Plan":
        self._home = home
        return self

    @property
    def points(self) -> list[Point]:
        return ["base", *(stage for stage in STAGES if stage in self.stages)]

    def engine_choice(self, section: Recipe | GenerationOptions) -> EngineChoice:
        """A section's own choice, or else the pipeline's."""
        return self.on_engine_change if section.on_engine_change == "refuse" else section.on_engine_change

    def outcome(self) -> dict[str, Any]:
        """The settings that decide the results, with files by their names."""
        incidental: dict[str, Any] = {name: {"on_engine_change"} for name in ("filter", "evaluate")}
        incidental["data_steps"] = {"__all__": {"on_engine_change"}}
        incidental |= dict.fromkeys(("run", "baseline", "processes", "cluster", "on_engine_change"), True)
        incidental["seeds"] = True  # Adding one changes no result of the others.
        values = self.model_dump(mode="json", exclude=incidental)
        for stage, training in self.stages.items():
            files = training.recipe.model_dump(
                mode="json", include={"data", "eval_data", "image_root", "rewards", "objective"}
            )
            del values["stages"][stage]["recipe"]
            values["stages"][stage] |= training.recipe.outcome() | files
        return values

    def data_files(self, stage: Stage) -> dict[str, Path]:
        """Where the run links to the records that data steps write for `stage`, by each step's name."""
        names = [name for name, step in self.data_steps.items() if step.stage == stage]
        return {name: self.run / stage / f"{name}.jsonl" for name in names}

    def latest(self, point: Point) -> Point:
        """`point`, or, if it is skipped, the last one before it that is not."""
        return [other for other in self.points if POINTS.index(other) <= POINTS.index(point)][-1]

    def start_of(self, stage: Stage) -> Point:
        return self.points[self.points.index(stage) - 1]

    def model_at(self, point: Point) -> str:
        return self.model if point == "base" else str(self.run / point / "final")
