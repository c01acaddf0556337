"""Level III: the sizes of two objects that no image shows together."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from mvstride.questions.scene_layout import SceneLayout
from mvstride.questions.types.base import Draw, ObjectRef, require
from mvstride.questions.types.group import Group
from mvstride.questions.types.level1 import measures
from mvstride.questions.types.problem import Posed, Problem, multiple_choice

# The options are two to four neighbours on one of these scales. A true ratio lies within SPREAD of its
# option, in logarithms.
SCALES = ((0.3, 0.4, 0.6, 0.85, 1.2, 1.7, 2.4, 3.3), (0.35, 0.5, 0.7, 1, 1.4, 2, 2.8))
SPREAD = 0.11


def _nearest(ratio: float, options: Sequence[float], spread: float) -> int:
    near = [i for i, option in enumerate(options) if abs(math.log(ratio / option)) <= spread]
    require(near)
    return near[0]


@dataclass(slots=True, kw_only=True)
class Size(Problem):
    anchor: int

    @property
    def key(self) -> Hashable:
        return self.views, self.named(self.roles), self.variant

    def factors(self, layout: SceneLayout) -> Sequence[tuple[Hashable, float, int]]:
        things = (layout.things[thing or 0] for _, thing in self.roles)
        return [
            ((thing.category, self.variant), (thing.sizes or {})[self.variant], power)
            for thing, power in zip(things, (1, -1), strict=True)
        ]

    def hint(self, layout: SceneLayout, slot: int) -> int:
        [thing] = (ref.thing or 0 for ref in self.roles if ref.slot == slot)
        return round(4 * math.log((layout.things[thing].sizes or {})[self.variant]))

    def pose(self, group: Group) -> Posed:
        (first, _), (second, _) = (group.sizes(ref, self.anchor, self.variant) for ref in self.roles)
        group.identify(0, 1, self.anchor)
        group.link(f"{group.label(ObjectRef(0, self.anchor))} gives both images one scale.")
        require(_nearest(first / second, self.classes, SPREAD + 0.03) == self.answer)
        options = [f"about {ratio}" for ratio in self.classes]
        conclusion = (
            f"The ratio is {first:.2f} / {second:.2f} = {first / second:.2f}, so {options[self.answer]}."
        )
        return Posed(dict(zip("ab", map(group.mention, self.roles), strict=True)), options, conclusion)


@multiple_choice(
    {
        "height": [
            "Compared with {b}, how many times as tall is {a}?",
            "What is the height of {a} divided by that of {b}?",
            "If {b} is 1 unit tall, how tall is {a}?",
            "What is the ratio of the height of {a} to that of {b}?",
        ],
        "length": [
            "Compared with {b}, how many times as long is {a}?",
            "What is the length of {a} divided by that of {b}?",
            "If {b} is 1 unit long, how long is {a}?",
            "What is the ratio of the length of {a} to that of {b}?",
        ],
        "top": [
            "Compared with the top of {b}, how many times as high above the floor is the top of {a}?",
            "If the top of {b} is 1 unit above the floor, how high is the top of {a}?",
        ],
    },
    needs=("scale", "up"),
)
def size_comparison(draw: Draw) -> Problem:
    things = draw.layout.things
    here, there = draw.slots(2)
    a, b = (
        draw.object(here, unseen_in=there, size=True),
        draw.object(there, unseen_in=here, size=True),
    )
    one, other = (draw.layout.sights[view].measurable for view in draw.views)
    anchor = draw.choice([thing for thing in draw.layout.shared(*draw.views) if thing in one & other])
    measure = draw.choice(measures(draw.thing(a), draw.thing(b), things[anchor]))
    first, second = (things[ref.thing or 0].sizes or {} for ref in (a, b))
    require(min(first[measure], second[measure]) > 0)
    scale = draw.choice(SCALES)
    right = _nearest(first[measure] / second[measure], scale, SPREAD)
    # Few ratios are so unusual that each of four options is as likely as the others, given the names.
    size = draw.choice((2, 2, 3, 4))
    start = draw.choice(range(max(0, right - size + 1), min(right, len(scale) - size) + 1))
    return Size(draw.views, (a, b), scale[start : start + size], right - start, measure, anchor=anchor)
