"""What a question type is, and the decorators that register one."""

import random
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, get_args

from mvstride.questions.scene_layout import SceneLayout, Views
from mvstride.questions.settings import Style

if TYPE_CHECKING:
    from mvstride.questions.chains.group import Group

T = TypeVar("T")
Wordings = Sequence[str] | Mapping[str, Sequence[str]]


class Unsuitable(Exception):
    """These views or objects make no sound question; draw again."""


def require(condition: object) -> None:
    if not condition:
        raise Unsuitable


class ObjectRef(NamedTuple):
    """A thing as the `slot`-th image of a question shows it, or with no thing, that image's camera."""

    slot: int
    thing: int | None = None


@dataclass(slots=True)
class Draw:
    """One attempt at a question on some views. A choice with nothing to choose from is `Unsuitable`."""

    layout: SceneLayout
    views: Views
    rng: random.Random
    styles: Sequence[str] = ()

    def choice(self, items: Sequence[T]) -> T:
        if not items:
            raise Unsuitable
        return items[int(self.rng.random() * len(items))]

    def shuffled(self, *items: T) -> list[T]:
        result = list(items)
        self.rng.shuffle(result)
        return result

    def slots(self, count: int) -> list[int]:
        return self.shuffled(*range(len(self.views)))[:count]

    def style(self, *styles: str) -> str:
        """One of the type's styles that the settings allow, or else its first."""
        return self.choice([style for style in styles if style in self.styles] or styles[:1])

    def object(
        self,
        slot: int | None = None,
        *,
        unseen_in: int | None = None,
        front: bool = False,
        size: bool = False,
    ) -> ObjectRef:
        """An object that an image can name, absent from `unseen_in`, with a clear `front` or `size`."""
        slot = self.choice(range(len(self.views))) if slot is None else slot
        sight, things = self.layout.sights[self.views[slot]], self.layout.things
        hidden = () if unseen_in is None else self.layout.sights[self.views[unseen_in]].seen
        found = [
            thing
            for thing in sight.names
            if thing not in hidden
            and (not front or things[thing].front is not None)
            and (not size or thing in sight.measurable)
        ]
        return ObjectRef(slot, self.choice(found))


class Fact(NamedTuple):
    """A Level I or II question's content. `value` is rounded as the answer states it."""

    answer: str
    value: Any
    bucket: Hashable
    """Questions are drawn so as to spread evenly over buckets."""
    fields: dict[str, str] = {}  # noqa: RUF012
    variant: str = ""


class Posed(NamedTuple):
    """A Level III question in words. `options` follow the order of the problem's `classes`."""

    fields: dict[str, str]
    options: Sequence[str]
    conclusion: str


@dataclass(slots=True)
class Problem:
    """A Level III question before it has words. The four `classes` are what its options will mean."""

    views: Views
    roles: tuple[ObjectRef, ...]
    classes: tuple[float, ...]
    answer: int
    variant: str = ""

    @property
    def key(self) -> Hashable:
        """Two problems of a type with the same key are one question, however they are worded."""
        return self.views, self.roles

    @property
    def family(self) -> Hashable:
        """Problems are balanced within a family and an option set. A style only renames the options."""
        return "" if self.variant in get_args(Style) else self.variant

    @property
    def casts(self) -> list[tuple[ObjectRef, ...]]:
        """Up to three roles that the options are about: one cast for all of them, or one each."""
        return [self.roles[:3]]

    @property
    def meanings(self) -> tuple[float, ...]:
        """The angle or number that each option asserts of its cast."""
        return self.classes

    def words(self, layout: SceneLayout) -> Sequence[Hashable]:
        """What the question's text gives away, beyond the options and each role's name."""
        return ()

    def hint(self, layout: SceneLayout, slot: int) -> int:
        """What one image gives away, beyond where the roles are."""
        return 0

    def pose(self, group: "Group") -> Posed:
        """Ask `group` the sub-questions, and solve the problem from their answers alone.

        Raises `Unsuitable` if their rounding would lead to another answer.
        """
        raise NotImplementedError


@dataclass(frozen=True, slots=True)
class QuestionType:
    name: str
    level: int
    images: int
    """1, 2, or 3 for three to six."""
    wordings: Mapping[str, Sequence[str]]
    function: Callable[..., Any]
    subjects: Callable[[Draw], tuple[Any, ...]] = field(default=lambda draw: ())

    def draw(self, layout: SceneLayout, rng: random.Random, styles: Sequence[str]) -> Draw:
        draw = Draw(layout, (), rng, styles)
        if self.images == 1:
            draw.views = (draw.choice(layout.views),)
        else:
            draw.views = draw.choice(layout.pairs if self.images == 2 else layout.sets)
        return draw

    def word(self, variant: str, fields: dict[str, str], rng: random.Random, limit: int | None) -> str:
        return rng.choice(self.wordings[variant][:limit]).format_map(fields)


TYPES: dict[str, QuestionType] = {}


def _register(level: int, images: int, wordings: Wordings, **details: Any) -> Callable[[Any], QuestionType]:
    def decorate(function: Callable[..., Any]) -> QuestionType:
        variants = wordings if isinstance(wordings, Mapping) else {"": wordings}
        kind = QuestionType(function.__name__, level, images, variants, function, **details)
        if TYPES.setdefault(kind.name, kind) is not kind:
            raise ValueError(f"there already is a question type {kind.name}; give the function another name")
        return kind

    return decorate


def short_answer(
    level: int, wordings: Wordings, subjects: Callable[[Draw], tuple[Any, ...]] = lambda draw: ()
) -> Callable[[Callable[..., Fact]], QuestionType]:
    """Register `function(layout, *views, *subjects) -> Fact`. Level I has one view and Level II two."""
    return _register(level, level, wordings, subjects=subjects)


def multiple_choice(
    wordings: Wordings, *, many: bool = False
) -> Callable[[Callable[[Draw], Problem]], QuestionType]:
    """Register `function(draw) -> Problem`, on two views or on `many`."""
    return _register(3, 3 if many else 2, wordings)
