"""Stage 3: GRPO.

    accelerate launch train/grpo.py recipes/stage3.yaml [--key value ...]

`mvstride run` and `mvstride check` use this file too, so an edit here changes those runs as well.
The functions import what they use, so that a mistyped key is refused before torch has to load.
"""

from typing import TYPE_CHECKING

from mvstride.training.launch import main

if TYPE_CHECKING:
    from mvstride.training.engines.base import Engine
    from mvstride.training.job import TrainingJob
    from mvstride.training.objectives.reference import Reference
    from mvstride.training.plugins import Objective
    from mvstride.training.recipe import GrpoRecipe
    from mvstride.training.run.log import Log


def build_job(recipe: "GrpoRecipe") -> "TrainingJob":
    """Wire the recipe to its parts. The weights load later, once all of this has been checked."""
    from mvstride.training.algorithms import load_algorithm
    from mvstride.training.job import load_data, load_model_family, make_job
    from mvstride.training.plugins import load_objective
    from mvstride.training.rewards import load_rewards

    family = load_model_family(recipe)  # the processor and the architecture
    records, eval_records = load_data(recipe, family)
    rewards = load_rewards(recipe.rewards)
    algorithm = load_algorithm(recipe)  # replace its `advantages` or `loss` to try a function of your own
    objective = load_objective(recipe) or grpo  # a recipe may bring its own
    return make_job(
        recipe, family, records, eval_records, rewards=rewards, algorithm=algorithm, objective=objective
    )


def grpo(
    job: "TrainingJob", engine: "Engine", steps: range, reference: "Reference | None", log: "Log"
) -> "Objective":
    """Each step samples and rewards rollouts, turns the rewards into advantages, and minimises the loss."""
    from mvstride.training.objectives.grpo import Grpo
    from mvstride.training.objectives.rollouts import Rollouts

    rollouts = Rollouts(job, engine)
    return Grpo(job, engine, steps, reference, log, rollouts=rollouts, algorithm=job.algorithm)


if __name__ == "__main__":
    main("grpo", build_job)
