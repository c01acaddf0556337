"""How the camera moves between views, recognised from their poses, and how hard that is to follow."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise

from mvstride.questions.geometry import Camera, Point, azimuth, wrap

Views = tuple[int, ...]
Neighbours = Mapping[int, Sequence[int]]

MOST_VIEWS, WALK_FRAMES = 6, (8, 32)
DIFFICULTY = {"single": 0, "turn": 1, "look": 2, "step": 2, "orbit": 3, "tour": 4, "walk": 4}

# Metres and degrees within which two views have one spot, one tilt or one heading.
SAME_SPOT, SAME_TILT, SAME_HEADING = 0.2, 3, 10
LONGEST_STEP = 1.0
# The views of a turn or an orbit lie at least this many degrees apart, and a walk's at most this many.
LEAST_ADVANCE, SHARPEST_BEND = 14, 60
# A walk skips frames that lie closer than this to the one before, and covers at least this many metres.
SHORTEST_STEP, SHORTEST_WALK = 0.25, 2.0


def difficulty(kind: str, count: int) -> int:
    """From 0 for one image to 5 for a walk. More than two views add 1."""
    return DIFFICULTY[kind] + (count > 2)


def baseline(first: Camera, second: Camera) -> float:
    return math.dist((*first.frame.at, first.z), (*second.frame.at, second.z))


def turn(first: Camera, second: Camera) -> float:
    return wrap(second.frame.heading - first.frame.heading)


def faces(camera: Camera, point: Point) -> bool:
    return abs(camera.frame.bearing(point)) <= SAME_HEADING


def circles(cameras: Sequence[Camera], point: Point) -> bool:
    """Whether all the cameras face `point`, each from another side than the one before."""
    return all(faces(camera, point) for camera in cameras) and all(
        abs(wrap(azimuth(point, b.frame.at) - azimuth(point, a.frame.at))) >= LEAST_ADVANCE
        for a, b in pairwise(cameras)
    )


def simple_motion(cameras: Sequence[Camera]) -> str | None:
    """ "turn" or "look" (which also tilts) from one spot, "step" without a turn, or None."""
    first, *others = cameras
    if all(baseline(first, camera) < SAME_SPOT for camera in others):
        return "turn" if all(abs(camera.tilt - first.tilt) <= SAME_TILT for camera in others) else "look"
    if all(
        abs(turn(first, camera)) <= SAME_HEADING
        and min(baseline(earlier, camera) for earlier in cameras[:place]) <= LONGEST_STEP
        for place, camera in enumerate(others, 1)
    ):
        return "step"
    return None


def sweeps(
    views: Sequence[int],
    cameras: Sequence[Camera],
    neighbours: Neighbours,
    belongs: Callable[[int, int], bool] = lambda start, view: True,
) -> Iterator[Views]:
    """Chains of three to six of `views`, in their order, whose heading moves on in one sense."""
    left = {view: place for place, view in enumerate(views)}
    for start in views:
        if start not in left:
            continue
        chain, swept = [start], 0.0
        while len(chain) < MOST_VIEWS:
            last = chain[-1]
            onward = [
                (left[view], view, angle)
                for view in neighbours[last]
                if left.get(view, -1) > left[last]
                and belongs(start, view)
                and abs(angle := turn(cameras[last], cameras[view])) >= LEAST_ADVANCE
                and angle * swept >= 0
                and abs(swept + angle) <= 360 - LEAST_ADVANCE
            ]
            if not onward:
                break
            _, view, angle = min(onward)
            chain.append(view)
            swept += angle
        if len(chain) > 2:
            yield tuple(chain)
            for view in chain:
                del left[view]


def continuous_runs(
    views: Sequence[int], cameras: Sequence[Camera], overlaps: Callable[[int, int], bool]
) -> Iterator[Views]:
    """The stretches of `views` that pass through the room as a video does, less frames that hardly differ."""
    runs: list[list[int]] = []
    for view in views:
        if runs:
            last = runs[-1][-1]
            metres, degrees = baseline(cameras[last], cameras[view]), abs(turn(cameras[last], cameras[view]))
            if metres < SHORTEST_STEP and degrees < LEAST_ADVANCE:
                continue
            if metres <= LONGEST_STEP and degrees <= SHARPEST_BEND and overlaps(last, view):
                runs[-1].append(view)
                continue
        runs.append([view])
    for run in runs:
        if sum(baseline(cameras[a], cameras[b]) for a, b in pairwise(run)) >= SHORTEST_WALK:
            yield tuple(run)


def walks_in(run: Sequence[int]) -> Iterator[Views]:
    """A run of frames in as few pieces as fit a walk, and of about one length."""
    fewest, most = WALK_FRAMES
    pieces = math.ceil(len(run) / most) if len(run) >= fewest else 0
    for piece in range(pieces):
        yield tuple(run[piece * len(run) // pieces : (piece + 1) * len(run) // pieces])
