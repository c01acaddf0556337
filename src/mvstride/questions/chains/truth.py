"""The geometry that a Level III record carries in `meta.geometry`, for rewards and the audit.

It is JSON text, so that `meta` has one flat shape. Places are metres (right, ahead) of camera 1, and angles
are degrees clockwise from its heading.
"""

import json
from typing import NamedTuple

from mvstride.errors import UserError
from mvstride.questions.geometry import Frame, wrap

FORMAT = 1
MOTIONS = ("turn", "tilt_change", "forward", "sideways")
# The quantities that are only guesses where a scene does not know its scale, or which way is up.
_GUESSED = {
    "scale": ("forward", "sideways", "distance", "height", "length", "width", "top"),
    "up": ("tilt", "tilt_change"),
}
# A wall is named after an object before it, as in "the wall behind the sofa", or after the camera's heading.
WALL, WALL_AHEAD = "wall behind", "wall ahead"


class Topic(NamedTuple):
    """What a quantity is of. `images` count from 0; `subject` is a thing's number or a category."""

    kind: str
    images: tuple[int, ...]
    subject: int | str | None = None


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
            self.evidence = {self.needs[i] for i in values.get("evidence", ())}
            """The needs that only tie the images together, as other landmarks could."""
            self.guessed = {kind for key in values.get("unknown", ()) for kind in _GUESSED[key]}
            self.named = {
                (image, name.lower()): number
                for number, thing in enumerate(self.things)
                for image, name in enumerate(thing["names"])
                if name
            }
        except (ValueError, LookupError, TypeError) as error:
            raise UserError(f"meta.geometry is not as `mvstride generate` writes it: {error!r}") from None

    def value(self, topic: Topic) -> float | None:
        """None where the geometry does not say."""
        kind, images, subject = topic
        shown = {*images} & {*range(len(self.frames))}
        if kind in self.guessed or not len(images) == len(shown) == (2 if kind in MOTIONS else 1):
            return None
        frame, tilt = self.frames[images[0]], self.cameras[images[0]]["tilt"]
        if kind in MOTIONS:
            end = self.frames[images[1]]
            right, ahead = frame.inward(end.at)
            change = wrap(end.heading - frame.heading), self.cameras[images[1]]["tilt"] - tilt, ahead, right
            return change[MOTIONS.index(kind)]
        if kind in ("tilt", "count"):
            return tilt if kind == "tilt" else self.counts[subject][images[0]]
        if kind == "wall":
            walls = self.values if subject is None else self.things[subject]
            front = walls["walls"][images[0]] if "walls" in walls else None
            return None if front is None else wrap(front - frame.heading)
        thing = self.things[subject]
        if kind in ("bearing", "distance"):
            return frame.bearing(thing["at"]) if kind == "bearing" else frame.distance(thing["at"])
        if kind in ("facing", "axis"):
            angle = thing.get("front" if kind == "facing" else kind)
            return None if angle is None else wrap(angle - frame.heading)
        return thing.get(kind)
