"""A LoRA result keeps its adapter beside the merged weights, with a link to the base that it adapts."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from mvstride.errors import UserError
from mvstride.files import staged
from mvstride.provenance.record import read_versioned
from mvstride.records.cache_folder import files_digest

ADAPTER, BASE = "adapter", "adapter/base"
ADAPTER_CONFIG, ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
BASE_RECORD = "adapter/base.json"
"""Says which weights the link stands for. Without it, `adapter/base` is taken as it is."""
FORMAT = 1
CARD_START = "The weights in this folder are "
"""Of the README.md that says what a merge has rounded away."""


def has_adapter(folder: Path) -> bool:
    return (folder / ADAPTER / ADAPTER_CONFIG).is_file()


def weight_files(folder: Path) -> list[Path]:
    """The files that transformers loads from `folder`."""
    single, index = folder / "model.safetensors", folder / "model.safetensors.index.json"
    if single.exists() or not index.exists():
        return [single] * single.exists()
    return [folder / name for name in sorted(set(json.loads(index.read_bytes())["weight_map"].values()))]


def _digests(folder: Path) -> dict[str, str]:
    return {path.name: files_digest([path]) for path in weight_files(folder)}


def base_record(folder: Path) -> dict[str, Any]:
    return read_versioned(folder / BASE_RECORD, FORMAT) if (folder / BASE_RECORD).exists() else {}


def public_name(base: Path) -> tuple[str, str | None]:
    """The hub id and revision of a folder in the hub's cache, or else its absolute path."""
    base = base.resolve()
    repository = base.parent.parent.name
    if base.parent.name == "snapshots" and repository.startswith("models--"):
        return repository.removeprefix("models--").replace("--", "/", 1), base.name
    return str(base), None


def _link(folder: Path, base: Path) -> None:
    """Relative, so that an experiment can move as a whole."""
    with staged(folder / BASE) as partial:
        partial.symlink_to(os.path.relpath(base.resolve(), (folder / ADAPTER).resolve()))


def refer_to_base(folder: Path, base: Path, *, in_4_bits: bool) -> None:
    """With `in_4_bits`, the adapter was trained on the values that the base has when it is quantized."""
    record = {"format": FORMAT, "weights": _digests(base), "in_4_bits": in_4_bits}
    (folder / BASE_RECORD).write_text(json.dumps(record, indent=1) + "\n")
    _link(folder, base)


def _is_base(candidate: Path, record: dict[str, Any]) -> bool:
    with suppress(OSError, ValueError, LookupError):
        return _digests(candidate) == record["weights"]
    return False


def _places(folder: Path, settings: dict[str, Any]) -> Iterator[Path]:
    yield folder / BASE
    name, revision = settings["base_model_name_or_path"], settings.get("revision")
    if not revision:
        yield Path(name)
        return
    from huggingface_hub import snapshot_download

    with suppress(Exception):  # the hub client raises its own, its HTTP library's and the OS's
        yield Path(snapshot_download(name, revision=revision, allow_patterns=["*.json", "*.safetensors"]))


def base_of(folder: Path) -> Path:
    """The folder of the very weights that the adapter in `folder` was trained on."""
    if not (record := base_record(folder)):
        return folder / BASE
    settings = json.loads((folder / ADAPTER / ADAPTER_CONFIG).read_bytes())
    if found := next((place for place in _places(folder, settings) if _is_base(place, record)), None):
        return found
    raise UserError(
        f"model: the adapter in {folder} needs its base, {settings['base_model_name_or_path']}, which has "
        f"moved or changed. Point the link {folder / BASE} at that model, or put a copy of it there"
    )


def mend_link(folder: Path, start: Path) -> None:
    """After the base has moved, link the finished result in `folder` to it again, by the run's `start`."""
    if (folder / BASE).is_symlink() and not _is_base(folder / BASE, record := base_record(folder)):
        for place in (start / BASE, start):
            if _is_base(place, record):
                return _link(folder, place)
