"""How another package changes what a stage optimises, without the trainer knowing its code."""

from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Protocol

import torch

from mvstride.records import RecordTable
from mvstride.training.ranks import Ranks
from mvstride.training.recipe import Recipe

if TYPE_CHECKING:
    from mvstride.training.engines.base import Engine
    from mvstride.training.job import TrainingJob
    from mvstride.training.objectives.reference import Reference
    from mvstride.training.run.log import Log

# A recipe's section, and the plugin that is loaded when it is set.
PLUGINS = {
    "generation": "mvstride.geoug.head.cotraining:CoTraining",
    "gate": "mvstride.geoug.gate.rl:GatedRl",
}


class Objective(Protocol):
    def train(self, step: int) -> dict[str, float]:
        """Run a step, update included, and return its metrics. Steps come in order."""

    def validate(self, records: RecordTable) -> dict[str, float]: ...


class Plugin:
    """The hooks, in the order in which a run calls them."""

    def check(self, job: "TrainingJob", start: Path) -> None:
        """Refuse a job that cannot run. No weights are loaded yet."""

    def content(self, job: "TrainingJob", start: Path) -> dict[str, Any]:
        """Digests, by name, of what the plugin reads besides the records and the starting model."""
        return {}

    def notes(self, job: "TrainingJob") -> list[str]:
        """Lines for `mvstride check`."""
        return []

    def before_loading(self, job: "TrainingJob", start: Path, ranks: Ranks) -> None:
        """Work that needs the device's memory to itself."""

    def attach(self, job: "TrainingJob", start: Path, model: torch.nn.Module) -> None:
        """Add modules to the model. The engine trains, shards and checkpoints them with the rest."""

    def objective(
        self, job: "TrainingJob", engine: "Engine", steps: range, reference: "Reference | None", log: "Log"
    ) -> Objective | None:
        """The objective, or None for the stage's usual one."""
        return None

    def save(self, job: "TrainingJob", weights: dict[str, torch.Tensor], folder: Path) -> None:
        """Write the attached modules into the final model's `folder`, and take them out of `weights`."""


def load_plugin(recipe: Recipe) -> Plugin:
    names = [name for section, name in PLUGINS.items() if getattr(recipe, section)]
    return resolve_name(names[0])() if names else Plugin()
