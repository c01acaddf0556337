"""What the readers of other people's scenes share."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from mvstride.errors import UserError

T = TypeVar("T")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Blame `path` for whatever goes wrong. Decoders raise all sorts of things on a damaged file."""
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


def spread(items: Sequence[T], count: int) -> list[T]:
    """At most `count` of `items`, evenly spaced and in order."""
    count = min(count, len(items))
    return [items[index * len(items) // count] for index in range(count)]


def fingerprint(paths: Iterable[Path]) -> str:
    """A short digest of files' names and sizes: it tells sources apart, and survives moving them."""
    listing = sorted((path.name, path.stat().st_size) for path in paths if path.is_file())
    return hashlib.sha256(repr(listing).encode()).hexdigest()[:12]
