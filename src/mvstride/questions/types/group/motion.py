"""How the camera turned between two images, worked out from what both show."""

from typing import NamedTuple

from mvstride.questions.chains.arithmetic import ORIGIN, combine, offset, slope, walk
from mvstride.questions.chains.cues import Cue, corner_between, find_cue, stays
from mvstride.questions.chains.truth import WALL, Topic
from mvstride.questions.geometry import Point, wrap
from mvstride.questions.phrases import degrees, metres
from mvstride.questions.types import level1, level2
from mvstride.questions.types.base import ObjectRef
from mvstride.questions.types.group.observations import Observations

# Parallax is pointed out from this many degrees: where the turn itself is asked for, and elsewhere.
MISLEADS_TURN, MISLEADS_MAP = 10, 45


class Hop(NamedTuple):
    """What is known of the way from one camera to the next."""

    turn: int
    stayed: bool
    landmarks: tuple[int, ...]
    """The objects from which the step follows, now that the turn is known."""


def between(first: int, second: int) -> str:
    return f"from image {first + 1} to image {second + 1}"


def seen_at(seen: Observations, ref: ObjectRef) -> Point:
    """A thing's place in the frame of the camera that names it."""
    bearing, distance = seen.polar(ref)
    point, working = walk(ORIGIN, "+", distance, bearing)
    seen.writer.say("seen_at", n=ref.slot + 1, a=seen.label(ref), sum=working)
    return point


def derive_hop(seen: Observations, first: int, second: int, *, shift: bool) -> Hop:
    """The turn from one image to the other. `shift` says that the step will be worked out too."""
    slots, views = (first, second), (seen.views[first], seen.views[second])
    seen.ask(level2.camera_turn, slots)
    seen.needs[Topic("turn", slots)] = True
    seen.writer.declare()
    cue, shared = None, []
    if not seen.writer.estimates_motion:
        cue = find_cue(seen.layout, *views, seen.writer.style, seen.unreliable)
        shared = [thing for thing in seen.layout.shared(*views) if thing not in seen.unreliable]
    if cue is None:
        turn = seen.ask(level2.camera_turn, slots)
        seen.writer.say("estimate", between=between(*slots), motion=f"turns {degrees(turn)}")
        return Hop(turn, False, tuple(shared[:1]))
    with seen.as_evidence():
        for thing in cue.things:
            seen.identify(first, second, thing)
        turn = _METHODS[cue.kind](seen, cue, first, second)
        if cue.things and not seen.writer.compact and not stays(seen.layout, *views):
            _parallax(seen, cue, first, second, turn, MISLEADS_MAP if shift else MISLEADS_TURN)
    return Hop(turn, cue.kind == "in_place", cue.things or tuple(shared[:1]))


def estimate_step(seen: Observations, first: int, second: int) -> Point:
    """Level II's (right, ahead), said to be an estimate. It is for a chain that has no landmark."""
    slots = first, second
    right, ahead = seen.ask(level2.sideways_shift, slots), seen.ask(level2.forward_shift, slots)
    moves = {"forward": (ahead, "backward", "forward"), "sideways": (right, "left", "right")}
    moves = {kind: move for kind, move in moves.items() if move[0]}
    seen.needs.update({Topic(kind, slots): True for kind in moves})
    motion = f"moves {' and '.join(metres(*move) for move in moves.values())}" if moves else "stays in place"
    seen.writer.say("estimate", between=between(*slots), motion=motion)
    return right, ahead


def derive_tilt(seen: Observations, first: int, second: int) -> int:
    change = seen.ask(level2.tilt_change, (first, second))
    seen.needs[Topic("tilt_change", (first, second))] = True
    if seen.writer.estimates_motion:
        motion = f"tilts {degrees(change, 'down', 'up')}"
        seen.writer.say("estimate", between=between(first, second), motion=motion)
        return change
    change, working = combine(seen.tilt(second), "-", seen.tilt(first))
    seen.writer.say("tilt", sum=working, between=between(first, second), tilt=degrees(change, "down", "up"))
    return change


def _shift(seen: Observations, thing: int, first: int, second: int) -> tuple[int, str]:
    before, after = (seen.bearing(ObjectRef(slot, thing)) for slot in (first, second))
    return combine(after, "-", before)


def _in_place(seen: Observations, cue: Cue, first: int, second: int) -> int:
    things = sorted(cue.things, key=lambda thing: seen.ask(level1.object_bearing, (first,), thing))
    for slot in (first, second):
        for thing in things:
            seen.polar(ObjectRef(slot, thing))
    (shift, working), (_, other) = (_shift(seen, thing, first, second) for thing in things)
    a, b = (seen.label(ObjectRef(first, thing)) for thing in things)
    outcome = {"shift": degrees(shift), "between": between(first, second), "turn": degrees(-shift)}
    seen.writer.say("turn_in_place", a=a, b=b, sum=working, other=other, **outcome)
    return -shift


def _by_line(seen: Observations, cue: Cue, first: int, second: int) -> int:
    angles = []
    for slot in (first, second):
        a, b = (ObjectRef(slot, thing) for thing in cue.things)
        vector, working = offset(seen_at(seen, a), seen_at(seen, b))
        angle, other = slope(vector)
        seen.writer.say("seen_line", n=slot + 1, a=seen.label(a), b=seen.label(b), sum=working, other=other)
        angles.append(angle)
    turn, working = combine(angles[0], "-", angles[1])
    seen.writer.say("turn_by_line", sum=working, between=between(first, second), turn=degrees(turn))
    return turn


def _by_front(seen: Observations, cue: Cue, first: int, second: int) -> int:
    refs = [ObjectRef(slot, cue.things[0]) for slot in (first, second)]
    before, after = map(seen.wall_facing if cue.kind == "wall" else seen.facing, refs)
    turn, working = combine(before, "-", after)
    name = f"the {WALL} " * (cue.kind == "wall") + seen.label(refs[0])
    seen.writer.say("turn_by_front", a=name, sum=working, between=between(first, second), turn=degrees(turn))
    return turn


def _by_walls_ahead(seen: Observations, cue: Cue, first: int, second: int) -> int:
    turn, working = combine(seen.wall_facing(ObjectRef(first)), "-", seen.wall_facing(ObjectRef(second)))
    fields = {"i": first + 1, "j": second + 1, "between": between(first, second), "sum": working}
    if corner := corner_between(seen.layout, seen.views[first], seen.views[second]):
        turn, other = combine(turn, "+", corner)
        fields |= {"other": other, "side": "right" if corner > 0 else "left"}
    seen.writer.say("next_wall" if corner else "same_wall", turn=degrees(turn), **fields)
    return turn


_METHODS = {
    "in_place": _in_place,
    "line": _by_line,
    "front": _by_front,
    "wall": _by_front,
    "walls_ahead": _by_walls_ahead,
}


def _parallax(seen: Observations, cue: Cue, first: int, second: int, turn: int, misleads: int) -> None:
    """Point out the landmark whose shift says least about the turn, if it is off by `misleads` degrees."""
    shifts = {thing: _shift(seen, thing, first, second) for thing in cue.things}
    thing = max(shifts, key=lambda thing: abs(wrap(shifts[thing][0] + turn)))
    shift, working = shifts[thing]
    rest, other = combine(shift, "+", turn)
    # Near half a circle, rounding could put the step on the wrong side.
    if misleads <= abs(rest) <= 170 or (shift * turn > 0 and MISLEADS_TURN <= abs(rest) <= 170):
        name, side = seen.label(ObjectRef(first, thing)), "left" if rest > 0 else "right"
        seen.writer.say("parallax", a=name, sum=working, other=other, side=side)
