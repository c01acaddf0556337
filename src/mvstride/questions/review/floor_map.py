"""A scene from above, with a record's cameras and subjects. Lengths are in the units of the map's SVG."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from mvstride.questions.geometry import spoken
from mvstride.scenes import Scene

SIDE = 300
BADGE = 16
"""The width of the disc that holds a camera's number."""
WEDGE = 34
LETTER_WIDTH, LINE_HEIGHT = 6.2, 12


class _Labels:
    """Puts each label as near to its point as it can lie inside the map without covering another."""

    def __init__(self) -> None:
        self._taken: list[tuple[float, float, float, float]] = []

    def reserve(self, x: float, y: float, width: float, height: float) -> None:
        self._taken.append((x, y, width, height))

    def place(self, point: Sequence[float], width: float, height: float, towards: float) -> list[float]:
        """The label's middle. It tries the direction `towards` first, and then those beside it."""

        def covered(spot: tuple[float, float]) -> int:
            return sum(
                abs(spot[0] - x) < (width + w) / 2 and abs(spot[1] - y) < (height + h) / 2
                for x, y, w, h in self._taken
            )

        turns = [towards + sign * step * math.pi / 6 for step in range(7) for sign in (1, -1)]
        spots = (
            (
                min(max(point[0] + reach * math.cos(turn), width / 2), SIDE - width / 2),
                min(max(point[1] + reach * math.sin(turn), height / 2), SIDE - height / 2),
            )
            for reach, turn in product(range(13, 80, 11), turns)
        )
        x, y = min(spots, key=covered)
        self.reserve(x, y, width, height)
        return [round(x, 1), round(y, 1)]


def floor_map(scene: Scene, views: Sequence[int], subjects: Sequence[str]) -> dict[str, Any]:
    """Turned so that camera 1 looks up the page. Cameras and `subjects` get labels that do not overlap."""
    cameras = [scene.views_and_retakes[index] for index in views]
    heading = math.atan2(cameras[0].pose[1, 2], cameras[0].pose[0, 2])
    turn = np.array([[math.sin(heading), -math.cos(heading)], [-math.cos(heading), -math.sin(heading)]])
    shown = {name for camera in cameras for name in camera.sightings or ()}
    footprints = {item.id: _footprint(item.corners) for item in scene.objects}
    outlines = [np.array(region.polygon) for region in scene.regions]
    spots = [*outlines, *(footprints[name] for name in shown), *(c.pose[None, :2, 3] for c in cameras)]
    spread = np.concatenate(spots) @ turn.T
    middle = (spread.min(axis=0) + spread.max(axis=0)) / 2
    scale = (SIDE - 40) / max(np.ptp(spread, axis=0).max(), 2)

    def place(points: Any) -> Any:
        return ((np.array(points)[..., :2] @ turn.T - middle) * scale + SIDE / 2).round(1).tolist()

    labels = _Labels()
    labels.reserve(20, SIDE - 12, 40, 2 * LINE_HEIGHT)  # the ruler
    for camera in cameras:
        x, y = place(camera.pose[:2, 3])
        labels.reserve(x, y, 6, 6)

    def wedge(number: int, pose: np.ndarray, half: float) -> dict[str, Any]:
        """Each is longer than the one before, so that two cameras in one place both show."""
        looking = math.atan2(pose[1, 2], pose[0, 2])
        angles, length = looking + np.array([-half, half]), (WEDGE + 5 * number) / scale
        corners = place([pose[:2, 3], *(pose[:2, 3] + length * np.array([np.cos(angles), np.sin(angles)]).T)])
        behind = heading - looking + math.pi / 2
        return {"wedge": corners, "at": corners[0], "label": labels.place(corners[0], BADGE, BADGE, behind)}

    wedges = [wedge(n, c.pose, math.atan(c.width / 2 / c.K[0][0])) for n, c in enumerate(cameras)]
    objects = []
    for item in sorted(scene.objects, key=lambda item: item.id in subjects):
        at, name = place(item.center), spoken(item.category)
        is_subject = item.id in subjects
        objects.append(
            {
                "id": item.id,
                "category": name,
                "outline": place(footprints[item.id]),
                "at": at,
                "label": is_subject and labels.place(at, LETTER_WIDTH * len(name), LINE_HEIGHT, -math.pi / 2),
                "front": item.front and place(np.add(item.center, np.multiply(item.front, 22 / scale))),
                "shown": item.id in shown,
            }
        )
    return {
        "regions": [place(outline) for outline in outlines],
        "objects": objects,
        "cameras": wedges,
        "metre": round(scale, 1) if scene.scale_known else None,
    }


def _footprint(corners: np.ndarray) -> np.ndarray:
    """The four lowest corners, in order round their middle."""
    plan = corners[np.argsort(corners[:, 2], kind="stable")[:4], :2]
    x, y = (plan - plan.mean(axis=0)).T
    return plan[np.argsort(np.arctan2(y, x))]
