"""How an extension or a user's file changes what a stage optimises, without the trainer knowing its code."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import torch

from mvstride import extensions
from mvstride.errors import UserError
from mvstride.inference.ranks import Ranks
from mvstride.provenance.user_code import load_hook
from mvstride.records import RecordTable
from mvstride.training.engines.base import Engine
from mvstride.training.recipe import Recipe


class Objective(Protocol):
    """What the training loop calls."""

    def train(self, step: int) -> dict[str, float]:
        """Run step number `step`, its update included, and return its metrics. Steps come in order."""

    def validate(self, records: RecordTable) -> dict[str, float]:
        """Return metrics on the held-out `records`."""


ObjectiveFactory = Callable[..., Objective]
"""Called as `objective(job, engine, steps, reference, log)` once the weights are loaded: see `Plugin`."""


class Plugin:
    """The hooks of a recipe's section, in the order in which a run calls them.

    In each, `job` is the `TrainingJob` that holds this plugin, and `start` is the starting model's folder.
    """

    def check(self, job: Any, start: Path) -> None:
        """Raise a `UserError` if the job cannot run. No weights are loaded yet."""

    def content(self, job: Any, start: Path) -> dict[str, Any]:
        """Digests, by name, of what the plugin reads besides the records and the starting model."""
        return {}

    def notes(self, job: Any) -> list[str]:
        """Lines for `mvstride check`."""
        return []

    def before_loading(self, job: Any, start: Path, ranks: Ranks) -> None:
        """Work that needs the device's memory to itself. All of the `ranks` call it."""

    def attach(self, job: Any, start: Path, model: torch.nn.Module) -> None:
        """Add modules to `model`. The engine trains, shards and checkpoints them with the rest."""

    def objective(self, job: Any, engine: Engine, steps: range, reference: Any, log: Any) -> Objective:
        """The objective that replaces the stage's usual one.

        Args:
            job: The recipe, the records and the rewards.
            engine: The model under its optimizer, with `log_probs`, `add` and `update`.
            steps: The steps still to run. After a resume, they do not start at 1.
            reference: The `Reference` model of GRPO's KL term, or None where there is none.
            log: The run's `Log`.
        """
        raise NotImplementedError

    def save(self, recipe: Recipe, start: Path, weights: dict[str, torch.Tensor], folder: Path) -> None:
        """Write the attached modules' `weights` into a model's `folder`.

        A checkpoint can be exported long after its run, and then no other hook has been called before.
        """


def load_plugin(recipe: Recipe) -> Plugin:
    return next((extensions.load("plugins", name)() for name in recipe.sections), Plugin())


def load_objective(recipe: Recipe) -> ObjectiveFactory | None:
    """The objective of the recipe's `objective` file or of its section, or None if it has neither."""
    if recipe.sections:
        return lambda job, *others: job.plugin.objective(job, *others)
    if not recipe.objective:
        return None
    if not callable(objective := load_hook(recipe.objective, "objective", key="objective")):
        raise UserError(
            f"objective: {recipe.objective} must define objective(job, engine, steps, reference, log)"
        )
    return objective
