"""What a checkpoint needs, besides its trained weights, to become a model."""

import json
import os
from collections.abc import Callable, Iterable
from contextlib import chdir, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mvstride.errors import UserError
from mvstride.models.families import Family, load_family
from mvstride.models.inference_config import BUDGETS, InferenceConfig
from mvstride.models.location import locate, model_digests
from mvstride.models.storage.settings_files import load_processor, processor_changes
from mvstride.provenance import Provenance
from mvstride.provenance.record import read_versioned
from mvstride.records import RecordTable
from mvstride.training.job import TrainingJob, load_data
from mvstride.training.recipe import Recipe, load_recipe, recipe_of
from mvstride.training.run.folder import RunFolder
from mvstride.training.run.inference_config import trained_inference_config

FILE, FORMAT = "origin.json", 1


@dataclass(frozen=True)
class Origin:
    recipe: Recipe
    start: Path
    """The starting model's folder."""
    family: Family
    inference_config: InferenceConfig
    processor: dict[str, Any]
    """How the run's processor differed from the starting model's."""

    @classmethod
    def of(cls, recipe: Recipe, start: Path, family: Family, records: RecordTable | None) -> "Origin":
        changes = processor_changes(family.processor, load_processor(start))
        return cls(recipe, start, family, trained_inference_config(recipe, family, records), changes)

    @classmethod
    def of_job(cls, job: TrainingJob, start: Path) -> "Origin":
        return cls.of(job.recipe, start, job.family, job.records)

    def text(self, run: Path) -> str:
        """The content of `FILE` in each checkpoint of `run`."""
        model = Path(self.recipe.model).expanduser()
        model = (model if model.exists() else self.start).resolve()
        values = {
            "format": FORMAT,
            "places": [os.path.relpath(model, run.resolve()), str(model)],
            "model": _files_of(self.start),
            "recipe": self.recipe.model_dump(mode="json"),
            "inference_config": self.inference_config.model_dump(),
            "processor": self.processor,
        }
        return json.dumps(values, indent=1) + "\n"

    @classmethod
    def read(cls, checkpoint: Path, base: str | Path | None = None) -> "Origin":
        """`base` is where the starting model lies now, if it has moved."""
        run = checkpoint.resolve().parent
        if not (checkpoint / FILE).exists():
            return cls._from_run_folder(checkpoint, run, base)
        values = read_versioned(checkpoint / FILE, FORMAT)
        recipe = recipe_of(values["recipe"], checkpoint / FILE)
        places = [run / place for place in values["places"]]
        start = _find(checkpoint, recipe, base, places, lambda found: _files_of(found) == values["model"])
        config = InferenceConfig(**values["inference_config"])
        return cls(recipe, start, load_family(start, config), config, values["processor"])

    @classmethod
    def _from_run_folder(cls, checkpoint: Path, run: Path, base: str | Path | None) -> "Origin":
        """Earlier releases kept all this beside the checkpoints, with paths from a folder that they omit."""
        folder = RunFolder(run)
        if not (folder.record.exists() and (run / "recipe.yaml").exists()):
            raise UserError(
                f"{checkpoint} is from an earlier release, and needs its run's recipe.yaml and run.json "
                "beside it"
            )
        recipe, homes = load_recipe(run / "recipe.yaml"), [*run.parents, Path.cwd()]

        def fits(found: Path) -> bool:
            now = Provenance("stage", content={"model": model_digests(found)})
            return Provenance.load(folder.record, now).content["model"] == now.content["model"]

        start = _find(checkpoint, recipe, base, (home / recipe.model for home in homes), fits)
        budgets = recipe.model_dump(include=set(BUDGETS))
        family, records = load_family(start, InferenceConfig.load(start).changed(**budgets)), None
        try:  # the prompts that the model remembers are those of its data
            with chdir(next((home for home in homes if (home / recipe.data).exists()), Path.cwd())):
                own = recipe.model_copy(update={"model": str(start), "eval_data": None})
                records = load_data(own, family)[0]
        except UserError:
            print(f"{recipe.data} cannot be read, so the model gets the system prompt of the recipe")
        return cls.of(recipe, start, family, records)


def _files_of(model: Path) -> dict[str, str]:
    return {name: known for name, known in model_digests(model).items() if not name.startswith("family: ")}


def _find(
    checkpoint: Path,
    recipe: Recipe,
    base: str | Path | None,
    places: Iterable[Path],
    fits: Callable[[Path], bool],
) -> Path:
    if base:
        if not fits(found := locate(base)):
            raise UserError(f"{base} is not the model that {checkpoint} was trained from, {recipe.model}")
        return found.absolute()
    for place in [*map(str, filter(Path.exists, places)), recipe.model]:
        with suppress(UserError):
            if fits(found := locate(place)):
                return found.absolute()
    raise UserError(
        f"{checkpoint} holds only what was trained, and its starting model, {recipe.model}, has moved or "
        f"changed. Name it: mvstride export {checkpoint} --base MODEL --out DIR"
    )
