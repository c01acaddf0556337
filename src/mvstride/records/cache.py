"""The folder that keeps checked data and downloads. Everything in it can be made again."""

import hashlib
import os
import time
from contextlib import AbstractContextManager, suppress
from functools import cache
from pathlib import Path

from mvstride import files
from mvstride.errors import UserError


def cache_folder(name: str) -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "mvstride"
    folder = Path(os.environ.get("MVSTRIDE_CACHE") or default).expanduser().absolute() / name
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(
            f"cannot make {folder}: {error.strerror}; set MVSTRIDE_CACHE to another folder"
        ) from None
    return folder


@cache
def code_version(package: Path) -> str:
    """Changes with the code in this folder, so that no release trusts what another one cached."""
    code = b"".join(path.read_bytes() for path in sorted(package.rglob("*.py")))
    return hashlib.sha256(code).hexdigest()


def entry(suffix: str, *key: object) -> Path:
    """Where the result that depends on exactly `key` is kept."""
    name = hashlib.sha256(repr((code_version(Path(__file__).parent), key)).encode()).hexdigest()[:32]
    return cache_folder("records") / f"{name}{suffix}"


def locked(path: Path) -> AbstractContextManager[None]:
    """Let one rank or job make `path` while the others wait for it."""
    return files.locked(path.with_name(f"{path.name}.lock"))


def writing(path: Path) -> AbstractContextManager[Path]:
    return files.staged(path, durable=True)


def discard_abandoned() -> None:
    """Remove what killed jobs left half-written."""
    for path in cache_folder("records").glob(".*.partial"):
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > 24 * 3600:
                path.unlink()
