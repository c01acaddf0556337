"""From a seed to a folder of rooms."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random

import numpy as np

from mvstride.scenes.batch import BatchResult, SceneTask, make_scenes
from mvstride.scenes.camera import Camera, intrinsics
from mvstride.scenes.rooms import view_sets
from mvstride.scenes.rooms.figure import own_view, watch
from mvstride.scenes.rooms.interior import Interior, check_assets, furnished_interior, plain_interior
from mvstride.scenes.rooms.moves import add_small_move
from mvstride.scenes.rooms.plain.plans import ROOM_TYPES
from mvstride.scenes.rooms.rearrange import move_one
from mvstride.scenes.rooms.settings import RoomSettings
from mvstride.scenes.rooms.shapes import Placed, Span
from mvstride.scenes.rooms.tour import Tour
from mvstride.scenes.scene import FIRST_PERSON, Retake, SceneObject, ViewSet
from mvstride.scenes.visibility import SAMPLES_PER_OBJECT, Frame, sightings
from mvstride.scenes.writing import Capture, rounded
from mvstride.terminal import Progress

# Raise this when a seed starts to give another room, so that a resumed folder never mixes the two.
BUILDER_VERSION = 1
# Each with its share of the rooms.
ASPECT_RATIOS = {4 / 3: 0.4, 3 / 2: 0.15, 16 / 9: 0.2, 1.0: 0.1, 3 / 4: 0.15}


def build_rooms(
    out: Path,
    count: int,
    seed: int = 0,
    settings: RoomSettings | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> BatchResult:
    """Write rooms 0 to `count` - 1 of `seed`. A room depends on nothing but its seed, index and settings."""
    settings = settings or RoomSettings()
    origin = {"builder": BUILDER_VERSION, **settings.model_dump(exclude={"palette", "assets"})}
    if settings.palette != "category":  # which is what a room's origin means by naming none
        origin["palette"] = settings.palette
    digest = ""
    if settings.assets:
        origin["assets"] = digest = check_assets(settings)
    job = partial(SceneTask, origin=origin, maps=settings.maps)
    jobs = [
        job(f"room-{seed}-{index:05}", capture=partial(capture_room, seed, index, settings, digest))
        for index in range(count)
    ]
    return make_scenes(jobs, out, workers, progress)


def capture_room(seed: int, index: int, settings: RoomSettings, digest: str = "") -> Capture:
    """`digest` is that of the settings' assets, if it is known already."""
    rng, figure_rng = Random(f"room {seed} {index}"), Random(f"figure {seed} {index}")
    name = list(ROOM_TYPES)[index % len(ROOM_TYPES)]
    if settings.assets:
        interior = furnished_interior(name, settings, rng, figure_rng, digest or check_assets(settings))
    else:
        interior = plain_interior(name, settings, rng, figure_rng)
    room, figure = interior.plan, interior.figure
    renderer = interior.renderer(room)
    lens = _lens(settings, interior.fields_of_view, rng)
    new_tour = partial(Tour, room, renderer.mesh, lens, np.random.default_rng(rng.getrandbits(64)))
    objects = _objects(room.things, settings.turned_head)
    cameras, sets = _cameras(new_tour, settings, objects, figure[0] if figure else None)
    frames, images = zip(*map(renderer.render, cameras), strict=True)
    meta = interior.meta([item.id for item in objects])
    if figure:
        meta[FIRST_PERSON] = [{"object": "person-1", "view": len(cameras) - 1, "description": figure[1]}]
    return Capture(
        source="rooms",
        objects=objects,
        samples=renderer.mesh.surface_samples(len(room.things), SAMPLES_PER_OBJECT),
        frames=list(frames),
        images=images,
        floor_height=0,
        regions=interior.regions,
        image_suffix=interior.image_suffix,
        meta=meta,
        view_sets=sets if settings.view_sets else [],
        retakes=list(
            _retakes(interior, objects, frames, settings.retakes, Random(f"retakes {seed} {index}"))
        ),
    )


def _lens(settings: RoomSettings, fields_of_view: Span, rng: Random) -> Camera:
    drawn, width, height = rng.uniform(*fields_of_view), settings.width, settings.height
    if settings.aspect_ratio == "varied":
        (ratio,) = rng.choices(list(ASPECT_RATIOS), list(ASPECT_RATIOS.values()))
        width, height = (2 * round(math.sqrt(width * height * r) / 2) for r in (ratio, 1 / ratio))
    if height > width and settings.palette != "category":  # the same lens, held upright
        drawn = math.degrees(2 * math.atan(math.tan(math.radians(drawn) / 2) * width / height))
    return Camera(intrinsics(width, height, settings.field_of_view or drawn), np.eye(4), width, height)


def _retakes(
    interior: Interior, objects: list[SceneObject], frames: Sequence[Frame], count: int, rng: Random
) -> Iterator[tuple[Retake, np.ndarray]]:
    room = interior.plan
    for number in range(count):
        if (move := move_one(room, frames, rng)) is None:
            return
        view, index, moved = move
        things = [*room.things[:index], moved, *room.things[index + 1 :]]
        renderer = interior.renderer(replace(room, things=things))
        frame, image = renderer.render(frames[view].camera)
        samples = renderer.mesh.surface_samples(len(things), SAMPLES_PER_OBJECT)
        retake = Retake(
            view=view,
            image=f"retake-{number:02}{interior.image_suffix}",
            object=objects[index].id,
            center=_objects([moved])[0].center,
            sightings=sightings(frame, [item.id for item in objects], samples),
        )
        yield retake, image


def _cameras(
    new_tour: Callable[[], Tour], settings: RoomSettings, objects: list[SceneObject], who: Placed | None
) -> tuple[list[Camera], list[ViewSet]]:
    cameras: list[Camera] = []
    sets, planned = [], settings.planned_sets()
    for number, (kind, views) in enumerate(planned, start=1):
        tour, circled = new_tour(), None
        if kind == "orbit":
            circled = objects[view_sets.orbit(tour, views)].id
        elif kind != "tour":
            view_sets.PATHS[kind](tour, views)
        elif number < len(planned):
            _wander(tour, views)
        else:
            _wander(tour, views, settings.small_moves, who)
        indices = range(len(cameras), len(cameras) + len(tour.cameras))
        sets.append(ViewSet(kind=kind, views=list(indices), object=circled))
        cameras += tour.cameras
    return cameras, sets


def _wander(tour: Tour, views: int, small_moves: int = 0, who: Placed | None = None) -> None:
    """Views of the person, the rest of the tour, the small moves, and last the person's own view."""
    own = [own_view(who, tour.lens)] if who else []
    stops = views - small_moves - len(own)
    for stop in range(stops):
        if who and stop < max(2, stops // 2):
            watch(tour, who, own[0])
        else:
            tour.extend()
    for start in range(small_moves):
        add_small_move(tour, start)
    tour.cameras += own


def _objects(things: list[Placed], turned_head: bool = False) -> list[SceneObject]:
    objects, counts = [], Counter[str]()
    for thing in things:
        model = thing.model
        counts[model.category] += 1
        cos, sin = round(math.cos(thing.heading), 6) + 0.0, round(math.sin(thing.heading), 6) + 0.0
        gaze = thing.heading + model.head_turn
        depth, width, height = (round(side, 4) for side in model.size)
        objects.append(
            SceneObject(
                id=f"{model.category.lower().replace(' ', '-')}-{counts[model.category]}",
                category=model.category,
                center=(round(thing.x, 4), round(thing.y, 4), round(thing.z + height / 2, 4)),
                size=(depth, width, height),
                rotation=((cos, 0.0 - sin, 0), (sin, cos, 0), (0, 0, 1)),
                front=(cos, sin, 0) if model.has_front else None,
                gaze=rounded((math.cos(gaze), math.sin(gaze), 0)) if turned_head and model.head else None,
            )
        )
    return objects
