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
    seed: int | None = None
    """One of the plan's `further_seeds`, or None for the first."""

    @property
    def plain_name(self) -> str:
        """Without its seed."""
        return self.name.removesuffix(_suffix(self.seed))

    @property
    def uses_model(self) -> bool:
        return self.action not in ("prepare", "report")


def _suffix(seed: int | None) -> str:
    return "" if seed is None else f"-seed{seed}"


def _work(plan: Plan, name: str, earlier: list[str], *settings: Any) -> str:
    decided_by = canonical([earlier, settings]).replace(canonical(plan.home / "inputs")[1:-1], "")
    return f"{name}-{digest(decided_by)[:12]}"


def steps_of(plan: Plan) -> dict[str, PipelineStep]:
    """By name, in an order in which they can run one by one. No stage waits for an evaluation.

    Seeds do not wait for each other. They share `prepare`, the starting model's evaluation and `report`.
    """

    def of_the_run(name: Any, point: Point, after: list[str], description: str) -> PipelineStep:
        work = _work(plan, name, [steps[other].work for other in after], plan.run.absolute())
        return PipelineStep(name, name, point, tuple(after), description, work)

    steps: dict[str, PipelineStep] = {}
    making = f"make {', '.join(plan.inputs)}, then " if plan.inputs else ""
    steps["prepare"] = of_the_run("prepare", "base", [], f"{making}check all models, benchmarks and data")
    for seed in (None, *plan.further_seeds):
        steps |= {step.name: step for step in _model_steps(plan.for_seed(seed), seed)}
    last = [name for name in steps if not any(name in step.after for step in steps.values())]
    steps["report"] = of_the_run("report", plan.points[-1], last, f"write {plan.run / 'report'}")
    return steps


def _model_steps(plan: Plan, seed: int | None) -> list[PipelineStep]:
    """One seed's steps."""
    steps: dict[str, PipelineStep] = {}

    def add(name: str, action: Any, point: Point, after: list[str], description: str, *settings: Any) -> None:
        work = _work(plan, name, [steps[other].work for other in after if other != "prepare"], *settings)
        waits = tuple(other if other == "prepare" else steps[other].name for other in after)
        steps[name] = PipelineStep(name + _suffix(seed), action, point, waits, description, work, seed)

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

    if seed is None:
        add_evaluation("base")
    for stage in (stage for stage in STAGES if stage in plan.stages):
        training, start = plan.stages[stage], plan.start_of(stage)
        after = [made_by(start)]
        data = ", ".join(dict.fromkeys(source["path"] for source in training.sources)) or training.recipe.data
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
    return list(steps.values())
