"""One room under several names, which would otherwise reach both a training split and the test split."""

from collections import Counter
from dataclasses import dataclass

from mvstride.questions.scene_layout import SceneLayout
from mvstride.scene_ids import room_of

_FEWEST_SHARED = 3  # objects, to take two scenes for one room


@dataclass(frozen=True, slots=True)
class SceneKeys:
    """Hashes of a scene's geometry. They hash only numbers, so every process gives the same."""

    name: str
    whole: int
    objects: frozenset[int]

    @classmethod
    def of(cls, layout: SceneLayout) -> "SceneKeys":
        places = [thing.at for thing in layout.things]
        whole = hash((*(camera.frame for camera in layout.cameras), *places))
        return cls(layout.name, whole, frozenset(map(hash, places)))


class DuplicateScenes:
    """Sees a dataset's scenes in turn."""

    def __init__(self) -> None:
        self._wholes: dict[int, str] = {}
        self._rooms: dict[str, str] = {}
        self._objects: dict[int, str] = {}
        self._is_test: dict[str, bool] = {}

    def problem(self, scene: SceneKeys, split: str) -> str | None:
        """Why the scene must be left out. Other views of a known room may stay on that room's side."""
        if original := self._wholes.get(scene.whole):
            return f"is a copy of {original}"
        shared = Counter(self._objects[key] for key in scene.objects if key in self._objects)
        same = [name for name, n in shared.items() if n >= max(_FEWEST_SHARED, len(scene.objects) / 2)]
        self._is_test[scene.name] = split == "test"
        for other in (*same, self._rooms.get(room_of(scene.name), scene.name)):
            if self._is_test[other] != self._is_test[scene.name]:
                return f"shows the room of {other}, and only one of the two is a test scene"
        self._wholes[scene.whole] = scene.name
        self._rooms.setdefault(room_of(scene.name), scene.name)
        for key in scene.objects:
            self._objects.setdefault(key, scene.name)
        return None
