"""Results lie in a store, in folders named after what decides them. A run's folder holds links to them.

So runs share what is equal, and a change leads to a new folder instead of overwriting a result.
"""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from mvstride.errors import UserError


def key(identity: Any) -> str:
    return hashlib.sha256(json.dumps(identity, sort_keys=True, default=str).encode()).hexdigest()[:12]


def file_key(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_for(store: Path, kind: str, values: Mapping[str, Any]) -> Path:
    return store / "files" / f"{kind}-{key(values)}.yaml"


def keep_file(store: Path, kind: str, values: Mapping[str, Any]) -> Path:
    """`values` as a YAML file that never changes. All ranks may ask for it at once."""
    path = file_for(store, kind, values)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{uuid.uuid4().hex}")
        partial.write_text(yaml.safe_dump(values, sort_keys=False, allow_unicode=True), encoding="utf-8")
        partial.replace(path)
    return path


def points_to(path: Path, target: Path) -> bool:
    return path.is_symlink() and path.resolve() == target.resolve()


def link(path: Path, target: Path) -> None:
    """Point `path` at `target`, relatively, so that the output folder can move. Only a link is replaced."""
    if path.exists() and not path.is_symlink():
        raise UserError(f"{path} was not made by `mvstride run`; move it away, or choose another --name")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}")
    partial.symlink_to(os.path.relpath(target.resolve(), path.parent.resolve()))
    partial.replace(path)


@contextmanager
def waiting_for(store: Path, name: str) -> Iterator[None]:
    """Let one run do the work called `name`, while others wait and then find it done."""
    (store / "locks").mkdir(parents=True, exist_ok=True)
    lock = FileLock(store / "locks" / name)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        print(f"waiting for another run, which is working on {name}", flush=True)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
