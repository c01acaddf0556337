"""A room that is ready for its cameras: plain, or furnished from a library."""

from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random
from typing import Any, Protocol

import numpy as np

from mvstride.errors import UserError
from mvstride.scenes.camera import Camera
from mvstride.scenes.mesh import Mesh
from mvstride.scenes.rooms.figure import add_person, stand_with_a_view
from mvstride.scenes.rooms.layout import FloorPlan
from mvstride.scenes.rooms.plain.plans import ROOM_TYPES, furnish
from mvstride.scenes.rooms.plain.render import Renderer
from mvstride.scenes.rooms.plain.shell import shell
from mvstride.scenes.rooms.settings import RoomSettings
from mvstride.scenes.rooms.shapes import Placed, Span, triangulate
from mvstride.scenes.scene import Region
from mvstride.scenes.visibility import Frame


class Renders(Protocol):
    mesh: Mesh

    def render(self, camera: Camera) -> tuple[Frame, np.ndarray]: ...


@dataclass(frozen=True)
class Interior:
    plan: FloorPlan
    regions: list[Region]
    renderer: Callable[[FloorPlan], Renders]
    """Of `plan`, or of the same with a thing moved."""
    figure: tuple[Placed, str] | None
    fields_of_view: Span
    """In degrees, along the image's longer side."""
    image_suffix: str
    meta: Callable[[list[str]], dict[str, Any]] = field(default=lambda ids: {})
    """From the objects' ids."""


def plain_interior(name: str, settings: RoomSettings, rng: Random, figure_rng: Random) -> Interior:
    room = furnish(ROOM_TYPES[name], rng, settings.palette)
    figure = add_person(room, figure_rng, settings.turned_head) if settings.figure else None
    walls = shell(room, rng, ROOM_TYPES[name].tiled)

    def renderer(plan: FloorPlan) -> Renders:
        triangles, labels, paints = triangulate([walls, *plan.things])
        return Renderer(plan, Mesh(triangles, labels), paints, settings.draft, settings.headlamp)

    outline = [(0, 0), (room.length, 0), (room.length, room.width), (0, room.width)]
    return Interior(room, [Region(category=name, polygon=outline)], renderer, figure, (68, 84), ".png")


def furnished_interior(
    name: str, settings: RoomSettings, rng: Random, figure_rng: Random, digest: str
) -> Interior:
    """`digest` is that of the library in `settings.assets`."""
    # Imported here, since plain rooms would wait half a second for trimesh.
    from mvstride.scenes.rooms.furnished.catalogue import Catalogue
    from mvstride.scenes.rooms.furnished.home import build_home
    from mvstride.scenes.rooms.furnished.library import open_library
    from mvstride.scenes.rooms.furnished.path_tracer import PathTracer
    from mvstride.scenes.rooms.furnished.ray_caster import RayCaster
    from mvstride.scenes.rooms.furnished.surfaces import Surfaces

    assert settings.assets
    library = open_library(settings.assets.expanduser(), digest)
    home = build_home(library, rng, name, people=not settings.figure)
    model = Catalogue(library, figure_rng).draw("person") if settings.figure else None
    placed = model and stand_with_a_view(home.plan, model, figure_rng)

    def renderer(plan: FloorPlan) -> Renders:
        surfaces = Surfaces(home.shell, plan.things)
        if settings.path_tracer:
            return PathTracer(home, surfaces, settings.samples)
        return RayCaster(home, surfaces, settings.draft)

    figure = (placed, "the person") if placed else None
    return Interior(home.plan, home.regions, renderer, figure, (58, 88), ".jpg", home.meta)


def check_assets(settings: RoomSettings) -> str:
    """Refuse what would make every room fail. Gives the library's digest."""
    from mvstride.scenes.rooms.furnished.library import library_digest, open_library
    from mvstride.scenes.rooms.furnished.path_tracer import mitsuba

    assert settings.assets
    digest = library_digest(settings.assets.expanduser())
    people = open_library(settings.assets.expanduser(), digest).rows.get("person", [])
    if settings.figure and not (people and all(row.front for row in people)):
        raise UserError(
            f"figure: {settings.assets} needs a model of the category person, and a front for each"
        )
    if settings.path_tracer:
        mitsuba()
    return digest
