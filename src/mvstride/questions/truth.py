"""The geometry that a Level III record carries in `meta.geometry`, for rewards and the audit.

It is JSON text, so that `meta` has one flat shape. Places are metres (right, ahead) of camera 1, and angles
are degrees clockwise from its heading.
"""

import json
from collections.abc import Sequence
from typing import Any

from mvstride.questions.catalog import Problem
from mvstride.questions.geometry import Point, wrap
from mvstride.questions.group import Group

FORMAT = 1


def describe(group: Group, problem: Problem, order: Sequence[int]) -> str:
    layout = group.layout
    sights = [layout.sights[view] for view in group.views]
    origin = layout.cameras[group.views[0]].frame

    def place(point: Point) -> list[float]:
        return [round(value, 2) + 0.0 for value in origin.inward(point)]

    def angle(value: float) -> float:
        return round(wrap(value - origin.heading), 1) + 0.0

    mentioned = [spot.thing for spot in problem.roles] + [need.subject for need in group.needs]
    number = {t: i for i, t in enumerate(dict.fromkeys(t for t in mentioned if isinstance(t, int)))}
    things = []
    for index in number:
        thing = layout.things[index]
        entry: dict[str, Any] = {
            # null: not in that image. "": in it, but no phrase picks it out.
            "names": [
                s.names.get(index) or s.regions.get(index, "") if index in s.seen else None for s in sights
            ],
            "at": place(thing.at),
        }
        if thing.front is not None:
            entry["front"] = angle(thing.front)
        things.append(entry | {measure: round(size, 2) for measure, size in (thing.sizes or {}).items()})
    cameras = [layout.cameras[view] for view in group.views]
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
        "things": things,
        "counts": {
            need.subject: [len(sight.instances.get(need.subject, ())) for sight in sights]
            for need in group.needs
            if isinstance(need.subject, str)
        },
        "needs": [[kind, slots, number.get(subject, subject)] for kind, slots, subject in group.needs],  # type: ignore[arg-type]
        "roles": [[slot, None if thing is None else number[thing]] for slot, thing in problem.roles],
        "variant": problem.family,
        "asked": getattr(problem, "asked", None),
        "options": [problem.classes[i] for i in order],
    }
    return json.dumps(geometry, ensure_ascii=False, separators=(",", ":"))
