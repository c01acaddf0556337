"""A Level III question before it has words, and the decorator that makes a type of them."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, get_args

from mvstride.questions.filters import Style
from mvstride.questions.scene_layout import Knowledge, SceneLayout, Views
from mvstride.questions.types.base import EVERYTHING, Draw, ObjectRef, QuestionType, Wordings, question_type
from mvstride.questions.types.group import Group

STYLES = get_args(Style)


class Posed(NamedTuple):
    """A Level III question in words. `options` follow the order of the problem's `classes`."""

    fields: dict[str, str]
    options: Sequence[str]
    conclusion: str
    """The last step, which ends with the right option's text and a full stop."""
    notes: Sequence[str] = ()
    """What the check of the options says beside each one, such as its angle."""
    worked: str = ""
    """For an `Estimate`, the number that the chain comes to. Its one option is the true number."""
    check: bool = True
    """False leaves the check of the options out of this one chain."""


@dataclass(slots=True)
class Problem:
    """A Level III question before it has words. The two to four `classes` are what its options will mean."""

    views: Views
    roles: tuple[ObjectRef, ...]
    """The objects and cameras that the question names."""
    classes: tuple[float, ...]
    answer: int
    """The index of the right one among `classes`."""
    variant: str = ""
    allowance: ClassVar[int] = 1
    """How many answers a word may lead by before the balancer pushes back. With none, a word's second answer
    is predictably unlike its first. Types in which the names alone tell much are better off with none.
    """

    @property
    def key(self) -> Hashable:
        """Two problems of a type with the same key are one question, however they are worded."""
        return self.views, self.named(self.roles)

    @staticmethod
    def named(roles: Sequence[ObjectRef]) -> Hashable:
        """What `roles` are, whichever image an object is named in."""
        return tuple([ref if ref.thing is None else ref.thing for ref in roles])

    @property
    def family(self) -> Hashable:
        """Problems are balanced within a family and an option set. A style only renames the options."""
        return "" if self.variant in STYLES else self.variant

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

    def factors(self, layout: SceneLayout) -> Sequence[tuple[Hashable, float, int]]:
        """Where the options are amounts: those of which the answer is the product, each after the words by
        which one could guess it, and with its power. The ratio of two sizes has the powers 1 and -1.
        """
        return ()

    def hint(self, layout: SceneLayout, slot: int) -> int:
        """What one image gives away, beyond where the roles are."""
        return 0

    def pose(self, group: Group) -> Posed:
        """Ask `group` the sub-questions, and solve the problem from their answers alone.

        Raises `Unsuitable` if their rounding would lead to another answer.
        """
        raise NotImplementedError


@dataclass(slots=True, kw_only=True)
class Estimate(Problem):
    """A question with no options, whose one class is its answer: a number."""

    answer: int = 0
    quantity: ClassVar[str]
    """Its key in `quantities.TOLERANCES`."""
    guessable: ClassVar[float] = 1 / 3
    """The share of the questions with the same `words` that any one reply may get right."""

    @property
    def key(self) -> Hashable:
        """Other views of the same things would only repeat the answer."""
        return frozenset(thing for _, thing in self.roles)

    def words(self, layout: SceneLayout) -> Sequence[Hashable]:
        return sorted(layout.things[thing or 0].category for _, thing in self.roles)


def multiple_choice(
    wordings: Wordings,
    *,
    many: bool = False,
    pool: Callable[[SceneLayout], Sequence[Views]] | None = None,
    needs: Iterable[Knowledge] = EVERYTHING,
) -> Callable[[Callable[[Draw], Problem]], QuestionType]:
    """Make a Level III question type of `function(draw) -> Problem`.

    Args:
        wordings: The ways to ask it, with a `{name}` for each field that the problem's `pose` returns. A
            mapping has a list for each `variant`.
        many: Show three to six views, and not two.
        pool: Gives the view sets to draw from, such as `layout.walks`, in place of the usual ones.
        needs: What a scene must know for the answers to be right: its "scale", which way is "up", and
            "labels" for every kind of object. By default all three, which rules out most real captures.
    """
    return question_type(3, 3 if many else 2, wordings, pool=pool, needs=needs)
