"""The map of a scene in which lengths along the floor are unknown, for want of its scale or its up."""

from typing import Any, NoReturn

from mvstride.questions.chains.arithmetic import Angle, combine
from mvstride.questions.chains.truth import Topic
from mvstride.questions.phrases import degrees
from mvstride.questions.types import level2
from mvstride.questions.types.base import ObjectRef, Unsuitable, require
from mvstride.questions.types.group.maps import GroundMap
from mvstride.questions.types.group.motion import between, derive_tilt


class ScaleFreeMap(GroundMap):
    """Two views that overlap fix the turn between them and the step's direction, whatever the scale."""

    def motion(self, first: int, second: int, shift: bool, tilt: bool) -> dict[str, Any]:
        require(not shift)
        seen, slots = self.seen, (first, second)
        found = {"turn": seen.ask(level2.camera_turn, slots)}
        seen.needs[Topic("turn", slots)] = True
        seen.writer.declare()
        seen.writer.say("estimate", between=between(*slots), motion=f"turns {degrees(found['turn'])}")
        if tilt:
            found["tilt_change"] = derive_tilt(seen, *slots)
        return found

    def heading(self, ref: ObjectRef) -> Angle:
        require(ref.thing is None)
        self.seen.writer.declare()
        self.seen.link(f"Let the heading of camera {self.base + 1} be 0°.")
        heading = 0
        if ref.slot != self.base:
            parent = self.parent(ref.slot)
            start = self.heading(ObjectRef(parent))
            heading = self.motion(parent, ref.slot, False, False)["turn"]
            if parent != self.base:
                heading, working = combine(start, "+", heading)
                self.seen.writer.say("heading", n=ref.slot + 1, sum=working)
        return Angle(heading, self._front(ref))

    def course(self, a: ObjectRef, b: ObjectRef) -> Angle:
        seen = self.seen
        start, end = seen.views[a.slot], seen.views[b.slot]
        require(a.thing is None and b.thing is None and end in seen.layout.neighbours[start])
        heading = self.heading(a)
        # The step shows in the shift that the turn does not explain.
        came_from_b = a.slot != self.base and self.parent(a.slot) == b.slot
        self.motion(*((b.slot, a.slot) if came_from_b else (a.slot, b.slot)), False, False)
        angle = round(seen.layout.cameras[start].frame.bearing(seen.layout.cameras[end].frame.at))
        seen.link(
            f"With the turn taken out, near things shift against far ones as for a step from {seen.label(a)} "
            f"to {seen.label(b)} along {angle}° in the frame of {seen.label(a)}."
        )
        if a.slot != self.base:
            angle, working = combine(heading, "+", angle)
            seen.writer.say("along", n=a.slot + 1, a=seen.label(b), sum=working)
        return Angle(angle, self._line(a, b))

    def relative(self, angle: int, axis: int) -> int:
        result, working = combine(angle, "-", axis)
        query, start = getattr(angle, "of", "that direction"), getattr(axis, "of", "the new heading")
        if self.seen.writer.derives and start != self._front(ObjectRef(self.base)):
            self.seen.writer.say("relative", axis=start, query=query, sum=working)
        return result

    def place(self, ref: ObjectRef) -> NoReturn:
        raise Unsuitable

    def distance(self, a: ObjectRef, b: ObjectRef) -> NoReturn:
        raise Unsuitable

    def finish(self) -> None:
        """Every step is written as it is taken."""
