"""Test scenes and images must not appear in training data, or every reported score is too high."""

from collections.abc import Iterator

import numpy as np

from mvstride.errors import UserError
from mvstride.records.arrays import numbers
from mvstride.records.fields import read_field
from mvstride.records.table import RecordTable
from mvstride.records.workers import Workers

Scenes = set[tuple[str, str]]  # name and source; "" where a record has none


def _scene_of_each(table: RecordTable) -> Iterator[tuple[str, str]]:
    for names, sources in zip(table.column("scene"), table.column("scene_source"), strict=True):
        yield from zip(names.to_pylist(), sources.to_pylist(), strict=True)


def _scenes(table: RecordTable) -> Scenes:
    return {scene for scene in set(_scene_of_each(table)) if scene[0]}


def _refuse(train: RecordTable, leaking: np.ndarray, what: str) -> None:
    if len(indices := np.flatnonzero(leaking)):
        examples = "".join(f"\n  {train.where(index)} (id {train[index].id!r})" for index in indices[:5])
        raise UserError(
            f"{len(indices):,} training record(s) {what}; test data must stay out of training:{examples}"
        )


def _refuse_scenes(train: RecordTable, held_out: Scenes, where: str) -> None:
    """Scenes of one name are the same scene, unless both name their source and the sources differ."""
    names = {name for name, _ in held_out}
    shared = {
        (name, source)
        for name, source in (_scenes(train) if names else ())
        if name in names and (not source or (name, source) in held_out or (name, "") in held_out)
    }
    if shared:
        leaking = np.array([scene in shared for scene in _scene_of_each(train)])
        example = f"such as {min(shared)[0]!r} (a mixture's source can set exclude_scenes_of)"
        _refuse(train, leaking, f"show {len(shared)} scene(s) of {where}, {example}")


def _media(table: RecordTable) -> tuple[np.ndarray, np.ndarray]:
    """The digests of all records' media, and where each record's end."""
    pieces = table.column("media")
    lengths = np.concatenate([np.diff(numbers([piece.offsets])) for piece in pieces])
    return numbers([piece.values for piece in pieces]), np.cumsum(lengths)


def refuse_leaks(train: RecordTable, held_out: RecordTable) -> None:
    """Raise a `UserError` if the tables share a scene, or an image or video under any file name."""
    _refuse_scenes(train, _scenes(held_out), "the held-out data")
    digests, ends = _media(train)
    leaking = np.zeros(len(train), dtype=bool)
    leaking[np.searchsorted(ends, np.flatnonzero(np.isin(digests, _media(held_out)[0])), side="right")] = True
    _refuse(train, leaking, "show an image or a video of the held-out data")


def refuse_generated_tests(train: RecordTable, workers: Workers) -> None:
    """Refuse records marked as test data, and scenes of the test.jsonl beside any generated file."""
    _refuse(train, numbers(train.column("is_test")), "have meta.split 'test'")
    for file in sorted({shard.file.with_name("test.jsonl") for shard in train.shards if shard.generated}):
        if file.is_file():
            names, sources = (read_field(file, name, workers) for name in ("scene", "source"))
            codes = set(zip(names.codes.tolist(), sources.codes.tolist(), strict=True))
            scenes = {(names.values[n], sources.values[s] if s >= 0 else "") for n, s in codes if n >= 0}
            _refuse_scenes(train, scenes, str(file))
