"""A pipeline's store remembers the folders elsewhere that use it, since no search would find them all."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from mvstride.files import write_text
from mvstride.provenance.digests import digest

STORE = "store"
ENTRY = re.compile(r"\w+-[0-9a-f]{12}(-\d+)?")
"""The name of a result in a store."""


def _entry_of(path: Path) -> Path | None:
    path = path.expanduser().resolve()
    return next(
        (p for p in (path, *path.parents) if p.parent.name == STORE and ENTRY.fullmatch(p.name)), None
    )


def note_user(store: Path, user: Path, entry: str = "") -> None:
    """The folder `user`, of the experiment in the working directory, needs `entry` or shares the store."""
    values = {"format": 1, "user": str(user.resolve()), "experiment": str(Path.cwd()), "entry": entry}
    store = store.resolve()
    is_own = user.resolve().is_relative_to(store.parent if Path.cwd() == store.parent.parent else store)
    if not is_own and not (path := store / "users" / f"{digest(values)}.json").exists():
        with suppress(OSError):  # another person's store may be read-only
            write_text(path, json.dumps(values) + "\n")


def note_uses(user: Path, paths: Iterable[str | Path | None], *, named: bool = False) -> None:
    """For each of `paths` that lies in a store. With `named`, only while the user's files name it."""
    for entry in filter(None, {_entry_of(Path(path)) for path in paths if path}):
        note_user(entry.parent, user, "" if named else entry.name)


def users_of(store: Path) -> list[tuple[Path, Path, str]]:
    """Each user that still exists, its experiment's folder, and the entry that it needs."""
    notes = (json.loads(path.read_bytes()) for path in sorted((store / "users").glob("*.json")))
    return [(Path(n["user"]), Path(n["experiment"]), n["entry"]) for n in notes if Path(n["user"]).exists()]
