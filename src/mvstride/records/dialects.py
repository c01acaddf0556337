"""A row in any dialect becomes a `Record`. The row's own columns show which dialect it is in."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate, groupby, pairwise
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from mvstride.errors import UserError
from mvstride.records.files import Row, parse_json, parse_row, read_rows
from mvstride.records.grounding import MARKER_KEYS, fill_objects, mark_images
from mvstride.records.layout import Layout, layout_of
from mvstride.records.limits import MAX_MEDIA, MAX_TEXT_CHARACTERS, MAX_TURNS
from mvstride.records.record import Image, Message, Part, Record, Video
from mvstride.records.references import MediaResolver, unwrap
from mvstride.records.targets import take_target
from mvstride.records.turns import Turn, take, take_turns

_PLACEHOLDER = re.compile(r"<(image|video)>")
_PART_TYPES = {
    **dict.fromkeys(("text", "input_text", "output_text"), "text"),
    **dict.fromkeys(("image", "image_url", "input_image"), "image"),
    **dict.fromkeys(("video", "video_url"), "video"),
}
_MEDIA_COLUMN = re.compile(r"image|img|video|frames|picture|photo|audio", re.IGNORECASE)
_MEDIA_FILE = re.compile(
    r"\.(?:jpe?g|png|webp|bmp|gif|tiff?|mp4|mkv|avi|mov|webm|wav|mp3|flac)$", re.IGNORECASE
)


@dataclass(slots=True)
class _Slot:
    """The place of an item of the row's `images` or `videos`."""

    kind: str
    index: int | None = None


_Content = list[Part | _Slot]


def _typed_part(part: Any, resolver: MediaResolver) -> Part | _Slot:
    if isinstance(part, str):
        return part
    if isinstance(part, int | float) and not isinstance(part, bool):
        return str(part)
    if not isinstance(part, dict):
        raise UserError(f"a turn's content must be text or typed parts, not {repr(part)[:40]}")
    name = part.get("type") or next((key for key in _PART_TYPES if part.get(key) is not None), None)
    kind = _PART_TYPES.get(str(name))
    if kind == "text" and isinstance(part.get("text"), str):
        return part["text"]
    if kind not in ("image", "video"):
        raise UserError(f"a content part must be text, an image or a video, not {repr(part)[:60]}")
    if (value := unwrap(part)) is None:
        return _Slot(kind, part["index"] if isinstance(part.get("index"), int) else None)
    return resolver.image(value) if kind == "image" else resolver.video(value)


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
    for content in contents if slots else ():
        content[:] = [media[p.kind][p.index or 0] if isinstance(p, _Slot) else p for p in content]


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


def _messages(turns: list[Turn], media: dict[str, list[Any]], resolver: MediaResolver) -> list[Message]:
    if len(turns) > MAX_TURNS:
        raise UserError(f"has {len(turns):,} turns, more than the limit of {MAX_TURNS:,}")
    contents: list[_Content] = []
    for role, content, _ in turns:
        parts = [
            _typed_part(part, resolver) for part in (content if isinstance(content, list) else [content])
        ]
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


def _listed_media(row: Row, kind: str) -> list[Any]:
    found = [value for name in (f"{kind}s", kind) if (value := row.pop(name, None)) not in (None, "", [])]
    listed = [value if isinstance(value, list) else [value] for value in found]
    if len(listed) > 1 and listed[0] != listed[1]:
        raise UserError(f"has both '{kind}s' and '{kind}', and they differ")
    items = listed[0] if listed else []
    if kind == "video" and items and all(_is_frame(item) for item in items):
        return [items]
    if len(items) > MAX_MEDIA:
        raise UserError(f"has {len(items)} {kind}s, more than the limit of {MAX_MEDIA}")
    return items


def _is_frame(value: Any) -> bool:
    return isinstance(value, str) and value.lower().endswith((".jpg", ".jpeg", ".png", ".webp", ".bmp"))


def _refuse_unread_media(row: Row, shows_media: bool) -> None:
    """A picture in a column that we do not read would silently make this a text-only record."""
    for name, value in row.items():
        if _MEDIA_COLUMN.search(name) and (not shows_media or name in ("audio", "audios")):
            value = unwrap(value[0] if isinstance(value, list) and value else value)
            if isinstance(value, bytes) or (isinstance(value, str) and _MEDIA_FILE.search(value[-8:])):
                fix = f"`columns: {{images: {name}}}` in a mixture's source would read it"
                raise UserError(
                    f"its column '{name}' holds media that is not read" + f"; {fix}" * ("audio" not in name)
                )


def _solution(row: Row) -> str | None:
    value = row.pop("solution", None)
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


@dataclass(frozen=True)
class RowReader:
    """Reads one file's rows. It opens an image only where ms-swift's `objects` need its size."""

    resolver: MediaResolver
    layout: Layout = field(default_factory=Layout)

    @classmethod
    def for_file(
        cls,
        path: Path,
        image_root: Path | str | None = None,
        allow_urls: bool = False,
        columns: dict[str, str] | None = None,
    ) -> "RowReader":
        root = Path(image_root or path.parent).expanduser().resolve()
        return cls(MediaResolver(root, allow_urls), layout_of(path.absolute(), columns))

    def record(self, row: Row, number: int) -> Record:
        """`row` as an unprobed record. Without an id, it gets `number`: its place in the file, from 0."""
        row = self.layout.renamed(row)
        turns = take_turns(row, self.layout)
        images: list[Image] = [self.resolver.image(value) for value in _listed_media(row, "image")]
        videos: list[Video] = [self.resolver.video(value) for value in _listed_media(row, "video")]
        if "spar_info" in row:  # repackaged SPAR keeps the same fields as JSON text
            row |= self.layout.renamed(parse_row(row.pop("spar_info") or {}))
        if not MARKER_KEYS.isdisjoint(row):
            images = mark_images(images, row)
        messages = _messages(turns, {"image": images, "video": videos}, self.resolver)
        objects = row.get("objects")
        if isinstance(objects, dict) and any(
            "<bbox>" in m.text or "<ref-object>" in m.text for m in messages
        ):
            if any(message.unlearned for message in messages):
                raise UserError(
                    "has both `objects` and parts with `loss: false`; write the boxes into the text"
                )
            messages = fill_objects(messages, row.pop("objects"))
        solution, meta, name = _solution(row), meta_of(row), take(row, ("id",))
        row.pop("meta", None)
        unanswered = solution is None and messages[-1].role == "user"
        target = take_target(row, self.resolver) if unanswered else None
        record = Record(
            str(number if name in (None, "") else name), tuple(messages), solution, meta, row, target
        )
        if row:
            _refuse_unread_media(row, bool(record.media))
        return record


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
    return Record(record.id, (system, *record.messages[own:]), record.solution, record.meta, record.columns)
