"""Where the cameras stand: a chain of views in which each shares some of the room with the one before.

A step's kind and its tilt are drawn first, and only then a place that suits them. Were they drawn together,
the easy ones (looking down, walking forwards) would crowd out the rest, and answers could not be balanced.
"""

import math
from typing import NamedTuple

import numpy as np

from mvstride.scenes.camera import Camera, upright_poses
from mvstride.scenes.mesh import Mesh
from mvstride.scenes.rooms.layout import FloorPlan
from mvstride.scenes.rooms.shapes import Span
from mvstride.scenes.scene import CORNER_SIGNS


class CameraMove(NamedTuple):
    """Ranges: metres walked, then degrees off straight ahead in which to walk, and degrees turned."""

    share: float
    distance: Span
    way: Span
    turn: Span


class Stance(NamedTuple):
    share: float
    tilt: Span
    height: Span


STEPS = [
    CameraMove(0.2, (0.0, 0.08), (0, 180), (25, 60)),  # Pan.
    CameraMove(0.15, (0.6, 1.8), (0, 180), (0, 2)),  # Slide.
    CameraMove(0.2, (0.7, 2.2), (110, 180), (0, 45)),  # Back away.
    CameraMove(0.25, (0.7, 2.4), (0, 180), (20, 85)),  # Walk.
    CameraMove(0.2, (1.5, 4.5), (0, 180), (70, 180)),  # Cross the room.
]
STANCES = [
    Stance(0.5, (-30, -9), (1.15, 1.9)),
    Stance(0.2, (0, 0), (0.8, 1.5)),
    Stance(0.3, (8, 18), (0.5, 1.15)),
]

PROPOSALS, PROBED, ROUNDS = 96, 8, 3
PROBE_SIZE = (12, 10)
WHOLE_OBJECTS = 5
APART = 0.45  # How far a view keeps from an earlier one that looks the same way.
BODY = 0.25  # How far a camera keeps from walls and furniture.
# No object is in the frame at less than the first depth, nor in its upper half at less than the second.
NEAREST, NEAREST_AT_EYE_LEVEL = 0.7, 1.1
NOTICEABLE = 0.25  # A smaller object is no reason to look somewhere.


def _foreground(lens: Camera) -> np.ndarray:
    """Points that fill the nearest part of a view, in the camera's frame, (3, n)."""
    x, y = np.meshgrid(np.linspace(-1, 1, 9), np.linspace(-1, 1, 7))
    rays = (
        np.stack([x.ravel(), y.ravel(), np.ones(x.size)])
        * np.append(lens.K[:2, 2] / np.diag(lens.K)[:2], 1)[:, None]
    )
    layers = [rays[:, ::2] * share * NEAREST for share in (0.4, 0.7)]
    return np.hstack([*layers, rays * NEAREST, rays[:, y.ravel() <= 0] * NEAREST_AT_EYE_LEVEL])


class Tour:
    def __init__(self, room: FloorPlan, mesh: Mesh, lens: Camera, rng: np.random.Generator) -> None:
        self.room, self.mesh, self.lens, self.rng = room, mesh, lens, rng
        boxes = np.array([thing.bounds for thing in room.things])
        self.solids = (np.vstack([boxes, *room.barriers]) + [-BODY, BODY] * 3).T[..., None]
        self.obstacles = (boxes + [-0.06, 0.06] * 3).astype(np.float32)
        self.foreground = _foreground(lens)
        self.probe = lens.resized(*PROBE_SIZE).all_rays()
        self.half_view = lens.K[:2, 2] / np.diag(lens.K)[:2]
        # Each object's bounds, shrunk a little: a view may clip a corner and still show it well.
        bounds = np.array([thing.bounds for thing in room.things]).reshape(-1, 1, 3, 2)
        corners = bounds.mean(axis=3) + np.diff(bounds)[..., 0] * CORNER_SIGNS * 0.35
        self.corners = corners.T.reshape(3, -1)
        self.centres = bounds.mean(axis=3)[:, 0]
        self.noticeable = np.array([max(thing.model.size) > NOTICEABLE for thing in room.things])
        self.cameras: list[Camera] = []
        self.unseen = np.ones(len(room.things), dtype=bool)

    def extend(self) -> None:
        """Add the first proposed view that is good enough, or else the best."""
        step = STEPS[self.rng.choice(len(STEPS), p=[step.share for step in STEPS])]
        tilt, height = self._stance()
        if self.cameras and step.distance[1] < 0.1:
            height = self.cameras[-1].position[2]
        best, best_score, attempt = None, -1.0, 0
        rounds = 2 * ROUNDS if self.room.palette == "category" else 5 * ROUNDS
        while best is None or (attempt < rounds and best_score < (0.8 if attempt < 2 else 0.5)):
            if attempt >= 2 * ROUNDS and self.room.palette != "category":  # a crowded room may not allow it
                tilt, height = self._stance()
            # A step that this spot does not allow gives way to a view from anywhere.
            follows = self.cameras and attempt < ROUNDS
            places, headings = self._step(step) if follows else self.anywhere()
            positions = np.column_stack([places, np.full(PROPOSALS, height)])
            standing = self.is_free(positions)
            if standing.any():
                poses = upright_poses(positions[standing], headings[standing], tilt)
                # Framing costs little to test, so only the best-framed proposals are probed with rays.
                framed = self.framed(poses)
                shows_new = (framed & self.unseen).any(axis=1)
                promise = np.minimum(framed.sum(axis=1), WHOLE_OBJECTS + 1) + shows_new
                promising = np.argsort(-promise, kind="stable")[:PROBED]
                poses = poses[promising]
                scores = self.score(poses)
                if scores.max() > best_score:
                    best, best_score = poses[scores.argmax()], scores.max()
            attempt += 1
        self.add(best)

    def _stance(self) -> tuple[float, float]:
        """A tilt and a height."""
        stance = STANCES[self.rng.choice(len(STANCES), p=[stance.share for stance in STANCES])]
        return math.radians(self.rng.uniform(*stance.tilt)), self.rng.uniform(*stance.height)

    def add(self, pose: np.ndarray) -> None:
        self.unseen &= ~self.framed(pose[None])[0]
        self.cameras.append(Camera(self.lens.K, pose.round(6), self.lens.width, self.lens.height))

    def anywhere(self) -> tuple[np.ndarray, np.ndarray]:
        places = self.rng.random((PROPOSALS, 2)) * (self.room.length, self.room.width)
        return places, self.rng.uniform(0, math.tau, PROPOSALS)

    def _step(self, step: CameraMove) -> tuple[np.ndarray, np.ndarray]:
        pose = self.cameras[-1].pose
        way, turn = (
            math.atan2(pose[1, 2], pose[0, 2])
            + np.copysign(np.radians(self.rng.uniform(*angles, PROPOSALS)), self.rng.random(PROPOSALS) - 0.5)
            for angles in (step.way, step.turn)
        )
        distance = self.rng.uniform(*step.distance, PROPOSALS)
        return pose[:2, 3] + (distance * [np.cos(way), np.sin(way)]).T, turn

    def is_free(self, positions: np.ndarray) -> np.ndarray:
        indoors = (positions > BODY) & (positions < (self.room.length - BODY, self.room.width - BODY, np.inf))
        at = positions.T[:, None]
        within = (at > self.solids[0::2]) & (at < self.solids[1::2])
        return indoors.all(axis=1) & ~within.all(axis=0).any(axis=0)

    def is_fresh(self, poses: np.ndarray, metres: float = APART, cosine: float = 0.93) -> np.ndarray:
        """Whether each pose stands apart from every earlier view, or looks another way."""
        earlier = np.array([camera.pose for camera in self.cameras]).reshape(-1, 4, 4)
        near = np.linalg.norm(poses[:, None, :3, 3] - earlier[:, :3, 3], axis=2) < metres
        return ~(near & (poses[:, :3, 2] @ earlier[:, :3, 2].T > cosine)).any(axis=1)

    def in_frame(self, poses: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Whether each pose has each of the (3, n) points inside its frame."""
        to_camera = poses[:, :3, :3].transpose(0, 2, 1)
        x, y, z = (to_camera @ points - to_camera @ poses[:, :3, 3:]).transpose(1, 0, 2)
        return (np.abs(x) < z * self.half_view[0]) & (np.abs(y) < z * self.half_view[1])

    def framed(self, poses: np.ndarray) -> np.ndarray:
        """Whether each pose has each object inside its frame. An obstructed one has none."""
        framed = np.logical_and.reduce(self.in_frame(poses, self.corners).reshape(len(poses), 8, -1), axis=1)
        framed &= self.noticeable & self.is_unobstructed(poses)[:, None]
        if self.room.barriers:
            pose, thing = np.nonzero(framed)
            triangle, reached = self.mesh.cast(poses[pose, :3, 3], self.centres[thing] - poses[pose, :3, 3])
            framed[pose, thing] = (self.mesh.labels[triangle] > 0) | (reached > 0.95)  # not behind a wall
        return framed

    def openness(self, poses: np.ndarray) -> np.ndarray:
        """A factor on each pose's merit, which leaves an obstructed one as the last resort."""
        return np.where(self.is_unobstructed(poses), 1, 1e-4)

    def is_unobstructed(self, poses: np.ndarray, but: int = -1) -> np.ndarray:
        """Whether each pose has no object right in front of it, `but` the one with this index."""
        clear = np.ones(len(poses), dtype=bool)
        if self.room.palette == "category":  # these rooms never change, since results are measured on them
            return clear
        points = (poses[:, :3, :3] @ self.foreground + poses[:, :3, 3:]).astype(np.float32)
        low, high = self.obstacles[:, 0::2], self.obstacles[:, 1::2]
        near = (points.max(axis=2)[:, None] > low) & (points.min(axis=2)[:, None] < high)
        pose, thing = np.nonzero(near.all(axis=2) & (np.arange(len(low)) != but))
        inside = (points[pose] > low[thing, :, None]) & (points[pose] < high[thing, :, None])
        clear[pose[inside.all(axis=1).any(axis=1)]] = False
        return clear

    def score(self, poses: np.ndarray, apart: float = APART) -> np.ndarray:
        """1 for a fresh view of several whole objects that overlaps the last view; otherwise less."""
        count, rays = len(poses), len(self.probe)
        directions = (self.probe @ poses[:, :3, :3].transpose(0, 2, 1)).reshape(-1, 3)
        origins = np.repeat(poses[:, :3, 3], rays, axis=0)
        triangle, depth = self.mesh.cast(origins, directions)
        labels = self.mesh.labels[triangle].reshape(count, rays)
        hit = np.zeros((count, len(self.room.things) + 1), dtype=bool)
        hit[np.arange(count)[:, None], labels] = True
        whole = hit[:, 1:] & self.framed(poses)
        merits = [
            (whole.sum(axis=1) + 0.1) / WHOLE_OBJECTS,
            0.85 + 0.05 * (whole & self.unseen).sum(axis=1),
            0.1 / np.maximum((depth < 1).reshape(count, -1).mean(axis=1), 0.1),
        ]
        if self.cameras:
            shared, _, _ = self.cameras[-1].project(origins + directions * depth[:, None])
            merits.append(shared.reshape(count, -1).mean(axis=1) / 0.2)
            merits.append(self.is_fresh(poses, apart))
        return np.minimum(merits, 1).prod(axis=0)
