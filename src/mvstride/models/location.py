"""Where a model's files are, and which model they hold."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from mvstride.errors import UserError
from mvstride.models.storage import peft_adapter
from mvstride.models.storage.adapter import ADAPTER, ADAPTER_CONFIG, ADAPTER_WEIGHTS, BASE, BASE_RECORD
from mvstride.provenance import FolderDigests
from mvstride.provenance.user_code import code_digests, local_sources
from mvstride.records.cache_folder import files_digest

SMALL_FILES = ["*.json", "*.txt", "*.jinja", "*.yaml", "*.model"]
FAMILIES = Path("families")
WEIGHTS = "*.safetensors"
_OF_ANOTHER = ("config.json", "model.json", "settings.json", "run.json", "checkpoint.json")
"""A subfolder with one of these holds another model, or results, which no loader reads with this one."""
HEAD = "generation"
"""The generation head's subfolder in a model's, and the start of its weights' names in training."""


def has_head(folder: Path) -> bool:
    return (folder / HEAD / "head.yaml").is_file()


def is_checkpoint(folder: Path) -> bool:
    return (folder / "checkpoint.json").is_file() and not (folder / "config.json").exists()


def _fetched(model: str | Path, weights: bool, revision: str | None = None) -> Path:
    folder = Path(model).expanduser()
    if folder.exists():
        return folder
    from huggingface_hub import snapshot_download

    if str(model).count("/") != 1 or folder.parent.exists():
        raise UserError(f"model: the folder {model} does not exist")
    try:
        patterns = [*SMALL_FILES, WEIGHTS if weights else ADAPTER_WEIGHTS]
        return Path(snapshot_download(str(model), revision=revision, allow_patterns=patterns))
    except Exception as error:  # the hub client raises its own, its HTTP library's and the OS's
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"model: {model} is not a folder, and the hub did not give it: {cause}") from None


def _with_its_base(adapter: Path, weights: bool, base: str | Path | None) -> Path:
    if adapter.name == ADAPTER and (adapter.parent / "mvstride.yaml").is_file():
        return locate(adapter.parent, weights=weights)
    if any(adapter.glob("model*.safetensors")):
        raise UserError(
            f"model: {adapter} holds both a model and an adapter, which may or may not be merged into it; "
            f"move {ADAPTER_CONFIG} and {ADAPTER_WEIGHTS} to a folder of their own"
        )
    settings = peft_adapter.read_settings(adapter)
    if problem := damaged_weights(adapter):
        raise UserError(f"model: {problem}")
    name = base or settings.get("base_model_name_or_path")
    try:
        if not name:
            raise UserError("it names none")
        folder = _fetched(name, weights, None if base else settings.get("revision"))
        if (folder / ADAPTER_CONFIG).exists():
            raise UserError(f"{name} is an adapter too")
        folder = locate(folder, weights=weights)
    except UserError as error:
        raise UserError(
            f"model: cannot use the base of the adapter {adapter}: {str(error).removeprefix('model: ')}. "
            f"Set base_model_name_or_path in its {ADAPTER_CONFIG}"
        ) from None
    return peft_adapter.view(adapter, folder)


def locate(model: str | Path, *, weights: bool = True, base: str | Path | None = None) -> Path:
    """The folder of a local model, or of a hub model after downloading it. Code and pickles are left out.

    A PEFT adapter is joined with the base that it names, or else with `base`.
    """
    folder = _fetched(model, weights)
    if (folder / ADAPTER_CONFIG).is_file():
        return _with_its_base(folder, weights, base)
    if is_checkpoint(folder):
        raise UserError(
            f"model: {model} is a checkpoint, which its run may delete; `mvstride export {model} --out DIR` "
            "makes a model of it to use here"
        )
    if not (folder / "config.json").is_file():
        hint = f"; did you mean {folder / 'final'}?" if (folder / "final").is_dir() else ""
        raise UserError(f"model: {model} has no config.json{hint}")
    if weights and (problem := damaged_weights(folder)):
        raise UserError(f"model: {problem}")
    return folder


def _files(folder: Path, patterns: list[str], is_top: bool = True) -> Iterator[Path]:
    for path in sorted(folder.glob("[!.]*")):
        if path.match(BASE) and not is_top:
            if not (folder.parent / BASE_RECORD).exists():  # which has its digests
                yield from _files(path, patterns)
        elif not path.is_dir():
            yield from [path] * any(map(path.match, patterns))
        elif not is_top or path.name == HEAD or not any((path / name).exists() for name in _OF_ANOTHER):
            yield from _files(path, patterns, False)


def damaged_weights(folder: Path) -> str | None:
    """What is wrong with the first file of weights that is missing or not whole. Only headers are read."""
    from safetensors import SafetensorError, safe_open

    shards = set(_files(folder, [WEIGHTS]))
    for index in _files(folder, [f"{WEIGHTS}.index.json"]):
        try:
            listed = {index.parent / name for name in json.loads(index.read_bytes())["weight_map"].values()}
        except (ValueError, LookupError, TypeError):
            return f"{index} is damaged; copy or download it again"
        shards |= set() if index.with_name("model.safetensors").exists() else listed  # as transformers does
    for path in sorted(shards):
        if not path.exists():
            return f"{path} is missing; copy or download it again"
        try:
            with safe_open(path, "np"):
                continue
        except SafetensorError:
            with path.open("rb") as file:
                if file.read(32).startswith(b"version https://git-lfs"):
                    return f"{path} is a Git LFS pointer, not the weights; run `git lfs pull` there"
            return f"{path} is cut short or damaged; copy or download it again"
    return None


def family_file(folder: Path) -> Path | None:
    """The user's adapter for the model in `folder`: `families/<model_type>.py` in the working directory."""
    for path in sorted(FAMILIES.glob("*.py")):
        with suppress(OSError, ValueError):  # the loader names what is wrong with the config
            if json.loads((folder / "config.json").read_bytes()).get("model_type") == path.stem:
                return path
    return None


def model_digests(folder: Path, *, weights: bool = True) -> FolderDigests:
    """Every byte of the weights, the processor, the templates and the settings, wherever they lie.

    Where the user's own family file runs the model, that file and its imports count too.
    """
    paths = _files(folder, [*SMALL_FILES, WEIGHTS] if weights else SMALL_FILES)
    digests = FolderDigests({path.relative_to(folder).as_posix(): files_digest([path]) for path in paths})
    if own := family_file(folder):
        digests |= {f"family: {name}": value for name, value in code_digests(local_sources([own])).items()}
    digests.folder = folder
    return digests
