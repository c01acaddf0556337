"""The checked rows of one file, as an Arrow file in the cache: built once, then shared."""

import hashlib
import sys
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import astuple, dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
from pydantic_core import from_json, to_json

from mvstride.errors import UserError
from mvstride.processes import Workers
from mvstride.records.arrays import mapped_batches, record_batch
from mvstride.records.cache.checking import BadRecord, Chunk, Purpose, check_chunk, list_media
from mvstride.records.cache_folder import discard_abandoned, entry, locked, writing
from mvstride.records.formats.dialects import RowReader
from mvstride.records.formats.files import raw_rows
from mvstride.records.media.cache import MediaCache, MediaFile, unchanged
from mvstride.records.media.io import file_stamp
from mvstride.records.mixture import Selection

SCHEMA = pa.schema(
    {
        "content": pa.large_binary(),
        "paths": pa.large_binary(),
        "embedded": pa.large_list(pa.large_binary()),
        "line": pa.int64(),
        "tokens": pa.int64(),
        "text_tokens": pa.int64(),
        "first_key": pa.uint64(),
        "all_key": pa.uint64(),
        "task_key": pa.uint64(),
        "order": pa.float64(),
        "media": pa.large_list(pa.uint64()),
        "scene": pa.large_string(),
        "scene_source": pa.large_string(),
        "is_test": pa.uint8(),
        "generates": pa.uint8(),
        "images": pa.uint16(),
        "videos": pa.uint16(),
    }
)
_UNUSABLE = (OSError, ValueError)  # of a cache file that is gone, or damaged
_CHUNK_ROWS, _CHUNK_BYTES = 512, 4 * 2**20


@dataclass(frozen=True)
class Shard:
    source: str
    system_prompt: str
    file: Path  # the data file
    table: Path  # never rewritten, since a running job may open it again at any time
    length: int
    fingerprint: str
    generated: bool
    unread: dict[str, int] = field(default_factory=dict)  # how many records have each unread column
    excluded: int = 0  # records left out for overlapping with held-out data
    loss_weight: float = 1.0
    order_by: str = ""


def _weight(value: object) -> int:
    """About the bytes in a row, which embedded images can make large."""
    if isinstance(value, str | bytes):
        return len(value)
    items = value.values() if isinstance(value, dict) else value
    return sum(map(_weight, items)) if isinstance(value, dict | list) else 8  # type: ignore[call-overload]


class ShardMaker:
    """Finds or builds the shards of one load."""

    def __init__(
        self, purpose: Purpose, check_key: str | None, allow_urls: bool, retry_urls: bool, workers: Workers
    ) -> None:
        self._purpose, self._check_key = purpose, check_key
        self._allow_urls, self._retry_urls = allow_urls, retry_urls
        self._workers, self._media_cache = workers, MediaCache(workers)
        self._next_report = time.monotonic() + 10

    def _chunks(self, selection: Selection, reader: RowReader) -> Iterator[Chunk]:
        times = np.bincount(selection.rows).astype(np.uint32).data
        rows, weight = [], 0
        for number, (count, (line, raw)) in enumerate(zip(times, raw_rows(selection.path), strict=False)):
            if count:
                rows.append((number, line, raw, count))
                weight += count * _weight(raw)
            if len(rows) >= _CHUNK_ROWS or weight >= _CHUNK_BYTES or number == len(times) - 1:
                how = self._purpose, selection.system_prompt, selection.reply_with_solution
                yield Chunk(reader, *how, rows, {}, selection.order_by)
                rows, weight = [], 0

    def _report(self, selection: Selection, done: int) -> None:
        if time.monotonic() > self._next_report:
            print(f"checking {selection.path}: {done:,} of {len(selection.rows):,}", file=sys.stderr)
            self._next_report = time.monotonic() + 30

    def _build(self, selection: Selection, reader: RowReader, manifest: Path) -> None:
        """Each chunk passes three steps in the workers: list its media, decode the new ones, check it."""
        stamp, name = file_stamp(str(selection.path)), uuid.uuid4().hex
        media: set[MediaFile] = set()
        latest = entry(".latest", str(selection.path), str(reader.resolver.root))  # names its last media list
        with suppress(*_UNUSABLE):
            self._media_cache.recall(manifest.with_name(latest.read_text()))
        discard_abandoned()

        def with_media() -> Iterator[Chunk]:
            for chunk, files in self._workers.map(list_media, self._chunks(selection, reader)):
                media.update(files)
                yield chunk._replace(media=self._media_cache.look_up(files))

        fingerprint, problems, length, generated = hashlib.sha256(), [], 0, False
        unread: Counter[str] = Counter()
        with writing(manifest.with_name(f"{name}.arrow")) as partial:
            with pa.ipc.new_file(str(partial), SCHEMA) as writer:
                for _, result in self._workers.map(check_chunk, with_media()):
                    if result.records:
                        writer.write_batch(record_batch(result.records, SCHEMA))
                        fingerprint.update(b"".join(record.content for record in result.records))
                    problems += result.problems
                    unread += result.unread
                    length, generated = length + len(result.records), generated or result.generated
                    self._report(selection, length + len(problems))
            if file_stamp(str(selection.path)) != stamp or length + len(problems) != len(selection.rows):
                raise UserError(f"{selection.path} changed while it was being checked")
        self._media_cache.save(media, manifest.with_name(f"{name}.media"))
        with writing(latest) as partial:
            partial.write_text(f"{name}.media")
        with writing(manifest) as partial:
            partial.write_bytes(to_json((name, length, fingerprint.hexdigest(), generated, unread, problems)))

    def _stored(self, selection: Selection, manifest: Path) -> tuple[Shard, list[BadRecord]]:
        name, length, fingerprint, generated, unread, problems = from_json(manifest.read_bytes())
        table = manifest.with_name(f"{name}.arrow")
        shard = Shard(
            selection.source,
            selection.system_prompt,
            selection.path,
            table,
            length,
            fingerprint,
            generated,
            unread,
            loss_weight=selection.loss_weight,
            order_by=selection.order_by,
        )
        return shard, list(dict.fromkeys(map(BadRecord._make, problems)))

    def _current(
        self, selection: Selection, manifest: Path, stale: set[Path]
    ) -> tuple[Shard, list[BadRecord]] | None:
        """The stored shard, if its media are unchanged. Tables found `stale` are not examined twice."""
        with suppress(*_UNUSABLE):
            shard, problems = self._stored(selection, manifest)
            if shard.table not in stale:
                stale.add(shard.table)
                retry = self._retry_urls and any(problem.fetch_failed for problem in problems)
                is_whole = sum(map(len, mapped_batches(shard.table))) == shard.length
                if is_whole and not retry and unchanged(shard.table.with_suffix(".media")):
                    return shard, problems
        return None

    def shard(self, selection: Selection) -> tuple[Shard, list[BadRecord]]:
        """The selection's good records, and what is wrong with each of the others."""
        reader = RowReader.for_file(
            selection.path,
            selection.image_root,
            self._allow_urls,
            selection.columns,
            selection.shuffle_options,
        )
        rows = hashlib.sha256(selection.rows.data).hexdigest()
        settings = (
            astuple(reader),
            selection.system_prompt,
            selection.reply_with_solution,
            selection.order_by,
            self._purpose,
            self._check_key,
        )
        manifest = entry(".json", str(selection.path), file_stamp(str(selection.path)), rows, settings)
        stale: set[Path] = set()
        if found := self._current(selection, manifest, stale):
            return found
        with locked(manifest):
            if found := self._current(selection, manifest, stale):  # another rank built it meanwhile
                return found
            self._build(selection, reader, manifest)
            return self._stored(selection, manifest)
