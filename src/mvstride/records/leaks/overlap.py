"""Which training records share a scene, a picture or a text-only question with held-out records."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from zipfile import BadZipFile

import numpy as np

from mvstride.processes import Workers
from mvstride.records.arrays import numbers
from mvstride.records.cache.checking import leaves
from mvstride.records.cache.table import RecordTable
from mvstride.records.cache_folder import entry, locked, writing
from mvstride.records.leaks.picture_matching import Medium, find_copies
from mvstride.scene_ids import ARKITSCENES_PATH, SCANNET_SCAN, is_public_scan, room_of, video_of

NONE = -1
"""In place of the index of a held-out record."""

Room = tuple[str, str]  # name and source; "" where a record names no source


@lru_cache(maxsize=65536)
def room(scene: str, source: str) -> Room:
    """Datasets that are built on a public scan each name their own source, but show the same room."""
    return room_of(scene), "a public scan" if is_public_scan(scene) else source


def rooms_in(table: RecordTable) -> Iterator[tuple[int, Room]]:
    """Each record's index with its own scene, and with every public scan in the paths of its media."""
    start = 0
    for piece in zip(*map(table.column, ("scene", "scene_source", "paths")), strict=True):
        for index, (scene, source, paths) in enumerate(
            zip(*(p.to_pylist() for p in piece), strict=True), start
        ):
            if scene:
                yield index, room(scene, source)
                if "@" in scene and (video := video_of(scene)):
                    yield index, room(video, "")
            if b"cene" in paths:
                for name in set(SCANNET_SCAN.findall(text := paths.decode())):
                    yield index, room(f"{name}_00", "")
                for name in set(ARKITSCENES_PATH.findall(text)):
                    yield index, room(name, "")
        start += len(piece[0])


def _with_visits(train: RecordTable, held_out: dict[Room, int]) -> dict[Room, int]:
    """A benchmark names an ARKitScenes video, and the training scenes' names say which share its room."""
    scenes = {scene for piece in train.column("scene") for scene in piece.unique().to_pylist() if scene}
    videos = {scene: room(video, "") for scene in sorted(scenes) if (video := video_of(scene))}
    return {
        room(scene, ""): held_out[video] for scene, video in videos.items() if video in held_out
    } | held_out


def by_scene(train: RecordTable, held_out: dict[Room, int]) -> np.ndarray:
    """Scenes of one name are the same scene, unless both name their source and the sources differ."""
    if any(video_of(name) for name, _ in held_out):
        held_out = _with_visits(train, held_out)
    found, any_source = np.full(len(train), NONE), {name: other for (name, _), other in held_out.items()}
    for index, (name, source) in rooms_in(train) if held_out else ():
        if name in any_source:
            other = held_out.get((name, source), held_out.get((name, ""))) if source else any_source[name]
            found[index] = found[index] if other is None else other
    return found


class _Media:
    """A table's images, frames, videos and targets, known by the start of their digests."""

    def __init__(self, table: RecordTable) -> None:
        pieces = table.column("media")
        self._table, self.digests = table, numbers([piece.values for piece in pieces])
        lengths = np.concatenate([np.diff(numbers([piece.offsets])) for piece in pieces])
        self.records = np.repeat(np.arange(len(table)), lengths)
        """The record that shows each of `digests`."""
        self.has_none = lengths == 0
        self._distinct, self._first = np.unique(self.digests, return_index=True)

    def first_place(self, digests: np.ndarray) -> np.ndarray:
        return self._first[np.searchsorted(self._distinct, digests)]

    def distinct(self, among: np.ndarray | bool = True) -> np.ndarray:
        """Those of `digests` that `among` marks, each once and in the table's order."""
        kept = self._distinct if among is True else np.unique(self.digests[among])
        return self.digests[np.sort(self.first_place(kept))]

    def read(self, digests: np.ndarray) -> Iterator[Medium]:
        places = self.first_place(digests)
        records = self.records[places]
        shown = lru_cache(1)(lambda index: list(leaves(self._table[index])))
        for index, number in zip(
            records.tolist(), places - np.searchsorted(self.records, records), strict=True
        ):
            yield shown(index)[number]


def _by_picture(train: _Media, held_out: _Media, searched: np.ndarray, workers: Workers) -> np.ndarray:
    """Only the `searched` records' pictures are decoded; the others are compared by their bytes."""
    originals = train.digests.copy()
    unmatched = train.distinct(searched[train.records] & ~np.isin(originals, held_out.digests))
    copies = find_copies(unmatched, train.read, held_out.distinct(), held_out.read, workers)
    places = np.flatnonzero(np.isin(originals, np.fromiter(copies, np.uint64)))
    originals[places] = np.fromiter(map(copies.get, originals[places].tolist()), np.uint64)
    found, shared = np.full(len(searched), NONE), np.isin(originals, held_out.digests)
    found[train.records[shared]] = held_out.records[held_out.first_place(originals[shared])]
    return found


def _questions(table: RecordTable, among: np.ndarray) -> Iterator[tuple[str, int]]:
    for index in np.flatnonzero(among).tolist():
        asked = " ".join(turn.text for turn in table[index].messages if turn.role == "user")
        yield " ".join(asked.casefold().split()), index


def _find(train: RecordTable, held_out: RecordTable, searched: np.ndarray, workers: Workers) -> np.ndarray:
    own, others = _Media(train), _Media(held_out)
    by_question, questions = np.full(len(train), NONE), dict(_questions(held_out, others.has_none))
    for question, index in _questions(train, own.has_none) if questions else ():
        by_question[index] = questions.get(question, NONE)
    rooms = {name: index for index, name in rooms_in(held_out)}
    return np.array([by_scene(train, rooms), _by_picture(own, others, searched, workers), by_question])


def find_overlap(
    train: RecordTable, held_out: RecordTable, workers: Workers, searched: np.ndarray | None = None
) -> np.ndarray:
    """For each training record, a held-out one with its scene, one with its picture and one with its text.

    The shape is (3, records). Any number of ranks may ask at once: one of them does the work.
    """
    if not len(train) or not len(held_out):
        return np.full((3, len(train)), NONE)
    searched = np.ones(len(train), bool) if searched is None else searched
    tables = ([shard.table for shard in table.shards] for table in (train, held_out))
    path = entry(".npz", "overlap", *tables, hashlib.sha256(searched.data).hexdigest())
    with locked(path):
        with suppress(OSError, ValueError, EOFError, BadZipFile), path.open("rb") as file:
            return np.load(file)["found"]
        found = _find(train, held_out, searched, workers)
        with writing(path) as partial, partial.open("wb") as file:
            np.savez_compressed(file, found=found)
        return found
