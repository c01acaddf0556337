"""What the readers of other people's scenes share."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

from mvstride.errors import UserError
from mvstride.provenance import digest

T = TypeVar("T")

_read: ContextVar[set[Path]] = ContextVar("read")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Blame `path` for whatever goes wrong. Decoders raise all sorts of things on a damaged file.

    Importers read every file within this, which is how a scene comes to record what it was made from.
    """
    _read.get(set()).add(path)
    try:
        yield
    except (UserError, MemoryError):
        raise
    except FileNotFoundError:
        raise UserError(f"{path} is missing") from None
    except KeyError as error:
        raise UserError(f"{path} lacks {error}") from None
    except Exception as error:
        raise UserError(f"cannot read {path}: {error}") from None


def read_json(path: Path) -> Any:
    with reading(path):
        return json.loads(path.read_text(encoding="utf-8-sig"))


def read_key_values(path: Path) -> dict[str, str]:
    """A file of `key = value` lines."""
    with reading(path):
        pairs = (line.partition("=") for line in path.read_text(encoding="utf-8-sig").splitlines())
        return {key.strip(): value.strip() for key, _, value in pairs}


def spread(items: Sequence[T], count: int) -> list[T]:
    """At most `count` of `items`, evenly spaced and in order."""
    count = min(count, len(items))
    return [items[index * len(items) // count] for index in range(count)]


@contextmanager
def noting_reads() -> Iterator[set[Path]]:
    """Yields a set that collects every path given to `reading` within this context."""
    read: set[Path] = set()
    token = _read.set(read)
    try:
        yield read
    finally:
        _read.reset(token)


def names_digest(folder: Path, *patterns: str) -> str:
    """Changes when a file that matches is added or removed. `SceneTask.source` covers their content."""
    found = (path for pattern in patterns for path in folder.glob(pattern))
    return digest({path.relative_to(folder).as_posix() for path in found if path.name[0] != "."})
