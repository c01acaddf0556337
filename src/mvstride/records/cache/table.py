"""Checked records, memory-mapped so that every rank and loader worker on a machine shares one copy."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic_core import to_json

from mvstride.errors import UserError
from mvstride.records.arrays import mapped_batches, numbers
from mvstride.records.cache.codec import decode
from mvstride.records.cache.shards import Shard
from mvstride.records.media.io import digest_of
from mvstride.records.record import Record


class RecordTable:
    """Probed records with their system prompts, in the order of their sources. Pickles as a few paths."""

    def __init__(self, shards: Sequence[Shard], skipped: int = 0, skipped_list: Path | None = None) -> None:
        self.shards = tuple(shards)
        self.skipped = skipped
        """How many bad records were left out."""
        self.skipped_list = skipped_list
        """A text file that names each of them."""
        self._shard_starts = list(accumulate((shard.length for shard in shards), initial=0))
        try:
            self._batches = [batch for shard in shards for batch in mapped_batches(shard.table)]
        except FileNotFoundError as error:
            raise UserError(f"the cache was cleared while in use; start again ({error})") from None
        self._batch_starts = list(accumulate(map(len, self._batches), initial=0))
        self._opened: dict[int, list[pa.Array]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return RecordTable, (self.shards, self.skipped, self.skipped_list)

    def __len__(self) -> int:
        return self._shard_starts[-1]

    def _locate(self, index: int) -> tuple[int, int]:
        index = range(len(self))[index]
        batch = bisect_right(self._batch_starts, index) - 1
        return batch, index - self._batch_starts[batch]

    def _shard(self, batch: int, row: int) -> Shard:
        return self.shards[bisect_right(self._shard_starts, self._batch_starts[batch] + row) - 1]

    def __getitem__(self, index: int) -> Record:
        batch, row = self._locate(index)
        if batch not in self._opened:
            self._opened[batch] = [self._batches[batch][name] for name in ("content", "paths", "embedded")]
        content, paths, embedded = self._opened[batch]
        listed = paths[row].as_py()
        pictures = embedded[row].as_py() if b"null" in listed else []
        return decode(content[row].as_py(), listed, pictures, self._shard(batch, row).loss_weight)

    def __iter__(self) -> Iterator[Record]:
        return map(self.__getitem__, range(len(self)))

    def take(self, indices: Iterable[int]) -> list[Record]:
        return [self[index] for index in indices]

    def where(self, index: int) -> str:
        """The file and line of a record, since ids need not be unique."""
        batch, row = self._locate(index)
        return f"{self._shard(batch, row).file}:{self._batches[batch]['line'][row].as_py()}"

    def find(self, id: str) -> list[int]:
        """The places of the records with this id."""
        import pyarrow.compute as pc

        start = to_json([id])[:-1] + b","  # as `codec.encode` writes it
        found = (
            pc.indices_nonzero(pc.starts_with(piece, start)).to_pylist() for piece in self.column("content")
        )
        return [first + row for first, rows in zip(self._batch_starts, found, strict=False) for row in rows]

    def places(self) -> dict[str, np.ndarray]:
        """The places of each source's records."""
        spans: dict[str, list[np.ndarray]] = {}
        for shard, start in zip(self.shards, self._shard_starts, strict=False):
            spans.setdefault(shard.source, []).append(np.arange(start, start + shard.length))
        return {source: np.concatenate(parts) for source, parts in spans.items()}

    def column(self, name: str) -> list[pa.Array]:
        """A field of `shards.SCHEMA`, in pieces."""
        return [batch[name] for batch in self._batches]

    @cached_property
    def image_keys(self) -> tuple[np.ndarray, np.ndarray]:
        """Hashes of each record's system turn with its first media item, and with all of them; 0 for none."""
        return numbers(self.column("first_key")), numbers(self.column("all_key"))

    @cached_property
    def task_keys(self) -> np.ndarray:
        """A hash of each record's `meta.task` and `meta.objects`, or without a task, of its question."""
        return numbers(self.column("task_key"))

    @cached_property
    def order(self) -> np.ndarray:
        """Each record's value of its source's `order_by`, or NaN."""
        return numbers(self.column("order"))

    @cached_property
    def tokens(self) -> np.ndarray:
        """Each record's token count; zeros if it was loaded without a check."""
        return numbers(self.column("tokens"))

    @cached_property
    def text_tokens(self) -> np.ndarray:
        """Of each record's tokens, the number that carry loss."""
        return numbers(self.column("text_tokens"))

    @cached_property
    def generates(self) -> np.ndarray:
        """Whether each record's answer is a picture or a depth map."""
        return numbers(self.column("generates")).astype(bool)

    @property
    def fingerprint(self) -> str:
        """A hash of the records, their media, weights and order. Paths and file times do not count."""
        parts = [
            shard.fingerprint + ("" if shard.loss_weight == 1 else f"*{shard.loss_weight};")
            for shard in self.shards
            if shard.length
        ]
        order = self.order.tobytes() if any(shard.order_by for shard in self.shards) else b""
        return digest_of("".join(parts).encode() + order)

    @property
    def counts(self) -> dict[str, int]:
        """The number of records from each source."""
        counts: dict[str, int] = {}
        for shard in self.shards:
            counts[shard.source] = counts.get(shard.source, 0) + shard.length
        return counts

    @property
    def system_prompts(self) -> dict[str, str]:
        """The system prompt that was set for each source, without its records' own system turns."""
        return {shard.source: shard.system_prompt for shard in self.shards}
