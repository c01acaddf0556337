"""A folder of replies that several processes fill, and that a later run completes."""

import json
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from mvstride.errors import UserError
from mvstride.files import discard, locked, naming, staged, write_text
from mvstride.provenance import EngineChoice, Provenance
from mvstride.provenance.engine import engine_code
from mvstride.provenance.record import SUPERSEDED, read_versioned
from mvstride.provenance.user_code import code_digests

FORMAT = 1
RECORD = "settings.json"
"""The provenance of the replies beside it."""
SCORE_RECORD = "score.provenance.json"

_CONTENT = ("questions", "prompts", "prompt_parts", "records")
_LIMIT = "max_new_tokens"

Placer = Callable[[Provenance], tuple[Path, Path]]
"""Chooses, for replies of this provenance, their folder and the data file that is made from them."""


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1) + "\n")


def write_lines(path: Path, rows: list[dict[str, Any]]) -> None:
    write_text(path, "".join(json.dumps(row) + "\n" for row in rows))


def read_json(path: Path) -> dict[str, Any]:
    return read_versioned(path, FORMAT)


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


def _described(kind: str, identity: dict[str, Any], **more: Any) -> Provenance:
    """A local model is known by its files, and one behind an endpoint by its name."""
    content = {
        key: value
        for key, value in identity.items()
        if key in _CONTENT or (key == "model" and isinstance(value, dict))
    }
    return Provenance(kind, {key: identity[key] for key in identity if key not in content}, content, **more)


def replies_provenance(
    identity: dict[str, Any],
    *modules: str,
    content: Mapping[str, Any] | None = None,
    user_code: dict[Path, bytes] | None = None,
) -> Provenance:
    """The record of what decides a folder's replies.

    Args:
        identity: The model, the prompts and the sampling settings.
        modules: The modules of mvstride that ask for the replies.
        content: Digests of whatever else they depend on, by name.
        user_code: The source of the user's files that take part, by path.
    """
    sources = user_code or {}
    engine = engine_code(*modules, scripts=sources.items())
    made = _described("replies", identity, engine=engine, code=code_digests(sources))
    made = replace(made, content={**made.content, **(content or {})})
    return replace(made, notes={"parts": made.key[:8]})


def results_in(folder: Path) -> list[Path]:
    """What a folder of replies holds, apart from its record, empty files and what was set aside."""
    return [
        member
        for member in folder.glob("[!.]*")
        if member.name != RECORD
        and not member.name.startswith(SUPERSEDED)
        and any(file.is_file() and file.stat().st_size for file in (member, *member.rglob("[!.]*")))
    ]


def _claim(path: Path, now: Provenance, results: list[Path], choice: EngineChoice = "refuse") -> Provenance:
    def refusal(old: Provenance | None) -> str:
        changed = [*now.changed_inputs(old), *now.changed_code(old)] if old else []
        cause = f"made with another {', '.join(changed)}" if old else "of unknown origin"
        return f"{path.parent} holds results {cause}; choose another --out, or delete that folder"

    return now.claim(path, results, refusal=refusal, choice=choice)


def claim(path: Path, identity: dict[str, Any], tests: Iterable[Path], **notes: Any) -> None:
    """Store `identity` at `path`, or refuse if the work in the folders `tests` was done with another.

    The caller holds the lock. `notes` are stored for people to read, and are not compared.
    """
    results = [result for test in tests for result in results_in(test)]
    _claim(path, _described("evaluation", identity, notes=notes), results)


def replies_beside(out: Path) -> Path:
    """The folder for the replies from which the data file `out` is made. An unrelated file is refused."""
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

    def __init__(self, folder: Path, made: Provenance, choice: EngineChoice = "refuse") -> None:
        self.folder, self._choice = folder, choice
        self._made = made
        self.merged = folder / "predictions.jsonl"
        self._parts = folder / "unfinished"
        with lock(folder):
            self._raise_the_limit()
            self._claim(self._made)

    def _claim(self, made: Provenance) -> Provenance:
        record = _claim(self.folder / RECORD, made, results_in(self.folder), self._choice)
        self._stamp = record.notes["parts"]
        return record

    def _raise_the_limit(self) -> None:
        """A greedy reply that finished is the same under a higher limit, so it is not asked again."""
        path, limit = self.folder / RECORD, self._made.settings.get(_LIMIT)
        if not (limit and path.exists() and "temperature" not in self._made.settings):
            return
        old = Provenance.load(path, self._made)
        if list(self._made.changed_inputs(old)) != [_LIMIT] or old.settings.get(_LIMIT, limit) >= limit:
            return
        record = self._claim(
            replace(self._made, settings=self._made.settings | {_LIMIT: old.settings[_LIMIT]})
        )
        discard(self.folder / "score.json")
        write_lines(self.merged, [row for row in self._rows().values() if row.get("finished") is True])
        discard(self._parts)
        replace(record, settings=self._made.settings, notes=self._made.notes).save(path)

    def _rows(self) -> dict[str, dict[str, Any]]:
        """By id. A question that an endpoint refused has an "error", which any reply replaces."""
        paths = [self.merged] if self.merged.exists() else []
        paths += sorted(self._parts.glob(f"{self._stamp}-*.jsonl"))
        rows = [row for path in paths for row in read_whole_lines(path)]
        return {row["id"]: row for row in sorted(rows, key=lambda row: "error" not in row)}

    def _read(self) -> dict[str, dict[str, Any]]:
        self._claim(self._made)
        return self._rows()

    def answered(self) -> set[str]:
        with lock(self.folder):
            return {id for id, row in self._read().items() if "error" not in row}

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
