"""The folder that keeps checked data and downloads. Everything in it can be made again."""

import json
import os
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cache
from pathlib import Path

from mvstride import files
from mvstride.errors import UserError
from mvstride.provenance import Provenance, digest, file_digest
from mvstride.provenance.engine import engine_code, engine_sources

REMEMBERED_BYTES = 1 << 22
"""Less than this is quicker to read again than to look up."""
AWAITED_BYTES = 1 << 30
"""From this size, waiting until a new file can be remembered is quicker than reading it on every rank."""
SETTLED_SECONDS = 2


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


def remembered(name: str, key: object, compute: Callable[[], str]) -> str:
    """The digest that `compute` gives for `key`, worked out by one process and read by all later ones."""
    known = None
    with suppress(UserError, OSError):  # without a cache that can be written, it only takes longer
        path = cache_folder(name) / digest(key)

        def read() -> str | None:
            with suppress(OSError, ValueError):
                return json.loads(path.read_bytes())["digest"]
            return None

        if not (known := read()):
            with locked(path):
                if not (known := read()):
                    files.write_text(path, json.dumps({"digest": (known := compute())}))
    return known or compute()


def files_digest(paths: Sequence[Path]) -> str:
    """The digest of one file, or of several in order. Unchanged files are read once, by one rank."""

    def compute() -> str:
        digests = list(map(file_digest, paths))
        return digests[0] if len(digests) == 1 else digest(digests)

    statuses = [path.stat() for path in paths]
    size = sum(status.st_size for status in statuses)
    # Some file systems count whole seconds, so a file that has just changed can change again unseen.
    is_fresh = any(abs(time.time() - status.st_ctime) < SETTLED_SECONDS for status in statuses)
    if (len(paths) < 4 and size < REMEMBERED_BYTES) or (is_fresh and size < AWAITED_BYTES):
        return compute()
    time.sleep(SETTLED_SECONDS * is_fresh)
    stamps = [(status.st_size, status.st_mtime_ns, status.st_ctime_ns) for status in statuses]
    return remembered("digests", [[path.resolve() for path in paths], stamps], compute)


@cache
def code_version(*modules: str) -> str:
    """Changes with these modules and all of mvstride that they import."""
    everything = [sorted(engine_sources().items()), modules]
    return remembered("code", everything, lambda: digest(engine_code(*modules)))


def entry(suffix: str, *key: object) -> Path:
    """Where the result that depends on exactly `key` is kept. Its provenance lies beside it."""
    made = Provenance(suffix, {"key": key}, engine={"records": code_version("mvstride.records.loading")})
    path = cache_folder("records") / f"{made.key}{suffix}"
    if not (record := path.with_name(f"{made.key}.provenance")).exists():
        made.save(record)
    return path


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
