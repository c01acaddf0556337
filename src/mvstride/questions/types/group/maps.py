"""One map of a question's cameras and things, in the ground frame of one camera. A chain derives the map step
by step, or in the summary style only states it.
"""

import math
from collections import deque
from typing import Any

from mvstride.questions.chains import arithmetic
from mvstride.questions.chains.arithmetic import ORIGIN, Angle, combine, walk
from mvstride.questions.chains.cues import stays
from mvstride.questions.chains.truth import Topic
from mvstride.questions.geometry import Frame, Point, azimuth, wrap
from mvstride.questions.phrases import degrees, listed, metres, tenths
from mvstride.questions.quantities import miss
from mvstride.questions.types import level2
from mvstride.questions.types.base import ObjectRef, Unsuitable, require
from mvstride.questions.types.group.motion import Hop, derive_hop, derive_tilt, estimate_step, seen_at
from mvstride.questions.types.group.observations import Observations

# The share of the grounding reward's tolerance by which rounding may carry a camera from its true place.
MAX_DRIFT = 0.9


class GroundMap:
    """`base` is the image whose camera stands at the origin. `Group` describes the methods."""

    def __init__(self, seen: Observations) -> None:
        self.seen, self.base = seen, 0
        self._parents: dict[int, int] = {}

    def parent(self, slot: int) -> int:
        """The image before `slot` on a shortest way from `base`, if possible by pairs with landmarks."""
        seen = self.seen
        if len(seen.views) == 2:
            return self.base
        if slot in self._parents:
            return self._parents[slot]
        for tied in (True, False)[not seen.writer.derives :]:
            parents, queue = {self.base: self.base}, deque([self.base])
            while queue and slot not in parents:
                a = seen.views[here := queue.popleft()]
                for there, b in enumerate(seen.views):
                    if (
                        there not in parents
                        and b in seen.layout.neighbours.get(a, ())
                        and (not tied or seen.layout.shared(a, b))
                    ):
                        parents[there] = here
                        queue.append(there)
            if slot in parents:
                self._parents = parents | self._parents
                return parents[slot]
        raise Unsuitable

    def _line(self, a: ObjectRef, b: ObjectRef) -> str:
        return f"the line from {self.seen.label(a)} to {self.seen.label(b)}"

    def _front(self, ref: ObjectRef) -> str:
        return f"the {'heading' if ref.thing is None else 'front'} of {self.seen.label(ref)}"


class DerivedMap(GroundMap):
    def __init__(self, seen: Observations) -> None:
        super().__init__(seen)
        self._say = seen.writer.say
        self._hops: dict[tuple[int, int], Hop] = {}
        self._cameras: dict[int, Point] = {}
        self._places: dict[int, tuple[ObjectRef, Point]] = {}
        self._headings: dict[ObjectRef, Angle] = {}
        self._spots: dict[int, int] = {}

    def motion(self, first: int, second: int, shift: bool, tilt: bool) -> dict[str, Any]:
        found: dict[str, Any] = {"turn": self._hop(first, second, shift).turn}
        if tilt:
            found["tilt_change"] = derive_tilt(self.seen, first, second)
        if shift:
            start = Frame(self.place(ObjectRef(first)), self.heading(ObjectRef(first)))
            found["sideways"], found["forward"] = map(tenths, start.inward(self.place(ObjectRef(second))))
        return found

    def heading(self, ref: ObjectRef, *, shift: bool = False) -> Angle:
        if ref in self._headings:
            return self._headings[ref]
        self.seen.writer.declare(self.base)
        heading = 0
        if ref.thing is not None:
            heading = self._turned(ref, self.seen.facing(ref), "front")
        elif ref.slot != self.base:
            parent = self.parent(ref.slot)
            start = self.heading(ObjectRef(parent), shift=shift)
            heading = self._hop(parent, ref.slot, shift).turn
            if parent != self.base:
                heading, working = combine(start, "+", heading)
                self._say("heading", n=ref.slot + 1, sum=working)
        return self._headings.setdefault(ref, Angle(heading, self._front(ref)))

    def place(self, ref: ObjectRef) -> Point:
        self.seen.writer.declare(self.base)
        if ref.thing is None:
            return self._camera(ref.slot)
        if ref.thing in self.seen.unreliable:
            return self._plot(ref)
        # A thing has one place, though rounding would give another from each camera that sees it.
        if ref.thing not in self._places:
            earliest = self._earliest(ref)
            self._places[ref.thing] = earliest, self._plot(earliest)
        first, point = self._places[ref.thing]
        self.seen.polar(first)  # needed now, if it was only a landmark before
        self._equate(first, ref)
        return point

    def course(self, a: ObjectRef, b: ObjectRef) -> Angle:
        camera, target = (a, b) if a.thing is None else (b, a)
        if camera.thing is None and (sighted := self._sighted(camera.slot, target)):
            angle = self._sight_line(sighted)
            if camera == b:
                angle, working = combine(angle, "-" if angle > 0 else "+", 180)
                self._say("reverse", a=self.seen.label(a), b=self.seen.label(b), sum=working)
        else:
            vector, working = arithmetic.offset(self.place(a), self.place(b))
            require(vector != ORIGIN)
            angle, other = arithmetic.slope(vector)
            self._say("line", a=self.seen.label(a), b=self.seen.label(b), sum=working, other=other)
        return Angle(angle, self._line(a, b))

    def distance(self, a: ObjectRef, b: ObjectRef) -> float:
        vector, working = arithmetic.offset(self.place(a), self.place(b))
        distance, other = arithmetic.length(vector)
        self._say("distance", a=self.seen.label(a), b=self.seen.label(b), sum=working, other=other)
        return distance

    def relative(self, angle: int, axis: int) -> int:
        query, start = getattr(angle, "of", "that direction"), getattr(axis, "of", "the new heading")
        result, working = combine(angle, "-", axis)
        if start != self._front(ObjectRef(self.base)):
            self._say("relative", axis=start, query=query, sum=working)
        return result

    def finish(self) -> None:
        """Every step is written as it is taken."""

    def _plot(self, ref: ObjectRef) -> Point:
        if ref.slot == self.base:
            return seen_at(self.seen, ref)
        start, (_, distance) = self._camera(ref.slot), self.seen.polar(ref)
        point, working = walk(start, "+", distance, self._sight_line(ref))
        self._say("at", a=self.seen.label(ref), sum=working)
        return point

    def _equate(self, one: ObjectRef, other: ObjectRef) -> None:
        """Say that two names are one thing's, unless they read the same."""
        if self.seen.label(one) != self.seen.label(other) and one.thing is not None:
            self.seen.identify(one.slot, other.slot, one.thing)

    def _hop(self, first: int, second: int, shift: bool) -> Hop:
        if (first, second) not in self._hops:
            self._hops[first, second] = derive_hop(self.seen, first, second, shift=shift)
        return self._hops[first, second]

    def _earliest(self, ref: ObjectRef) -> ObjectRef:
        """`ref` in the first image that names it on the way from `base` to its own."""
        seen, way = self.seen, [ref.slot]
        if ref.thing is None or ref.thing in seen.unreliable:
            return ref
        while way[-1] != self.base:
            way.append(self.parent(way[-1]))
        naming = (s for s in reversed(way) if ref.thing in seen.layout.sights[seen.views[s]].names)
        earliest = ObjectRef(next(naming, ref.slot), ref.thing)
        self._equate(earliest, ref)
        return earliest

    def _turned(self, ref: ObjectRef, angle: int, step: str) -> int:
        """An angle that the camera of `ref` sees, in the map."""
        heading = self.heading(ObjectRef(ref.slot))
        if ref.slot != self.base:
            angle, working = combine(heading, "+", angle)
            self._say(step, n=ref.slot + 1, a=self.seen.label(ref), sum=working)
        return angle

    def _sight_line(self, ref: ObjectRef) -> int:
        return self._turned(ref, self.seen.bearing(ref), "along")

    def _sighted(self, slot: int, ref: ObjectRef) -> ObjectRef | None:
        """`ref` in an image taken from where camera `slot` stands, so that its bearing is all one needs."""
        seen = self.seen
        if ref.thing is None or ref.slot == slot:
            return None if ref.thing is None else ref
        if ref.thing in seen.layout.sights[seen.views[slot]].names and ref.thing not in seen.unreliable:
            self.heading(ObjectRef(slot))
            seen.identify(ref.slot, slot, ref.thing)
            return ObjectRef(slot, ref.thing)
        ref = self._earliest(ref)
        for each in (slot, ref.slot):
            self._camera(each)
        return ref if self._spots.get(slot, slot) == self._spots.get(ref.slot, ref.slot) else None

    def _camera(self, slot: int) -> Point:
        if slot != self.base and slot not in self._cameras:
            self._cameras[slot] = self._locate(slot)
        return self._cameras.get(slot, ORIGIN)

    def _locate(self, slot: int) -> Point:
        seen, parent = self.seen, self.parent(slot)
        start = self._camera(parent)
        self.heading(ObjectRef(slot), shift=True)
        hop = self._hop(parent, slot, True)
        for question in (level2.forward_shift, level2.sideways_shift):
            seen.ask(question, (parent, slot))
        with seen.as_evidence():
            step = None if hop.landmarks else estimate_step(seen, parent, slot)
            if hop.stayed or step == ORIGIN or (hop.landmarks and self._no_parallax(hop, parent, slot)):
                self._spots[slot] = self._spots.get(parent, parent)
                return start
            if step is None:
                point = self._step_back(hop, parent, slot)
            elif parent == self.base:
                return step
            else:
                point, working = arithmetic.stride(Frame(start, self.heading(ObjectRef(parent))), *step)
                self._say("camera_steps", n=slot + 1, sum=working)
        origin, camera = (seen.layout.cameras[seen.views[each]].frame for each in (self.base, slot))
        for kind, stated, true in zip(("sideways", "forward"), point, origin.inward(camera.at), strict=True):
            require(miss(kind, stated, true) <= MAX_DRIFT)
            seen.needs[Topic(kind, (self.base, slot))] = True
        return point

    def _no_parallax(self, hop: Hop, parent: int, slot: int) -> bool:
        """With the turn known, one landmark that stays where it was shows that the camera did too."""
        seen, thing = self.seen, hop.landmarks[0]
        if not stays(seen.layout, seen.views[parent], seen.views[slot]):
            return False
        seen.identify(parent, slot, thing)
        (before, far), (after, near) = (seen.polar(ObjectRef(each, thing)) for each in (parent, slot))
        if far != near or abs(wrap(after - before + hop.turn)) > 2:
            return False
        self._say("camera_stays", a=seen.label(ObjectRef(parent, thing)), n=slot + 1, m=parent + 1)
        return True

    def _step_back(self, hop: Hop, parent: int, slot: int) -> Point:
        """From the nearest landmark, at whose distance an error in the turn matters least."""
        seen = self.seen
        thing = min(hop.landmarks, key=lambda thing: seen.polar(ObjectRef(slot, thing))[1])
        seen.identify(parent, slot, thing)
        ref, landmark = ObjectRef(slot, thing), self.place(ObjectRef(parent, thing))
        point, working = walk(landmark, "-", seen.polar(ref)[1], self._sight_line(ref))
        self._say("camera_at", a=seen.label(ref), n=slot + 1, sum=working)
        return point


class StatedMap(GroundMap):
    """The camera's motion is Level II's answer, and places are given with no working."""

    def __init__(self, seen: Observations) -> None:
        super().__init__(seen)
        self._places: dict[str, Point] = {}

    def motion(self, first: int, second: int, shift: bool, tilt: bool) -> dict[str, Any]:
        seen, slots = self.seen, (first, second)
        boxes = seen.layout.sights[seen.views[first]].boxes
        shared = seen.layout.shared(seen.views[first], seen.views[second])
        anchor = max(
            (thing for thing in shared if thing not in seen.unreliable),
            key=lambda t: (
                t in seen.layout.unique,
                (boxes[t][2] - boxes[t][0]) * (boxes[t][3] - boxes[t][1]),
            ),
            default=None,
        )
        for slot in slots:
            if anchor is not None:
                (seen.polar if shift else seen.bearing)(ObjectRef(slot, anchor))
            if tilt:
                seen.tilt(slot)
        if anchor is not None:
            seen.identify(first, second, anchor)
        found = {"turn": seen.ask(level2.camera_turn, slots)}
        clauses = [f"turns {degrees(found['turn'])}"]
        if tilt:
            found["tilt_change"] = seen.ask(level2.tilt_change, slots)
            clauses.append(f"tilts {degrees(found['tilt_change'], 'down', 'up')}")
        if shift:
            found["forward"] = ahead = seen.ask(level2.forward_shift, slots)
            found["sideways"] = right = seen.ask(level2.sideways_shift, slots)
            moved = f"{metres(ahead, 'backward', 'forward')} and {metres(right, 'left', 'right')}"
            clauses.insert(0, f"moves {moved}")
        seen.needs.update({Topic(kind, slots): True for kind in found})
        seen.link(f"From image {first + 1} to image {second + 1}, the camera {', then '.join(clauses)}.")
        return found

    def heading(self, ref: ObjectRef) -> Angle:
        heading = self._frame(ref.slot).heading + (0 if ref.thing is None else self.seen.facing(ref))
        return Angle(round(wrap(heading)), self._front(ref))

    def place(self, ref: ObjectRef) -> Point:
        frame = self._frame(ref.slot)
        x, y = frame.at
        if ref.thing is not None:
            bearing, distance = self.seen.polar(ref)
            x, y = Frame(frame.at, frame.heading + bearing).outward(0, distance)
        self._places[self.seen.label(ref)] = point = tenths(x), tenths(y)
        return point

    def course(self, a: ObjectRef, b: ObjectRef) -> Angle:
        return Angle(round(wrap(azimuth(self.place(a), self.place(b)))), self._line(a, b))

    def distance(self, a: ObjectRef, b: ObjectRef) -> float:
        return tenths(math.dist(self.place(a), self.place(b)))

    def relative(self, angle: int, axis: int) -> int:
        return round(wrap(angle - axis))

    def finish(self) -> None:
        if self._places:
            places = listed([f"{name} is at {point}" for name, point in self._places.items()])
            self.seen.link(f"In (right, ahead) of camera {self.base + 1}, {places}.")

    def _frame(self, slot: int) -> Frame:
        if slot == self.base:
            return Frame(ORIGIN, 0.0)
        parent = self.parent(slot)
        start, step = self._frame(parent), self.motion(parent, slot, True, False)
        return Frame(start.outward(step["sideways"], step["forward"]), start.heading + step["turn"])
