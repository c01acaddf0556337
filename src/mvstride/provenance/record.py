"""The description that every stored result carries, and what may be done with a result that differs."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any, Literal

from mvstride.errors import UserError
from mvstride.files import write_text
from mvstride.provenance.digests import canonical, digest, file_digest
from mvstride.provenance.migration import from_format_1

FORMAT = 2
SUPERSEDED = "superseded"
"""Starts the name of a folder in which results were set aside."""

EngineChoice = Literal["refuse", "keep", "redo"]
"""What to do with a result that differs only in mvstride's own code."""

_STORED = ("kind", "settings", "content", "code", "loaded", "engine", "history", "notes")
_SHOWN_FILES = 6


class DamagedRecordError(UserError):
    pass


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    """A JSON object that mvstride stored with a `format` number."""
    try:
        values = json.loads(path.read_bytes())
    except ValueError as error:
        raise DamagedRecordError(f"{path} is damaged, or was not written by mvstride: {error}") from None
    if not isinstance(values, dict) or not isinstance(values.get("format"), int):
        raise UserError(f"{path} was not written by mvstride")
    if values["format"] > newest:
        raise UserError(f"{path} was written by a later mvstride; upgrade to read it")
    return values


def listed(lines: Iterable[str]) -> str:
    return "".join(f"\n  {line}" for line in lines)


def _changed_values(old: Any, new: Any, name: str = "") -> Iterator[tuple[str, Any, Any]]:
    """The dotted name of each value that differs, with the two values. A missing value is None."""
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        for key in {**new, **old}:
            yield from _changed_values(old.get(key), new.get(key), f"{name}.{key}" if name else key)
    elif old != new:
        yield name, old, new


def changed_settings(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, str]:
    """For each setting that differs, by its dotted name, a line that says how."""

    def shown(value: Any) -> str:
        return "set" if isinstance(value, Mapping) and len(repr(value)) > 80 else repr(value)

    return {
        name: f"{name}: {shown(then)} then, {shown(now)} now" for name, then, now in _changed_values(old, new)
    }


def _some(names: Sequence[str]) -> str:
    more = len(names) - _SHOWN_FILES
    return ", ".join(names[:_SHOWN_FILES]) + (f" and {more:,} more" if more > 0 else "")


def _changed_files(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return [name for name in sorted({*old, *new}) if old.get(name) != new.get(name)]


@dataclass(frozen=True)
class Provenance:
    """All that decided a result. docs/provenance.md describes the stored form."""

    kind: str
    settings: dict[str, Any] = field(default_factory=dict)
    content: dict[str, Any] = field(default_factory=dict)
    """Digests of what was read, by name: one digest, or one for each file."""
    code: dict[str, str] = field(default_factory=dict)
    """The user's script and rewards, and the local modules that their text imports."""
    engine: dict[str, str] | None = field(default_factory=dict)
    """The files of mvstride that took part; None where the result is too old to say."""
    loaded: dict[str, str] = field(default_factory=dict)
    """Further local modules and files that the user's code loaded as it ran. They are checked by path."""
    history: list[dict[str, Any]] = field(default_factory=list)
    """Each change of code that the user chose to carry this result over."""
    notes: dict[str, Any] = field(default_factory=dict)
    """Stored with the rest, and never compared."""
    defaults: dict[str, Any] = field(default_factory=dict)
    """What a setting was for a result from before it existed. Not stored."""

    def __post_init__(self) -> None:
        for name in ("settings", "defaults"):  # as they will be read back
            object.__setattr__(self, name, json.loads(canonical(getattr(self, name))))

    @property
    def key(self) -> str:
        return digest([self.kind, self.settings, self.content, sorted(self._code()), self.engine])

    def save(self, path: Path) -> None:
        values = {"format": FORMAT} | {name: getattr(self, name) for name in _STORED}
        write_text(path, json.dumps(values, indent=1) + "\n", durable=True)

    @staticmethod
    def load(path: Path, now: "Provenance | None" = None) -> "Provenance":
        """What an older format does not record is taken from `now`, and its engine is unknown."""
        values = read_versioned(path, FORMAT)
        try:
            if values["format"] == 1:
                return from_format_1(values, now or Provenance(""))
            return Provenance(**{name: values[name] for name in _STORED})
        except (KeyError, TypeError):
            raise DamagedRecordError(f"{path} is damaged: it lacks some of its keys") from None

    def changed_inputs(self, old: "Provenance") -> dict[str, str]:
        """For each setting or content that differs from `old`'s, by its name, a line that says how."""
        now = self.defaults | self.settings
        # A setting that another engine had, and this one lacks, is a difference between the engines.
        then = {key: old.settings[key] for key in old.settings if key in now or self.engine == old.engine}
        lines = changed_settings(self.defaults | then, now)
        for name in _changed_files(old.content, self.content):
            before, after = old.content.get(name), self.content.get(name)
            by_file = isinstance(before, Mapping) and isinstance(after, Mapping)
            files = f": {_some(_changed_files(old.content[name], self.content[name]))}" if by_file else ""
            lines[name] = f"{name} (content) differs{files}"
        return lines

    def _code(self) -> dict[tuple[str, str], str]:
        """Without their folders, so that an experiment can move."""
        return {(Path(path).name, known): path for path, known in self.code.items()}

    def changed_code(self, old: "Provenance") -> list[str]:
        """The user's files that differ from those that made `old`."""
        then, now = old._code(), self._code()
        paths = {
            name: path
            for (name, known), path in (then | now).items()
            if (name, known) not in then.keys() & now.keys()
        }
        for path, known in old.loaded.items():
            if Path(path).is_file() and file_digest(Path(path)) != known:
                paths.setdefault(Path(path).name, path)
        return sorted(paths.values())

    def differences(self, old: "Provenance") -> list[str]:
        """How `old` was made otherwise, apart from the engine."""
        return [
            *self.changed_inputs(old).values(),
            *(f"{path} (code) differs" for path in self.changed_code(old)),
        ]

    def changed_engine(self, old: "Provenance") -> str:
        """How mvstride's code differs from that which made `old`, or nothing."""
        if self.engine == old.engine or self.engine == {}:
            return ""
        if old.engine is None or self.engine is None:
            return "an earlier release recorded neither its own code, nor scripts, nor a model's processor"
        # A file on one side only is there because a file that imports it has changed, which is told.
        return _some([name for name, known in old.engine.items() if self.engine.get(name, known) != known])

    def _is_current(self, old: "Provenance", choice: EngineChoice) -> bool:
        kept = [event.get("engine") for event in old.history] if choice != "redo" else []
        return not self.changed_engine(old) or digest(self.engine) in kept

    def _ask(self, old: "Provenance", folder: Path) -> UserError:
        return UserError(
            f"{folder} was made by other code of mvstride ({self.changed_engine(old)}). Pass "
            "`--on-engine-change keep` to go on with it, or `--on-engine-change redo` to make it anew; "
            "neither deletes it"
        )

    def claim(
        self,
        path: Path,
        results: Sequence[Path],
        *,
        refusal: Callable[["Provenance | None"], str],
        choice: EngineChoice = "refuse",
        companions: Sequence[Path] = (),
        **moment: Any,
    ) -> "Provenance":
        """Make the record at `path` stand for this work, and return it. The caller holds the folder's lock.

        `results` are the files and folders already made there. If they were made otherwise, `refusal` words
        the error, given their record. To redo them sets them aside, with their `companions`.
        """
        old = Provenance.load(path, self) if path.exists() else None
        if not results:
            if not old or self.differences(old) or self.changed_engine(old):
                self.save(path)
                return self
            return old
        if not old or self.differences(old):
            raise UserError(refusal(old) + listed(self.differences(old) if old else ()))
        if self._is_current(old, choice):
            return old
        if choice == "refuse":
            raise self._ask(old, path.parent)
        if choice == "redo":
            aside = set_aside([*results, *companions, path])
            print(f"{path.parent}: the earlier results are now in {aside}", file=sys.stderr)
            self.save(path)
            return self
        event = {
            "event": "kept",
            "engine": digest(self.engine),
            "changed": self.changed_engine(old),
            **moment,
        }
        (kept := replace(old, history=[*old.history, event])).save(path)
        return kept

    def find(
        self, records: Iterable[Path], has_results: Callable[[Path], bool], choice: EngineChoice
    ) -> Path | None:
        """The folder, among those of `records`, whose provenance matches this; the first, if several do."""
        alike = {}
        for path in records:
            with suppress(UserError, OSError):  # that of a later release, or damaged: not known to be this
                if not self.differences(old := Provenance.load(path, self)):
                    alike[path.parent] = old
        current = [folder for folder, old in alike.items() if self._is_current(old, choice)]
        if current:
            return min(current, key=lambda folder: bool(self.changed_engine(alike[folder])))
        earlier = next(filter(has_results, alike), None) if choice != "redo" else None
        if earlier and choice == "refuse":
            raise self._ask(alike[earlier], earlier)
        return earlier


def set_aside(paths: Sequence[Path]) -> Path:
    """Move those of these siblings that exist into a new folder beside them, and return it."""
    names = (paths[0].with_name(f"{SUPERSEDED}-{number}") for number in count(1))
    (folder := next(name for name in names if not name.exists())).mkdir()
    for path in filter(Path.exists, paths):
        path.rename(folder / path.name)
    return folder
