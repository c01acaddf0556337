"""What decoding each media file showed, kept between runs so that each file is decoded once."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import pyarrow as pa

from mvstride.errors import UserError
from mvstride.processes import Workers
from mvstride.records.arrays import mapped_batches, record_batch
from mvstride.records.cache_folder import writing
from mvstride.records.media.io import Kind, MediaInfo, file_stamp
from mvstride.records.media.loading import INSPECTORS

MediaFile = tuple[str, Kind]
Inspection = tuple[tuple[int, int, int], MediaInfo | str]
"""A file's stamp, with what decoding it showed or what is wrong with it."""

_SCHEMA = pa.schema(
    {"path": pa.large_string(), "kind": pa.large_string()}
    | dict.fromkeys(("size", "modified", "changed"), pa.int64())
    | {
        "digest": pa.large_string(),
        "width": pa.int32(),
        "height": pa.int32(),
        "frames": pa.int64(),
        "fps": pa.float64(),
    }
)
_BAD = MediaInfo("", 0, 0)


def inspect_files(_: object, files: list[MediaFile]) -> list[Inspection]:
    inspections: list[Inspection] = []
    for path, kind in files:
        stamp = file_stamp(path)  # before reading, so that an edit in between shows as a change
        try:
            inspections.append((stamp, INSPECTORS[kind](path)))
        except UserError as error:
            inspections.append((stamp, str(error)))
    return inspections


def _batch_is_unchanged(batch: pa.RecordBatch) -> bool:
    paths, *stamps = (batch[name].to_pylist() for name in ("path", "size", "modified", "changed"))
    return list(map(file_stamp, paths)) == list(zip(*stamps, strict=True))


def unchanged(path: Path) -> bool:
    """Whether every media file in a saved list is as it was then, missing ones included."""
    batches = mapped_batches(path)
    if len(batches) < 2:
        return all(map(_batch_is_unchanged, batches))
    with ThreadPoolExecutor(8) as threads:  # a cluster's file system answers slowly, but many at once
        return all(threads.map(_batch_is_unchanged, batches))


class MediaCache:
    """The media files met in one load."""

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._current: dict[MediaFile, Inspection] = {}
        self._earlier: dict[MediaFile, Inspection] = {}

    def recall(self, path: Path) -> None:
        """Load a saved list of media. Its good files are decoded again only if their stamps have changed."""
        self._earlier = {
            (name, kind): ((size, modified, changed), MediaInfo(*info))
            for batch in mapped_batches(path)
            for name, kind, size, modified, changed, *info in zip(*batch.to_pydict().values(), strict=True)
            if info[0]
        }

    def look_up(self, files: list[MediaFile]) -> dict[MediaFile, MediaInfo | str]:
        new = []
        for file in files:
            if file not in self._current:
                earlier = self._earlier.pop(file, None)
                if earlier and earlier[0] == file_stamp(file[0]):
                    self._current[file] = earlier
                else:
                    new.append(file)
        tasks = (new[start : start + 8] for start in range(0, len(new), 8))
        for task, inspections in self._workers.map(inspect_files, tasks):
            self._current.update(zip(task, inspections, strict=True))
        return {file: self._current[file][1] for file in files}

    def save(self, files: Iterable[MediaFile], path: Path) -> None:
        found = ((file, *self._current[file]) for file in files)
        rows = (
            (*file, *stamp, *(info if isinstance(info, MediaInfo) else _BAD)) for file, stamp, info in found
        )
        with writing(path) as partial, pa.ipc.new_file(str(partial), _SCHEMA) as writer:
            while batch := list(islice(rows, 4096)):
                writer.write_batch(record_batch(batch, _SCHEMA))
