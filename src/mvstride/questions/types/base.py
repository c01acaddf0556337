"""What a question type is, and the decorator that makes one of Level I or II."""

import random
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar, get_args

from mvstride.errors import UserError
from mvstride.questions.geometry import Thing
from mvstride.questions.grading import RULES
from mvstride.questions.references import has_plain_front
from mvstride.questions.scene_layout import Knowledge, SceneLayout, Views
from mvstride.settings import suggestion

T = TypeVar("T")
Wordings = Sequence[str] | Mapping[str, Sequence[str]]
EVERYTHING: frozenset[Knowledge] = frozenset(get_args(Knowledge))
# A wording with these words is not used of a person.
_IMPERSONAL = re.compile(r"\b(?:its?\b|front of|Someone|(?:are|starts) at)")


class Unsuitable(Exception):
    """These views or objects make no sound question; draw again."""


def require(condition: object) -> None:
    """Give up this draw unless `condition` holds."""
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
        """`count` different positions among the question's images, from 0, in random order."""
        slots = [*range(len(self.views))]
        self.rng.shuffle(slots)
        return slots[:count]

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
        small: bool = False,
    ) -> ObjectRef:
        """An object that an image can name, absent from `unseen_in`, with a clear `front` or `size`.

        With `small`, it need only be one of the view's `locatable` objects.
        """
        slot = self.choice(range(len(self.views))) if slot is None else slot
        other = None if unseen_in is None else self.views[unseen_in]
        found = eligible(self.layout, self.views[slot], other, front, size, small)
        return ObjectRef(slot, self.choice(found))

    def thing(self, ref: ObjectRef) -> Thing:
        return self.layout.things[ref.thing or 0]

    def unlike(self, *refs: ObjectRef) -> bool:
        """Whether no two are of one kind: "the chair in image 1" reads like "the chair in image 2"."""
        kinds = [self.layout.things[thing].category for _, thing in refs if thing is not None]
        return len(set(kinds)) == len(kinds)

    def one_of_each(self, groups: Iterable[Sequence[ObjectRef]], *named: ObjectRef) -> list[ObjectRef]:
        """An object from each group, all `unlike` one another and the `named` ones."""
        chosen: list[ObjectRef] = []
        for group in groups:
            chosen.append(self.choice([ref for ref in group if self.unlike(*named, *chosen, ref)]))
        return chosen


@lru_cache(maxsize=2048)
def eligible(
    layout: SceneLayout, view: int, unseen_in: int | None, front: bool, size: bool, small: bool = False
) -> list[int]:
    """What `Draw.object` chooses from."""
    sight, things = layout.sights[view], layout.things
    hidden = () if unseen_in is None else layout.sights[unseen_in].seen
    return [
        thing
        for thing in (sight.locatable if small else sight.subjects)
        if thing not in hidden
        and (not front or has_plain_front(things[thing]))
        and (not size or (thing in sight.measurable and things[thing].category != "person"))
    ]


class Fact(NamedTuple):
    """A Level I or II question's content. `value` is rounded as the answer states it."""

    answer: str
    value: Any
    bucket: Hashable
    """Questions are drawn so as to spread evenly over buckets."""
    fields: dict[str, str] = {}  # noqa: RUF012
    variant: str = ""
    alone: bool = True
    """False for what a chain may work from, but no one would ask. It makes no record of its own."""


@dataclass(frozen=True, slots=True)
class QuestionType:
    name: str
    level: int
    images: int
    """1, 2, or 3 for three to six."""
    wordings: Mapping[str, Sequence[str]]
    function: Callable[..., Any]
    subjects: Callable[[Draw], tuple[Any, ...]] = field(default=lambda draw: ())
    graded_as: str = ""
    has_options: bool = False
    """Multiple choice, whose `function` makes a `Problem`: all of Level III, and some of Level I."""
    pool: Callable[[SceneLayout], Sequence[Views]] | None = None
    """The view sets to draw from, where they are not the layout's usual ones for so many images."""
    needs: frozenset[Knowledge] = EVERYTHING
    """A scene that lacks any of these gets no such question, and no chain that rests on one."""
    sole_wording: str = ""
    """Takes the place of the first wording where the settings allow only one."""

    def view_sets(self, layout: SceneLayout) -> Sequence[Views]:
        if not self.needs <= layout.known:
            return ()
        if self.pool:
            return self.pool(layout)
        if self.images == 1:
            return [(view,) for view in layout.views]
        return layout.pairs if self.images == 2 else layout.sets

    def word(self, variant: str, fields: dict[str, str], rng: random.Random, limit: int | None) -> str:
        """One of the variant's first `limit` wordings, filled in."""
        try:
            sole = self.sole_wording if limit == 1 else ""
            wordings = [sole] if sole else self.wordings[variant][:limit]
            if any("person" in name for name in fields.values()):
                wordings = [wording for wording in wordings if not _IMPERSONAL.search(wording)] or wordings
            return rng.choice(wordings).format_map(fields)
        except KeyError as error:
            raise UserError(f"question type {self.name} has no variant or field named {error}") from None


def question_type(
    level: int, images: int, wordings: Wordings, **details: Any
) -> Callable[[Any], QuestionType]:
    """The decorator behind `short_answer` and `multiple_choice`. The type takes the function's name."""
    variants = wordings if isinstance(wordings, Mapping) else {"": wordings}
    if not variants or not all(texts and not isinstance(texts, str) for texts in variants.values()):
        raise ValueError("wordings must be a list of questions, or a mapping from variants to such lists")
    needs = details.get("needs", EVERYTHING)
    details["needs"] = frozenset([needs] if isinstance(needs, str) else needs)
    if unknown := details["needs"] - EVERYTHING:
        raise ValueError(f"needs: '{min(unknown)}' is not one of {', '.join(sorted(EVERYTHING))}")
    details.setdefault("has_options", level == 3)
    return lambda function: QuestionType(function.__name__, level, images, variants, function, **details)


def short_answer(
    level: int,
    wordings: Wordings,
    subjects: Callable[[Draw], tuple[Any, ...]] = lambda draw: (),
    *,
    graded_as: str = "",
    needs: Iterable[Knowledge] = EVERYTHING,
    sole_wording: str = "",
) -> Callable[[Callable[..., Fact]], QuestionType]:
    """Make a Level I or II question type of `function(layout, *views, *subjects) -> Fact`.

    Args:
        level: 1 for a question about one view, 2 for one about two.
        wordings: The ways to ask it, with a `{name}` for each of the fact's `fields`. A mapping has a list
            for each `variant`.
        subjects: Draws what the question is about, such as an object's number.
        graded_as: The built-in type whose rule grades a reply. Without one, a reply is compared with the
            answer like that of any open question, so the answer should be a word or a number.
        needs: What a scene must know for the answers to be right: its "scale", which way is "up", and
            "labels" for every kind of object. By default all three, which rules out most real captures.
        sole_wording: How to ask it under the setting `wordings: 1`, if not by the first of `wordings`.
    """
    if level not in (1, 2):
        raise ValueError(f"a short answer has level 1 or 2, not {level!r}; Level III is `multiple_choice`")
    if graded_as and graded_as not in RULES:
        raise ValueError(f"graded_as: there is no rule '{graded_as}'; {suggestion(graded_as, RULES)}")
    return question_type(
        level, level, wordings, subjects=subjects, graded_as=graded_as, needs=needs, sole_wording=sole_wording
    )
