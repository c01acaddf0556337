"""Inputs that a pipeline makes for itself: rooms, data about them, and a tiny starting model."""

import os
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from mvstride import extensions
from mvstride.errors import UserError
from mvstride.provenance import Provenance
from mvstride.provenance.engine import engine_code
from mvstride.provenance.user_code import code_digests, local_sources
from mvstride.questions.api import generate
from mvstride.questions.generation.dataset import DifferentDatasetError
from mvstride.questions.settings import GeneratorSettings
from mvstride.records import read_records
from mvstride.records.cache_folder import files_digest
from mvstride.scenes import find_scenes
from mvstride.scenes.rooms.build import RoomSettings, build_rooms
from mvstride.scenes.rooms.interior import check_assets
from mvstride.settings import Listed, Settings, merge, read_yaml, validate
from mvstride.terminal import progress_bar


class PipelineInput(Settings):
    """The base of what a pipeline's `inputs` can make. Its fields are the input's keys."""

    make: str

    def provenance(self, store: Path) -> Provenance:
        """All that decides the input, which will lie in a folder of `store`."""
        raise NotImplementedError

    def write(self, folder: Path) -> None:
        """Make the input in `folder`, which may hold an earlier attempt that was cut short."""
        raise NotImplementedError


class Rooms(PipelineInput, RoomSettings):
    make: Literal["rooms"]
    count: PositiveInt
    seed: NonNegativeInt = 0

    def provenance(self, store: Path) -> Provenance:
        settings = self.model_dump(mode="json", exclude={"assets"})
        content = {"assets": check_assets(self)} if self.assets else {}
        return Provenance("rooms", settings, content, engine=engine_code(build_rooms.__module__))

    def write(self, folder: Path) -> None:
        settings = RoomSettings(**self.model_dump(include=set(RoomSettings.model_fields)))
        with progress_bar("rooms") as progress:
            built = build_rooms(folder, self.count, self.seed, settings, progress=progress)
        for name, cause in built.failed.items():
            raise UserError(f"{len(built.failed)} rooms could not be built, such as {name}: {cause}")


class DatasetInput(PipelineInput):
    """Records that are made from scenes."""

    scenes: Annotated[list[Path], Listed] = Field(min_length=1)
    settings: Path | None = None
    changes: Settings
    """Laid over the file `settings`."""
    out: Path | None = None
    maker: ClassVar[str]
    """The module that writes the records. It counts in their provenance, with all that it imports."""

    def scene_paths(self) -> list[Path]:
        return [path.expanduser().resolve() for path in self.scenes]

    def scene_folders(self, store: Path) -> dict[str, Path]:
        """Each scene's folder, by its path relative to the records, since they name their images so."""
        start = (self.out or store / self.make).expanduser().resolve()
        return {os.path.relpath(folder, start): folder for folder in find_scenes(self.scene_paths())}

    def provenance(self, store: Path) -> Provenance:
        scenes = {
            relative: files_digest(sorted(filter(Path.is_file, folder.rglob("[!.]*"))))
            for relative, folder in self.scene_folders(store).items()
        }
        settings = self.changes.model_dump(mode="json")
        return Provenance(self.make, settings, {"scenes": scenes}, engine=engine_code(self.maker))

    def write(self, folder: Path) -> None:
        try:
            self.write_dataset(folder)
        except DifferentDatasetError as error:
            raise UserError(f"{error.problem}\nTo go on, delete it, or set another `out`") from None

    def write_dataset(self, folder: Path) -> None:
        """Write the records about the scenes in `scene_paths()` to `folder`."""
        raise NotImplementedError


class Questions(DatasetInput):
    make: Literal["questions"]
    changes: GeneratorSettings = GeneratorSettings()
    maker = "mvstride.questions.api"

    def provenance(self, store: Path) -> Provenance:
        files = [file.expanduser() for file in self.changes.question_types]
        return replace(super().provenance(store), code=code_digests(local_sources(files)))

    def write_dataset(self, folder: Path) -> None:
        from mvstride.questions.generation.report import print_summary

        with progress_bar("questions") as progress:
            summary = generate(self.scene_paths(), folder, self.changes, progress=progress)
        print_summary(summary, self.changes, folder)


class TinyModel(PipelineInput):
    make: Literal["tiny_model"]
    texts: Annotated[list[Path], Listed] = Field(default=[])
    """Data files from which the tokenizer is learned."""
    phrases: list[str] = Field(default=[])
    """Texts that later stages will bring, and that the tokenizer learns as frequent ones."""
    family: Literal["qwen3_vl", "qwen2_5_vl"] = "qwen3_vl"
    vocabulary: PositiveInt = 1024
    seed: NonNegativeInt = 0
    config: dict[str, Any] = Field(default={})

    def provenance(self, store: Path) -> Provenance:
        settings, texts = self.model_dump(mode="json", exclude={"texts"}), files_digest(self.texts)
        return Provenance(self.make, settings, {"texts": texts}, engine=engine_code("mvstride.models.tiny"))

    def write(self, folder: Path) -> None:
        from mvstride.models.tiny import write_tiny_model

        if folder.exists():  # it appears whole or not at all
            return
        texts: Iterable[str] = (
            turn.text for path in self.texts for row in read_records(path) for turn in row.messages
        )
        texts = chain(texts, self.phrases * 1000)
        write_tiny_model(
            folder, texts, family=self.family, vocabulary=self.vocabulary, seed=self.seed, **self.config
        )


_BUILT_IN: dict[str, type[PipelineInput]] = {"rooms": Rooms, "questions": Questions, "tiny_model": TinyModel}


def input_class(make: object, where: str = "inputs") -> type[PipelineInput]:
    if make in (registered := extensions.names("pipeline_inputs")):
        return extensions.load("pipeline_inputs", str(make))
    if str(make) not in _BUILT_IN:
        raise UserError(f"{where}: make must be one of {', '.join([*_BUILT_IN, *registered])}")
    return _BUILT_IN[str(make)]


def read_input(values: dict[str, Any], where: str) -> PipelineInput:
    kind = input_class(values.get("make"), where)
    if issubclass(kind, DatasetInput) and values.get("settings"):
        values = merge({"changes": read_yaml(Path(str(values["settings"])))}, values)
    return validate(kind, values, where)
