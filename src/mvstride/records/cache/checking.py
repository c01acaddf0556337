"""The checks of single records, as tasks for worker processes."""

import hashlib
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Protocol

from mvstride.errors import UserError
from mvstride.records.answers import Options, direct_reply, known_options, options_in, solution_problem
from mvstride.records.cache.codec import encode
from mvstride.records.fields import as_text, field_of, scene_of
from mvstride.records.formats.dialects import Reading, RowReader, with_system_prompt
from mvstride.records.formats.files import RawRow, parse_row
from mvstride.records.formats.references import FetchError
from mvstride.records.formats.targets import refuse_unfit_target
from mvstride.records.formats.turns import with_reasoning
from mvstride.records.formats.unread import refuse_unlearned
from mvstride.records.media.cache import MediaFile
from mvstride.records.media.io import Kind, MediaInfo
from mvstride.records.media.loading import inspect, probe
from mvstride.records.record import Image, Message, Record, Target

Purpose = Literal["sft", "grpo", "eval"]

# The keys of `meta` by which the records of `generate` and of `geoug data` are known.
_GENERATED = ({"level", "scene", "group"}, {"task", "scene", "source", "split"})


class RecordCheck(Protocol):
    """The model's part of the check, which needs its tokenizer."""

    @property
    def key(self) -> str:
        """Differs whenever the results could."""

    def __call__(self, record: Record) -> tuple[int, int]:
        """A probed record's tokens, and those of them that carry loss; a `UserError` if it is unusable."""


class BadRecord(NamedTuple):
    line: int
    id: str
    cause: str
    fetch_failed: bool = False  # so another try may succeed


class Chunk(NamedTuple):
    reader: RowReader
    purpose: Purpose
    system_prompt: str
    reply_with_solution: bool
    rows: list[tuple[int, int, RawRow, int]]  # number from 0, line, row, and how often it is selected
    media: dict[MediaFile, MediaInfo | str]
    order_by: str = ""


class Checked(NamedTuple):
    """A good record: one row of the table, whose schema has these fields."""

    content: bytes
    paths: bytes
    embedded: list[bytes]
    line: int
    tokens: int
    text_tokens: int
    first_key: int
    all_key: int
    task_key: int
    order: float  # the value of the source's `order_by`, or NaN
    media: list[int]  # the start of each digest
    scene: str
    scene_source: str
    is_test: int  # 0 or 1, like the next: NumPy cannot map Arrow's booleans
    generates: int
    images: int
    videos: int


@dataclass
class ChunkResult:
    records: list[Checked] = field(default_factory=list)
    problems: list[BadRecord] = field(default_factory=list)
    generated: bool = False  # whether any record comes from our generator
    unread: Counter[str] = field(default_factory=Counter)  # how many records have each unread column


def leaves(record: Record) -> Iterator[Any]:
    """Each image, video file, frame and target."""
    for item in record.media:
        yield from item.source if isinstance(item.source, tuple) else (item,)
    if record.target:
        yield record.target


def _kind(leaf: Any) -> Kind:
    return leaf.kind if isinstance(leaf, Target) else "image" if isinstance(leaf, Image) else "video"


def list_media(_: object, chunk: Chunk) -> list[MediaFile]:
    """The files that a chunk's rows show. What is wrong with a row comes out in `check_chunk`."""
    files: dict[MediaFile, None] = {}
    for _number, _line, raw, _times in chunk.rows:
        try:
            record = chunk.reader.preview(parse_row(raw))
        except UserError:
            continue
        files.update(((i.source, _kind(i)), None) for i in leaves(record) if isinstance(i.source, str))
    return list(files)


def _usable_options(record: Record) -> Options:
    """The record's options, once its solution has proved usable with them."""
    question = record.prompt[-1].text
    options = known_options(record.meta, None, *map(record.columns.get, ("options", "choices")))
    if problem := solution_problem(record.solution, options, question, record.meta):
        raise UserError(problem)
    return options or options_in(question)


def _answered(reading: Reading) -> Reading:
    """The record with its solution as the reply, if it ends with a question."""
    record, unread, _ = reading
    if record.messages[-1].role != "user" or record.target:
        return reading
    reply = [direct_reply(record.solution or "", _usable_options(record))]
    if reasoning := dict(unread).get("reasoning"):
        reply, unread = with_reasoning(reply, reasoning), [item for item in unread if item[0] != "reasoning"]
    messages = (*record.messages, Message("assistant", ("".join(reply),)))
    return reading._replace(record=replace(record, messages=messages), unread=unread)


def _refuse_unfit(record: Record, purpose: Purpose) -> None:
    if any(
        turn.role == "user" and not any(not isinstance(p, str) or p.strip() for p in turn.parts)
        for turn in record.messages
    ):
        raise UserError("has an empty user turn")
    replies = [turn for turn in record.messages if turn.role == "assistant" and turn.weight]
    if record.target:
        if purpose == "grpo":
            raise UserError("is a generation record, and GRPO trains on questions")
    elif purpose == "sft":
        if not replies:
            raise UserError("has no assistant turn to learn from")
        if not all(turn.text.strip() for turn in replies):
            raise UserError("has an empty assistant turn")
    elif purpose == "grpo":
        if not record.prompt or record.prompt[-1].role != "user":
            raise UserError("its prompt does not end with a user turn")
        _usable_options(record)
    elif not replies and record.solution is None:
        raise UserError("has neither an assistant turn nor a 'solution' to compare a reply with")


def _key(*values: object) -> int:
    """Never 0, which stands for no media. It decides the order of training, so stored runs depend on it."""
    return int.from_bytes(hashlib.sha256(repr(values).encode()).digest()[:8]) or 1


def _asked(record: Record) -> list[object]:
    """The type of the question and the objects that it is about, however it is worded, or else its text."""
    if task := record.meta.get("task"):
        return [task, record.meta.get("objects")]
    return [turn.text for turn in record.messages if turn.role == "user"]


def _checked(record: Record, scene: str, line: int, tokens: tuple[int, int], order: Any) -> Checked:
    system = record.messages[0].text if record.messages[0].role == "system" else ""
    media = record.media
    shown = [(item.digest, getattr(item, "markers", ())) for item in media]
    images = sum(isinstance(item, Image) for item in media)
    return Checked(
        *encode(record),
        line,
        *tokens,
        _key(system, shown[:1]) if shown else 0,
        _key(system, shown) if shown else 0,
        _key(*_asked(record)),
        math.nan if order is None else float(order),
        [int(item.digest[:16], 16) for item in leaves(record)],
        scene,
        as_text(record.meta.get("source", "")) if "scene" in record.meta else "",
        int(str(record.meta.get("split", record.columns.get("split"))).lower() == "test"),
        int(record.target is not None),
        images,
        len(media) - images,
    )


def check_chunk(check: RecordCheck | None, chunk: Chunk) -> ChunkResult:
    def look_up(source: str | bytes, kind: Kind) -> MediaInfo:
        info = chunk.media.get((source, kind)) if isinstance(source, str) else inspect(source, kind)
        if not isinstance(info, MediaInfo):
            raise UserError(info) if info else FetchError("cannot fetch its media reliably")
        return info

    result = ChunkResult()
    for number, line, raw, times in chunk.rows:
        row = {}
        try:
            row = parse_row(raw)
            reading = chunk.reader.read(row, number)
            record, unread, ignored = _answered(reading) if chunk.reply_with_solution else reading
            _refuse_unfit(record, chunk.purpose)
            if chunk.purpose == "sft":
                refuse_unlearned(record, unread)
            record = with_system_prompt(probe(record, look_up), chunk.system_prompt)
            if record.target:
                refuse_unfit_target(record, record.target)
            tokens = check(record) if check else (0, 0)
            order = field_of(row, chunk.order_by) if chunk.order_by else None
            if chunk.order_by.isdecimal():  # not a field, but the value of every record
                order = int(chunk.order_by)
            result.records += [_checked(record, scene_of(row) or "", line, tokens, order)] * times
            if unread or ignored:
                result.unread.update(dict.fromkeys([*dict(unread), *ignored], times))
            result.generated |= any(keys <= record.meta.keys() for keys in _GENERATED)
        except UserError as error:
            name = chunk.reader.layout.renamed(row).get("id", number)
            problem = BadRecord(line, str(name)[:200], str(error)[:1000], isinstance(error, FetchError))
            result.problems += [problem] * times
    return result
