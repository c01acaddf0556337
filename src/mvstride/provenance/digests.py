"""Short SHA-256 digests of values and of files."""

import hashlib
import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, is_dataclass
from functools import partial
from pathlib import Path, PurePath
from typing import Any

from pydantic import BaseModel

LENGTH = 16
PIECE_BYTES = 1 << 26
"""A larger file is read in pieces of this size, several at a time."""
_BLOCK_BYTES = 1 << 20


class FolderDigests(dict[str, str]):
    """The digest of each file of `folder`, by its path inside it."""

    folder: Path


def bytes_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:LENGTH]


def _plain(value: Any) -> Any:
    if isinstance(value, PurePath):
        return str(value)
    if isinstance(value, bytes):
        return bytes_digest(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=canonical)
    if isinstance(value, BaseModel):
        return value.model_dump()
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    raise TypeError(f"a {type(value).__name__} has no form that stays the same between runs")


def canonical(value: Any) -> str:
    """JSON that is the same for equal values, in any process."""
    return json.dumps(value, sort_keys=True, default=_plain)


def digest(value: Any) -> str:
    return bytes_digest(canonical(value).encode())


def _piece(descriptor: int, size: int, start: int) -> bytes:
    piece = hashlib.sha256()
    for offset in range(start, min(size, start + PIECE_BYTES), _BLOCK_BYTES):
        piece.update(os.pread(descriptor, min(_BLOCK_BYTES, size - offset), offset))
    return piece.digest()


def file_digest(path: Path) -> str:
    """Covers every byte."""
    with path.open("rb") as file:
        if (size := os.fstat(file.fileno()).st_size) <= PIECE_BYTES:
            return bytes_digest(file.read())
        with ThreadPoolExecutor(8) as threads:
            pieces = threads.map(partial(_piece, file.fileno(), size), range(0, size, PIECE_BYTES))
            return bytes_digest(b"".join(pieces))
