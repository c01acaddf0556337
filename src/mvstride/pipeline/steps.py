"""A plan's steps, and what each must wait for. A step is one job on Slurm."""

from dataclasses import dataclass
from typing import Any, Literal

from mvstride.pipeline.plan import Plan, Point
from mvstride.provenance.digests import canonical, digest
from mvstride.training.recipe import STAGES


@dataclass(frozen=True)
class PipelineStep:
    name: str
    action: Literal["prepare", "train", "evaluate", "data", "filter", "report"]
    point: Point
    """The stage to train, or the model to ask."""
    after: tuple[str, ...]
    description: str
    work: str
    """The same in two runs that would do the same work, so that one can wait for the other."""

    @property
    def uses_model(self) -> bool:
        return self.action not in ("prepare", "report")


def steps_of(plan: Plan) -> dict[str, PipelineStep]:
    """By name, in an order in which they can run one by one. No stage waits for an evaluation."""
    steps: dict[str, PipelineStep] = {}

    def add(name: str, action: Any, point: Point, after: list[str], description: str, *settings: Any) -> None:
        decided_by = canonical([[steps[other].work for other in after if other != "prepare"], settings])
        work = f"{name}-{digest(decided_by.replace(canonical(plan.run / 'inputs')[1:-1], ''))[:12]}"
        steps[name] = PipelineStep(name, action, point, tuple(after), description, work)

    def made_by(point: Point) -> str:
        return "prepare" if point == "base" else point

    def add_evaluation(point: Point) -> None:
        if plan.evaluate and point in plan.evaluate.after:
            description = f"evaluate {plan.model_at(point)} on {', '.join(plan.evaluate.benchmarks)}"
            add(
                f"eval-{point}",
                "evaluate",
                point,
                [made_by(point)],
                description,
                plan.model,
                plan.evaluate,
            )

    making_inputs = f"make {', '.join(plan.inputs)}, then " if plan.inputs else ""
    add("prepare", "prepare", "base", [], f"{making_inputs}check all recipes and data", plan.run.absolute())
    add_evaluation("base")
    for stage in (stage for stage in STAGES if stage in plan.stages):
        training, start = plan.stages[stage], plan.start_of(stage)
        after = [made_by(start)]
        data = ", ".join(source["path"] for source in training.sources) or training.recipe.data
        for name in plan.data_files(stage):
            step = plan.data_steps[name]
            add(name, "data", start, after, step.describe(plan.model_at(start)), plan.model, step)
            after, data = [name], f"the {name} and {data}"
        if stage == "grpo" and plan.filter:
            judge = plan.latest(plan.filter.judge)
            description = f"keep what {plan.model_at(judge)} sometimes gets right of {data}"
            add(
                "filter",
                "filter",
                judge,
                [made_by(judge)],
                description,
                plan.model,
                plan.filter,
                data,
            )
            after, data = [*after, "filter"], "the filtered pool"
        description = f"train {plan.model_at(start)} on {data}" + f", with {training.select}" * bool(
            training.select
        )
        settings = plan.model, training.recipe.outcome(), training.recipe.code_files(), data, training.select
        add(stage, "train", stage, after, description, *settings, training.sources)
        add_evaluation(stage)
    last = [name for name in steps if not any(name in step.after for step in steps.values())]
    add("report", "report", plan.points[-1], last, f"write {plan.run / 'report'}", plan.run.absolute())
    return steps
