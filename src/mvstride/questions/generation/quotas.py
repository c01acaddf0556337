"""How many questions of each type a scene may still add."""

import math
from collections import Counter
from collections.abc import Sequence

from mvstride.questions.settings import GeneratorSettings
from mvstride.questions.types.base import QuestionType
from mvstride.questions.types.registry import QuestionTypes

# Drawn for each type in each scene, by level, where the settings give no count.
DEFAULT_PER_TYPE = {1: 3, 2: 3, 3: 8}


def keys(kind: QuestionType) -> tuple[str, str]:
    return kind.name, f"level{kind.level}"


def selected(types: QuestionTypes, settings: GeneratorSettings, split: str) -> list[QuestionType]:
    """The types that a split's file holds."""
    return [
        kind
        for kind in types.values()
        if (kind.level == 3 or split in ("stage1", "test"))
        and (settings.types is None or set(keys(kind)) & set(settings.types))
    ]


class Quotas:
    """A total is spread evenly over the scenes, and what one scene cannot supply passes to the next."""

    def __init__(self, types: QuestionTypes, settings: GeneratorSettings, splits: Sequence[str]) -> None:
        self.types, self.settings = types, settings
        self.written: Counter[str] = Counter()
        self._keys = {
            split: {key for kind in selected(types, settings, split) for key in keys(kind)}
            for split in set(splits)
        }
        self._scenes = Counter(key for split in splits for key in self._keys[split])
        self._begun: Counter[str] = Counter()
        self._drawn: Counter[str] = Counter()

    def expected(self, kind: QuestionType) -> int:
        """About how many a scene will be asked for. Workers need this before any count is known."""
        settings, (name, level) = self.settings, keys(kind)
        siblings = sum(other.level == kind.level for other in selected(self.types, settings, "stage1"))
        counts = []
        for key, sharers in ((name, 1), (level, siblings)):
            if key in settings.per_scene:
                counts.append(settings.per_scene[key] / sharers)
            elif key in settings.total:
                counts.append(settings.total[key] / max(self._scenes[key], 1) / sharers)
        return math.ceil(counts[0]) if counts else DEFAULT_PER_TYPE[kind.level]

    def begin_scene(self, split: str) -> None:
        self._begun.update(self._keys[split])
        self._drawn.clear()

    def has_room(self, kind: QuestionType) -> bool:
        """Whether the totals allow one more record by now."""
        total = self.settings.total
        return all(
            self.written[key] * self._scenes[key] < total[key] * self._begun[key]
            for key in keys(kind)
            if key in total
        )

    def may_draw(self, kind: QuestionType) -> bool:
        per_scene, total = self.settings.per_scene, self.settings.total
        if not any(key in per_scene or key in total for key in keys(kind)):
            return self._drawn[kind.name] < DEFAULT_PER_TYPE[kind.level]
        return self.has_room(kind) and all(
            self._drawn[key] < per_scene.get(key, math.inf) for key in keys(kind)
        )

    def count(self, kind: QuestionType, *, drawn: bool) -> None:
        self.written.update(keys(kind))
        if drawn:
            self._drawn.update(keys(kind))
