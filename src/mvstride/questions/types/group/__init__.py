"""A question group: the Level I and II questions under a Level III one, and the chain made of their answers.

A problem learns about the scene only by asking here. What it gets back is worked from the answers as they
are written, rounding included, so a chain that reaches the right option is sufficient by construction.
"""

import random
from collections.abc import Sequence
from typing import Any

from mvstride.questions.chains.arithmetic import Angle
from mvstride.questions.chains.settings import ChainSettings
from mvstride.questions.chains.writer import ChainWriter
from mvstride.questions.geometry import Point
from mvstride.questions.scene_layout import SceneLayout, Views
from mvstride.questions.types.base import ObjectRef
from mvstride.questions.types.group.maps import DerivedMap, StatedMap
from mvstride.questions.types.group.observations import Observations
from mvstride.questions.types.group.observations import SubQuestion as SubQuestion
from mvstride.questions.types.group.scale_free import ScaleFreeMap


class Group(Observations):
    """Each method asks its sub-questions, writes its working into the chain, and returns what it wrote.

    Places are metres (right, ahead) and angles are degrees to the right, in the frame of one camera.
    """

    def __init__(
        self,
        layout: SceneLayout,
        views: Views,
        rng: random.Random,
        writer: ChainWriter | None = None,
        shown: Sequence[int] = range(4),
    ) -> None:
        super().__init__(layout, views, writer or ChainWriter(ChainSettings(), rng))
        self.rng = rng
        self.shown = shown
        """The problem's classes that become options, in their order."""
        self.bare = False
        """Whether `mention` leaves out "in image 2" where it can."""
        self._map: DerivedMap | StatedMap | ScaleFreeMap
        if not layout.known >= {"scale", "up"}:
            self._map = ScaleFreeMap(self)
        else:
            self._map = DerivedMap(self) if self.writer.derives else StatedMap(self)

    def mention(self, ref: ObjectRef) -> str:
        """What the question and its options call `ref`."""
        return self.name(ref, bare=self.bare)

    def work_from(self, slot: int) -> None:
        """Use the frame of this image's camera, and not the first's. Call it before anything is placed."""
        self._map.base = slot

    def motion(self, first: int, second: int, *, shift: bool = True, tilt: bool = False) -> dict[str, Any]:
        """The camera's `turn` between two images, its `forward` and `sideways` shift, and `tilt_change`."""
        return self._map.motion(first, second, shift, tilt)

    def place(self, ref: ObjectRef) -> Point:
        return self._map.place(ref)

    def heading(self, ref: ObjectRef) -> Angle:
        """Where a camera looks, or where an object's front points."""
        return self._map.heading(ref)

    def course(self, a: ObjectRef, b: ObjectRef) -> Angle:
        """The direction from `a` to `b`."""
        return self._map.course(a, b)

    def distance(self, a: ObjectRef, b: ObjectRef) -> float:
        """Along the floor, between centres."""
        return self._map.distance(a, b)

    def relative(self, angle: int, axis: int) -> int:
        """How far `angle` lies to the right of `axis`, within 180° either way."""
        return self._map.relative(angle, axis)

    def chain(self, conclusion: str) -> str:
        """The chain up to its conclusion, without the check of the options."""
        self._map.finish()
        return self.writer.text(conclusion)
