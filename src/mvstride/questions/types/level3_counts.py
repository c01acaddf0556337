"""Level III: how many distinct objects the images show between them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from mvstride.questions.chains.statements import ORDINALS
from mvstride.questions.phrases import listed
from mvstride.questions.references import plural
from mvstride.questions.scene_layout import SceneLayout, Views
from mvstride.questions.types.base import Draw, ObjectRef, require
from mvstride.questions.types.group import Group
from mvstride.questions.types.problem import Posed, Problem, multiple_choice

WORDINGS = [
    "How many different {things} do the images show in all?",
    "Counting each object once, how many {things} appear across these views?",
    "The images all show the same place. How many different {things} are there in total?",
    "How many {things} can be seen in these images altogether?",
    "Without counting any twice, how many {things} can be seen in these images?",
]


@dataclass(slots=True, kw_only=True)
class Count(Problem):
    categories: tuple[str, ...]
    per_view: tuple[int, ...]

    @property
    def key(self) -> Hashable:
        return self.views, self.categories

    def words(self, layout: SceneLayout) -> Sequence[Hashable]:
        return len(self.categories), self.categories, *self.categories

    def hint(self, layout: SceneLayout, slot: int) -> int:
        return self.per_view[slot]

    def factors(self, layout: SceneLayout) -> Sequence[tuple[Hashable, float, int]]:
        return [(self.categories, self.classes[self.answer], 1)]

    def pose(self, group: Group) -> Posed:
        total, conclusion = tally(group, range(len(self.views)), self.categories)
        require(total == self.classes[self.answer])
        fields = {"things": listed([plural(category) for category in self.categories])}
        return Posed(fields, [str(option) for option in self.classes], conclusion)


def tally(group: Group, slots: Sequence[int], categories: Sequence[str]) -> tuple[int, str]:
    """How many distinct objects these images show, and the sentence that adds them up."""
    found = {slot: [t for category in categories for t in group.instances(slot, category)] for slot in slots}
    added = [len(found[slots[0]])]
    last_seen = dict.fromkeys(found[slots[0]], slots[0])
    for slot in slots[1:]:
        repeats = [t for t, earlier in last_seen.items() if found[slot] and group.match(earlier, slot, t)]
        added.append(len(found[slot]) - len(repeats))
        if not group.writer.derives:
            before = "image 1" if slot == 1 else "an earlier image"
            group.link(f"Image {slot + 1} repeats {len(repeats)} from {before} and adds {added[-1]}.")
        elif repeats:
            for thing in repeats:
                a, b = (_instance(group, each, thing) for each in (last_seen[thing], slot))
                group.writer.say("same", a=a, b=b)
            group.link(f"So image {slot + 1} adds {len(found[slot])} - {len(repeats)} = {added[-1]}.")
        elif found[slot]:
            group.link(f"Image {slot + 1} repeats nothing from before, so it adds {added[-1]}.")
        else:
            added.pop()
        last_seen |= dict.fromkeys(found[slot], slot)
    return sum(added), f"The total is {' + '.join(map(str, added))} = {sum(added)}."


def _instance(group: Group, slot: int, thing: int) -> str:
    """One of an image's counted objects, by its place among its kind."""
    category = group.layout.things[thing].category
    row = group.layout.sights[group.views[slot]].instances[category]
    place = row.index(thing)
    if len(row) == 1:
        name = category
    elif place in (0, len(row) - 1):
        name = f"{'rightmost' if place else 'leftmost'} {category}"
    else:
        require(place < len(ORDINALS))
        name = f"{ORDINALS[place]} {category} from the left"
    return f"the {name} in image {slot + 1}"


@lru_cache(maxsize=128)
def _certain(layout: SceneLayout, views: Views) -> list[str]:
    """The categories that these views show, and whose number in each is beyond doubt."""
    sights = [layout.sights[view] for view in views]
    shown = {category for sight in sights for category in sight.instances}
    return sorted(shown.difference(*(sight.doubtful for sight in sights)))


def _count(draw: Draw) -> Problem:
    sights, certain = [draw.layout.sights[view] for view in draw.views], _certain(draw.layout, draw.views)
    first = draw.choice(certain)
    # Rooms seldom hold five of a kind, so some questions add a kindred one.
    kin = {other for kinds in draw.layout.filters.counted_together if first in kinds for other in kinds}
    kindred = [other for other in certain if other in kin]
    categories = tuple(sorted({first, draw.choice([first, *kindred])}))
    found = [{t for category in categories for t in sight.instances.get(category, ())} for sight in sights]
    total, most = len(set().union(*found)), max(map(len, found))
    require(total > most)
    # Every option of a set must be right equally often, and short sets let the common small totals through.
    size = draw.choice((2, 3, 4))
    lowest = draw.choice(range(max(2, total - size + 1), total + 1))
    options = tuple(range(lowest, lowest + size))
    per_view = tuple(map(len, found))
    cameras = tuple(map(ObjectRef, range(len(found))))
    return Count(draw.views, cameras, options, total - lowest, categories=categories, per_view=per_view)


@multiple_choice(WORDINGS, needs=())
def total_count(draw: Draw) -> Problem:
    return _count(draw)


@multiple_choice(WORDINGS, many=True, needs=())
def many_count(draw: Draw) -> Problem:
    return _count(draw)
