"""Finds the folder that holds one of a pipeline's inputs, or makes it."""

from dataclasses import replace
from pathlib import Path

from mvstride.pipeline.experiment import file_key
from mvstride.pipeline.inputs.kinds import DatasetInput, PipelineInput, Rooms, TinyModel
from mvstride.pipeline.store import folder_for, waiting_for
from mvstride.provenance import EngineChoice, Provenance
from mvstride.provenance.migration import input_key
from mvstride.records.cache_folder import files_digest
from mvstride.scenes.store import SCENE_FILE

MADE = ".mvstride-made"
"""The provenance of a folder that is whole."""


def _data_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.jsonl"))


def _migrate(wanted: PipelineInput, store: Path, out: Path | None, now: Provenance) -> None:
    """An earlier release marked a folder with a bare key. If that is `wanted`'s, give it a provenance."""
    markers = [out / MADE] if out else list(store.glob(f"{wanted.make}-*/{MADE}"))
    if not (bare := [path for path in markers if path.exists() and path.stat().st_size == 12]):
        return
    if isinstance(wanted, Rooms):
        key = input_key([1, wanted.model_dump(exclude_defaults=True)])
    elif isinstance(wanted, TinyModel):
        settings = wanted.model_dump(exclude={"texts"}, exclude_defaults=True)
        key = input_key([list(map(file_key, wanted.texts)), settings])
    else:
        assert isinstance(wanted, DatasetInput)
        scenes = [(way, file_key(folder / SCENE_FILE)) for way, folder in wanted.scene_folders(store).items()]
        key = input_key([scenes, wanted.changes.model_dump(exclude_defaults=True)])
    key = input_key([key, list(map(file_key, _data_files(out)))]) if out else key
    for path in bare:
        if path.read_bytes() == key.encode():
            replace(now, engine=None).save(path)


def make(
    name: str, wanted: PipelineInput, store: Path, choice: EngineChoice = "refuse", linked: Path | None = None
) -> Path:
    """The folder that holds `wanted`, made now unless it is there. `linked` is the one that the run had."""
    inputs = wanted.provenance(store)
    out: Path | None = getattr(wanted, "out", None)
    out = out and out.expanduser()

    def described() -> Provenance:
        """Other commands can write to a folder outside the store, so there its own files count too."""
        files = {"files": {path.name: files_digest([path]) for path in _data_files(out)}} if out else {}
        return replace(inputs, content=inputs.content | files)

    with waiting_for(store, f"{wanted.make}-{inputs.key}"):
        _migrate(wanted, store, out, now := described())
        folder = out or folder_for(
            now, store, wanted.make, MADE, Path.is_dir, choice, [linked] if linked else []
        )
        if now.find([folder / MADE], Path.is_dir, choice):
            now.claim(folder / MADE, [folder], refusal=lambda _: f"{folder} has just changed", choice=choice)
            print(f"{name}: reusing {folder}", flush=True)
        else:
            print(f"{name}: making {folder}", flush=True)
            wanted.write(folder)
            described().save(folder / MADE)
    return folder
