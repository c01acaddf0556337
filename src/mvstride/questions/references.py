"""What a view shows clearly, and the words that pick out exactly one object in it."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cache

from mvstride.questions.filters import Filters
from mvstride.questions.geometry import Camera, Thing, azimuth, spoken, wrap
from mvstride.scenes import View

Box = tuple[int, int, int, int]

# "The leftmost chair" must lie this far beyond the next one, in thousandths of the image's width.
ORDER_MARGIN = 80
# A size cannot be judged once more than this share of the object lies outside the frame.
MAX_CUT = 0.05
# A question's subject shows this share of itself, and an object that no reader overlooks the second.
SUBJECT_SHOWN, OBVIOUS = 0.65, 0.4
# It spans this many times `min_box_side`, which leaves out a window that is seen edge-on.
SUBJECT_SIDE = 1.5
# It covers so many times `min_area`: the first to be found or counted, the second to be known at a glance.
LOCATABLE_AREA, SUBJECT_AREA = 1.6, 3
# An object whose width is under this share of its length is not seen within so many degrees of its side.
SHALLOW, EDGE_ON = 0.45, 15
# If the frame also cuts off its top and bottom, it is only a slab within so many.
SLAB = 45
# These are plain boxes, unless seen from within so many degrees of their front.
KNOWN_BY_FRONT = ("washing machine", "washer", "dryer", "safe", "filing cabinet")
FRONT_SHOWN = 75
# Categories that a reader could take for one another. Sources draw the lines between them differently.
LOOK_ALIKES = (
    {"cabinet", "cupboard", "shelf", "shelving unit", "bookshelf", "bookcase"},
    {"cabinet", "cupboard", "wardrobe", "closet"},
    {"cabinet", "cupboard", "dresser", "chest of drawers", "sideboard", "tv stand"},
    {"cabinet", "nightstand", "bedside table"},
    {"nightstand", "bedside table", "side table", "end table"},
    {"desk", "table", "dining table"},
    {"sofa", "couch", "loveseat"},
    {"stool", "bar stool", "ottoman"},
    {"tv", "television", "tv monitor", "monitor", "screen"},
    {"picture", "painting", "poster", "photo", "picture frame", "photo frame"},
    {"book", "books", "stack of books", "row of books"},
    {"rug", "carpet", "mat", "bath mat"},
    {"pillow", "cushion"},
    {"curtain", "blinds"},
    {"ceiling light", "ceiling lamp"},
    {"trash can", "trash bin", "bin", "bucket"},
    {"vase", "pot", "jar"},
    {"fridge", "refrigerator"},
    {"stove", "oven"},
    {"washing machine", "washer", "dryer", "dishwasher"},
    {"nightstand", "filing cabinet", "safe"},
    {"cabinet", "cupboard", "safe"},
    {"vase of flowers", "vase"},
    {"vase of flowers", "plant"},
    {"table lamp", "desk lamp"},
    {"kettle", "teapot", "jug"},
    {"radio", "stereo", "speaker"},
    {"computer", "laptop"},
    {"computer", "monitor"},
    {"stool", "piano bench"},
    {"toilet", "bidet"},
    {"backpack", "handbag"},
    {"basket", "laundry basket", "trash can"},
)
# These face into the room as much as out of it, or no way at all.
TWO_SIDED = ("door", "window", "towel", "curtain", "blinds", "rug", "radiator", "toilet paper holder")
# These have a height, but no length and width to speak of.
SHAPELESS = ("plant", "vase of flowers", "cat", "dog", "teddy bear")
# Nobody asks how long these are.
SCREENS = ("tv", "television", "monitor", "screen")
SEATS = ("chair", "sofa", "couch", "toilet", "bench")
# Readers differ on where one of these ends and the next begins, so they are neither counted nor measured.
ROWS = ("wall cabinet", "kitchen counter")
UNCOUNTABLE = (*ROWS, "curtain", "pair of shoes")
# Nor are these measured: a reader may or may not include the cabinet, the keyboard, the rail or the cord.
UNMEASURED = (*UNCOUNTABLE, "sink", "computer", "towel", "ceiling light", "ceiling fan")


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
    locatable: list[int] = field(default_factory=list)
    """Those of `names` whose place from a camera may be asked. The others serve only as landmarks."""
    subjects: list[int] = field(default_factory=list)
    """Those of `locatable` that any question may be about."""
    regions: dict[int, str] = field(default_factory=dict)
    instances: dict[str, list[int]] = field(default_factory=dict)
    """By category, from left to right."""
    doubtful: set[str] = field(default_factory=set)
    """Categories whose number in this view is open to argument."""
    stopped: dict[int, str] = field(default_factory=dict)
    """For each object that shows but is not clear, the first filter that it fails."""

    def name(self, thing: int) -> str:
        return self.names.get(thing) or self.regions[thing]


@cache
def covers(word: str, category: str) -> bool:
    """Whether `word` could be said of `category`, as "chair" is of an armchair."""
    return category.lower().endswith(word.lower())


@cache
def looks_like(one: str, other: str) -> bool:
    """Whether two different categories could be taken for one another."""
    both = {one.lower(), other.lower()}
    return len(both) == 2 and any(both <= alike for alike in LOOK_ALIKES)


@cache
def rivals(word: str, category: str) -> bool:
    """Whether a reader who looks for `word` might settle on an object of `category`."""
    return covers(word, category) or looks_like(word, category)


def has_clear_front(thing: Thing) -> bool:
    return thing.front is not None and not thing.category.endswith(TWO_SIDED)


def has_plain_front(thing: Thing) -> bool:
    """Whether readers also agree on which way it "faces". A desk may face its user, or as its user does."""
    return has_clear_front(thing) and not thing.category.endswith("desk")


def plural(category: str) -> str:
    head, of, rest = category.partition(" of ")
    if head.endswith("person"):
        head = head.removesuffix("person") + "people"
    elif head.endswith(("lf", "af")):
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
    view: View,
    camera: Camera,
    things: Sequence[Thing],
    index: dict[str, int],
    filters: Filters,
    partly_labelled: Collection[str] = (),
) -> Sight:
    sight = Sight()
    ignored = {spoken(category).lower() for category in filters.ignore_categories}
    area = view.width * view.height
    shares: dict[int, float] = {}
    narrow, small = set(), set()
    least_counted = filters.min_area * (0.5 if filters.small_objects else LOCATABLE_AREA)
    scale = (1000 / view.width, 1000 / view.height) * 2
    for object_id, sighting in sorted((view.sightings or {}).items(), key=lambda item: index[item[0]]):
        thing = index[object_id]
        x1, y1, x2, y2 = (min(max(round(v * s), 0), 1000) for v, s in zip(sighting.box, scale, strict=True))
        sight.boxes[thing] = x1, y1, x2, y2
        side, share = min(x2 - x1, y2 - y1) / 1000, sighting.pixels / area
        shares[thing] = shown = sighting.visible * (1 - sighting.truncation)
        if (
            shown >= filters.min_countable
            and side >= filters.min_box_side / 2
            and share >= filters.min_area / 2
        ):
            sight.countable.add(thing)
        item = things[thing]
        if shown < OBVIOUS or share * shown**2 < least_counted:  # a reader might not count it
            sight.doubtful.add(item.category)
        if (
            side < SUBJECT_SIDE * filters.min_box_side
            or share * shown**2 < LOCATABLE_AREA * filters.min_area
            or _edge_on(item, camera, SLAB if y2 - y1 == 1000 and not filters.small_objects else EDGE_ON)
            or (not filters.small_objects and _plain_box(item, camera))
        ):
            narrow.add(thing)
        if share * shown**2 < SUBJECT_AREA * filters.min_area:
            small.add(thing)
        passes = {
            "ignore_categories": item.category.lower() not in ignored,
            "min_visible": sighting.visible >= filters.min_visible,
            "max_truncation": sighting.truncation <= filters.max_truncation
            and abs(camera.frame.bearing(item.at)) < 90,
            "min_box_side": side >= filters.min_box_side,
            # What is partly hidden or cut off has to be larger to be recognised.
            "min_area": share * shown**2 >= filters.min_area,
            "max_center_error": item.error <= filters.max_center_error,
            "min_separation": camera.frame.distance(item.at) >= filters.min_separation,
        }
        if not all(passes.values()):
            sight.stopped[thing] = next(name for name, passed in passes.items() if not passed)
        else:
            sight.clear.add(thing)
            if (
                item.sizes
                and not item.category.endswith(UNMEASURED)
                and shown >= filters.min_measurable
                and sighting.truncation <= MAX_CUT
            ):
                sight.measurable.add(thing)
    sight.seen = set(sight.boxes)
    _name_objects(sight, camera, things)
    for category in partly_labelled:  # "the cabinet" would claim that the image shows no other
        sight.doubtful.add(category)
        for thing in sight.instances.pop(category, ()):
            sight.names.pop(thing, None)
    obvious = [thing for thing in sight.countable if shares[thing] >= OBVIOUS]

    def stands_out(thing: int, name: str) -> bool:
        """Whether the objects that "leftmost" or "middle" is among can be told apart at a glance."""
        others = [t for t in obvious if t != thing and covers(things[thing].category, things[t].category)]
        if not name.startswith("middle "):
            return bool(others)
        left, _, right, _ = sight.boxes[thing]
        return sum(sight.boxes[t][2] <= left or right <= sight.boxes[t][0] for t in others) == 2

    if partly_labelled:  # in a photograph, a reader cannot find the barely shown rival of "the rightmost"
        sight.names = {t: n for t, n in sight.names.items() if n == things[t].category or stands_out(t, n)}
    sight.locatable = [
        thing
        for thing, name in sight.names.items()
        if shares[thing] >= SUBJECT_SHOWN
        and thing not in narrow
        and (name == things[thing].category or stands_out(thing, name))
    ]
    sight.subjects = [t for t in sight.locatable if t not in small and things[t].category not in ROWS]
    if not filters.small_objects:
        sight.locatable = sight.subjects
        # A shade at the image's edge could be that of any lamp.
        glimpsed = {_noun(things[thing]) for thing, shown in shares.items() if shown < OBVIOUS}
        sight.doubtful.update(item.category for item in things if _noun(item) in glimpsed)
    uncounted = ignored.union(UNCOUNTABLE)
    sight.doubtful.update(thing.category for thing in things if thing.category.lower() in uncounted)
    return sight


def _noun(item: Thing) -> str:
    """Such as "lamp", for a floor lamp and a table lamp alike."""
    return item.category.rpartition(" ")[2]


def _edge_on(item: Thing, camera: Camera, within: float) -> bool:
    """From its side, a bookshelf is only a plank."""
    if item.front is None or item.width >= SHALLOW * 2 * item.reach:
        return False
    return abs(abs(wrap(azimuth(item.at, camera.frame.at) - item.front)) - 90) <= within


def _plain_box(item: Thing, camera: Camera) -> bool:
    """Only its front tells a washing machine from a cabinet."""
    if item.front is None or not item.category.endswith(KNOWN_BY_FRONT):
        return False
    return abs(wrap(azimuth(item.at, camera.frame.at) - item.front)) > FRONT_SHOWN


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

    recognisable = {things[thing].category for thing in sight.countable | sight.clear}
    for category in {thing.category for thing in things}:
        if any(looks_like(category, other) and not covers(category, other) for other in recognisable):
            # Even "the leftmost" would depend on whether the reader counts the look-alike.
            sight.doubtful.add(category)
            continue
        same = [thing for thing in ordered if covers(category, things[thing].category)]
        own = sight.instances.get(category, [])
        if same != own or not sight.countable.issuperset(own):
            sight.doubtful.add(category)
        for thing in sight.clear.intersection(own):
            place = same.index(thing)
            before, after = same[:place], same[place + 1 :]
            if not all(left_of(t, thing) for t in before) or not all(left_of(thing, t) for t in after):
                continue
            if not before and not after:
                sight.names[thing] = category
            elif not before or not after:
                sight.names[thing] = f"{'rightmost' if before else 'leftmost'} {category}"
            elif len(same) == 3 and category not in sight.doubtful:
                sight.names[thing] = f"middle {category}"
    sight.names = dict(sorted(sight.names.items()))
