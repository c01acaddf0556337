"""A folder of replies that several processes fill, and that a later run completes."""

import hashlib
import json
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from mvstride.errors import UserError
from mvstride.files import locked, naming, staged

FORMAT = 1


def write_json(path: Path, value: Any) -> None:
    with staged(path) as partial:
        partial.write_text(json.dumps(value, indent=1) + "\n")


def write_lines(path: Path, rows: list[dict[str, Any]]) -> None:
    with staged(path) as partial:
        partial.write_text("".join(json.dumps(row) + "\n" for row in rows))


def read_json(path: Path) -> dict[str, Any]:
    """A file that `write_json` stored with a `format` number."""
    try:
        value = json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(value, dict) or not isinstance(value.get("format"), int):
        raise UserError(f"{path} was not written by mvstride")
    if value["format"] > FORMAT:
        raise UserError(f"{path} was written by a later mvstride; upgrade to read it")
    return value


def read_whole_lines(path: Path) -> list[dict[str, Any]]:
    """A log's lines, less a last one that a running or killed process has not finished."""
    *lines, last = path.read_bytes().split(b"\n")
    try:
        rows = [json.loads(line) for line in lines if line.strip()]
    except ValueError as error:
        raise UserError(f"{path} holds a line that is not valid JSON: {error}") from None
    try:
        return [*rows, json.loads(last)]
    except ValueError:
        return rows


def lock(folder: Path) -> AbstractContextManager[None]:
    return locked(folder / ".lock")


def claim(path: Path, settings: dict[str, Any], tests: Iterable[Path], **remarks: Any) -> None:
    """Store `settings` at `path`, or refuse if the work in the folders `tests` was done with others.

    The caller holds the lock. `remarks` are stored for people to read, and are not compared.
    """
    stored = read_json(path) if path.exists() else {}
    if not (changed := [key for key, value in settings.items() if not stored or stored.get(key) != value]):
        return
    files = (file for test in tests for file in test.rglob("[!.]*") if file != test / "settings.json")
    if any(file.is_file() and file.stat().st_size for file in files):
        cause = f"made with another {', '.join(changed)} (see {path.name})" if stored else "of unknown origin"
        raise UserError(f"{path.parent} holds results {cause}; choose another --out, or delete that folder")
    write_json(path, {"format": FORMAT, **remarks, **settings})


def replies_beside(out: Path) -> Path:
    """The folder for the replies from which the data file `out` is made. Another's file is refused."""
    folder = out.with_name(f"{out.name}.replies")
    if out.suffix != ".jsonl":
        raise UserError(f"--out must name a .jsonl file, not {out}")
    if out.exists() and not folder.exists():
        raise UserError(f"{out} already exists; choose another --out")
    return folder


def write_once(out: Path, lines: Iterable[str]) -> None:
    """A file that is already there may have been edited, so it is only ever replaced by the same."""
    content = "".join(lines).encode()
    if out.exists() and out.read_bytes() != content:
        raise UserError(f"{out} is not what this command would write now; delete it, or choose another --out")
    with staged(out) as partial:
        partial.write_bytes(content)


class Journal:
    """Each process appends to a file of its own; the one that finds the work complete merges them.

    So ranks need no process group, and a run can resume with any number of them. A folder without replies
    can be claimed again, even while its first job loads its model; hence parts are named for their settings.
    """

    def __init__(self, folder: Path, settings: dict[str, Any]) -> None:
        self.folder, self._settings = folder, settings
        self.merged = folder / "predictions.jsonl"
        self._parts = folder / "unfinished"
        self._stamp = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:8]
        with lock(folder):
            self._claim()

    def _claim(self) -> None:
        claim(self.folder / "settings.json", self._settings, [self.folder])

    def _read(self) -> dict[str, dict[str, Any]]:
        self._claim()
        paths = [self.merged] if self.merged.exists() else []
        paths += sorted(self._parts.glob(f"{self._stamp}-*.jsonl"))
        return {row["id"]: row for path in paths for row in read_whole_lines(path)}

    def answered(self) -> set[str]:
        with lock(self.folder):
            return set(self._read())

    @contextmanager
    def appending(self) -> Iterator[Callable[[dict[str, Any]], None]]:
        self._parts.mkdir(exist_ok=True)
        part = self._parts / f"{self._stamp}-{uuid.uuid4().hex}.jsonl"
        with naming(part), part.open("w", buffering=1) as file:
            yield lambda row: print(json.dumps(row), file=file)

    @contextmanager
    def finishing(self, ids: list[str]) -> Iterator[list[dict[str, Any]] | None]:
        """Hold the lock and yield the rows in the order of `ids`, or None while some are missing."""
        with lock(self.folder):
            found = self._read()
            rows = [found[id] for id in ids] if all(id in found for id in ids) else None
            if rows is not None and self._parts.exists():
                write_lines(self.merged, rows)
                # NFS keeps a file that a rank has yet to close.
                shutil.rmtree(self._parts, ignore_errors=True)
            yield rows
