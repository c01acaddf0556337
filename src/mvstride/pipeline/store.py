"""Results lie in a store, in folders named after what decides them. A run's folder holds links to them.

So runs share what is equal, and a change leads to a new folder instead of overwriting a result.
"""

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import yaml

from mvstride.errors import UserError
from mvstride.files import locked, staged, write_text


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
        write_text(path, yaml.safe_dump(values, sort_keys=False, allow_unicode=True))
    return path


def points_to(path: Path, target: Path) -> bool:
    return path.is_symlink() and path.resolve() == target.resolve()


def link(path: Path, target: Path) -> None:
    """Point `path` at `target`, relatively, so that the output folder can move. Only a link is replaced."""
    if path.exists() and not path.is_symlink():
        raise UserError(f"{path} was not made by `mvstride run`; move it away, or choose another --name")
    with staged(path) as partial:
        partial.symlink_to(os.path.relpath(target.resolve(), path.parent.resolve()))


def waiting_for(store: Path, name: str) -> AbstractContextManager[None]:
    """Let one run do the work called `name`, while others wait and then find it done."""
    return locked(
        store / "locks" / name,
        lambda: print(f"waiting for another run, which is working on {name}", flush=True),
    )
