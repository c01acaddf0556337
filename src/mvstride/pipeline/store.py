"""Results lie in a store, each beside its provenance. A run's folder holds links to them.

So runs share what is equal, and a change leads to a new folder instead of overwriting a result.
"""

import glob
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any
from uuid import uuid4

import yaml

from mvstride.errors import UserError
from mvstride.files import locked, staged, write_text
from mvstride.provenance import EngineChoice, Provenance, digest

CLEANING = "clean"
"""The lock that `mvstride clean` holds while it removes results."""


def folder_for(
    now: Provenance,
    store: Path,
    kind: str,
    record: str,
    has_results: Callable[[Path], bool],
    choice: EngineChoice,
    first: Iterable[Path] = (),
) -> Path:
    """The folder that holds the work which `now` describes, or a new one for it.

    `record` is the path of a provenance within a `kind-*` folder, and the folder returned is its parent.
    Of equal candidates, those in `first` are taken, and then the newest.
    """
    preferred = [folder.resolve() for folder in first]
    records = sorted(
        store.glob(f"{kind}-*/{glob.escape(record)}"),
        key=lambda path: (path.parent.resolve() not in preferred, -path.stat().st_mtime, path),
    )
    if found := now.find(records, has_results, choice):
        return found

    def is_free(path: Path) -> bool:
        """Another rank may have taken it for this very work meanwhile."""
        with suppress(UserError):
            old = Provenance.load(path, now) if path.exists() else now
            return not now.differences(old) and not now.changed_engine(old)
        return False

    names = (f"{kind}-{now.key[:12]}" + f"-{number}" * (number > 1) for number in count(1))
    return next(filter(is_free, (store / name / record for name in names))).parent


def file_for(store: Path, kind: str, values: Mapping[str, Any]) -> Path:
    return store / "files" / f"{kind}-{digest(values)[:12]}.yaml"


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


@contextmanager
def in_use(store: Path) -> Iterator[None]:
    """Within this, `mvstride clean` removes nothing."""
    with waiting_for(store, f"run-{uuid4().hex}"):
        with waiting_for(store, CLEANING):
            pass
        yield
