"""What a view shows clearly, and the words that pick out exactly one object in it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

from mvstride.questions.filters import Filters
from mvstride.questions.geometry import Camera, Thing, spoken
from mvstride.scenes import View

Box = tuple[int, int, int, int]

# "The leftmost chair" must lie this far beyond the next one, in thousandths of the image's width.
ORDER_MARGIN = 80
# A size cannot be judged once more than this share of the object lies outside the frame.
MAX_CUT = 0.05


@dataclass(slots=True)
class Sight:
    """One view's things, by their index in the layout."""

    boxes: dict[int, Box] = field(default_factory=dict)
    """Every object of which even one pixel shows, in 0-1000."""
    seen: set[int] = field(default_factory=set)
    """The objects in `boxes`, and the regions of which anything may show."""
    countable: set[int] = field(default_factory=set)
    clear: set[int] = field(default_factory=set)
    measurable: set[int] = field(default_factory=set)
    names: dict[int, str] = field(default_factory=dict)
    """Clear objects that a phrase picks out, such as "leftmost chair"."""
    regions: dict[int, str] = field(default_factory=dict)
    instances: dict[str, list[int]] = field(default_factory=dict)
    """By category, from left to right."""
    doubtful: set[str] = field(default_factory=set)
    """Categories whose number in this view is open to argument."""

    def name(self, thing: int) -> str:
        return self.names.get(thing) or self.regions[thing]


@cache
def covers(word: str, category: str) -> bool:
    """Whether `word` could be said of `category`, as "chair" is of an armchair."""
    return category.lower().endswith(word.lower())


def plural(category: str) -> str:
    head, of, rest = category.partition(" of ")
    if head.endswith(("lf", "af")):
        head = head[:-1] + "ves"
    elif head.endswith("ife"):
        head = head[:-2] + "ves"
    elif head.endswith("y") and head[-2:-1] not in "aeiou":
        head = head[:-1] + "ies"
    elif head.endswith(("ss", "us", "x", "ch", "sh")):
        head += "es"
    elif not head.endswith("s"):
        head += "s"
    return head + of + rest


def look(
    view: View, camera: Camera, things: Sequence[Thing], index: dict[str, int], filters: Filters
) -> Sight:
    sight = Sight()
    ignored = {spoken(category).lower() for category in filters.ignore_categories}
    area = view.width * view.height
    scale = (1000 / view.width, 1000 / view.height) * 2
    for object_id, sighting in sorted((view.sightings or {}).items(), key=lambda item: index[item[0]]):
        thing = index[object_id]
        x1, y1, x2, y2 = (min(max(round(v * s), 0), 1000) for v, s in zip(sighting.box, scale, strict=True))
        sight.boxes[thing] = x1, y1, x2, y2
        side, share = min(x2 - x1, y2 - y1) / 1000, sighting.pixels / area
        shown = sighting.visible * (1 - sighting.truncation)
        if (
            shown >= filters.min_countable
            and side >= filters.min_box_side / 2
            and share >= filters.min_area / 2
        ):
            sight.countable.add(thing)
        if (
            sighting.visible >= filters.min_visible
            and sighting.truncation <= filters.max_truncation
            and side >= filters.min_box_side
            and share >= filters.min_area
            and things[thing].error <= filters.max_center_error
            and things[thing].category.lower() not in ignored
            and camera.frame.distance(things[thing].at) >= filters.min_separation
            and abs(camera.frame.bearing(things[thing].at)) < 90
        ):
            sight.clear.add(thing)
            if things[thing].sizes and shown >= filters.min_measurable and sighting.truncation <= MAX_CUT:
                sight.measurable.add(thing)
    sight.seen = set(sight.boxes)
    _name_objects(sight, camera, things)
    sight.doubtful.update(thing.category for thing in things if thing.category.lower() in ignored)
    return sight


def _name_objects(sight: Sight, camera: Camera, things: Sequence[Thing]) -> None:
    across = {thing: (box[0] + box[2]) / 2 for thing, box in sight.boxes.items()}
    ordered = sorted(across, key=across.__getitem__)
    instances = defaultdict(list)
    for thing in ordered:
        instances[things[thing].category].append(thing)
    sight.instances = dict(instances)

    def left_of(left: int, right: int) -> bool:
        """In the picture and in the room alike, since a reader may go by either."""
        apart = across[right] - across[left] >= ORDER_MARGIN
        return apart and camera.frame.bearing(things[left].at) < camera.frame.bearing(things[right].at)

    for category in {thing.category for thing in things}:
        rivals = [thing for thing in ordered if covers(category, things[thing].category)]
        own = sight.instances.get(category, [])
        if rivals != own or not sight.countable.issuperset(own):
            sight.doubtful.add(category)
        for thing in sight.clear.intersection(own):
            place = rivals.index(thing)
            before, after = rivals[:place], rivals[place + 1 :]
            if not all(left_of(t, thing) for t in before) or not all(left_of(thing, t) for t in after):
                continue
            if not before and not after:
                sight.names[thing] = category
            elif not before or not after:
                sight.names[thing] = f"{'rightmost' if before else 'leftmost'} {category}"
            elif len(rivals) == 3 and category not in sight.doubtful:
                sight.names[thing] = f"middle {category}"
    sight.names = dict(sorted(sight.names.items()))
