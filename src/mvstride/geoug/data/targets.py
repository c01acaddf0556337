"""Generation records: an image and an instruction in, a depth map or another view out."""

from collections.abc import Iterator, Sequence
from itertools import permutations
from random import Random
from typing import TypeVar

import numpy as np
from pydantic import BaseModel, NonNegativeInt

from mvstride.errors import UserError
from mvstride.geoug import wordings
from mvstride.geoug.data.rows import Origin, Row
from mvstride.geoug.data.settings import DataSettings
from mvstride.questions.scene_layout import SceneLayout
from mvstride.scenes import Scene, View
from mvstride.scenes.camera import Camera
from mvstride.scenes.scene import FIRST_PERSON, Name
from mvstride.settings import validate

T = TypeVar("T")
TASKS = ("depth", "view", "ego")


class _Person(BaseModel):
    object: Name
    view: NonNegativeInt
    description: Name


class _People(BaseModel):
    first_person: list[_Person] = []


def _same_lens(first: View, second: View) -> bool:
    """A pair of views needs one lens, since an instruction says nothing of zoom or of the aspect ratio."""
    return (first.width, first.height) == (second.width, second.height) and (
        first.K == second.K or np.allclose(first.K, second.K, rtol=0.02)
    )


def _shows_head(view: View, own: View) -> bool:
    """Whether the frame holds the place of the person's eyes, and a hand's breadth around it."""
    around = own.pose[:3, 3] + 0.08 * np.vstack([np.eye(3), -np.eye(3)])
    return bool(Camera.of(view).project(around)[0].all())


class Targets:
    """One scene's generation records. Each task draws on its own, so its settings change no other file."""

    def __init__(self, scene: Scene, layout: SceneLayout, origin: Origin, settings: DataSettings) -> None:
        assert scene.covisibility is not None
        self.scene, self.layout, self.origin, self.settings = scene, layout, origin, settings
        self.overlap = scene.covisibility

    def rows(self, task: str) -> list[Row]:
        self.rng = Random(f"{self.settings.seed}/{self.origin.name}/{task}")
        return list({"depth": self._depth, "view": self._view, "ego": self._ego}[task]())

    def _some(self, found: Sequence[T], count: int) -> list[T]:
        return [found[i] for i in sorted(self.rng.sample(range(len(found)), min(count, len(found))))]

    def _wording(self, choices: Sequence[str]) -> str:
        return self.rng.choice(choices[: 1 if self.settings.short else self.settings.wordings])

    def _pair(self, task: str, source: int, target: int, text: str) -> Row:
        views = self.scene.views
        row = self.origin.row(f"{task}-{source}-{target}", task, (source, target), views[source].image, text)
        row["meta"]["overlap"] = self.overlap[target][source]
        return row | {"target_image": self.origin.path(views[target].image)}

    def _depth(self) -> Iterator[Row]:
        mapped = [(index, view, view.depth) for index, view in enumerate(self.scene.views) if view.depth]
        for index, view, depth in self._some(mapped, self.settings.depth.per_scene):
            if not (self.scene.folder / depth).is_file():
                raise UserError(f"{self.scene.folder}: the depth map {depth} does not exist")
            text = self._wording(wordings.DEPTH_INSTRUCTIONS)
            row = self.origin.row(f"depth-{index}", "depth", (index,), view.image, text)
            row["meta"]["K"] = view.K
            yield row | {"target_depth": self.origin.path(depth)}

    def _view(self) -> Iterator[Row]:
        views, wanted, overlap = self.scene.views, self.settings.view, self.overlap
        poses, moves = [view.pose for view in views], []
        # An instruction tells a pan from a tilt, which takes the true vertical.
        for a, b in permutations(range(len(views) if self.scene.up_known else 0), 2):
            if min(overlap[a][b], overlap[b][a]) >= wanted.min_overlap and _same_lens(views[a], views[b]):
                motion = wordings.Motion.between(poses[a], poses[b])
                motion = motion.rounded(wanted.metres_step, wanted.degrees_step)
                if 0 < sum(map(bool, motion)) <= wanted.max_parts:
                    moves.append((a, b, motion))
        for a, b, motion in self._some(moves, wanted.per_scene):
            if self.settings.short:
                text = wordings.describe_motion(motion, "short")
            else:
                words = wordings.describe_motion(motion, self.rng.choice(wanted.styles))
                text = self._wording(wordings.VIEW_INSTRUCTIONS).format(motion=words)
            row = self._pair("view", a, b, text)
            row["meta"]["motion"] = motion._asdict()
            yield row

    def _ego(self) -> Iterator[Row]:
        scene, wanted, found = self.scene, self.settings.ego, []
        for person in validate(_People, scene.meta, f"{scene.folder}: meta").first_person:
            if person.object not in scene.by_id or person.view >= len(scene.views):
                raise UserError(
                    f"{scene.folder}: meta.{FIRST_PERSON} names an object or a view that it lacks"
                )
            thing = list(scene.by_id).index(person.object)
            found += [
                (index, person)
                for index, sight in enumerate(self.layout.sights[: len(scene.views)])  # without the retakes
                if index != person.view
                and thing in sight.clear
                and _shows_head(scene.views[index], scene.views[person.view])
                and self.overlap[person.view][index] >= wanted.min_overlap
            ]
        for index, person in self._some(found, wanted.per_scene):
            text = self._wording(wordings.EGO_INSTRUCTIONS).format(person=person.description)
            is_alone = len(scene.meta[FIRST_PERSON]) == 1
            text = wordings.SHORT_EGO_INSTRUCTION if self.settings.short and is_alone else text
            yield self._pair("ego", index, person.view, text)
