"""What a group learns by asking Level I and II questions, noted for its chain as it goes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

from mvstride.questions.chains.cues import wall_behind
from mvstride.questions.chains.truth import WALL, WALL_AHEAD, Topic
from mvstride.questions.chains.writer import ChainWriter
from mvstride.questions.geometry import wrap
from mvstride.questions.phrases import SIZE_PHRASES, degrees, faces, heading, side
from mvstride.questions.references import plural, rivals
from mvstride.questions.regions import CORNER
from mvstride.questions.scene_layout import SceneLayout, Views
from mvstride.questions.types import level1, level2
from mvstride.questions.types.base import Fact, ObjectRef, QuestionType, require


class SubQuestion(NamedTuple):
    """A Level I or II question's identity within a scene."""

    task: str
    views: Views
    subjects: tuple[Any, ...]


@lru_cache(maxsize=2048)
def _answered(
    name: str, function: Callable[..., Fact], layout: SceneLayout, views: Views, subjects: tuple[Any, ...]
) -> tuple[SubQuestion, Fact]:
    """A scene's groups ask much the same."""
    return SubQuestion(name, views, subjects), function(layout, *views, *subjects)


@lru_cache(maxsize=1024)
def _rivals_in_scene(layout: SceneLayout, thing: int) -> set[int]:
    category = layout.things[thing].category
    return {i for i, other in enumerate(layout.things) if rivals(category, other.category)} - {thing}


class Observations:
    def __init__(self, layout: SceneLayout, views: Views, writer: ChainWriter) -> None:
        self.layout, self.views, self.writer = layout, views, writer
        self.facts: dict[SubQuestion, Fact] = {}
        self.needs: dict[Topic, bool] = {}
        """The quantities that the chain states. False marks one that only ties the images together."""
        self.unreliable: set[int] = set()
        """Objects that may have moved, and so are no landmarks."""
        self._essential = True
        self._labels: dict[ObjectRef, str] = {}
        self._polars: dict[tuple[ObjectRef, bool], tuple[int, float]] = {}

    def ask(self, kind: QuestionType, slots: tuple[int, ...], *subjects: Any) -> Any:
        require(kind.needs <= self.layout.known)
        views = tuple(map(self.views.__getitem__, slots))
        ask, fact = _answered(kind.name, kind.function, self.layout, views, subjects)
        self.facts[ask] = fact
        return fact.value

    def name(self, ref: ObjectRef, *, bare: bool = False) -> str:
        """ "the sofa in image 2", or if `bare` and no image shows anything like it, "the sofa"."""
        if ref.thing is None:
            return f"camera {ref.slot + 1}"
        name = self.local_name(ref)
        return name if bare and self._is_alone(ref.thing, name) else f"{name} in image {ref.slot + 1}"

    def label(self, ref: ObjectRef) -> str:
        """What the chain's steps call `ref`."""
        if ref not in self._labels:
            self._labels[ref] = self.name(ref, bare=self.writer.derives)
        return self._labels[ref]

    @contextmanager
    def as_evidence(self) -> Iterator[None]:
        """What is observed within only ties the images together, as other landmarks could."""
        before, self._essential = self._essential, False
        try:
            yield
        finally:
            self._essential = before

    # Each view.

    def see(self, slot: int, clause: str) -> None:
        self.writer.see(slot, clause)

    def bearing(self, ref: ObjectRef) -> int:
        if self._is_region(ref):
            bearing, _ = self.ask(level1.region_position, (ref.slot,), ref.thing)
        else:
            self.ask(level1.object_box, (ref.slot,), ref.thing)
            bearing = self.ask(level1.object_bearing, (ref.slot,), ref.thing)
        self._note(ref, "bearing", f"is {side(bearing)}")
        return bearing

    def polar(self, ref: ObjectRef) -> tuple[int, float]:
        """A thing's bearing and ground distance from the camera that names it."""
        if known := self._polars.get((ref, self._essential)):
            return known
        bearing = self.bearing(ref)
        if self._is_region(ref):
            _, distance = self.ask(level1.region_position, (ref.slot,), ref.thing)
        else:
            distance = self.ask(level1.ground_distance, (ref.slot,), ref.thing)
        self._note(ref, "distance", f"is {distance} m away")
        return self._polars.setdefault((ref, self._essential), (bearing, distance))

    def facing(self, ref: ObjectRef) -> int:
        facing = self.ask(level1.object_facing, (ref.slot,), ref.thing)
        self._note(ref, "facing", faces(facing))
        return facing

    def wall_facing(self, ref: ObjectRef) -> int:
        """Which way the wall behind a thing, or the wall ahead of a camera, faces into the room."""
        view = self.views[ref.slot]
        wall = wall_behind(self.layout, view, ref.thing)
        assert wall is not None
        facing = heading(wrap(wall.front - self.layout.cameras[view].frame.heading))
        name = WALL_AHEAD if ref.thing is None else f"{WALL} {self.local_name(ref)}"
        self.writer.see(ref.slot, f"the {name}", faces(facing))
        self._need(Topic("wall", (ref.slot,), ref.thing))
        return facing

    def sizes(self, ref: ObjectRef, anchor: int, measure: str) -> tuple[float, float]:
        """A thing's size, and that of an anchor in the same image."""
        values = self.ask(level1.size_ratio, (ref.slot,), ref.thing, anchor, measure)
        for each, value in zip((ref, ObjectRef(ref.slot, anchor)), values, strict=True):
            self.ask(level1.object_box, (each.slot,), each.thing)
            self._note(each, measure, SIZE_PHRASES[measure].format(value))
        return values

    def dimensions(self, ref: ObjectRef) -> dict[str, float]:
        """A thing's length, width and height."""
        self.ask(level1.object_box, (ref.slot,), ref.thing)
        values = self.ask(level1.object_dimensions, (ref.slot,), ref.thing)
        flat = self.layout.things[ref.thing or 0].flat
        for measure, phrase in level1.dimension_phrases(values, flat=flat).items():
            self._note(ref, measure, f"is {phrase}")
        return values

    def axis(self, ref: ObjectRef) -> int:
        """The way that a thing's long side runs."""
        axis = self.ask(level1.object_axis, (ref.slot,), ref.thing)
        self._note(ref, "axis", f"runs lengthwise {degrees(axis)}")
        return axis

    def instances(self, slot: int, category: str) -> list[int]:
        found = self.ask(level1.category_boxes, (slot,), category)
        clause = f"there is 1 {category}" if len(found) == 1 else f"there are {len(found)} {plural(category)}"
        self.see(slot, clause)
        self._need(Topic("count", (slot,), category))
        return found

    def tilt(self, slot: int) -> int:
        tilt = self.ask(level1.camera_tilt, (slot,))
        self.see(slot, f"the camera is tilted {degrees(tilt, 'down', 'up')}")
        self._need(Topic("tilt", (slot,)))
        return tilt

    # Across views.

    def link(self, sentence: str) -> None:
        self.writer.add(sentence)

    def match(self, first: int, second: int, thing: int) -> bool:
        return self.ask(level2.object_match, (first, second), thing) is not None

    def identify(self, first: int, second: int, thing: int) -> None:
        require(self.match(first, second, thing))
        if not self.writer.derives:
            self.link(f"{self.name(ObjectRef(first, thing))} is {self.name(ObjectRef(second, thing))}.")
            return
        i, j = sorted((first, second))
        a, b = self.label(ObjectRef(i, thing)), self.label(ObjectRef(j, thing))
        self.writer.say("shared" if a == b else "same", a=a, b=b, i=i + 1, j=j + 1)

    def _is_region(self, ref: ObjectRef) -> bool:
        return ref.thing in self.layout.sights[self.views[ref.slot]].regions

    def _is_alone(self, thing: int, name: str) -> bool:
        category = self.layout.things[thing].category
        if name != f"the {category}" or category == CORNER:
            return False
        others = _rivals_in_scene(self.layout, thing)
        return not others or all(others.isdisjoint(self.layout.sights[view].seen) for view in self.views)

    def local_name(self, ref: ObjectRef) -> str:
        """What `ref` is called within its own image."""
        assert ref.thing is not None
        return f"the {self.layout.sights[self.views[ref.slot]].name(ref.thing)}"

    def _need(self, topic: Topic) -> None:
        self.needs[topic] = self._essential or self.needs.get(topic, False)

    def _note(self, ref: ObjectRef, kind: str, predicate: str) -> None:
        self.writer.see(ref.slot, self.local_name(ref), predicate)
        self._need(Topic(kind, (ref.slot,), ref.thing))
