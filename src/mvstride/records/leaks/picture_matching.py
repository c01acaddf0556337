"""Which pictures of two sets are copies of each other, even when saved in another format or size.

A perceptual hash finds the candidates, and their thumbnails decide.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import PIL.Image

from mvstride.processes import Workers
from mvstride.records.cache_folder import entry, locked, writing
from mvstride.records.media.loading import load_image
from mvstride.records.media.video import decode_frames
from mvstride.records.record import Image, Target, Video

Medium = Image | Video | Target
Reader = Callable[[np.ndarray], Iterable[Medium]]
"""Gives the media that have these digests, in their order."""

THUMBNAIL_SIDE = 24
MAX_HASH_DISTANCE = 7
"""Of 64 bits. Two hashes as near as this differ by one bit at most in one of their four quarters."""
# How far two thumbnails may differ, as shares of their contrast: in any pixel's brightness, and overall.
MAX_PIXEL_ERROR, MAX_MEAN_ERROR = 0.5, 0.25

_NO_PICTURE = 0  # the hash of a depth map, as of a picture that is all black
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_SAVED_EVERY = 100_000


def _thumbnail(medium: Medium, frame: int = 0) -> PIL.Image.Image:
    if isinstance(medium, Video):
        picture = PIL.Image.fromarray(decode_frames(str(medium.source), medium.digest, [frame])[0])
    else:
        picture = load_image(Image(medium.source, digest=medium.digest), at_least=8 * THUMBNAIL_SIDE)
    return picture.resize((THUMBNAIL_SIDE,) * 2, PIL.Image.Resampling.BILINEAR, reducing_gap=4)


def perceptual_hash(medium: Medium) -> int:
    """The 64-bit pHash of an image, without its markers, or of a video's first frame."""
    import imagehash

    if isinstance(medium, Target) and medium.kind == "depth":
        return _NO_PICTURE
    return int.from_bytes(np.packbits(imagehash.phash(_thumbnail(medium)).hash).tobytes())


def _pixels(medium: Medium) -> np.ndarray:
    """Two thumbnails. A video's are its first and middle frames, since videos may open alike."""
    first = _thumbnail(medium)
    second = _thumbnail(medium, medium.frame_count // 2) if isinstance(medium, Video) else first
    return np.array([first, second]).reshape(2, -1, 3)


def _apply(_: object, task: tuple[Callable[[Medium], Any], list[Medium]]) -> list[Any]:
    return list(map(*task))


def _each(function: Callable[[Medium], Any], media: Iterable[Medium], workers: Workers) -> Iterator[Any]:
    rest = iter(media)
    tasks = ((function, chunk) for chunk in iter(lambda: list(islice(rest, 16)), []))
    for _, results in workers.map(_apply, tasks):
        yield from results


def _hashes(digests: np.ndarray, read: Reader, workers: Workers) -> np.ndarray:
    """Each picture is decoded once, whatever its path: the cache keeps its hash under its digest."""
    path, known = entry(".npy", "perceptual hashes"), np.zeros((2, 0), np.uint64)
    with locked(path):
        with suppress(OSError, ValueError, EOFError):
            known = np.load(path)
        new = digests[~np.isin(digests, known[0])]
        for start in range(0, len(new), _SAVED_EVERY):
            part = new[start : start + _SAVED_EVERY]
            hashes = np.fromiter(_each(perceptual_hash, read(part), workers), np.uint64)
            known = np.hstack([known, [part, hashes]])
            with writing(path) as partial, partial.open("wb") as file:
                np.save(file, known)
    order = np.argsort(known[0])
    return known[1, order[np.searchsorted(known[0], digests, sorter=order)]]


def _quarters(hashes: np.ndarray) -> np.ndarray:
    """Each hash's four runs of 16 bits, numbered so that no two runs share a value."""
    return np.ascontiguousarray(hashes).view(np.uint16).reshape(-1, 4) + (np.arange(4) << 16)


def near_hashes(many: np.ndarray, few: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each index into `many` whose hash is near some of `few`, with their indices. It misses no pair."""
    flips = np.array([0, *(1 << bit for bit in range(16))])
    keys = (_quarters(few)[:, :, None] ^ flips).ravel()
    owners = np.argsort(keys) // (4 * len(flips))
    sorted_hashes, sizes = few[owners], np.bincount(keys, minlength=4 << 16)
    ends = np.cumsum(sizes)
    for start in range(0, len(many), 256):
        hashes = many[start : start + 256]
        buckets = _quarters(hashes).ravel()
        counts = sizes[buckets]
        rows = np.repeat(np.arange(len(buckets)) // 4, counts)
        places = np.arange(len(rows)) + np.repeat(ends[buckets] - np.cumsum(counts), counts)
        is_near = np.bitwise_count(hashes[rows] ^ sorted_hashes[places]) <= MAX_HASH_DISTANCE
        rows, others = rows[is_near], owners[places[is_near]]
        for row in np.unique(rows[hashes[rows] != _NO_PICTURE]).tolist():
            yield start + row, np.unique(others[rows == row])


def _are_copies(one: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The limits shrink with the contrast, so that plain pictures must be all the more alike."""
    errors = others.astype(np.float32) - one
    contrast = np.sqrt(one.var(axis=1).mean(axis=1))
    is_close = np.abs(errors @ _LUMA).max(axis=2) <= MAX_PIXEL_ERROR * contrast
    is_close &= np.sqrt(np.square(errors).mean(axis=(2, 3))) <= MAX_MEAN_ERROR * contrast
    return is_close.all(axis=1)


def find_copies(
    many: np.ndarray, read_many: Reader, few: np.ndarray, read_few: Reader, workers: Workers
) -> dict[int, int]:
    """Of the digests `many`, those whose picture is a copy of one of `few`, each with that one's digest."""
    if not len(many) or not len(few):
        return {}
    near = dict(near_hashes(_hashes(many, read_many, workers), _hashes(few, read_few, workers)))
    if not near:
        return {}
    needed = np.unique(np.concatenate(list(near.values())))
    originals, copies = np.array(list(_each(_pixels, read_few(few[needed]), workers))), {}
    for index, pixels in zip(near, _each(_pixels, read_many(many[list(near)]), workers), strict=True):
        if len(same := near[index][_are_copies(pixels, originals[np.searchsorted(needed, near[index])])]):
            copies[int(many[index])] = int(few[same[0]])
    return copies
