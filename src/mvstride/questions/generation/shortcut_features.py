"""Shortcut features: the hints at each option of a problem that its text or one image gives.

A feature is a coarse fact joined to an option, such as "the camera stands near a wall, and the option is
backward". Features are hashed into a fixed table, so new categories need no set-up and no more memory.
"""

import zlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import TypeVar

import numpy as np

from mvstride.questions.scene_layout import SceneLayout
from mvstride.questions.types.base import ObjectRef
from mvstride.questions.types.problem import Problem

T = TypeVar("T")

TABLE = 65521
ROLES, WORDS, MISSES = 3, 8, 4
CAMERA, NOBODY = -1, -2
TINY = 1e-6


@dataclass(slots=True)
class Candidates:
    """One scene's candidates of one type."""

    problems: list[Problem]
    words: np.ndarray
    """Features in the text: (problems, 4 options, features). Fewer options are padded with repeats."""
    views: np.ndarray
    """Features in each image: (problems, images, 4 options, features)."""
    factors: list[Sequence[tuple[Hashable, float, int]]]

    @classmethod
    def of(
        cls, problems: list[Problem], layout: SceneLayout, arrays: "LayoutArrays", images: int
    ) -> "Candidates":
        meanings = np.array([_padded(problem.meanings) for problem in problems])
        sets = np.array([_code((problem.family, problem.classes)) for problem in problems])
        options = (sets[:, None] + 7919 * np.round(100 * meanings).astype(int)) % TABLE
        words = np.array([_padded([_words(p, cast, layout) for cast in p.casts]) for p in problems])
        words = words + options[..., None]
        if images == 1:  # the one image is meant to give the answer away
            views = np.zeros((len(problems), 0, 4, 0))
        else:
            views = _view_features(problems, meanings, options, layout, arrays, images)
        factors = [problem.factors(layout) for problem in problems]
        return cls(problems, (words % TABLE).astype(np.uint16), (views % TABLE).astype(np.uint16), factors)


class LayoutArrays:
    """A layout as arrays. Points and directions are complex numbers whose argument is the azimuth."""

    def __init__(self, layout: SceneLayout) -> None:
        self.cameras = np.array([complex(*camera.frame.at[::-1]) for camera in layout.cameras])
        self.headings = np.exp(1j * np.radians([camera.frame.heading for camera in layout.cameras]))
        # Two more entries stand for CAMERA and NOBODY.
        self.places = np.array([complex(*thing.at[::-1]) for thing in layout.things] + [0, 0])
        fronts = [np.nan if thing.front is None else thing.front for thing in layout.things]
        self.fronts = np.nan_to_num(np.exp(1j * np.radians([*fronts, np.nan, np.nan])))
        self.middle = complex(*layout.middle[::-1])
        self.seen = np.zeros((len(self.cameras), len(self.places)), dtype=bool)
        # Where each view stands in the room and what it faces, in steps of about a feature's width.
        self.outlooks = np.zeros((len(self.cameras), 7))
        for view, (camera, sight) in enumerate(zip(layout.cameras, layout.sights, strict=True)):
            self.seen[view, [*sight.seen]] = True
            places = self.places[[*(sight.names or sight.countable)]] if sight.countable else [self.middle]
            shown = (np.array(places) - self.cameras[view]) / self.headings[view]
            room = (self.middle - self.cameras[view]) / self.headings[view]
            self.outlooks[view] = (
                *(camera.tilt / 10, 2 * camera.z, 3 * np.angle(room), 1.3 * abs(room)),
                *(len(shown) / 3, 6 * np.angle(shown).mean(), 1.5 * abs(shown).mean()),
            )


def _padded(each: Sequence[T]) -> Sequence[T]:
    """One for each of four options, or one that stands for them all."""
    return each if len(each) in (1, 4) else [*each, *each][:4]


@lru_cache(maxsize=2**14)
def _code(word: Hashable) -> int:
    return zlib.crc32(repr(word).encode())


def _words(problem: Problem, cast: Sequence[ObjectRef], layout: SceneLayout) -> list[int]:
    together = tuple([slot == cast[0][0] for slot, _ in cast])
    words: list[Hashable] = [(len(problem.views), together), *problem.words(layout)]
    if len(problem.views) > 2 and all(thing is None for _, thing in cast):
        # Cameras that circle an object stand in the order of their numbers.
        slots = [slot for slot, _ in cast]
        words += 2 * [
            tuple(slots),
            tuple(slot - slots[0] for slot in slots),
            tuple(abs(slot - slots[0]) for slot in slots),
        ]
    if len(problem.casts) > 1:  # the options are objects, and some go together (bed, nightstand)
        words.append(tuple(layout.things[thing].category for _, thing in cast if thing is not None))
    codes = [*map(_code, words)]
    for role, (slot, thing) in enumerate(cast):
        if thing is not None:
            name = layout.sights[problem.views[slot]].name(thing)
            codes += _name_codes(role, layout.things[thing].category, name, together)
    return (codes + [0] * WORDS)[:WORDS]


@lru_cache(maxsize=2**13)
def _name_codes(role: int, category: str, name: str, together: tuple[bool, ...]) -> tuple[int, int]:
    return _code((role, category)), _code((role, name.removesuffix(category), together))


def _view_features(
    problems: Sequence[Problem],
    meanings: np.ndarray,
    options: np.ndarray,
    layout: SceneLayout,
    arrays: LayoutArrays,
    images: int,
) -> np.ndarray:
    """Arrays are (problems, images, options, ...), in the frame of the image's camera."""
    casts, looks, hints = [], [], []
    for problem in problems:
        views, each = problem.views, problem.casts
        padding = [(-1, NOBODY)] * (ROLES - len(each[0]))
        casts.append(
            _padded([[(views[s], CAMERA if t is None else t) for s, t in c] + padding for c in each])
        )
        slots = ([*dict.fromkeys([slot for slot, _ in problem.roles])] * images)[:images]
        looks.append([views[slot] for slot in slots])
        hints.append([problem.hint(layout, slot) for slot in slots])
    homes, things = np.array(casts).transpose(3, 0, 1, 2)[:, :, None]
    view = np.array(looks)[:, :, None, None]

    # What an image cannot place is taken to be mid-room, as a baseline would take it.
    known = np.where(things == CAMERA, homes == view, arrays.seen[view, things])
    camera, heading = arrays.cameras[view], arrays.headings[view]
    places = np.where(known, np.where(things == CAMERA, camera, arrays.places[things]), arrays.middle)
    places = (places - camera) / heading
    front = (np.where(things == CAMERA, 1, arrays.fronts[things] / heading) * known)[..., :1]
    lines = (places[..., [1, 2, 2]] - places[..., [0, 0, 1]]) * (things[..., [1, 2, 2]] != NOBODY)

    # The angles that questions ask for among roles a, b and c, and by how much each option misses them.
    ab, ac, bc = np.split(lines, 3, axis=-1)
    asked = np.concatenate([ac * ab.conj(), ab * front.conj(), -bc * front.conj(), -bc * ab.conj()], axis=-1)
    misses = abs(_angles(asked * np.exp(-1j * np.radians(meanings))[:, None, :, None])) / 25

    columns = [
        options[:, None, :, None],
        (known @ (1, 2, 4))[..., None] + 8 * np.arange(images)[:, None, None],
        misses,
        np.array(hints)[:, :, None, None],
        arrays.outlooks[view[..., 0]],
        *(_angles(places) / 20 + 0.5, abs(places), abs(lines)),
        *((_angles(z) / 45 + 0.5) % 8 for z in (lines, front)),
    ]
    mix, salt = _crosses(sum(column.shape[-1] for column in columns))
    # Most facts are the same for all options, so each shape is hashed apart and only the sums are spread.
    by_options: dict[bool, tuple[list[np.ndarray], list[int]]] = {False: ([], []), True: ([], [])}
    start = 0
    for column in columns:
        facts, rows = by_options[column.shape[2] > 1]
        facts.append(np.broadcast_to(column, (len(problems), images, *column.shape[2:])))
        rows += range(start, start := start + column.shape[-1])
    total = salt
    for facts, rows in by_options.values():
        # TINY keeps a value on a step from falling either way with the last bit of the world's frame.
        steps = np.floor(np.concatenate(facts, axis=-1, dtype=float) + TINY)
        hashes = steps.reshape(-1, len(rows)) @ mix[rows]
        total = total + hashes.reshape(*steps.shape[:-1], -1)
    return total.astype(np.int64)


def _angles(directions: np.ndarray) -> np.ndarray:
    return np.where(abs(directions) > TINY, np.degrees(np.angle(directions)), 0)


@cache
def _crosses(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Which facts make up each feature, as a matrix that hashes them. Features listed twice weigh double."""
    rng = np.random.default_rng(0)
    option, known, misses, facts = 0, 1, range(2, 2 + MISSES), range(2 + MISSES, count)
    features: list[tuple[int, ...]] = [(option, known)]
    features += 2 * [(option, known, facts[0]), *((known, miss) for miss in misses)]
    features += [(option, known, fact) for fact in (*misses, *facts)]
    features += [(option, known, *rng.choice(facts, 2, replace=False)) for _ in range(8)]
    features += [(known, rng.choice(misses), rng.choice(facts)) for _ in range(16)]
    mix = np.zeros((count, len(features)))
    for column, members in enumerate(features):
        mix[members, column] = rng.integers(1, TABLE, len(members))
    return mix, rng.integers(TABLE, size=len(features))
