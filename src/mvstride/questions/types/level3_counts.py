"""Level III: how many distinct objects the images show between them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from mvstride.questions.phrases import listed
from mvstride.questions.references import plural
from mvstride.questions.scene_layout import SceneLayout
from mvstride.questions.types.base import Draw, ObjectRef, require
from mvstride.questions.types.group import Group
from mvstride.questions.types.problem import Posed, Problem, multiple_choice

WORDINGS = [
    "How many different {things} do the images show in all?",
    "Counting each object once, how many {things} appear across these views?",
    "The images show one place. What is the total number of distinct {things} in them?",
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

    def pose(self, group: Group) -> Posed:
        found = [
            [thing for category in self.categories for thing in group.instances(slot, category)]
            for slot in range(len(self.views))
        ]
        added = [len(found[0])]
        last_seen = dict.fromkeys(found[0], 0)
        for slot in range(1, len(found)):
            repeats = [t for t, earlier in last_seen.items() if found[slot] and group.match(earlier, slot, t)]
            last_seen |= dict.fromkeys(found[slot], slot)
            added.append(len(found[slot]) - len(repeats))
            before = "image 1" if slot == 1 else "an earlier image"
            group.link(f"Image {slot + 1} repeats {len(repeats)} from {before} and adds {added[-1]}.")
        require(sum(added) == self.classes[self.answer])
        fields = {"things": listed([plural(category) for category in self.categories])}
        conclusion = f"The total is {' + '.join(map(str, added))} = {sum(added)}."
        return Posed(fields, [str(option) for option in self.classes], conclusion)


def _count(draw: Draw) -> Problem:
    sights = [draw.layout.sights[view] for view in draw.views]
    shown = {category for sight in sights for category in sight.instances}
    certain = sorted(shown.difference(*(sight.doubtful for sight in sights)))
    # Rooms seldom hold five of a kind, so half the questions add two kinds together.
    categories = tuple(sorted({draw.choice(certain) for _ in range(draw.choice((1, 2)))}))
    found = [{t for category in categories for t in sight.instances.get(category, ())} for sight in sights]
    total, most = len(set().union(*found)), max(map(len, found))
    require(total > most)
    lowest = draw.choice(range(max(2, total - 3), total + 1))
    options = tuple(range(lowest, lowest + 4))
    per_view = tuple(map(len, found))
    cameras = tuple(map(ObjectRef, range(len(found))))
    return Count(draw.views, cameras, options, total - lowest, categories=categories, per_view=per_view)


@multiple_choice(WORDINGS)
def total_count(draw: Draw) -> Problem:
    return _count(draw)


@multiple_choice(WORDINGS, many=True)
def many_count(draw: Draw) -> Problem:
    return _count(draw)
