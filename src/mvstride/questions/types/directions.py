"""The one direction rule: the angle from an axis to a line, on the ground, in sectors of 45 degrees."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from mvstride.questions.chains.arithmetic import Angle
from mvstride.questions.geometry import SECTOR, Point, Thing, azimuth, sector
from mvstride.questions.phrases import clockwise
from mvstride.questions.references import SEATS
from mvstride.questions.scene_layout import SceneLayout, Views
from mvstride.questions.types.base import Draw, ObjectRef, Unsuitable, require
from mvstride.questions.types.group import Group
from mvstride.questions.types.problem import Posed, Problem

# Clockwise from the axis.
NAMES = {
    "ego": ("front", "front-right", "right", "back-right", "back", "back-left", "left", "front-left"),
    "move": (
        *("forward", "forward-right", "right", "backward-right"),
        *("backward", "backward-left", "left", "forward-left"),
    ),
    "compass": ("north", "northeast", "east", "southeast", "south", "southwest", "west", "northwest"),
    "y_up": ("-Z", "+X, -Z", "+X", "+X, +Z", "+Z", "-X, +Z", "-X", "-X, -Z"),
    "z_up": ("+X", "+X, -Y", "-Y", "-X, -Y", "-X", "-X, +Y", "+Y", "+X, +Y"),
}

# Option sets. Each is its own mirror image, and is used only as often as all four of its members occur.
Options = tuple[int, int, int, int]
CARDINAL: Options = (0, 90, -180, -90)
DIAGONAL: Options = (45, 135, -135, -45)
AHEAD: Options = (45, 90, -90, -45)
BEHIND: Options = (90, 135, -135, -90)

# Two centres lie apart by at least this share of their half-lengths together.
CLEARANCE = 0.9
# Two cameras lie apart by this share of the distance to the nearest object, or the step hardly shows.
MIN_PARALLAX = 0.15
# From so many of an object's half-lengths away, its ends lie within 30° of its centre.
STANDING_ROOM = 2
# Things with less than this between them, in metres, are in one place for someone who stands there.
ELBOW_ROOM = 0.4
# What stands on furniture and is shorter than this, in metres, marks no place to stand.
TABLEWARE = 0.4
ALIVE = ("person", "cat", "dog", "teddy bear")


class Line(NamedTuple):
    """From one object or camera to another, or with no `end`, the way that a camera or an object faces."""

    start: ObjectRef
    end: ObjectRef | None = None


def where(layout: SceneLayout, views: Views, ref: ObjectRef) -> Point:
    return layout.cameras[views[ref.slot]].frame.at if ref.thing is None else layout.things[ref.thing].at


def facing(layout: SceneLayout, views: Views, ref: ObjectRef) -> float:
    if ref.thing is None:
        return layout.cameras[views[ref.slot]].frame.heading
    return layout.things[ref.thing].front or 0.0


def measure(draw: Draw, line: Line) -> tuple[float, float]:
    """A line's true direction, and how far uncertain centres could swing it."""
    (slot, start), end, views = line.start, line.end, draw.views
    if end is None:
        return facing(draw.layout, views, line.start), 0.0
    found = course(
        draw.layout,
        ~views[slot] if start is None else start,
        ~views[end.slot] if end.thing is None else end.thing,
    )
    if found is None:
        raise Unsuitable
    return found


@lru_cache(maxsize=4096)
def course(layout: SceneLayout, *ends: int) -> tuple[float, float] | None:
    """`measure` between two things, or None where it is unclear. The camera of view n is written `~n`."""
    start, end = (layout.cameras[~each].frame.at if each < 0 else layout.things[each].at for each in ends)
    things = [layout.things[each] for each in ends if each >= 0]
    if things:
        # Between things that touch, the direction would depend on which parts of them one means.
        reaches = [thing.reach for thing in things]
        least = max(*reaches, CLEARANCE * sum(reaches))
    else:
        named = layout.sights[~ends[0]].names
        least = MIN_PARALLAX * min((math.dist(start, layout.things[t].at) for t in named), default=0)
    length = math.dist(start, end)
    overhead = any("ceiling" in thing.category for thing in things)  # it is no place on the floor
    if overhead or length < max(least, layout.filters.min_separation):
        return None
    return azimuth(start, end), math.degrees(math.atan2(sum(thing.error for thing in things), length))


def offset(draw: Draw, axis: Line, query: Line) -> int:
    """The sector in which `query` lies from `axis`, well clear of its borders."""
    found = sector_between(draw.layout, measure(draw, axis), measure(draw, query))
    if found is None:
        raise Unsuitable
    return found


def sector_between(layout: SceneLayout, axis: tuple[float, float], query: tuple[float, float]) -> int | None:
    """`offset` for two lines that are measured, or None."""
    return sector(query[0] - axis[0], layout.filters.sector_margin + math.hypot(axis[1], query[1]))


def needs_several_views(draw: Draw, spots: Sequence[ObjectRef]) -> bool:
    """Whether no image alone could place all `spots`. A single pixel of an object is taken to be enough."""
    cameras = {slot for slot, thing in spots if thing is None}
    if len(cameras) > 1:
        return True
    things, sights = {thing for _, thing in spots if thing is not None}, draw.layout.sights
    for slot in cameras or range(len(draw.views)):  # noqa: SIM110
        if things <= sights[draw.views[slot]].seen:
            return False
    return True


def solve(group: Group, line: Line) -> tuple[Angle, str]:
    """A line's direction from the sub-answers, and the clause that states it."""
    if line.end is None:
        angle = group.heading(line.start)
        return angle, f"{group.label(line.start)} heads {clockwise(angle)}"
    angle = group.course(line.start, line.end)
    return angle, f"{angle.of} runs {clockwise(angle)}"


def choose_frame(group: Group, axis: Line, roles: Sequence[ObjectRef]) -> None:
    """Work from the camera that the question looks through, or else from the image with most of its roles."""
    if group.writer.derives:
        slots = Counter(ref.slot for ref in (axis.start, *roles))
        group.work_from(axis.start.slot if axis.end is None else max(slots, key=slots.__getitem__))


def name_angle(group: Group, angle: int, axis: str, option: str) -> str:
    """The conclusion that `angle`, measured from the direction called `axis`, is called `option`."""
    nearest = round(angle / SECTOR) * SECTOR
    turn = f"{clockwise(nearest)} from"
    step = "along_axis" if not nearest else "exactly" if angle == nearest else "nearest"
    return group.writer.word(
        step, angle=f"{angle:d}°", nearest=f"{nearest}°", turn=turn, axis=axis, option=option
    )


def mention_again(group: Group, ref: ObjectRef) -> str:
    """Only for a question that names nothing else of this kind."""
    category = group.layout.things[ref.thing or 0].category
    return f"{'the' if group.mention(ref) == f'the {category}' else 'that'} {category}"


def stance(thing: Thing) -> dict[str, str]:
    """The fields of "Imagine {being} {a}, {facing}", which gives a reader an object's place and heading."""
    if thing.category in ALIVE:
        return {"being": "you are", "facing": "looking straight ahead"}
    if thing.category.endswith((*SEATS, "bar stool")):
        return {"being": "sitting on", "facing": "facing forward"}
    if thing.category.rpartition(" ")[2] == "bed":
        return {"being": "sitting in the middle of", "facing": "facing its foot"}
    return {"being": "standing with your back to", "facing": "facing the same way it does"}


def require_standing_room(draw: Draw, spot: ObjectRef, *others: ObjectRef) -> None:
    """One stands beside a bed and not at its centre, so `others` must be too far off for that to matter.
    Nor does one stand by a curtain and face its window, or by a jug in the middle of a table.
    """
    here = draw.thing(spot)
    require(here.region or here.flat or not here.raised or 2 * here.reach >= TABLEWARE)
    for there in map(draw.thing, others):
        apart = max(STANDING_ROOM * here.reach, here.reach + there.reach + ELBOW_ROOM)
        require(math.dist(here.at, there.at) >= apart)


def name_of(style: str, angle: int, north: int = 0) -> str:
    return NAMES[style][(angle // SECTOR + north) % 8]


@dataclass(slots=True, kw_only=True)
class Direction(Problem):
    """Wordings call the roles {a}, {b} and {c}, the first one's image {n}, and the axis's name {premise}.

    {again} is a short second mention of the first object among the roles, such as "that sofa".
    """

    axis: Line
    query: Line
    style: str
    bare: bool = False
    """Leave out "in image 2", whatever the settings draw."""
    fields: dict[str, str] = field(default_factory=dict)
    """More fields for the wordings."""

    def pose(self, group: Group) -> Posed:
        group.bare |= self.bare
        choose_frame(group, self.axis, self.roles)
        if self.axis.end is None and group.writer.derives:  # the heading turns up on the way to the places
            (end, second), (start, first) = solve(group, self.query), solve(group, self.axis)
        else:
            (start, first), (end, second) = solve(group, self.axis), solve(group, self.query)
        angle = group.relative(end, start)
        require(sector(angle, 1) == self.classes[self.answer])
        premise = group.rng.randrange(8) if self.style == "compass" else 0
        options = [name_of(self.style, int(option), premise) for option in self.classes]
        fields = dict(zip("abc", map(group.mention, self.roles), strict=False))
        fields |= {
            "premise": name_of(self.style, 0, premise),
            "n": str(self.roles[0].slot + 1),
            **self.fields,
        }
        if first_object := next((ref for ref in self.roles if ref.thing is not None), None):
            fields["again"] = mention_again(group, first_object)
        if group.writer.derives:
            conclusion = name_angle(group, angle, fields["premise"], options[self.answer])
            return Posed(fields, options, conclusion, [f"{180 if c == -180 else c}°" for c in self.classes])
        if self.axis == Line(ObjectRef(0)):
            steps = f"{second}. With that heading"
        else:
            steps = f"{first} and {second}. The second is {clockwise(angle)} from the first. With the first"
        verdict = f"as {fields['premise']}, that is {options[self.answer]}"
        return Posed(fields, options, f"From camera 1's heading, {steps} {verdict}.")


def direction(
    draw: Draw,
    roles: Sequence[ObjectRef],
    axis: Line,
    query: Line,
    style: str,
    *,
    variant: str | None = None,
    sets: Sequence[Options] = (CARDINAL, DIAGONAL),
) -> Direction:
    """The problem "if `axis` has this name, what is `query`?", provided that no single view can answer it."""
    require(needs_several_views(draw, roles))
    answer = offset(draw, axis, query)
    options = draw.choice([options for options in sets if answer in options])
    return Direction(
        draw.views,
        tuple(roles),
        options,
        options.index(answer),
        style if variant is None else variant,
        axis=axis,
        query=query,
        style=style,
    )
