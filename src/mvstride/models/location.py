"""Where a model's files are."""

import hashlib
from pathlib import Path

from mvstride.errors import UserError

SMALL_FILES = ["*.json", "*.txt", "*.jinja", "*.yaml", "*.model"]
SAMPLES, SAMPLE_BYTES = 4096, 4096
HEAD = "generation"
"""The generation head's subfolder in a model's, and the start of its weights' names in training."""


def has_head(folder: Path) -> bool:
    return (folder / HEAD / "head.yaml").is_file()


def locate(model: str | Path, *, weights: bool = True) -> Path:
    """The folder of a local model, or of a hub model after downloading it. Code and pickles are left out."""
    folder = Path(model).expanduser()
    if not folder.exists():
        from huggingface_hub import snapshot_download

        if str(model).count("/") != 1 or folder.parent.exists():
            raise UserError(f"model: the folder {model} does not exist")
        try:
            patterns = [*SMALL_FILES, "*.safetensors"] if weights else SMALL_FILES
            folder = Path(snapshot_download(str(model), allow_patterns=patterns))
        except Exception as error:  # the hub client raises its own, its HTTP library's and the OS's
            cause = str(error).strip().partition("\n")[0]
            raise UserError(f"model: {model} is not a folder, and the hub did not give it: {cause}") from None
    if not (folder / "config.json").is_file():
        hint = f"; did you mean {folder / 'final'}?" if (folder / "final").is_dir() else ""
        raise UserError(f"model: {model} has no config.json{hint}")
    return folder


def fingerprint(folder: Path, pattern: str, *more: str) -> str:
    """Tells a model's files from another's, wherever they lie. Large files are sampled, evenly."""
    digest = hashlib.sha256()
    for path in sorted(path for kind in (pattern, *more) for path in folder.rglob(kind)):
        size = path.stat().st_size
        digest.update(f"{path.relative_to(folder)} {size}".encode())
        with path.open("rb") as file:
            for offset in range(0, size, max(SAMPLE_BYTES, size // SAMPLES)):
                file.seek(offset)
                digest.update(file.read(SAMPLE_BYTES))
    return digest.hexdigest()[:16]
