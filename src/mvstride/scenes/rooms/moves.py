"""Views that differ from an earlier one by one small move, from which a model can learn new views."""

import math

import numpy as np

from mvstride.scenes.rooms.tour import Tour

# By the camera's own axis (right, down, forward): a slide's share and its metres, then a turn's and its
# degrees. The amounts are round, so that a short instruction states them exactly.
SLIDES = {0: (0.27, (0.4, 0.6, 0.8)), 1: (0.08, (0.4,)), 2: (0.25, (0.4, 0.6, 0.8))}
TURNS = {0: (0.13, (10, 20)), 1: (0.27, (10, 20, 30))}
MAX_TILT, MAX_ROLL = math.radians(36), math.radians(12)


def _slide(axis: int, metres: float) -> np.ndarray:
    move = np.eye(4)
    move[axis, 3] = metres
    return move


def _turn(axis: int, degrees: float) -> np.ndarray:
    move, first, second = np.eye(4), (axis + 1) % 3, (axis + 2) % 3
    move[first, first] = move[second, second] = math.cos(math.radians(degrees))
    move[second, first] = math.sin(math.radians(degrees))
    move[first, second] = -move[second, first]
    return move


_CHOICES = [
    (make(axis, sign * amount), share / len(amounts))
    for make, kinds in ((_slide, SLIDES), (_turn, TURNS))
    for axis, (share, amounts) in kinds.items()
    for amount in amounts
    for sign in (-1, 1)
]
MOVES, WEIGHTS = (np.array(column) for column in zip(*_CHOICES, strict=True))


def add_small_move(walk: Tour, start: int) -> None:
    """Add a view that is one move from view `start`, and unlike every view so far."""
    poses = walk.cameras[start].pose @ MOVES
    positions = poses[:, :3, 3]
    usable = (
        walk.is_free(positions)
        & (positions[:, 2] > 0.4)
        & (positions[:, 2] < walk.room.height - 0.4)
        & (np.abs(poses[:, 2, 2]) < math.sin(MAX_TILT))
        & (np.abs(poses[:, 2, 0]) < math.sin(MAX_ROLL))
        & walk.is_fresh(poses, metres=0.3, cosine=math.cos(math.radians(8)))
    )
    if not usable.any():
        return walk.extend()
    chances = WEIGHTS * usable * walk.openness(poses)
    walk.add(poses[walk.rng.choice(len(poses), p=chances / chances.sum())])
