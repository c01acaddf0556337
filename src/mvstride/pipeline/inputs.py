"""Inputs that a pipeline makes for itself: rooms, data about them, and a tiny starting model."""

import os
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from mvstride.errors import UserError
from mvstride.geoug.data.settings import DataSettings
from mvstride.pipeline.store import file_key, key, waiting_for
from mvstride.questions.generate import generate
from mvstride.questions.settings import GeneratorSettings
from mvstride.records import read_records
from mvstride.scenes import find_scenes
from mvstride.scenes.rooms.build import BUILDER_VERSION, RoomSettings, build_rooms
from mvstride.scenes.store import SCENE_FILE
from mvstride.settings import Settings, merge, read_yaml, validate
from mvstride.terminal import progress_bar
from mvstride.training.recipe import Listed

MADE = ".mvstride-made"
"""Holds the key of a folder that is whole."""


class Rooms(RoomSettings):
    make: Literal["rooms"]
    count: PositiveInt
    seed: NonNegativeInt = 0

    def identity(self, store: Path) -> Any:
        return [BUILDER_VERSION, self.model_dump(exclude_defaults=True)]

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

    def _scenes(self) -> list[Path]:
        return [path.expanduser().resolve() for path in self.scenes]

    def identity(self, store: Path) -> Any:
        """Records name their images by relative paths, so where the scenes lie is a part of it."""
        start = (self.out or store / self.make).expanduser().resolve()
        scenes = [(os.path.relpath(f, start), file_key(f / SCENE_FILE)) for f in find_scenes(self._scenes())]
        return [scenes, self.changes.model_dump(exclude_defaults=True)]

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

    def _write(self, folder: Path) -> None:
        from mvstride.questions.report import print_summary

        with progress_bar("questions") as progress:
            summary = generate(self._scenes(), folder, self.changes, progress=progress)
        print_summary(summary, self.changes, folder)


class GeoUGData(_FromScenes):
    make: Literal["geoug"]
    changes: DataSettings = DataSettings()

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

    def identity(self, store: Path) -> Any:
        return [list(map(file_key, self.texts)), self.model_dump(exclude={"texts"}, exclude_defaults=True)]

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


def make(name: str, wanted: Input, store: Path) -> Path:
    """The folder that holds `wanted`, made now unless it is there."""
    made = key(wanted.identity(store))
    out: Path | None = getattr(wanted, "out", None)
    folder = out.expanduser() if out else store / f"{wanted.make}-{made}"

    def stamp() -> str:
        """Other commands can write to a folder outside the store, so there the content counts too."""
        return key([made, list(map(file_key, sorted(folder.glob("*.jsonl"))))]) if out else made

    with waiting_for(store, f"{wanted.make}-{made}"):
        if (folder / MADE).exists() and (folder / MADE).read_text() == stamp():
            print(f"{name}: reusing {folder}", flush=True)
        else:
            print(f"{name}: making {folder}", flush=True)
            wanted.write(folder)
            (folder / MADE).write_text(stamp())
    return folder
