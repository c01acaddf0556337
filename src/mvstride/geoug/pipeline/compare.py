"""One pipeline's first stage without generation, and with each of its tasks alone, at equal text tokens."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mvstride.errors import UserError
from mvstride.geoug.config import Generation
from mvstride.pipeline.file import load_plan
from mvstride.pipeline.plan import Plan
from mvstride.training.recipe import SupervisedRecipe

TASKS = ("depth", "view", "ego")  # sources with these names are never taken for questions


def comparison_plans(path: Path, tasks: Sequence[str], overrides: Mapping[str, Any]) -> list[Plan]:
    """The run without generation comes first. `tasks` name sources of the stage's data."""
    plans: list[Plan] = []
    for kept in ("none", *dict.fromkeys(tasks)):
        plan = load_plan(path, overrides, skip=["cold_start", "grpo"], name=f"{path.stem}-{kept}")
        stage = plan.stages.get("sft")
        names = [source.get("name") for source in stage.sources] if stage else []
        if not stage or not stage.recipe.section(Generation) or not set(tasks) < set(names):
            raise UserError(
                f"{path}: stages.sft needs a `generation` section, and `data` as a list with questions and "
                f"with sources named {', '.join(tasks)}"
            )
        assert isinstance(stage.recipe, SupervisedRecipe)
        if not stage.recipe.max_text_tokens or stage.recipe.max_steps:
            raise UserError(
                f"{path}: set stages.sft.max_text_tokens, and max_steps to null. At equal steps, a run with "
                "generation would learn from less text"
            )
        stage.sources = [
            s for s in stage.sources if s.get("name") == kept or s.get("name") not in {*tasks, *TASKS}
        ]
        if plans:
            plan.baseline = plans[0].run
        else:
            stage.recipe, plan.baseline = stage.recipe.model_copy(update={"generation": None}), None
        plans.append(plan)
    return plans
