"""Stage 2: the cold start, which is supervised fine-tuning on chains of thought.

    accelerate launch train/cold_start.py recipes/stage2.yaml [--key value ...]

`mvstride run` and `mvstride check` use this file too, so an edit here changes those runs as well.
The functions import what they use, so that a mistyped key is refused before torch has to load.
"""

from typing import TYPE_CHECKING

from mvstride.training.launch import main

if TYPE_CHECKING:
    from mvstride.training.engines.base import Engine
    from mvstride.training.job import TrainingJob
    from mvstride.training.plugins import Objective
    from mvstride.training.recipe import SupervisedRecipe


def build_job(recipe: "SupervisedRecipe") -> "TrainingJob":
    """Wire the recipe to its parts. The weights load later, once all of this has been checked."""
    from mvstride.training.job import load_data, load_model_family, make_job
    from mvstride.training.plugins import load_objective

    family = load_model_family(recipe)  # the processor and the architecture
    records, eval_records = load_data(recipe, family)
    objective = load_objective(recipe) or supervised  # a recipe may bring its own
    return make_job(recipe, family, records, eval_records, objective=objective)


def supervised(job: "TrainingJob", engine: "Engine", steps: range, *_: object) -> "Objective":
    """The mean loss over a step's assistant tokens. For another loss, override `Supervised.losses`."""
    from mvstride.training.objectives.sft import Supervised

    return Supervised(job, engine, steps)


if __name__ == "__main__":
    main("cold_start", build_job)
