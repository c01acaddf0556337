"""Writes the geometry that a Level III record carries. `chains.truth.Truth` reads it back."""

import json
from collections.abc import Sequence
from typing import Any

from mvstride.questions.chains.cues import wall_behind
from mvstride.questions.chains.truth import FORMAT
from mvstride.questions.geometry import Point, wrap
from mvstride.questions.types.group import Group
from mvstride.questions.types.problem import Problem


def geometry_json(group: Group, problem: Problem, order: Sequence[int]) -> str:
    """The text of `meta.geometry`. `order` lists the problem's classes as the options show them."""
    layout = group.layout
    sights = [layout.sights[view] for view in group.views]
    cameras = [layout.cameras[view] for view in group.views]
    origin = cameras[0].frame

    def place(point: Point) -> tuple[float, float]:
        right, ahead = origin.inward(point)
        return round(right, 2) + 0.0, round(ahead, 2) + 0.0

    def angle(value: float) -> float:
        return round(wrap(value - origin.heading), 1) + 0.0

    def walls(thing: int | None) -> list[float | None]:
        """For each image, which way the wall behind `thing` faces, or with no thing the wall ahead."""
        found = (
            wall_behind(layout, view, thing) if thing is None or thing in sight.names else None
            for view, sight in zip(group.views, sights, strict=True)
        )
        return [None if wall is None else angle(wall.front) for wall in found]

    # Every object with a name, since a model may tie the images together by another than the chain does.
    named = [ref.thing for ref in problem.roles if ref.thing is not None]
    named += [thing for sight in sights for thing in sight.names]
    number: dict[Any, int] = {thing: i for i, thing in enumerate(dict.fromkeys(named))}
    sized = any(topic.kind in ("height", "length", "top") for topic in group.needs)
    things = []
    for index in number:
        thing = layout.things[index]
        # null: not in that image. "": in it, but no phrase picks it out.
        names = [s.names.get(index) or s.regions.get(index, "") if index in s.seen else None for s in sights]
        entry: dict[str, Any] = {"names": names, "at": place(thing.at)}
        if thing.front is not None:
            entry["front"] = angle(thing.front)
        if sized and thing.sizes:
            entry |= {measure: round(size, 2) for measure, size in thing.sizes.items()}
        if sum(index in sight.names for sight in sights) > 1:
            entry["walls"] = walls(index)
        things.append(entry)
    geometry = {
        "format": FORMAT,
        "cameras": [
            {
                "at": place(c.frame.at),
                "z": round(c.z, 2),
                "heading": angle(c.frame.heading),
                "tilt": round(c.tilt, 1),
            }
            for c in cameras
        ],
        "middle": place(layout.middle),
        "walls": walls(None),
        "things": things,
        "counts": {
            topic.subject: [len(sight.instances.get(topic.subject, ())) for sight in sights]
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
    return json.dumps(geometry, ensure_ascii=False, separators=(",", ":"))
