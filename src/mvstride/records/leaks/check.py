"""Test data must not appear in training data, or every reported score is too high."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from mvstride.errors import UserError
from mvstride.processes import Workers
from mvstride.records.arrays import mapped_batches, numbers
from mvstride.records.cache.shards import SCHEMA, Shard
from mvstride.records.cache.table import RecordTable
from mvstride.records.cache_folder import entry, locked, writing
from mvstride.records.fields import read_field
from mvstride.records.leaks.overlap import NONE, by_scene, find_overlap, room, rooms_in
from mvstride.records.mixture import Selection

Loader = Callable[[Path, Path | None], RecordTable]
"""From a held-out file and its image root to its usable records."""

_REMEDY = "Remove them, or name the test file in their source's exclude_overlap_with or exclude_scenes_of"


def _refuse(
    train: RecordTable, found: np.ndarray, what: str, remedy: str, held_out: RecordTable | None = None
) -> None:
    """`found` is NONE for each good record, and for the others an index into `held_out`."""

    def example(index: int) -> str:
        original = f", like its {held_out[found[index]].id!r}" if held_out else ""
        return f"\n  {train.where(index)} (id {train[index].id!r}){original}"

    if len(indices := np.flatnonzero(found != NONE)):
        raise UserError(
            f"{len(indices):,} training record(s) {what}; test data must stay out of training. {remedy}:"
            + "".join(map(example, indices[:5]))
        )


def _refuse_overlap(
    train: RecordTable, held_out: RecordTable, found: np.ndarray, name: str, remedy: str
) -> None:
    scenes, pictures, questions = found
    if (first := scenes[(scenes != NONE).argmax()]) != NONE:
        scene = next(scene for index, (scene, _) in rooms_in(held_out) if index == first)
        _refuse(train, scenes, f"show a scene of {name}, such as {scene!r}", remedy, held_out)
    _refuse(train, pictures, f"show an image or a video of {name}", remedy, held_out)
    _refuse(train, questions, f"ask a question of {name}", remedy, held_out)


def refuse_leaks(
    train: RecordTable, held_out: RecordTable, name: str = "the held-out data", remedy: str = _REMEDY
) -> None:
    """Raise a `UserError` if the tables share a scene, a picture in any encoding, or a text-only question."""
    with Workers(None) as workers:
        _refuse_overlap(train, held_out, find_overlap(train, held_out, workers), name, remedy)


def _without(shard: Shard, leaking: np.ndarray) -> Shard:
    """Its fingerprint is what it would be if the file did not hold those records."""
    if not leaking.any():
        return shard
    path = entry(".arrow", shard.table, hashlib.sha256(leaking.data).hexdigest())
    with locked(path):
        if not path.exists():
            with writing(path) as partial, pa.ipc.new_file(str(partial), SCHEMA) as writer:
                batches = mapped_batches(shard.table)
                ends = np.cumsum(list(map(len, batches)))[:-1]
                for batch, dropped in zip(batches, np.split(leaking, ends), strict=True):
                    if not dropped.all():
                        writer.write_batch(batch.filter(~dropped))
    fingerprint = hashlib.sha256()
    for batch in mapped_batches(path):
        fingerprint.update(b"".join(batch["content"].to_pylist()))
    count = int(leaking.sum())
    return replace(
        shard, table=path, length=shard.length - count, fingerprint=fingerprint.hexdigest(), excluded=count
    )


def _each_record(table: RecordTable, of_shards: Sequence[bool]) -> np.ndarray:
    return np.repeat(of_shards, [shard.length for shard in table.shards])


def _exclude_overlap(
    table: RecordTable, selections: Sequence[Selection], load: Loader, workers: Workers
) -> RecordTable:
    leaking = np.zeros(len(table), bool)
    for file in sorted({file for selection in selections for file in selection.held_out}):
        if (held_out := load(file, None)).skipped:
            raise UserError(
                f"exclude_overlap_with: {file} has bad records, listed in {held_out.skipped_list}"
            )
        applies = _each_record(table, [file in selection.held_out for selection in selections])
        leaking |= applies & (find_overlap(table, held_out, workers, applies) != NONE).any(axis=0)
    if not leaking.any():
        return table
    if leaking.all():
        raise UserError(f"all {len(table):,} training record(s) overlap with test data, so none is left")
    parts = np.split(leaking, np.cumsum([shard.length for shard in table.shards])[:-1])
    return RecordTable(list(map(_without, table.shards, parts)), table.skipped, table.skipped_list)


def _refuse_test_split(
    table: RecordTable, file: Path, root: Path | None, load: Loader, workers: Workers
) -> None:
    held_out = None
    with suppress(UserError):
        held_out = load(file, root)
    if held_out:
        # The generator has compared its own rooms by their geometry, so their pictures need no decoding.
        foreign = [not (shard.generated and shard.file.parent == file.parent) for shard in table.shards]
        found = find_overlap(table, held_out, workers, _each_record(table, foreign))
        _refuse_overlap(table, held_out, found, str(file), _REMEDY)
    if not held_out or held_out.skipped:  # its scenes count even where their images are not on this machine
        _refuse_scenes(table, file, workers)


def _refuse_scenes(table: RecordTable, file: Path, workers: Workers) -> None:
    names, sources = (read_field(file, name, workers) for name in ("scene", "source"))
    codes = set(zip(names.codes.tolist(), sources.codes.tolist(), strict=True))
    rooms = {room(names.values[n], sources.values[s] if s >= 0 else ""): n for n, s in codes if n >= 0}
    if (found := by_scene(table, rooms)).max() != NONE:
        _refuse(table, found, f"show a scene of {file}, such as {names.values[found.max()]!r}", _REMEDY)


def keep_tests_out(
    table: RecordTable, selections: Sequence[Selection], load: Loader, workers: Workers
) -> RecordTable:
    """`table` without what its sources' `exclude_overlap_with` leaves out. It has a shard for each selection.

    Refuses records marked as test data, and overlap with the test.jsonl beside any generated file.
    """
    table = _exclude_overlap(table, selections, load, workers)
    marked = np.where(numbers(table.column("is_test")), 0, NONE)
    _refuse(table, marked, "have the split 'test'", "Remove them, or change their `split`")
    beside = {
        shard.file.with_name("test.jsonl"): selection.image_root
        for shard, selection in zip(table.shards, selections, strict=True)
        if shard.generated
    }
    for file, image_root in beside.items():
        if file.is_file():
            _refuse_test_split(table, file, image_root, load, workers)
    return table
