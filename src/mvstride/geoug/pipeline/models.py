"""The pretrained models that GeoUG's parts of a pipeline load."""

from pathlib import Path

from mvstride.errors import UserError
from mvstride.geoug.config import Gate, Generation
from mvstride.models.location import has_head, locate
from mvstride.pipeline.plan import Plan


def models_of(plan: Plan) -> list[str]:
    """The VAE of the stage that starts a generation head, and every depth model."""
    recipes = [training.recipe for training in plan.stages.values()]
    heads = [section for recipe in recipes if (section := recipe.section(Generation))]
    vaes = [head.vae for head in heads[:1] if head.vae and not _carries_its_vae(plan.model)]
    asking = [*(recipe.section(Gate) for recipe in recipes), *plan.data_steps.values(), plan.evaluate]
    depths = [getattr(settings, "depth", "own") for settings in asking]
    return [*vaes, *(name for name in depths if _is_a_model(name, plan))]


def _carries_its_vae(model: str) -> bool:
    try:
        return has_head(locate(model, weights=False))
    except UserError:  # The starting model has a check of its own.
        return False


def _is_a_model(depth: str, plan: Plan) -> bool:
    """Not a keyword, a file of depth, or a model that this run has yet to train."""
    path = Path(depth).expanduser()
    is_trained_here = path.absolute().is_relative_to(plan.home.absolute())
    return depth not in ("own", "stored") and not path.is_file() and not is_trained_here
