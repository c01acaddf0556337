"""Views that are easier to relate than a tour's: turns in place, steps, an orbit and a walk.

Each function fills an empty `Tour` with `count` views.
"""

import math
from collections import Counter

import numpy as np

from mvstride.errors import UserError
from mvstride.scenes.camera import upright_poses
from mvstride.scenes.rooms.tour import PROBED, PROPOSALS, Tour

# Metres and degrees.
EYE_HEIGHTS = (1.1, 1.7)
PANS = (15, 45)
STEADY_TILTS, FREE_TILTS = (-24, 0), (-30, 12)
STEP_LENGTHS = (0.3, 0.8)
STRIDES, WALKING_PANS = (0.15, 0.45), (0, 30)
ORBIT_GAPS, ORBIT_BEARINGS, WIDEST_ORBIT_STEP, STEEPEST_ORBIT_TILT = (1.6, 1.2, 0.8), 120, 90, 45


def turn(tour: Tour, count: int) -> None:
    """Pan one way from one spot, at one tilt."""
    _pan(tour, np.full(count, tour.rng.uniform(*STEADY_TILTS)))


def look(tour: Tour, count: int) -> None:
    """Pan one way from one spot, with a new tilt for each view."""
    _pan(tour, tour.rng.uniform(*FREE_TILTS, count))


def _pan(tour: Tour, tilts: np.ndarray) -> None:
    pans = tour.rng.choice([-1, 1]) * tour.rng.uniform(*PANS, len(tilts)).cumsum()
    for pose in _best_spot(tour, np.radians(pans), np.radians(tilts)):
        tour.add(pose)


def _best_spot(tour: Tour, pans: np.ndarray, tilts: np.ndarray) -> np.ndarray:
    """Poses with these pans and tilts, from a spot where every view shows some objects."""
    free = np.zeros(PROPOSALS, dtype=bool)
    while not free.any():
        places, headings = tour.anywhere()
        positions = np.column_stack([places, tour.rng.uniform(*EYE_HEIGHTS, PROPOSALS)])
        free = tour.is_free(positions)
    poses = np.stack(
        [
            upright_poses(positions[free], headings[free] + pan, tilt)
            for pan, tilt in zip(pans, tilts, strict=True)
        ],
        axis=1,
    )
    framed = tour.framed(poses.reshape(-1, 4, 4)).sum(axis=1).reshape(len(poses), -1)
    poses = poses[np.argsort(-np.log(framed + 0.2).sum(axis=1), kind="stable")[: PROBED // 2]]
    return poses[np.log(tour.score(poses.reshape(-1, 4, 4))).reshape(len(poses), -1).sum(axis=1).argmax()]


def _start(tour: Tour) -> tuple[float, float]:
    """Add a first view. Gives its heading and its tilt."""
    tilt = math.radians(tour.rng.uniform(*STEADY_TILTS))
    (pose,) = _best_spot(tour, np.zeros(1), np.array([tilt]))
    tour.add(pose)
    return math.atan2(pose[1, 2], pose[0, 2]), tilt


def _moved(tour: Tour, ways: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where these level moves lead from the last view, and whether each meets nothing on its way."""
    start = tour.cameras[-1].position
    moves = (lengths * [np.cos(ways), np.sin(ways), np.zeros(len(ways))]).T
    return start + moves, tour.is_free(start + moves) & tour.is_free(start + moves / 2)


def step(tour: Tour, count: int) -> None:
    """Step forward, back, left or right, without turning."""
    heading, tilt = _start(tour)
    while len(tour.cameras) < count:
        ways = heading + tour.rng.integers(4, size=2 * PROBED) * math.pi / 2
        positions, free = _moved(tour, ways, tour.rng.uniform(*STEP_LENGTHS, len(ways)))
        poses = upright_poses(positions, np.full(len(ways), heading), tilt)
        if not free.any():
            if len(tour.cameras) == 1:  # boxed in; from any later view there is the way back
                tour.cameras.clear()
                heading, tilt = _start(tour)
            continue
        # Any good view is as likely as the next, or the camera would always back away to see more.
        poses = poses[free]
        chances = np.minimum(tour.score(poses, apart=STEP_LENGTHS[0]), 0.4) ** 2 + 1e-9
        tour.add(poses[tour.rng.choice(len(poses), p=chances / chances.sum())])


def walk(tour: Tour, count: int) -> None:
    """Stroll through the room while panning one way, as one does to film it."""
    rng, (heading, tilt) = tour.rng, _start(tour)
    sense, way = rng.choice([-1, 1]), heading
    while len(tour.cameras) < count:
        swerves = rng.uniform(-math.pi, math.pi, 4 * PROBED)
        positions, free = _moved(tour, way + swerves, rng.uniform(*STRIDES, len(swerves)))
        positions[~free] = tour.cameras[-1].position
        heading += sense * math.radians(rng.uniform(*WALKING_PANS))
        tilt = float(np.clip(tilt + math.radians(rng.uniform(-3, 3)), *np.radians(STEADY_TILTS)))
        poses = upright_poses(positions, np.full(len(swerves), heading), tilt)
        clear = tour.openness(poses)
        best = (free * (0.1 + tour.score(poses, apart=0)) * (1.2 + np.cos(swerves)) * clear).argmax()
        way += swerves[best]
        tour.add(poses[best])


def orbit(tour: Tour, count: int) -> int:
    """Circle an object and face it, as far round as the room allows. Gives its index among the things."""
    things = tour.room.things
    height = tour.rng.uniform(*EYE_HEIGHTS)
    numbers = Counter(thing.model.category for thing in things)
    targets = [index for index, thing in enumerate(things) if thing.z < 1 and min(thing.model.size) > 0.2]
    arcs = {index: _arc(tour, index, height) for index in targets}
    if tour.room.palette != "category" and max(map(len, arcs.values()), default=0) < ORBIT_BEARINGS / 3:
        # In a crowded room, more can be seen from higher up.
        arcs = {index: _arc(tour, index, EYE_HEIGHTS[1]) for index in targets}
    if not any(map(len, arcs.values())):
        raise UserError("it has no object that a camera could circle")
    # A question can name an object that is the only one of its kind.
    merits = {
        index: len(arc)
        * (1 if numbers[things[index].model.category] == 1 else 0.6)
        * tour.rng.uniform(0.8, 1)
        for index, arc in arcs.items()
    }
    target = max(merits, key=merits.__getitem__)
    arc = arcs[target][:: tour.rng.choice([-1, 1])]
    count = min(count, len(arc))
    spacing = len(arc) / count if len(arc) == ORBIT_BEARINGS else (len(arc) - 1) / max(count - 1, 1)
    spacing = min(spacing, ORBIT_BEARINGS * WIDEST_ORBIT_STEP / 360)
    for index in range(count):
        tour.add(arc[round(index * spacing)])
    return target


def _arc(tour: Tour, target: int, height: float) -> np.ndarray:
    """Poses that face the object from the longest unbroken run of bearings from which it shows."""
    thing = tour.room.things[target]
    depth, width, tall = thing.model.size
    centre = np.array([thing.x, thing.y, thing.z + tall / 2])
    top = centre + np.array([0, 0, tall * 0.45])
    bearings = thing.heading + np.arange(ORBIT_BEARINGS) * math.tau / ORBIT_BEARINGS
    poses, usable = np.zeros((ORBIT_BEARINGS, 4, 4)), np.zeros(ORBIT_BEARINGS, dtype=bool)
    for gap in ORBIT_GAPS:  # the widest circle that each bearing has room for
        radius = math.hypot(depth, width) / 2 + gap
        tilt = math.atan2(centre[2] - height, radius)
        places = centre[:2] + radius * np.column_stack([np.cos(bearings), np.sin(bearings)])
        positions = np.column_stack([places, np.full(ORBIT_BEARINGS, height)])
        (fits,) = np.nonzero(~usable & tour.is_free(positions))
        if abs(tilt) > math.radians(STEEPEST_ORBIT_TILT) or not len(fits):
            continue
        triangle, reached = tour.mesh.cast(positions[fits], top - positions[fits])
        fits = fits[(tour.mesh.labels[triangle] == target + 1) | (reached > gap / radius)]
        poses[fits] = upright_poses(positions[fits], bearings[fits] + math.pi, tilt)
        usable[fits] = tour.is_unobstructed(poses[fits], but=target)
    order = np.roll(np.arange(ORBIT_BEARINGS), -usable.argmin())
    runs = np.split(order, np.flatnonzero(~usable[order]))
    return poses[max((run[usable[run]] for run in runs), key=len)]


PATHS = {"turn": turn, "look": look, "step": step, "walk": walk}
