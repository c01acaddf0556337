"""The geometry that a Level III record carries in `meta.geometry`, for rewards and the audit.

It is JSON text, so that `meta` has one flat shape. Places are metres (right, ahead) of camera 1, and angles
are degrees clockwise from its heading.
"""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from mvstride.errors import UserError
from mvstride.questions.geometry import Frame, Point, wrap

if TYPE_CHECKING:
    from mvstride.questions.chains.group import Group
    from mvstride.questions.types.base import Problem

FORMAT = 1
MOTIONS = ("turn", "tilt_change", "forward", "sideways")


class Topic(NamedTuple):
    """What a quantity is of. `images` count from 0; `subject` is a thing's number or a category."""

    kind: str
    images: tuple[int, ...]
    subject: int | str | None = None


def describe(group: "Group", problem: "Problem", order: Sequence[int]) -> str:
    """`order` lists the problem's classes as the options show them."""
    layout = group.layout
    sights = [layout.sights[view] for view in group.views]
    cameras = [layout.cameras[view] for view in group.views]
    origin = cameras[0].frame

    def place(point: Point) -> tuple[float, float]:
        right, ahead = origin.inward(point)
        return round(right, 2) + 0.0, round(ahead, 2) + 0.0

    def angle(value: float) -> float:
        return round(wrap(value - origin.heading), 1) + 0.0

    # Every object with a name, since a model may tie the images together by another than the chain does.
    named = [spot.thing for spot in problem.roles if spot.thing is not None]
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
        "things": things,
        "counts": {
            topic.subject: [len(sight.instances.get(topic.subject, ())) for sight in sights]
            for topic in group.needs
            if isinstance(topic.subject, str)
        },
        "needs": [(kind, images, number.get(subject, subject)) for kind, images, subject in group.needs],
        "roles": [(slot, number.get(thing)) for slot, thing in problem.roles],
        "family": problem.family,
        # Each option's angle or number, and where options are objects, which of the roles they are.
        "options": [problem.meanings[i] for i in order],
        "option_roles": [2 + i for i in order] if len(problem.casts) == 4 else None,
    }
    return json.dumps(geometry, ensure_ascii=False, separators=(",", ":"))


class Truth:
    """`meta.geometry`, read back."""

    def __init__(self, text: str) -> None:
        try:
            self.values = values = json.loads(text)
            if values["format"] > FORMAT:
                raise UserError(f"meta.geometry has format {values['format']}: upgrade mvstride")
            self.cameras, self.things, self.counts = values["cameras"], values["things"], values["counts"]
            self.frames = [Frame(camera["at"], camera["heading"]) for camera in self.cameras]
            self.roles = [(slot, thing) for slot, thing in values["roles"]]
            self.needs = [Topic(kind, tuple(images), subject) for kind, images, subject in values["needs"]]
            self.named = {
                (image, name.lower()): number
                for number, thing in enumerate(self.things)
                for image, name in enumerate(thing["names"])
                if name
            }
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"meta.geometry is not as `mvstride generate` writes it: {error!r}") from None

    def value(self, topic: Topic) -> float | None:
        """None where the geometry does not say."""
        kind, images, subject = topic
        if len({*images} & {*range(len(self.frames))}) != (2 if kind in MOTIONS else 1):
            return None
        frame, tilt = self.frames[images[0]], self.cameras[images[0]]["tilt"]
        if kind in MOTIONS:
            end = self.frames[images[1]]
            right, ahead = frame.inward(end.at)
            change = wrap(end.heading - frame.heading), self.cameras[images[1]]["tilt"] - tilt, ahead, right
            return change[MOTIONS.index(kind)]
        if kind in ("tilt", "count"):
            return tilt if kind == "tilt" else self.counts[subject][images[0]]
        thing = self.things[subject]
        if kind in ("bearing", "distance"):
            return frame.bearing(thing["at"]) if kind == "bearing" else frame.distance(thing["at"])
        if kind == "facing":
            return wrap(thing["front"] - frame.heading) if "front" in thing else None
        return thing.get(kind)
