"""What each type of room holds, and where. Large things come first, while there is room for them."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random

from mvstride.scenes.rooms.layout import FloorPlan
from mvstride.scenes.rooms.palette import Palette
from mvstride.scenes.rooms.plain import appliances, decor, furniture
from mvstride.scenes.rooms.shapes import Model, Placed, Span

Maker = Callable[[Random], Model]


def _some(room: FloorPlan, *chances: tuple[Maker, float]) -> list[Model]:
    """A model from each maker, with its own chance."""
    return [room.make(maker) for maker, chance in chances if room.rng.random() < chance]


def _several(room: FloorPlan, maker: Maker, *counts: int) -> list[Model]:
    return [room.make(maker) for _ in range(room.rng.choice(counts))]


def _dress(room: FloorPlan, anchor: Placed | None, *chances: tuple[Maker, float]) -> None:
    for model in _some(room, *chances):
        room.on_top(anchor, model)


def _line_walls(room: FloorPlan, *chances: tuple[Maker, float]) -> None:
    for model in _some(room, *chances):
        thing = room.against_wall(model)
        if model.surface:
            _dress(room, thing, (decor.vase, 0.4))


def _workplace(room: FloorPlan, rng: Random) -> None:
    desk = room.against_wall(room.make(furniture.desk), clearance=0.9)
    room.before(desk, room.make(furniture.office_chair), 0.1, swivel=1.2)
    _dress(room, desk, (appliances.monitor, 0.9), (decor.table_lamp, 0.3))


def _living_room(room: FloorPlan, rng: Random) -> None:
    sofa = room.against_wall(room.make(furniture.sofa), clearance=1.1)
    table = room.before(sofa, room.make(furniture.coffee_table), 0.4)
    _dress(room, table, (decor.vase, 0.5))
    for rug in _some(room, (decor.rug, 0.7)):
        room.under(table, rug)
    _dress(room, room.against_wall(room.make(furniture.tv_stand), opposite=sofa), (appliances.tv, 0.95))
    _line_walls(room, (furniture.bookshelf, 0.7), (furniture.piano, 0.4), (furniture.dresser, 0.4))
    for armchair in [room.make(furniture.armchair)] * rng.choice([1, 1, 1, 2, 3]):
        room.facing_inwards(armchair)
    for lamp in _some(room, (decor.floor_lamp, 0.7)):
        room.beside(sofa, lamp, 0.1)
    for stool in _several(room, furniture.stool, 0, 0, 1, 1, 2, 3, 4, 5):
        room.free(stool)


def _bedroom(room: FloorPlan, rng: Random) -> None:
    bed = room.against_wall(room.make(furniture.bed))
    for nightstand in [room.make(furniture.nightstand)] * rng.choice([1, 1, 2]):
        _dress(room, room.beside(bed, nightstand, 0.06, clearance=0.4), (decor.table_lamp, 0.65))
    _line_walls(room, (furniture.wardrobe, 0.9), (furniture.dresser, 0.7), (furniture.bookshelf, 0.35))
    if rng.random() < 0.5:
        _workplace(room, rng)
    for armchair in _some(room, (furniture.armchair, 0.5)):
        room.facing_inwards(armchair)
    for model in _some(room, (decor.floor_lamp, 0.35), (furniture.stool, 0.4)):
        room.against_wall(model, clearance=0)
    for mirror in _some(room, (decor.mirror, 0.6)):
        room.hang(mirror, 1.1)


def _dining_set(room: FloorPlan, rng: Random) -> Placed | None:
    table = room.free(room.make(furniture.dining_table), margin=1.5, square=True)
    room.seat_at(table, room.make(furniture.chair), rng.randint(1, 6))
    _dress(room, table, (decor.vase, 0.5))
    return table


def _kitchen(room: FloorPlan, rng: Random) -> None:
    units = [
        room.make(appliances.counter),
        room.make(appliances.sink),
        room.make(appliances.stove),
        room.make(appliances.fridge),
    ]
    last = None
    for unit in rng.sample(units, len(units)):
        next_to_last = room.beside(last, unit, 0.02, clearance=0.55) if rng.random() < 0.6 else None
        last = next_to_last or room.against_wall(unit)
        if unit.surface:
            _dress(room, last, (appliances.microwave, 0.85))
    _dining_set(room, rng)
    _line_walls(room, (appliances.washing_machine, 0.35), (decor.trash_can, 0.85))


def _dining_room(room: FloorPlan, rng: Random) -> None:
    table = _dining_set(room, rng)
    for rug in _some(room, (decor.rug, 0.4)):
        room.under(table, rug)
    _line_walls(room, (furniture.dresser, 0.8), (furniture.piano, 0.45), (furniture.bookshelf, 0.55))
    _line_walls(room, (furniture.sofa, 0.4), (appliances.fridge, 0.25), (decor.floor_lamp, 0.6))
    for mirror in _some(room, (decor.mirror, 0.5)):
        room.hang(mirror, 1.15)


def _office(room: FloorPlan, rng: Random) -> None:
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        _workplace(room, rng)
    for board in _some(room, (decor.whiteboard, 0.7)):
        room.hang(board, 1.0)
    _line_walls(room, (furniture.bookshelf, 0.85), (furniture.sofa, 0.5))
    cabinet = None
    for model in _several(room, furniture.filing_cabinet, 1, 1, 1, 2, 3):
        cabinet = room.beside(cabinet, model, 0.12, clearance=0.5) or room.against_wall(model)
    for armchair in _some(room, (furniture.armchair, 0.55)):
        room.facing_inwards(armchair)
    for table in _some(room, (furniture.coffee_table, 0.4)):
        room.free(table, margin=1.2)
    _line_walls(room, (decor.trash_can, 0.8), (decor.floor_lamp, 0.5))


def _bathroom(room: FloorPlan, rng: Random) -> None:
    room.against_wall(room.make(appliances.bathtub))
    room.above(room.against_wall(room.make(appliances.sink)), room.make(decor.mirror), 0.08)
    _line_walls(room, (appliances.toilet, 1), (appliances.washing_machine, 0.75), (furniture.dresser, 0.35))
    for towel in _several(room, decor.towel, 1, 1, 2, 3, 4):
        room.hang(towel, rng.uniform(0.8, 1.1))
    _line_walls(room, (decor.trash_can, 0.8))
    for stool in _some(room, (furniture.stool, 0.5)):
        room.free(stool)


@dataclass(frozen=True)
class RoomType:
    plan: Callable[[FloorPlan, Random], None]
    sides: Span
    tiled: bool = False


ROOM_TYPES = {
    "living room": RoomType(_living_room, (4.4, 6.4)),
    "bedroom": RoomType(_bedroom, (4.0, 5.8)),
    "kitchen": RoomType(_kitchen, (4.3, 6.0), tiled=True),
    "dining room": RoomType(_dining_room, (4.3, 6.0)),
    "office": RoomType(_office, (4.0, 6.0)),
    "bathroom": RoomType(_bathroom, (3.3, 4.5), tiled=True),
}


def furnish(kind: RoomType, rng: Random, palette: Palette = "varied") -> FloorPlan:
    length, width = (round(rng.uniform(*kind.sides), 2) for _ in range(2))
    room = FloorPlan(rng, length, width, round(rng.uniform(2.55, 3.0), 2), palette)
    room.hang(room.make(decor.door), 0, clearance=0.8)
    kind.plan(room, rng)
    for window in _several(room, decor.window, 1, 1, 1, 2, 3):
        room.hang(window, rng.uniform(0.9, 1.15))
    for plant in _several(room, decor.plant, 0, 1, 1, 1, 1, 2, 3, 4, 5, 6):
        if not room.against_wall(plant, clearance=0):
            room.free(plant)
    for painting in _several(room, decor.painting, 0, 1, 1, 1, 1, 2, 3, 4, 5, 6):
        room.hang(painting, rng.uniform(1.15, 1.55))
    for clock in _some(room, (decor.clock, 0.65)):
        room.hang(clock, rng.uniform(1.6, 2.0))
    for box in _several(room, decor.cardboard_box, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 2, 3, 4, 5):
        if rng.random() < 0.4:
            room.free(box)
        else:
            room.against_wall(box, clearance=0)
    room.overhead(room.make(decor.ceiling_light))
    return room
