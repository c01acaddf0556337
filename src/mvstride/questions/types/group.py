"""A question group: the Level I and II questions under a Level III one, and the chain made of their answers.

A problem learns about the scene only by asking here. What it gets back is rebuilt from the answers as they
are written, rounding included, so a group that reaches the right option is sufficient by construction.
"""

import math
import random
from typing import Any, NamedTuple

from mvstride.questions.chains.truth import Topic
from mvstride.questions.geometry import Frame, Point
from mvstride.questions.phrases import SIZE_PHRASES, degrees, listed, metres, side, tenths
from mvstride.questions.references import plural
from mvstride.questions.scene_layout import SceneLayout, Views
from mvstride.questions.types import level1, level2
from mvstride.questions.types.base import Fact, ObjectRef, QuestionType, require

HEADINGS = ("Each view:", "Across views:", "Conclusion:")


class SubQuestion(NamedTuple):
    """A Level I or II question's identity within a scene."""

    task: str
    views: Views
    subjects: tuple[Any, ...]


class Group:
    def __init__(self, layout: SceneLayout, views: Views, rng: random.Random) -> None:
        self.layout, self.views, self.rng = layout, views, rng
        self.facts: dict[SubQuestion, Fact] = {}
        self.needs: dict[Topic, None] = {}
        self._seen: list[dict[str, dict[str, None]]] = [{} for _ in views]
        self._links: list[str] = []
        self._frames = {0: Frame((0.0, 0.0), 0.0)}
        self._places: dict[str, Point] = {}

    def ask(self, kind: QuestionType, slots: tuple[int, ...], *subjects: Any) -> Any:
        ask = SubQuestion(kind.name, tuple(self.views[slot] for slot in slots), subjects)
        if ask not in self.facts:
            self.facts[ask] = kind.function(self.layout, *ask.views, *subjects)
        return self.facts[ask].value

    def name(self, ref: ObjectRef) -> str:
        if ref.thing is None:
            return f"camera {ref.slot + 1}"
        return f"{self._local_name(ref)} in image {ref.slot + 1}"

    # Each view.

    def bearing(self, ref: ObjectRef) -> int:
        self.ask(level1.object_box, (ref.slot,), ref.thing)
        bearing = self.ask(level1.object_bearing, (ref.slot,), ref.thing)
        self._note(ref, "bearing", f"is {side(bearing)}")
        return bearing

    def polar(self, ref: ObjectRef) -> tuple[int, float]:
        """A thing's bearing and ground distance from the camera that names it."""
        if ref.thing in self.layout.sights[self.views[ref.slot]].regions:
            bearing, distance = self.ask(level1.region_position, (ref.slot,), ref.thing)
            self._note(ref, "bearing", f"is {side(bearing)}")
        else:
            bearing, distance = self.bearing(ref), self.ask(level1.ground_distance, (ref.slot,), ref.thing)
        self._note(ref, "distance", f"is {distance} m away")
        return bearing, distance

    def sizes(self, ref: ObjectRef, anchor: int, measure: str) -> tuple[float, float]:
        """A thing's size, and that of an anchor in the same image."""
        values = self.ask(level1.size_ratio, (ref.slot,), ref.thing, anchor, measure)
        for each, value in zip((ref, ObjectRef(ref.slot, anchor)), values, strict=True):
            self.ask(level1.object_box, (each.slot,), each.thing)
            self._note(each, measure, SIZE_PHRASES[measure].format(value))
        return values

    def instances(self, slot: int, category: str) -> list[int]:
        found = self.ask(level1.category_boxes, (slot,), category)
        clause = f"there is 1 {category}" if len(found) == 1 else f"there are {len(found)} {plural(category)}"
        self._seen[slot][clause] = {}
        self.needs[Topic("count", (slot,), category)] = None
        return found

    def tilt(self, slot: int) -> None:
        tilt = self.ask(level1.camera_tilt, (slot,))
        self._seen[slot][f"the camera is tilted {degrees(tilt, 'down', 'up')}"] = {}
        self.needs[Topic("tilt", (slot,))] = None

    # Across views.

    def link(self, sentence: str) -> None:
        self._links.append(sentence)

    def match(self, first: int, second: int, thing: int) -> bool:
        return self.ask(level2.object_match, (first, second), thing) is not None

    def identify(self, first: int, second: int, thing: int) -> None:
        require(self.match(first, second, thing))
        same = f"{self.name(ObjectRef(first, thing))} is {self.name(ObjectRef(second, thing))}."
        self.link(same[0].upper() + same[1:])

    def motion(self, first: int, second: int, *, shift: bool = True, tilt: bool = False) -> dict[str, Any]:
        """How the camera went from one image to the other, which a large, distinct object ties together."""
        boxes = self.layout.sights[self.views[first]].boxes
        anchor = max(
            self.layout.shared(self.views[first], self.views[second]),
            key=lambda t: (
                t in self.layout.unique,
                (boxes[t][2] - boxes[t][0]) * (boxes[t][3] - boxes[t][1]),
            ),
        )
        slots = first, second
        for slot in slots:
            (self.polar if shift else self.bearing)(ObjectRef(slot, anchor))
            if tilt:
                self.tilt(slot)
        self.identify(first, second, anchor)
        found = {"turn": self.ask(level2.camera_turn, slots)}
        clauses = [f"turns {degrees(found['turn'])}"]
        if tilt:
            found["tilt_change"] = self.ask(level2.tilt_change, slots)
            clauses.append(f"tilts {degrees(found['tilt_change'], 'down', 'up')}")
        if shift:
            found["forward"] = ahead = self.ask(level2.forward_shift, slots)
            found["sideways"] = right = self.ask(level2.sideways_shift, slots)
            clauses.insert(
                0, f"moves {metres(ahead, 'backward', 'forward')} and {metres(right, 'left', 'right')}"
            )
        self.needs.update({Topic(kind, slots): None for kind in found})
        self.link(f"From image {first + 1} to image {second + 1}, the camera {', then '.join(clauses)}.")
        return found

    # One map, in the ground frame of camera 1.

    def frame(self, slot: int) -> Frame:
        if slot not in self._frames:
            neighbours = self.layout.neighbours[self.views[slot]]
            parent = next(earlier for earlier in range(slot) if self.views[earlier] in neighbours)
            start, step = self.frame(parent), self.motion(parent, slot)
            at = start.outward(step["sideways"], step["forward"])
            self._frames[slot] = Frame(at, start.heading + step["turn"])
        return self._frames[slot]

    def place(self, ref: ObjectRef) -> Point:
        frame = self.frame(ref.slot)
        x, y = frame.at
        if ref.thing is not None:
            bearing, distance = self.polar(ref)
            angle = math.radians(bearing)
            x, y = frame.outward(distance * math.sin(angle), distance * math.cos(angle))
        self._places[self.name(ref)] = point = tenths(x), tenths(y)
        return point

    def heading(self, ref: ObjectRef) -> float:
        """Where a camera looks, or where an object's front points."""
        heading = self.frame(ref.slot).heading
        if ref.thing is not None:
            facing = self.ask(level1.object_facing, (ref.slot,), ref.thing)
            self._note(ref, "facing", f"faces {degrees(facing)}")
            heading += facing
        return heading

    def chain(self, conclusion: str) -> str:
        views = [
            f"In image {slot + 1}, {'; '.join(_clause(*item) for item in seen.items())}."
            for slot, seen in enumerate(self._seen)
            if seen
        ]
        if self._places:
            places = listed([f"{name} is at {point}" for name, point in self._places.items()])
            self.link(f"In (right, ahead) of camera 1, {places}.")
        parts = " ".join(views), " ".join(self._links), conclusion
        return "\n".join(f"{heading} {part}" for heading, part in zip(HEADINGS, parts, strict=True))

    def _local_name(self, ref: ObjectRef) -> str:
        assert ref.thing is not None
        return f"the {self.layout.sights[self.views[ref.slot]].name(ref.thing)}"

    def _note(self, ref: ObjectRef, kind: str, predicate: str) -> None:
        self._seen[ref.slot].setdefault(self._local_name(ref), {})[predicate] = None
        self.needs[Topic(kind, (ref.slot,), ref.thing)] = None


def _clause(subject: str, predicates: dict[str, None]) -> str:
    """ "the sofa is 20° left and 2.5 m away, and faces 90° right"."""
    states = [predicate.removeprefix("is ") for predicate in predicates if predicate.startswith("is ")]
    others = [predicate for predicate in predicates if not predicate.startswith("is ")]
    said = [f"is {listed(states)}", *others] if states else others
    return f"{subject} {', and '.join(said)}".strip()
