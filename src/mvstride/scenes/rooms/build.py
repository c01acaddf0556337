"""From a seed to a folder of rooms."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from mvstride.scenes.batch import BatchResult, SceneTask, make_scenes
from mvstride.scenes.camera import Camera, intrinsics
from mvstride.scenes.mesh import Mesh
from mvstride.scenes.rooms import view_sets
from mvstride.scenes.rooms.figure import add_person, own_view, watch
from mvstride.scenes.rooms.layout import FloorPlan
from mvstride.scenes.rooms.moves import add_small_move
from mvstride.scenes.rooms.palette import Palette
from mvstride.scenes.rooms.plans import ROOM_TYPES, furnish
from mvstride.scenes.rooms.rearrange import move_one
from mvstride.scenes.rooms.render import Renderer
from mvstride.scenes.rooms.shapes import Placed, triangulate
from mvstride.scenes.rooms.shell import shell
from mvstride.scenes.rooms.tour import Tour
from mvstride.scenes.scene import (
    FIRST_PERSON,
    VIEW_SET_KINDS,
    Region,
    Retake,
    SceneObject,
    ViewSet,
    ViewSetKind,
)
from mvstride.scenes.visibility import SAMPLES_PER_OBJECT, Frame, sightings
from mvstride.scenes.writing import Capture, rounded
from mvstride.settings import Listed, Settings, suggestion
from mvstride.terminal import Progress

# Raise this when a seed starts to give another room, so that a resumed folder never mixes the two.
BUILDER_VERSION = 1
FIELDS_OF_VIEW = (68, 84)
MAX_TOUR_VIEWS, MAX_SET_VIEWS = 100, 32


class RoomSettings(Settings):
    width: int = Field(default=640, ge=32, le=4096)
    height: int = Field(default=480, ge=32, le=4096)
    views: int = Field(default=10, ge=1, le=MAX_TOUR_VIEWS)
    """In each view set that gives no number of its own."""
    view_sets: Annotated[list[str], Listed] = Field(default=[])
    """Each is KIND or KIND:VIEWS, such as `walk:32`. Without any, a room has one tour."""
    field_of_view: float | None = Field(default=None, ge=40, le=110)
    """Horizontal, in degrees. Without it, each room draws its own."""
    draft: bool = False
    """Leave out cast shadows and edge smoothing."""
    maps: bool = True
    """Write depth maps and instance masks."""
    figure: bool = False
    """Put a person in the room. The last view is theirs."""
    turned_head: bool = False
    """The figure looks ahead, or up to 80 degrees to one side."""
    retakes: int = Field(default=0, ge=0, le=MAX_SET_VIEWS)
    """Up to this many views are taken again, each after one object was moved."""
    small_moves: int = Field(default=0, ge=0)
    """How many of the views are one small move from an earlier one."""
    headlamp: bool = False
    """The camera carries the only light, so brightness is a cue to distance."""
    palette: Palette = Field(default="varied", exclude_if=lambda palette: palette == "varied")
    """With `category`, each category has its own colours and nearly one size, as a tiny model needs."""

    def planned_sets(self) -> list[tuple[ViewSetKind, int]]:
        """Each view set's kind and number of views."""
        kinds, planned = {str(kind): kind for kind in VIEW_SET_KINDS}, []
        for entry in self.view_sets or ["tour"]:
            kind, colon, number = (part.strip() for part in entry.partition(":"))
            if kind not in kinds:
                raise ValueError(f"view_sets: '{kind}' is no kind of view set; {suggestion(kind, kinds)}")
            least, most = (1, MAX_TOUR_VIEWS) if kind == "tour" else (2, MAX_SET_VIEWS)
            number = number if colon else str(self.views)
            if not (number.isdecimal() and least <= int(number) <= most):
                raise ValueError(f"view_sets: {kind} takes {least} to {most} views, not '{number}'")
            planned.append((kinds[kind], int(number)))
        return planned

    @model_validator(mode="after")
    def _leave_a_view_to_start_from(self) -> Self:
        kind, views = self.planned_sets()[-1]
        if self.turned_head and not self.figure:
            raise ValueError("turned_head needs a figure: set both")
        if kind != "tour" and (self.small_moves or self.figure):
            raise ValueError("small moves and the figure's view belong to a tour: end view_sets with one")
        if views <= self.small_moves + self.figure:
            needed = self.small_moves + self.figure + 1
            raise ValueError(f"views must be at least {needed}: it counts small moves and the figure's view")
        return self

    @model_serializer(mode="wrap")
    def _without_unused_keys(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Rooms are known by their stored settings, and older ones lack these keys."""
        later = ("view_sets", "turned_head", "retakes")
        return {key: value for key, value in serialize(self).items() if value or key not in later}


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
    origin = {"builder": BUILDER_VERSION, **settings.model_dump(exclude={"palette"})}
    if settings.palette != "category":  # which is what a room's origin means by naming none
        origin["palette"] = settings.palette
    job = partial(SceneTask, origin=origin, maps=settings.maps)
    jobs = [
        job(f"room-{seed}-{index:05}", capture=partial(capture_room, seed, index, settings))
        for index in range(count)
    ]
    return make_scenes(jobs, out, workers, progress)


def capture_room(seed: int, index: int, settings: RoomSettings) -> Capture:
    rng = Random(f"room {seed} {index}")
    name = list(ROOM_TYPES)[index % len(ROOM_TYPES)]
    room = furnish(ROOM_TYPES[name], rng, settings.palette)
    figure = (
        add_person(room, Random(f"figure {seed} {index}"), settings.turned_head) if settings.figure else None
    )
    walls = shell(room, rng, ROOM_TYPES[name].tiled)
    renderer = _renderer(room, walls, settings)
    mesh = renderer.mesh
    drawn = rng.uniform(*FIELDS_OF_VIEW)
    size = settings.width, settings.height
    lens = Camera(intrinsics(*size, settings.field_of_view or drawn), np.eye(4), *size)
    new_tour = partial(Tour, room, mesh, lens, np.random.default_rng(rng.getrandbits(64)))
    objects = _objects(room.things, settings.turned_head)
    cameras, sets = _cameras(new_tour, settings, objects, figure[0] if figure else None)
    frames, images = zip(*map(renderer.render, cameras), strict=True)
    outline = [(0, 0), (room.length, 0), (room.length, room.width), (0, room.width)]
    people = [{"object": "person-1", "view": len(cameras) - 1, "description": figure[1]}] if figure else []
    return Capture(
        source="rooms",
        objects=objects,
        samples=mesh.surface_samples(len(room.things), SAMPLES_PER_OBJECT),
        frames=list(frames),
        images=images,
        floor_height=0,
        regions=[Region(category=name, polygon=outline)],
        meta={FIRST_PERSON: people} if people else {},
        view_sets=sets if settings.view_sets else [],
        retakes=list(_retakes(room, walls, objects, frames, settings, Random(f"retakes {seed} {index}"))),
    )


def _renderer(room: FloorPlan, walls: Placed, settings: RoomSettings) -> Renderer:
    triangles, labels, paints = triangulate([walls, *room.things])
    return Renderer(room, Mesh(triangles, labels), paints, settings.draft, settings.headlamp)


def _retakes(
    room: FloorPlan,
    walls: Placed,
    objects: list[SceneObject],
    frames: Sequence[Frame],
    settings: RoomSettings,
    rng: Random,
) -> Iterator[tuple[Retake, np.ndarray]]:
    for number in range(settings.retakes):
        if (move := move_one(room, frames, rng)) is None:
            return
        view, index, moved = move
        things = [*room.things[:index], moved, *room.things[index + 1 :]]
        renderer = _renderer(replace(room, things=things), walls, settings)
        frame, image = renderer.render(frames[view].camera)
        samples = renderer.mesh.surface_samples(len(things), SAMPLES_PER_OBJECT)
        retake = Retake(
            view=view,
            image=f"retake-{number:02}.png",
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
