"""A row in any dialect becomes a `Record`. The row's own columns show which dialect it is in."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate, groupby, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import to_json

from mvstride.errors import UserError
from mvstride.records.formats.columns import ColumnMap, Columns, layout_of
from mvstride.records.formats.files import Row, parse_json, parse_row, read_rows
from mvstride.records.formats.grounding import MARKER_KEYS, fill_objects, mark_images
from mvstride.records.formats.media_columns import (
    VIDEO_SETTINGS,
    refuse_blank_cells,
    take_media,
    with_sampling,
)
from mvstride.records.formats.options import with_options
from mvstride.records.formats.references import MEDIA_KEYS, MediaResolver, unwrap
from mvstride.records.formats.targets import take_target
from mvstride.records.formats.turns import Turn, loss_scale, other_keys, take, take_turns, with_reasoning
from mvstride.records.formats.unread import Unread, refuse_unread_input
from mvstride.records.formats.values import structured
from mvstride.records.limits import MAX_MEDIA, MAX_TEXT_CHARACTERS, MAX_TURNS
from mvstride.records.record import Message, Part, Record

_PLACEHOLDER = re.compile(r"<(image|video)>")
_PART_TYPES = {
    **dict.fromkeys(("text", "input_text", "output_text"), "text"),
    **dict.fromkeys(("image", "image_url", "input_image"), "image"),
    **dict.fromkeys(("video", "video_url"), "video"),
}
_PART_KEYS = frozenset(("type", "text", "value", "index", "loss", *MEDIA_KEYS))
_SOLUTION_COLUMNS = ("answer", "reward_model")


@dataclass(slots=True)
class _Slot:
    """The place of an item of the row's `images` or `videos`."""

    kind: str
    index: int | None = None
    settings: Row | None = None  # of a video


_Content = list[Part | _Slot]


def _typed_part(part: Any, reader: "RowReader", unread: Unread) -> Part | _Slot:
    if isinstance(part, str):
        return part
    if isinstance(part, int | float) and not isinstance(part, bool):
        return str(part)
    if not isinstance(part, dict):
        raise UserError(f"a turn's content must be text or typed parts, not {repr(part)[:40]}")
    name = part.get("type") or next((key for key in _PART_TYPES if part.get(key) is not None), None)
    kind = _PART_TYPES.get(str(name))
    other = dict(other_keys(part, _PART_KEYS.union(reader.layout.ignored)))
    text = part.get("value") if part.get("text") is None else part["text"]
    read: Part | _Slot
    if kind == "text" and isinstance(text, str):
        read = text
    elif kind == "text":
        raise UserError(f"a text part must hold its words under 'text' or 'value': {repr(part)[:60]}")
    elif kind not in ("image", "video"):
        raise UserError(f"a content part must be text, an image or a video, not {repr(part)[:60]}")
    elif (value := unwrap(part) or unwrap(part.get("value"))) is None:
        index = part["index"] if isinstance(part.get("index"), int) else None
        read = _Slot(kind, index, _take_settings(other) if kind == "video" else None)
    elif kind == "image":
        read = reader.resolver.image(value)
    else:
        read = with_sampling(reader.resolver.video(value), _take_settings(other))
    unread += other.items()
    return read


def _take_settings(mapping: Row) -> Row:
    return {name: mapping.pop(name) for name in VIDEO_SETTINGS if name in mapping}


def _split_placeholders(content: _Content) -> _Content:
    pieces: _Content = []
    for part in content:
        for position, piece in enumerate(_PLACEHOLDER.split(str(part), MAX_MEDIA + 1)):
            pieces.append(_Slot(piece) if position % 2 else piece)
    return pieces


def _fill_slots(contents: list[_Content], opening: _Content, media: dict[str, list[Any]]) -> None:
    """Put each listed image and video in its place. Those of a kind with no places open the question."""
    slots = [part for content in contents for part in content if isinstance(part, _Slot)]
    if media["video"] and not media["image"] and all(slot.kind == "image" for slot in slots):
        for slot in slots:  # LLaVA's video data
            slot.kind = "video"
    for kind in ("video", "image"):
        items, places = media[kind], [slot for slot in slots if slot.kind == kind]
        if items and not places:
            inline = [p for content in contents for p in content if type(p) is type(items[0])]
            if inline and inline != items:
                raise UserError(f"has {kind}s in its turns and different ones in its '{kind}s' column")
            opening[:0] = [] if inline else items
            continue
        for position, slot in enumerate(places):
            slot.index = position if slot.index is None else slot.index
        if {slot.index for slot in places} != set(range(len(items))):
            raise UserError(f"has {len(places)} <{kind}> placeholder(s) but {len(items)} {kind}(s)")

    def filled(slot: _Slot) -> Part:
        item = media[slot.kind][slot.index or 0]
        return with_sampling(item, slot.settings) if slot.settings else item

    for content in contents if slots else ():
        content[:] = [filled(part) if isinstance(part, _Slot) else part for part in content]


def _joined(content: _Content) -> tuple[Part, ...]:
    parts: list[Any] = []
    for kind, run in groupby(filter(None, content), type):
        pieces: list[Any] = list(run)
        parts += ["".join(pieces)] if kind is str else pieces
    return tuple(parts)


def _unlearned(turn: Turn, texts: _Content) -> tuple[tuple[int, int], ...]:
    """The spans of a reply's typed parts that say `"loss": false`."""
    if turn.role != "assistant" or not isinstance(turn.content, list):
        return ()
    spans = pairwise(accumulate((len(str(text)) for text in texts), initial=0))
    return tuple(
        span
        for part, span in zip(turn.content, spans, strict=True)
        if isinstance(part, dict) and part.get("loss") in (False, 0)
    )


def _contents(turns: list[Turn], reader: "RowReader", unread: Unread) -> list[_Content]:
    """Each turn's parts. Keys of turns and parts that are not read go to `unread`."""
    if len(turns) > MAX_TURNS:
        raise UserError(f"has {len(turns):,} turns, more than the limit of {MAX_TURNS:,}")
    contents: list[_Content] = []
    for role, content, _, other in turns:
        unread += [(key, value) for key, value in other if key not in reader.layout.ignored]
        listed = content if isinstance(content, list) else [content]
        parts = [_typed_part(part, reader, unread) for part in listed]
        if role != "user" and not all(isinstance(part, str) for part in parts):
            raise UserError(f"has an image or a video in its {role} turn; only user turns can show them")
        contents.append(parts)
    if sum(len(p) for content in contents for p in content if isinstance(p, str)) > MAX_TEXT_CHARACTERS:
        raise UserError(f"has more text than the limit of {MAX_TEXT_CHARACTERS:,} characters")
    asked = [content for turn, content in zip(turns, contents, strict=True) if turn.role == "user"]
    if not asked:
        raise UserError("has no user turn")
    if all(isinstance(part, str) for content in asked for part in content):  # else "<image>" is just text
        for content in asked:
            content[:] = _split_placeholders(content)
    return contents


def _messages(turns: list[Turn], contents: list[_Content], media: dict[str, list[Any]]) -> list[Message]:
    asked = [content for turn, content in zip(turns, contents, strict=True) if turn.role == "user"]
    _fill_slots(asked, asked[0], media)
    if (count := sum(not isinstance(part, str) for content in asked for part in content)) > MAX_MEDIA:
        raise UserError(f"shows {count} images and videos, more than the limit of {MAX_MEDIA}")
    messages: list[Message] = []
    for turn, content in zip(turns, contents, strict=True):
        message = Message(turn.role, _joined(content), turn.weight, _unlearned(turn, content))
        if message.role != "system":
            messages.append(message)
        elif messages and messages[-1].role != "system":
            raise UserError("has a system turn after the start, which chat templates leave out")
        elif message.text.strip():
            messages = [Message("system", ("\n\n".join(m.text for m in (*messages, message)),))]
    return messages


def _with_row_settings(turns: list[Turn], row: Row, used: set[str]) -> list[Turn]:
    """The turns with the row's `reasoning` in the last reply, and its `loss_scale` on every reply."""
    if "reasoning" in row and turns and turns[-1].role == "assistant":
        turns[-1] = turns[-1]._replace(content=with_reasoning(turns[-1].content, row["reasoning"]))
        used.add("reasoning")
    if row.get("loss_scale", "") != "":
        scale = loss_scale(row["loss_scale"])
        turns = [t._replace(weight=t.weight * scale) if t.role == "assistant" else t for t in turns]
        used.add("loss_scale")
    return turns


def _with_objects(messages: list[Message], row: Row) -> list[Message]:
    objects = structured(row.get("objects"))
    if not isinstance(objects, dict) or not any(
        "<bbox>" in m.text or "<ref-object>" in m.text for m in messages
    ):
        return messages
    if any(message.masked_spans for message in messages):
        raise UserError("has both `objects` and parts with `loss: false`; write the boxes into the text")
    del row["objects"]
    return fill_objects(messages, objects)


def _solution(row: Row) -> str | None:
    value = row.pop("solution", None)
    if value == "" and "answer" in row:  # a table's blank cell
        value = None
    if value is None and isinstance(row.get("reward_model"), dict):
        value = row["reward_model"].get("ground_truth")
    if value is None:
        value = row.get("answer")
    if value is None or isinstance(value, str):
        return value
    return to_json(value, bytes_mode="base64", fallback=str).decode()


def meta_of(row: Row) -> dict[str, Any]:
    meta = row.get("meta", {})
    if isinstance(meta, str) and meta.startswith("{"):
        meta = parse_json(meta)
    if not isinstance(meta, dict):
        return {} if meta is None else {"value": meta}
    return {key: value for key, value in meta.items() if value is not None and value == value}


class Reading(NamedTuple):
    record: Record
    unread: Unread  # what the row holds besides, in columns, turns and parts
    ignored: list[str]  # the columns that `columns.ignore` kept from being read


@dataclass(frozen=True)
class RowReader:
    """Reads one file's rows. It opens an image only where ms-swift's `objects` need its size."""

    resolver: MediaResolver
    layout: ColumnMap = field(default_factory=ColumnMap)
    path: Path | None = None

    @classmethod
    def for_file(
        cls,
        path: Path,
        image_root: Path | str | None = None,
        allow_urls: bool = False,
        columns: Columns | None = None,
        shuffle_options: bool = False,
    ) -> "RowReader":
        root, path = Path(image_root or path.parent).expanduser().resolve(), path.absolute()
        return cls(MediaResolver(root, allow_urls), layout_of(path, columns, shuffle_options), path)

    def record(self, row: Row, number: int) -> Record:
        """`row` as an unprobed record. Without an id, it gets `number`: its place in the file, from 0."""
        return self.read(row, number).record

    def read(self, row: Row, number: int) -> Reading:
        """The record, and what is left of the row."""
        row = self._renamed(row)
        order, aside = list(row), self._take_ignored(row)
        used, unread = set(_SOLUTION_COLUMNS), Unread()
        record = with_options(
            self._conversation(row, number, used, unread), used, self.layout.shuffle_options
        )
        if unread := unread + [item for item in row.items() if item[0] not in used]:
            refuse_unread_input(record, unread)
        if aside:
            record = replace(record, columns={c: (row | aside)[c] for c in order if c in row or c in aside})
        return Reading(record, unread, list(aside))

    def preview(self, row: Row) -> Record:
        """A record with the row's media, in less time than `record` takes."""
        row = self._renamed(row)
        self._take_ignored(row)
        return self._conversation(row, 0, set(_SOLUTION_COLUMNS), [])

    def _renamed(self, row: Row) -> Row:
        row = self.layout.renamed(row)
        if "spar_info" in row:  # repackaged SPAR keeps the same fields as JSON text
            row |= self.layout.renamed(parse_row(row.pop("spar_info") or {}))
        return row

    def _take_ignored(self, row: Row) -> Row:
        # SPAR lists its depth maps, of which its questions do not speak.
        spar = ("depth",) if "type" in row and isinstance(row.get("depth"), list) else ()
        return {name: row.pop(name) for name in (*self.layout.ignored, *spar) if name in row}

    def _conversation(self, row: Row, number: int, used: set[str], unread: Unread) -> Record:
        """Each step removes its columns from `row`, or adds them to `used` if rewards get them too."""
        turns = _with_row_settings(take_turns(row, self.layout), row, used)
        contents = _contents(turns, self, unread)
        solution, meta, name = _solution(row), meta_of(row), take(row, ("id",))
        row.pop("meta", None)
        target = take_target(row, self.resolver) if solution is None and turns[-1].role == "user" else None
        messages = _with_objects(_messages(turns, contents, self._media(row, contents, used)), row)
        name = str(number if name in (None, "") else name)
        return Record(name, tuple(messages), solution, meta, row, target)

    def _media(self, row: Row, contents: list[_Content], used: set[str]) -> dict[str, list[Any]]:
        placed = [part for content in contents for part in content if not isinstance(part, str)]
        inline = [part for part in placed if not isinstance(part, _Slot)]
        blank = [name for name, value in row.items() if isinstance(value, str) and not value.strip()]
        media, columns = take_media(row, self.resolver, inline, used)
        if blank and not placed and self.path:
            refuse_blank_cells(blank, columns, self.path, self.layout)
        if not MARKER_KEYS.isdisjoint(row):
            media["image"] = mark_images(media["image"], row)
            used |= {*MARKER_KEYS, "type"}
        return media


def read_records(
    path: Path, image_root: Path | str | None = None, *, allow_urls: bool = False
) -> Iterator[Record]:
    """Stream a file's records, neither probed nor cached. The first bad one raises a `UserError`."""
    reader = RowReader.for_file(Path(path), image_root, allow_urls)
    for number, (line, row) in enumerate(read_rows(Path(path))):
        try:
            record = reader.record(row, number)
        except UserError as error:
            raise UserError(f"{path}:{line} (id {str(row.get('id', number))!r}): {error}") from None
        yield record


def with_system_prompt(record: Record, prompt: str) -> Record:
    """`record` with `prompt` as its system turn; after the record's own text, if it has such a turn.

    A generation record takes none, since the commands that generate give none.
    """
    first = record.messages[0]
    if record.target or not prompt.strip() or (first.role == "system" and prompt.strip() in first.text):
        return record
    own = first.role == "system"
    system = Message("system", (f"{first.text}\n\n{prompt}" if own else prompt,))
    return Record(
        record.id,
        (system, *record.messages[own:]),
        record.solution,
        record.meta,
        record.columns,
        loss_weight=record.loss_weight,
    )
