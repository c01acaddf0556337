"""Inputs that a pipeline makes for itself: rooms, data about them, and a tiny starting model."""

import os
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from mvstride.errors import UserError
from mvstride.geoug.data.settings import DataSettings
from mvstride.provenance import Provenance
from mvstride.provenance.engine import engine_code
from mvstride.questions.generation.generate import generate
from mvstride.questions.settings import GeneratorSettings
from mvstride.records import read_records
from mvstride.records.cache_folder import files_digest
from mvstride.scenes import find_scenes
from mvstride.scenes.rooms.build import RoomSettings, build_rooms
from mvstride.settings import Settings, merge, read_yaml, validate
from mvstride.terminal import progress_bar
from mvstride.training.recipe import Listed


class Rooms(RoomSettings):
    make: Literal["rooms"]
    count: PositiveInt
    seed: NonNegativeInt = 0

    def provenance(self, store: Path) -> Provenance:
        return Provenance("rooms", self.model_dump(mode="json"), engine=engine_code(build_rooms.__module__))

    def write(self, folder: Path) -> None:
        settings = RoomSettings(**self.model_dump(include=set(RoomSettings.model_fields)))
        with progress_bar("rooms") as progress:
            outcome = build_rooms(folder, self.count, self.seed, settings, progress=progress)
        for name, cause in outcome.failed.items():
            raise UserError(f"{len(outcome.failed)} rooms could not be built, such as {name}: {cause}")


class _FromScenes(Settings):
    make: str
    scenes: Annotated[list[Path], Listed] = Field(min_length=1)
    settings: Path | None = None
    changes: Settings
    """Laid over the file `settings`."""
    out: Path | None = None
    _maker: ClassVar[str]

    def _scenes(self) -> list[Path]:
        return [path.expanduser().resolve() for path in self.scenes]

    def scene_folders(self, store: Path) -> dict[str, Path]:
        """By the way that leads to each from the records, which name their images by relative paths."""
        start = (self.out or store / self.make).expanduser().resolve()
        return {os.path.relpath(folder, start): folder for folder in find_scenes(self._scenes())}

    def provenance(self, store: Path) -> Provenance:
        scenes = {
            way: files_digest(sorted(filter(Path.is_file, folder.rglob("[!.]*"))))
            for way, folder in self.scene_folders(store).items()
        }
        settings = self.changes.model_dump(mode="json")
        return Provenance(self.make, settings, {"scenes": scenes}, engine=engine_code(self._maker))

    def write(self, folder: Path) -> None:
        try:
            self._write(folder)
        except UserError as error:
            advice = "choose another --out, or pass --overwrite", "delete it, or set another `out`"
            raise UserError(str(error).replace(*advice)) from None

    def _write(self, folder: Path) -> None:
        raise NotImplementedError


class Questions(_FromScenes):
    make: Literal["questions"]
    changes: GeneratorSettings = GeneratorSettings()
    _maker = "mvstride.questions.generation.generate"

    def _write(self, folder: Path) -> None:
        from mvstride.questions.generation.report import print_summary

        with progress_bar("questions") as progress:
            summary = generate(self._scenes(), folder, self.changes, progress=progress)
        print_summary(summary, self.changes, folder)


class GeoUGData(_FromScenes):
    make: Literal["geoug"]
    changes: DataSettings = DataSettings()
    _maker = "mvstride.geoug.data.build"

    def _write(self, folder: Path) -> None:
        from mvstride.geoug.data.build import build
        from mvstride.geoug.data.report import print_summary

        with progress_bar("geoug") as progress:
            summary = build(self._scenes(), folder, self.changes, progress=progress)
        print_summary(summary, self.changes, folder)


class TinyModel(Settings):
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


Input = Annotated[Rooms | Questions | GeoUGData | TinyModel, Field(discriminator="make")]
_KINDS: dict[str, type[Input]] = {
    "rooms": Rooms,
    "questions": Questions,
    "geoug": GeoUGData,
    "tiny_model": TinyModel,
}


def read_input(values: dict[str, Any], where: str) -> Input:
    if str(values.get("make")) not in _KINDS:
        raise UserError(f"{where}: make must be one of {', '.join(_KINDS)}")
    if issubclass(_KINDS[values["make"]], _FromScenes) and values.get("settings"):
        values = merge({"changes": read_yaml(Path(str(values["settings"])))}, values)
    return validate(_KINDS[values["make"]], values, where)
