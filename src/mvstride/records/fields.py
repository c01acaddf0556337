"""What choosing rows needs to know of a file before any is checked: their number, and a field's values."""

import re
from array import array
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from mvstride.errors import UserError
from mvstride.processes import Workers
from mvstride.records.cache_folder import entry, locked, writing
from mvstride.records.formats.dialects import meta_of
from mvstride.records.formats.files import RawRow, Row, parse_row, raw_rows
from mvstride.records.formats.values import media_kind, structured
from mvstride.records.media.io import file_stamp

ABSENT, UNREADABLE = -1, -2

_SCAN_ID = re.compile(r"(?:^|/)(?:(scene\d{4}_\d\d)|([0-9a-f]{10}))(?:/|\.(?:mp4|mkv|avi)$)")


class Field(NamedTuple):
    values: list[str]
    codes: np.ndarray  # for each row an index into `values`, ABSENT or UNREADABLE


def _cached(path: Path, what: str, scan: Callable[[], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    stored = entry(".npz", str(path), file_stamp(str(path)), what)

    def read() -> dict[str, np.ndarray] | None:
        with suppress(OSError, EOFError, ValueError, BadZipFile), stored.open("rb") as file:
            return dict(np.load(file))
        return None

    if arrays := read():
        return arrays
    with locked(stored):
        if not (arrays := read()):
            arrays = scan()
            with writing(stored) as partial, partial.open("wb") as file:
                np.savez(file, allow_pickle=False, **arrays)
        return arrays


def count_rows(path: Path) -> int:
    return int(
        _cached(path, "rows", lambda: {"rows": np.array(sum(1 for _ in raw_rows(path, ["id"])))})["rows"]
    )


def as_text(value: object) -> str:
    """The form in which a filter compares values, so that 3, 3.0 and "3" are equal."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def scene_of(row: Row) -> str | None:
    """The scene that a row shows: as it says, or else the ScanNet or ScanNet++ id in its media's path."""
    for name in (meta_of(row).get("scene"), row.get("scene"), row.get("scene_name")):
        if isinstance(name, str | int):
            return str(name)
    for path in map(structured, row.values()):
        while isinstance(path, list):
            path = path[0] if path else None
        path = path.get("path") if isinstance(path, dict) else path
        if isinstance(path, str) and (scan := _SCAN_ID.search(path, 0, 1000)) and media_kind(path):
            return scan[1] or scan[2]
    return None


def field_of(row: Row, name: str) -> object:
    return scene_of(row) if name == "scene" else meta_of(row).get(name, row.get(name))


def _read_field(_: object, task: tuple[str, list[RawRow]]) -> list[str | int]:
    name, raws = task
    values: list[str | int] = []
    for raw in raws:
        try:
            value = field_of(parse_row(raw), name)
            values.append(ABSENT if value is None else as_text(value)[:200])
        except UserError:
            values.append(UNREADABLE)
    return values


def read_field(path: Path, name: str, workers: Workers) -> Field:
    """Each row's `meta[name]`, or else its column `name`; for "scene", its `scene_of`."""

    def tasks() -> Iterator[tuple[str, list[RawRow]]]:
        columns = None if name == "scene" else ["meta", name]
        raws = (raw for _, raw in raw_rows(path, columns))
        while chunk := list(islice(raws, 256)):
            yield name, chunk

    def scan() -> dict[str, np.ndarray]:
        known: dict[str, int] = {}
        codes = array("i")
        for _, values in workers.map(_read_field, tasks()):
            codes.extend(v if isinstance(v, int) else known.setdefault(v, len(known)) for v in values)
        return {"values": np.array(list(known), dtype=str), "codes": np.array(codes, dtype=np.int32)}

    arrays = _cached(path, f"field {name}", scan)
    return Field(arrays["values"].tolist(), arrays["codes"])


def require_columns(paths: list[Path], columns: set[str]) -> None:
    """Refuse a column that no row has. Reading stops once each has been seen, usually at the first row."""
    seen: set[str] = set()
    for _, raw in chain.from_iterable(map(raw_rows, paths)):
        with suppress(UserError):
            seen.update(parse_row(raw))
        if columns <= seen:
            return
    raise UserError(f"there is no column {min(columns - seen)!r}; the columns are {sorted(seen)[:20]}")
