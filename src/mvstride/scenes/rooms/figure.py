"""A standing person, the view through their eyes, and views that show them."""

import math
from random import Random

import numpy as np

from mvstride.scenes.camera import Camera, upright_poses
from mvstride.scenes.rooms.layout import FloorPlan
from mvstride.scenes.rooms.shapes import BLACK, WHITE, Colour, Model, Placed, around, shade, tone
from mvstride.scenes.rooms.tour import PROPOSALS, Tour

JACKETS: dict[str, Colour] = {
    "red": (0.9, 0.1, 0.1),
    "orange": (1.0, 0.5, 0.05),
    "yellow": (0.95, 0.85, 0.1),
    "green": (0.1, 0.7, 0.2),
    "blue": (0.1, 0.35, 0.95),
    "purple": (0.55, 0.2, 0.8),
    "pink": (1.0, 0.45, 0.7),
}
TROUSERS: list[Colour] = [(0.15, 0.2, 0.4), (0.25, 0.25, 0.28), (0.45, 0.36, 0.22), (0.25, 0.35, 0.25)]

# Everyone looks down by the same angle, since a picture of them would not show a different one.
GAZE = math.radians(-12)
# Shares of the person's height.
EYES, CHEST = 0.92, 0.7
PLACES = 300
HEAD_TURNS = (-80, -45, 0, 0, 45, 80)


def person(rng: Random, jacket: Colour) -> Model:
    """A face and a white shirt in front, hair and a black backpack behind: both show at a few pixels."""
    model, tall, wide = Model("person"), rng.uniform(1.55, 1.9), rng.uniform(0.38, 0.46)
    skin, hair = tone(rng, 26, 0.42, rng.uniform(0.6, 0.98), 4), tone(rng, 25, 0.6, rng.uniform(0.1, 0.3))
    trousers, hip, shoulder, chin, eyes = rng.choice(TROUSERS), *(tall * s for s in (0.47, 0.81, 0.83, EYES))
    model.add(around(0.24), around(wide), (hip, shoulder), jacket)
    model.add((0.12, 0.13), around(wide * 0.55), (hip + 0.03, shoulder), WHITE)
    model.add((-0.28, -0.12), around(wide * 0.75), (hip + 0.12, shoulder - 0.04), BLACK)
    model.upright("cylinder", 0.11, (shoulder, chin), skin)
    neck = len(model.parts)
    model.add((-0.11, 0.13), around(0.24), (chin, tall - 0.03), skin)
    model.add((-0.14, 0.0), around(0.27), (chin - rng.choice([0, 0.12]), tall), hair)
    model.add((0.0, 0.135), around(0.27), (tall - 0.05, tall), hair)
    model.add((0.13, 0.17), around(0.04), (eyes - 0.07, eyes - 0.02), shade(skin, 0.88))
    model.add((0.13, 0.135), around(0.09), around(0.02, eyes - 0.105), (0.6, 0.15, 0.15))
    model.head += range(neck, len(model.parts))
    for side in (-1, 1):
        leg, arm = around(wide * 0.4, side * wide * 0.27), around(0.1, side * (wide / 2 + 0.055))
        elbow = hip + 0.18
        model.add(around(0.17), leg, (0.08, hip), trousers)
        model.add((-0.09, 0.24), leg, (0, 0.08), BLACK)
        model.add(around(0.12), arm, (elbow, shoulder), shade(jacket, 0.85))
        model.add((-0.06, 0.14), arm, (elbow - 0.1, elbow), shade(jacket, 0.85))
        model.add((0.14, 0.24), arm, (elbow - 0.1, elbow), skin)
        model.head.append(len(model.parts))
        model.add((0.13, 0.135), around(0.045, side * 0.06), around(0.04, eyes), BLACK)
    return model


def add_person(room: FloorPlan, rng: Random, turn_head: bool = False) -> tuple[Placed, str] | None:
    """Gives the person with a description, if they fit."""
    colour = rng.choice(list(JACKETS))
    model = person(rng, JACKETS[colour])
    if turn_head:
        model.head_turn = math.radians(rng.choice(HEAD_TURNS))
    placed = stand_with_a_view(room, model, rng)
    return (placed, f"the person in the {colour} jacket") if placed else None


def stand_with_a_view(room: FloorPlan, model: Model, rng: Random) -> Placed | None:
    """Stand someone where they have the room before them."""
    spots = []
    for _ in range(PLACES):
        x, y = (rng.uniform(0.4, side - 0.4) for side in (room.length, room.width))
        spots.append(Placed(model, x, y, 0, rng.uniform(0, math.tau)))

    def is_cramped(spot: Placed) -> bool:
        """With no room ahead there is nothing to see, and with none behind no camera can share the view."""
        ends = spot.offset(2.0, 0), spot.offset(-1.0, 0)
        return not all(0 < x < room.length and 0 < y < room.width for x, y in ends)

    spots.sort(key=is_cramped)
    clearances = (0.5, 0) if room.palette == "category" else (1.2, 0.5, 0)
    return next(filter(None, (room.stand(spots, clearance) for clearance in clearances)), None)


def own_view(who: Placed, lens: Camera) -> Camera:
    """From just before the face, so that the body is out of sight."""
    depth, _, height = who.model.size
    turn = who.model.head_turn
    position = np.array(
        [(*who.offset(depth / 2 * math.cos(turn), depth / 2 * math.sin(turn)), height * EYES)]
    )
    pose = upright_poses(position, np.array([who.heading + turn]), GAZE)[0]
    return Camera(lens.K, pose.round(6), lens.width, lens.height)


def watch(walk: Tour, who: Placed, own: Camera) -> None:
    """Add a view that shows `who` from the head down, and if it can, a good part of what they see."""
    rng, mesh, tall = walk.rng, walk.mesh, who.model.size[2]
    label = next(n for n, thing in enumerate(walk.room.things, start=1) if thing is who)
    body = np.array([(who.x, who.y, tall * share) for share in (0.98, CHEST, 0.5)])
    rays = own.resized(8, 6).all_rays()
    seen = own.position + rays * mesh.cast(own.position, rays)[1][:, None]

    bearings = rng.uniform(0, math.tau, 4 * PROPOSALS)
    distances = rng.uniform(1.7, 3.8, len(bearings))
    places = body[0, :2] - (distances * [np.cos(bearings), np.sin(bearings)]).T
    positions = np.column_stack([places, rng.uniform(1.2, 1.9, len(places))])
    headings = bearings + rng.uniform(-0.7, 0.7, len(places)) * math.atan(walk.half_view[0])
    free = walk.is_free(positions)
    poses = upright_poses(positions[free], headings[free], math.radians(rng.uniform(-20, -6)))[:PROPOSALS]
    if not len(poses):
        return walk.extend()
    origins = np.repeat(poses[:, :3, 3], len(body), axis=0)
    triangle, _ = mesh.cast(origins, np.tile(body, (len(poses), 1)) - origins)
    shown = (mesh.labels[triangle].reshape(len(poses), -1) == label) & walk.in_frame(poses, body.T)
    # Any proposal that shares enough is as good as the next, so people are seen from all sides.
    shared = np.minimum(walk.in_frame(poses, seen.T).mean(axis=1), rng.uniform(0.15, 0.6))
    merits = shown.mean(axis=1) ** 2 * (0.3 + shared) * (0.1 + walk.is_fresh(poses))
    walk.add(poses[(merits * walk.openness(poses)).argmax()])
