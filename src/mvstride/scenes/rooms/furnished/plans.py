"""What each type of furnished room holds, and where. A category that the library lacks is left out."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from mvstride.scenes.rooms.furnished.arranging import Along, RoomPlan
from mvstride.scenes.rooms.furnished.geometry import MeshModel, side_by_side
from mvstride.scenes.rooms.furnished.table import Place
from mvstride.scenes.rooms.layout import QUARTER
from mvstride.scenes.rooms.shapes import Placed, Span

ORNAMENTS = (
    "vase", "vase of flowers", "plant", "photo frame", "table lamp", "candle", "radio", "stereo", "fan",
)  # fmt: skip
ON_DESKS = ("desk lamp", "desk lamp", "cup", "telephone", "pen holder", "open book", "photo frame", "plant")
ON_COFFEE_TABLES = ("cup", "open book", "remote control", "fruit bowl", "vase", "laptop", "jug", "bottle")
ON_TABLES = ("vase of flowers", "fruit bowl", "bottle", "bottle", "cup", "bowl", "jug", "cake", "candle")
ON_COUNTERS = (
    "toaster", "kettle", "coffee maker", "mixer", "knife block", "cutting board", "paper towel roll",
    "fruit bowl", "bottle", "bowl", "cup",
)  # fmt: skip
TOYS = ("soccer ball", "basketball", "rocking horse", "guitar", "backpack", "suitcase", "pair of shoes")
ODDS_AND_ENDS = ("cardboard box", "basket", "stool", "stepladder", "backpack")
# Every category that a plan below gives a place to. Any other is placed as its row says.
PLANNED = {
    *ORNAMENTS, *ON_DESKS, *ON_COFFEE_TABLES, *ON_TABLES, *ON_COUNTERS, *TOYS, *ODDS_AND_ENDS, "sofa",
    "armchair", "chair", "office chair", "bar stool", "bean bag", "piano", "dining table", "coffee table",
    "side table", "desk", "bed", "crib", "nightstand", "wardrobe", "dresser", "bookshelf", "TV stand", "TV",
    "speaker", "filing cabinet", "fireplace", "exercise bike", "fridge", "stove", "microwave", "range hood",
    "cooking pot", "plate", "kitchen cabinet", "kitchen counter", "kitchen sink", "wall cabinet",
    "washing machine", "trash can", "toilet", "sink", "bathtub", "bidet", "towel", "laundry basket",
    "bath mat", "toilet brush", "toilet paper holder", "soap dispenser", "floor lamp", "ceiling light",
    "ceiling fan", "computer", "monitor", "printer", "whiteboard", "water cooler", "safe",
    "fire extinguisher", "handbag", "teddy bear", "dartboard", "radiator", "curtain", "air conditioner",
    "rug", "door", "window", "painting", "clock", "dog", "cat", "person",
}  # fmt: skip


def _get(room: RoomPlan, category: str, chance: float = 1, place: Place | None = None) -> MeshModel | None:
    assert category in PLANNED, category
    return room.catalogue.draw(category, place) if room.rng.random() < chance else None


def _dress(room: RoomPlan, anchor: Placed | None, categories: tuple[str, ...], least: int, most: int) -> None:
    for category in room.rng.sample(categories, room.rng.randint(least, most)) if anchor else ():
        room.put(anchor, _get(room, category, place="surface"))


def _line(room: RoomPlan, along: Along, chances: dict[str, float]) -> None:
    for category, chance in chances.items():
        thing = room.back(_get(room, category, chance), along=along)
        if category in ("dresser", "filing cabinet", "fireplace", "safe"):
            _dress(room, thing, ORNAMENTS, 1, 3)


def _scatter(room: RoomPlan, categories: tuple[str, ...], most: int) -> None:
    for category in room.rng.choices(categories, k=room.rng.randint(0, most)):
        room.loose(_get(room, category, place="floor"))


def _picture_over(room: RoomPlan, anchor: Placed | None) -> None:
    if anchor:
        room.over(anchor, _get(room, "painting", 0.6), max(1.3, anchor.bounds[5] + 0.25))


def _workplace(room: RoomPlan) -> None:
    rng = room.rng
    if not (desk := room.back(_get(room, "desk"), clearance=0.9)):
        return
    if chair := _get(room, "office chair") or _get(room, "chair"):
        room.before(desk, chair, 0.02, swivel=1.2)
    screen = _get(room, "monitor", 0.5) or _get(room, "computer", 0.4) or _get(room, "laptop")
    room.put(desk, screen, (0, rng.uniform(-0.3, 0.3)), rng.uniform(-0.2, 0.2))
    room.put(desk, _get(room, "printer", 0.25), (-1, rng.choice([-1, 1])))
    _dress(room, desk, ON_DESKS, 2, 4)
    room.next_to(desk, _get(room, "trash can", 0.4), 0.08)


def _television(room: RoomPlan, seat: Placed | None) -> None:
    if stand := room.across(seat, _get(room, "TV stand", 0.85)):
        room.put(stand, _get(room, "TV", place="surface"), (0, 0))
        for speaker in [_get(room, "speaker", 0.35)] * 2:
            room.next_to(stand, speaker, 0.1)
    else:
        room.across(seat, _get(room, "TV", place="wall"), z=1.0)


def _sitting_area(room: RoomPlan) -> Placed | None:
    rng = room.rng
    if not (sofa := room.back(_get(room, "sofa"), clearance=1.1, along="middle")):
        return None
    depth, width, _ = sofa.model.size
    room.lay(sofa, _get(room, "rug", 0.75), depth / 2 + 0.7)
    if table := _get(room, "coffee table"):
        _dress(room, room.at(sofa, table, (depth + table.size[0]) / 2 + 0.4, 0, 0), ON_COFFEE_TABLES, 1, 4)
    _dress(room, room.next_to(sofa, _get(room, "side table", 0.5), 0.06), ORNAMENTS[:5], 1, 1)
    room.next_to(sofa, _get(room, "floor lamp", 0.5), 0.08)
    armchair = _get(room, "armchair")
    for side in rng.sample([-1, 1], rng.choice([1, 1, 2])):
        turn = -side * (QUARTER + rng.uniform(-0.1, 0.6))
        room.at(sofa, armchair, depth / 2 + rng.uniform(0.8, 1.2), side * (width / 2 + 0.45), turn)
    _picture_over(room, sofa)
    return sofa


def _living_room(room: RoomPlan) -> Placed | None:
    _television(room, _sitting_area(room))
    _line(room, "middle", {"fireplace": 0.25, "piano": 0.25})
    _line(room, "corner", {"bookshelf": 0.75, "dresser": 0.45})
    _scatter(room, ("bean bag", "guitar", "basket", "stool", "pair of shoes"), 2)
    return None


def _bedroom(room: RoomPlan) -> Placed | None:
    bed = room.back(_get(room, "bed"), along="middle")
    nightstand, lamp = _get(room, "nightstand"), _get(room, "table lamp", 0.8)
    for _ in range(room.rng.choice([1, 2, 2])):
        stand = room.next_to(bed, nightstand, 0.05, clearance=0.4)
        if not room.put(stand, lamp, (-0.5, 0)):
            _dress(room, stand, ("photo frame", "cup", "plant"), 1, 2)
    for category in ("teddy bear", "laptop", "handbag", "open book"):
        room.put(bed, _get(room, category, 0.2), soft=True)
    room.lay(bed, _get(room, "rug", 0.5), 0.8)
    _picture_over(room, bed)
    _line(room, "corner", {"wardrobe": 0.9, "dresser": 0.7, "bookshelf": 0.3, "crib": 0.15})
    if room.rng.random() < 0.5:
        _workplace(room)
    if room.rng.random() < 0.25:
        _television(room, bed)
    for category, chance in (
        ("armchair", 0.4),
        ("floor lamp", 0.3),
        ("exercise bike", 0.1),
        ("laundry basket", 0.2),
    ):
        room.loose(_get(room, category, chance))
    _scatter(room, TOYS, 3)
    return None


def _dining_set(room: RoomPlan) -> Placed | None:
    rng, model = room.rng, _get(room, "dining table")
    if not (table := room.central(model, 0.85) or room.central(model, 0.5)):
        return None
    depth, width, _ = table.model.size
    spots = [0.0] if width < 1.35 else [-0.22 * width, 0.22 * width]
    # Each is a way out from the table's middle, and a place along that side.
    seats = [((side, 0), spot) for side in (-1, 1) for spot in spots]
    seats += [((0, side), 0.0) for side in (-1, 1) if len(spots) == 1 or rng.random() < 0.4]
    chair, plate = _get(room, "chair"), _get(room, "plate", 0.45)
    for (x, y), along in rng.sample(seats, rng.randint(max(2, len(seats) - 2), len(seats))):
        out = (chair.size[0] / 2 if chair else 0) + rng.uniform(-0.1, 0.15)
        turn = math.atan2(-y, -x) + rng.uniform(-0.2, 0.2)
        if room.at(table, chair, x * (depth / 2 + out), y * (width / 2 + out) + along, turn):
            room.put(table, plate, (0.9 * x, 0.9 * y + 2.2 * along / width))
    _dress(room, table, ON_TABLES, 1, 4)
    return table


def _row(room: RoomPlan, unit: str, category: str, width: float) -> MeshModel | None:
    """As many units as fit into `width`, as one object: where one cabinet ends is open to argument."""
    units: list[MeshModel] = []
    for model in filter(None, (_get(room, unit) for _ in range(6))):
        if sum(one.size[1] for one in (*units, model)) <= width:
            units.append(model)
    return side_by_side(category, units) if units else None


def _kitchen(room: RoomPlan) -> Placed | None:
    rng = room.rng
    worktop = _row(room, "kitchen cabinet", "kitchen counter", rng.uniform(1.3, 2.0)) or _get(
        room, "kitchen counter"
    )
    units = [
        _get(room, "kitchen sink") or _get(room, "sink"),
        worktop,
        _get(room, "stove"),
        _get(room, "fridge"),
    ]
    sink, counter, stove, _ = room.in_a_row(units, clearance=0.8)
    room.over(stove, _get(room, "range hood", 0.8), 1.6)
    room.put(stove, _get(room, "cooking pot", 0.5), soft=True)
    room.put(counter, _get(room, "microwave", 0.75), (-1, rng.choice([-1, 1])))
    _dress(room, counter, ON_COUNTERS, 3, 6)
    if counter:
        # The wall cabinets go on over the sink, if that is next to the counter.
        width, left = counter.model.size[1], 0.0
        if sink and sink.heading == counter.heading:
            more, cos, sin = sink.model.size[1], math.cos(sink.heading), math.sin(sink.heading)
            apart = (sink.y - counter.y) * cos - (sink.x - counter.x) * sin
            if abs(apart) < (width + more) / 2 + 0.02:
                width, left = width + more, math.copysign(more / 2, apart)
        room.over(counter, _row(room, "wall cabinet", "wall cabinet", width - 0.12), 1.45, left)
    table = _dining_set(room)
    _line(room, "corner", {"washing machine": 0.35, "trash can": 0.8, "dresser": 0.45, "bookshelf": 0.3})
    for stool in [_get(room, "bar stool", 0.25)] * rng.randint(1, 2):
        room.loose(stool)
    return table


def _dining_room(room: RoomPlan) -> Placed | None:
    table = _dining_set(room)
    room.lay(table, _get(room, "rug", 0.5))
    _line(room, "middle", {"dresser": 0.9, "piano": 0.3, "fireplace": 0.25, "sofa": 0.3})
    _line(room, "corner", {"bookshelf": 0.6, "floor lamp": 0.5})
    room.loose(_get(room, "armchair", 0.4))
    return table


def _office(room: RoomPlan) -> Placed | None:
    for _ in range(room.rng.choice([1, 1, 2, 2, 3])):
        _workplace(room)
    if room.rng.random() < 0.45:
        _sitting_area(room)
    _line(room, "corner", {"bookshelf": 0.5, "dresser": 0.3})
    _line(room, "corner", {"bookshelf": 0.9, "filing cabinet": 0.8, "water cooler": 0.35, "safe": 0.2})
    _line(room, "anywhere", {"whiteboard": 0.4, "fire extinguisher": 0.25, "floor lamp": 0.3})
    room.back(_get(room, "dartboard", 0.15), z=1.45)
    _scatter(room, ODDS_AND_ENDS, 3)
    return None


def _bathroom(room: RoomPlan) -> Placed | None:
    if tub := room.back(_get(room, "bathtub"), along="corner"):
        room.lay(tub, _get(room, "bath mat", 0.6), tub.model.size[0] / 2 + 0.35)
    room.put(room.back(_get(room, "sink")), _get(room, "soap dispenser", 0.7), (-0.8, 0.9))
    toilet = room.back(_get(room, "toilet"))
    room.over(toilet, _get(room, "toilet paper holder", 0.8), 0.7, room.rng.choice([-0.42, 0.42]))
    room.next_to(toilet, _get(room, "toilet brush", 0.6), 0.08)
    room.next_to(toilet, _get(room, "bidet", 0.25), 0.3, clearance=0.4)
    _line(room, "corner", {"washing machine": 0.6, "laundry basket": 0.5, "trash can": 0.6, "stool": 0.25})
    for _ in range(room.rng.randint(1, 3)):
        room.back(_get(room, "towel"), clearance=0.3, z=room.rng.uniform(0.85, 1.05))
    return None


@dataclass(frozen=True)
class RoomType:
    plan: Callable[[RoomPlan], Placed | None]
    """Gives the table that the light hangs over, if there is one."""
    sides: Span
    neighbours: tuple[str, ...]
    wet: bool = False


ROOM_TYPES = {
    "living room": RoomType(_living_room, (4.0, 5.5), ("kitchen", "dining room", "office")),
    "bedroom": RoomType(_bedroom, (3.8, 5.2), ("bathroom", "office")),
    "kitchen": RoomType(_kitchen, (4.0, 5.0), ("dining room", "living room"), wet=True),
    "dining room": RoomType(_dining_room, (3.7, 4.8), ("kitchen", "living room")),
    "office": RoomType(_office, (3.6, 5.0), ("living room",)),
    "bathroom": RoomType(_bathroom, (2.8, 3.6), ("bedroom",), wet=True),
}


def _windows(room: RoomPlan, count: int, curtains: bool) -> None:
    curtain, sill = _get(room, "curtain", 0.55 * curtains), room.rng.uniform(0.9, 1.05)
    for _ in range(count):
        if not (window := room.set_in(_get(room, "window"), sill, 0.7, "middle")):
            continue
        if curtain:
            hem, out = (
                max(0.05, window.bounds[5] + 0.1 - curtain.size[2]),
                (window.model.size[1] + curtain.size[1]) / 2,
            )
            for side in (-1, 1):
                room.over(window, curtain, hem, side * (out + 0.005))
        room.over(window, _get(room, "radiator", 0.4), 0.12)


def _unplanned(room: RoomPlan) -> None:
    """A few of the library's categories that no plan knows."""
    library, rng = room.catalogue.library, room.rng
    others = sorted(library.rows.keys() - PLANNED)
    for category in rng.sample(others, min(len(others), rng.randint(2, 8))):
        place = library.place(rng.choice(library.rows[category]))
        model = room.catalogue.draw(category, place)
        if place == "surface":
            tops = [thing for thing in room.things if thing.z == 0 and 0.35 < thing.model.size[2] < 1.2]
            tables = [
                thing
                for thing in tops
                if min(thing.model.size[:2]) > 0.3 and "chair" not in thing.model.category
            ]
            if not any(room.put(table, model) for table in rng.sample(tables, len(tables))):
                room.loose(model)
        elif place == "ceiling":
            room.from_ceiling(model)
        elif model:
            room.back(model, z=max(0.12, 1.5 - model.size[2] / 2) if place == "wall" else 0)


def furnish(room: RoomPlan, kind: RoomType, people: bool) -> Placed | None:
    """Fill `room`. Gives its ceiling light, if it got one."""
    rng = room.rng
    room.set_in(
        _get(room, "door", 1 if room.partition is None else 0.6), 0, 0.8, rng.choice(["corner", "anywhere"])
    )
    table = kind.plan(room)
    light = room.from_ceiling(
        _get(room, "ceiling fan", 0.12 * (not kind.wet)) or _get(room, "ceiling light"), table
    )
    _windows(room, 1 if kind.wet else rng.choice([1, 1, 2, 2, 3]), not kind.wet)
    _unplanned(room)
    for _ in range(rng.choice([0, 1] if kind.wet else [0, 1, 1, 2, 3, 4])):
        room.back(_get(room, "plant", place="floor"), clearance=0, along="corner")
    for _ in range(rng.choice([0, 1] if kind.wet else [0, 1, 1, 2, 3, 4])):
        room.back(_get(room, "painting"), z=rng.uniform(1.25, 1.45))
    room.back(_get(room, "clock", 0.5), z=rng.uniform(1.7, 1.95))
    room.back(_get(room, "air conditioner", 0.12), z=room.height - 0.42)
    if kind.plan is not _bathroom:
        for _ in range(rng.choice([0, 0, 0, 1, 1, 2]) * people):
            room.visitor(_get(room, "person"))
        room.visitor(_get(room, rng.choice(["dog", "cat"]), 0.2))
    return light
