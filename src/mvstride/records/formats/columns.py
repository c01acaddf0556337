"""Other names for columns and roles, from a mixture's source or LLaMA-Factory's dataset_info.json."""

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from mvstride.errors import UserError
from mvstride.records.formats.files import Row, parse_json
from mvstride.records.formats.values import joined

_ALPACA_NAMES = {"prompt": "instruction", "query": "input", "response": "output"}
_ROLE_TAGS = {"user_tag": "user", "assistant_tag": "assistant", "system_tag": "system"}

Columns = dict[str, str | list[str]]
"""Our name for a column -> the file's. Several of the file's make one list; "ignore" lists unread ones."""

# The names that a spreadsheet's header may capitalise, or write with spaces.
_USUAL_NAMES = {
    *("id", "messages", "conversations", "system", "instruction", "query", "problem", "question", "prompt"),
    *("input", "response", "output", "completion", "answer", "solution", "reasoning", "options", "choices"),
    *("image", "images", "video", "videos", "scene", "split", "loss_scale", "target_image", "target_depth"),
    *("video_start", "video_end", "nframes", "fps", "sample_fps", "min_frames", "max_frames", "meta"),
}


@lru_cache(maxsize=256)
def _capitalised(names: tuple[str, ...]) -> dict[str, str]:
    plain = {name: "_".join(name.lower().split()) for name in names}
    return {name: own for name, own in plain.items() if own in _USUAL_NAMES and own not in names}


@dataclass(frozen=True)
class ColumnMap:
    columns: Columns = field(default_factory=dict)
    role_keys: tuple[str, ...] = ("role", "from")
    content_keys: tuple[str, ...] = ("content", "value")
    roles: dict[str, str] = field(default_factory=dict)  # the file's name -> ours
    ignored: tuple[str, ...] = ()
    shuffle_options: bool = False

    def renamed(self, row: Row) -> Row:
        """A copy of `row` under our column names, without the nulls that Arrow puts in for absent keys."""
        if self.columns:
            ours: Row = {}
            for name, column in self.columns.items():
                if isinstance(column, list) and name == "options" and len(column) > 1:
                    ours[name] = ["" if row.get(one) is None else row[one] for one in column]
                elif isinstance(column, list):
                    ours[name] = joined(row.get(one) for one in column) or None
                elif column in row:
                    ours[name] = row[column]
            theirs = joined(self.columns.values())
            row = {column: value for column, value in row.items() if column not in theirs} | ours
        if usual := _capitalised(tuple(row)):
            row = {c if c in self.ignored else usual.get(c, c): value for c, value in row.items()}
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


def layout_of(path: Path, columns: Columns | None = None, shuffle_options: bool = False) -> ColumnMap:
    entry = _described(path)
    described: Columns = {
        _ALPACA_NAMES.get(ours, ours): list(map(str, name)) if isinstance(name, list) else str(name)
        for ours, name in entry.get("columns", {}).items()
        if name
    }
    described |= columns or {}
    ignored = tuple(joined([described.pop("ignore", None)]))
    tags = {key: str(tag) for key, tag in entry.get("tags", {}).items()}
    return ColumnMap(
        described,
        (tags["role_tag"],) if "role_tag" in tags else ColumnMap.role_keys,
        (tags["content_tag"],) if "content_tag" in tags else ColumnMap.content_keys,
        {tags[key].lower(): role for key, role in _ROLE_TAGS.items() if key in tags},
        ignored,
        shuffle_options,
    )
