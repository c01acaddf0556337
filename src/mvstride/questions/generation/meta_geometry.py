"""Writes the geometry that a Level III record carries. `chains.truth.Truth` reads it back."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from pydantic_core import to_json

from mvstride.questions.chains.cues import wall_behind
from mvstride.questions.chains.truth import FORMAT
from mvstride.questions.geometry import Point, wrap
from mvstride.questions.scene_layout import SceneLayout, Views
from mvstride.questions.types.group import Group
from mvstride.questions.types.problem import Problem


class _Shown:
    """What all questions about the same views have in common."""

    def __init__(self, layout: SceneLayout, views: Views) -> None:
        self.layout, self.views = layout, views
        self.sights = [layout.sights[view] for view in views]
        self.origin = layout.cameras[views[0]].frame
        self.named = {index: self.thing(index) for index in {t: 0 for s in self.sights for t in s.names}}
        cameras = [
            {
                "at": self.place(camera.frame.at),
                "z": round(camera.z, 2),
                "heading": self.angle(camera.frame.heading),
                "tilt": round(camera.tilt, 1),
            }
            for camera in map(layout.cameras.__getitem__, views)
        ]
        middle, walls = self.place(layout.middle), self.walls(None)
        self.opening = {"format": FORMAT, "cameras": cameras, "middle": middle, "walls": walls}

    def place(self, point: Point) -> tuple[float, float]:
        right, ahead = self.origin.inward(point)
        return round(right, 2) + 0.0, round(ahead, 2) + 0.0

    def angle(self, value: float) -> float:
        return round(wrap(value - self.origin.heading), 1) + 0.0

    def walls(self, thing: int | None) -> list[float | None]:
        """For each image, which way the wall behind `thing` faces, or with no thing the wall ahead."""
        found = [
            wall_behind(self.layout, view, thing) if thing is None or thing in sight.names else None
            for view, sight in zip(self.views, self.sights, strict=True)
        ]
        return [None if wall is None else self.angle(wall.front) for wall in found]

    def thing(self, index: int, *, sized: bool = False, boxed: bool = False) -> dict[str, Any]:
        thing, sights = self.layout.things[index], self.sights
        # null: not in that image. "": in it, but no phrase picks it out.
        names = [s.names.get(index) or s.regions.get(index, "") if index in s.seen else None for s in sights]
        entry: dict[str, Any] = {"names": names, "at": self.place(thing.at)}
        if thing.front is not None:
            entry["front"] = self.angle(thing.front)
        if sized and thing.sizes:
            entry |= {measure: round(size, 2) for measure, size in thing.sizes.items()}
        if boxed and thing.sizes:
            entry |= {"width": round(thing.width, 2), "axis": self.angle(thing.axis)}
        if len([sight for sight in sights if index in sight.names]) > 1:
            entry["walls"] = self.walls(index)
        return entry


_shown = lru_cache(maxsize=128)(_Shown)


def geometry_json(group: Group, problem: Problem, order: Sequence[int]) -> str:
    """The text of `meta.geometry`. `order` lists the problem's classes as the options show them."""
    shown = _shown(group.layout, group.views)
    # Every object with a name, since a model may tie the images together by another than the chain does.
    named = [*(ref.thing for ref in problem.roles if ref.thing is not None), *shown.named]
    number: dict[Any, int] = {thing: i for i, thing in enumerate(dict.fromkeys(named))}
    kinds = {topic.kind for topic in group.needs}
    sized = not kinds.isdisjoint(("height", "length", "top"))
    things = [
        (not sized and shown.named.get(index)) or shown.thing(index, sized=sized, boxed="width" in kinds)
        for index in number
    ]
    geometry = {
        **shown.opening,
        "things": things,
        "counts": {
            topic.subject: [len(sight.instances.get(topic.subject, ())) for sight in shown.sights]
            for topic in group.needs
            if isinstance(topic.subject, str)
        },
        "needs": [(kind, images, number.get(subject, subject)) for kind, images, subject in group.needs],
        "evidence": [i for i, essential in enumerate(group.needs.values()) if not essential],
        "roles": [(slot, number.get(thing)) for slot, thing in problem.roles],
        "family": problem.family,
        # Each option's angle or number, and where options are objects, which of the roles they are.
        "options": [problem.meanings[i] for i in order],
        "option_roles": [[*map(problem.roles.index, problem.casts[i])] for i in order]
        if len(problem.casts) > 1
        else None,
    }
    if unknown := sorted({"scale", "up"} - group.layout.known):
        geometry["unknown"] = unknown
    return to_json(geometry).decode()
