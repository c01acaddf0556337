"""Other names for columns and roles, from a mixture's source or LLaMA-Factory's dataset_info.json."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mvstride.errors import UserError
from mvstride.records.files import Row, parse_json

_ALPACA_NAMES = {"prompt": "instruction", "query": "input", "response": "output"}
_ROLE_TAGS = {"user_tag": "user", "assistant_tag": "assistant", "system_tag": "system"}


@dataclass(frozen=True)
class Layout:
    columns: dict[str, str] = field(default_factory=dict)  # our name -> the file's
    role_keys: tuple[str, ...] = ("role", "from")
    content_keys: tuple[str, ...] = ("content", "value")
    roles: dict[str, str] = field(default_factory=dict)  # the file's name -> ours

    def renamed(self, row: Row) -> Row:
        """A copy of `row` under our column names, without the nulls that Arrow puts in for absent keys."""
        if self.columns:
            theirs = set(self.columns.values())
            ours = {name: row[column] for name, column in self.columns.items() if column in row}
            row = {column: value for column, value in row.items() if column not in theirs} | ours
        # pandas writes NaN for an absent value.
        return {column: value for column, value in row.items() if value is not None and value == value}


def _described(path: Path) -> dict[str, Any]:
    """The entry for `path`, or for its folder, in a dataset_info.json next to it."""
    for item in (path, path.parent):
        if not (index := item.parent / "dataset_info.json").is_file():
            continue
        try:
            entries = parse_json(index.read_text(encoding="utf-8-sig"))
        except (UserError, UnicodeDecodeError) as error:
            raise UserError(f"{index}: {error}") from None
        for entry in entries.values() if isinstance(entries, dict) else ():
            if isinstance(entry, dict) and Path(str(entry.get("file_name"))) == Path(item.name):
                if not all(isinstance(entry.get(key, {}), dict) for key in ("columns", "tags")):
                    raise UserError(f"{index}: the 'columns' and 'tags' of {item.name} must be objects")
                return entry
    return {}


def layout_of(path: Path, columns: dict[str, str] | None = None) -> Layout:
    entry = _described(path)
    described = {_ALPACA_NAMES.get(k, k): str(name) for k, name in entry.get("columns", {}).items() if name}
    tags = {key: str(tag) for key, tag in entry.get("tags", {}).items()}
    return Layout(
        described | (columns or {}),
        (tags["role_tag"],) if "role_tag" in tags else Layout.role_keys,
        (tags["content_tag"],) if "content_tag" in tags else Layout.content_keys,
        {tags[key].lower(): role for key, role in _ROLE_TAGS.items() if key in tags},
    )
