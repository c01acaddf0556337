"""What a run does, with every file read and every `${name}` filled in."""

from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, PositiveInt

from mvstride.evaluation.asking import GenerationOptions
from mvstride.evaluation.runner import Evaluation
from mvstride.geoug.gate.trace_data import Traces
from mvstride.pipeline.inputs import Input
from mvstride.pipeline.pool_filter import PoolFilter
from mvstride.provenance import EngineChoice
from mvstride.settings import Settings
from mvstride.training.recipe import Listed, Recipe, Stage

STAGES: tuple[Stage, ...] = get_args(Stage)
Point = Literal["base", "sft", "cold_start", "grpo"]
"""A model of the chain: the starting one, or a stage's output."""
POINTS: tuple[Point, ...] = get_args(Point)

STORE = "store"


class Benchmarks(Evaluation):
    benchmarks: Annotated[list[str], Listed] = Field(min_length=1)
    after: Annotated[list[Point], Listed] = Field(default=list(POINTS))


class Filter(PoolFilter):
    judge: Literal["base", "sft", "cold_start"] = "sft"


class Tracing(Traces):
    data: Path
    """The questions that the model before the cold start drafts answers to."""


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
    traces: Tracing | None = None
    filter: Filter | None
    evaluate: Benchmarks | None
    base_budget: PositiveInt | None
    """The image budget of the first stage, with which the starting model is evaluated too."""
    baseline: Path | None
    processes: PositiveInt | None
    cluster: Path
    on_leak: Literal["refuse", "drop"] = "refuse"
    on_engine_change: EngineChoice = "refuse"

    @property
    def store(self) -> Path:
        return self.run.parent / STORE

    @property
    def points(self) -> list[Point]:
        return ["base", *(stage for stage in STAGES if stage in self.stages)]

    def engine_choice(self, section: Recipe | GenerationOptions) -> EngineChoice:
        """A section's own choice, or else the pipeline's."""
        return self.on_engine_change if section.on_engine_change == "refuse" else section.on_engine_change

    def outcome(self) -> dict[str, Any]:
        """The settings that decide the results, with files by their names."""
        incidental: dict[str, Any] = {name: {"on_engine_change"} for name in ("traces", "filter", "evaluate")}
        incidental |= dict.fromkeys(("run", "baseline", "processes", "cluster", "on_engine_change"), True)
        values = self.model_dump(mode="json", exclude=incidental)
        for stage, training in self.stages.items():
            files = training.recipe.model_dump(
                mode="json", include={"data", "eval_data", "image_root", "rewards"}
            )
            del values["stages"][stage]["recipe"]
            values["stages"][stage] |= training.recipe.outcome() | files
        return values

    def latest(self, point: Point) -> Point:
        """`point`, or, if it is skipped, the last one before it that is not."""
        return [other for other in self.points if POINTS.index(other) <= POINTS.index(point)][-1]

    def start_of(self, stage: Stage) -> Point:
        return self.points[self.points.index(stage) - 1]

    def model_at(self, point: Point) -> str:
        return self.model if point == "base" else str(self.run / point / "final")
