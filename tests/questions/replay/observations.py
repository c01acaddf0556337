"""What a chain says that one image shows. With a world at hand, each claim is compared with it."""

import re

import numpy as np

from tests.questions import oracle_world
from tests.questions.replay.state import NUM, apart, observation

PREDICATES = {
    "facing": r"faces (?:180°|(?!180)\d+°(?: left| right)?)",
    "bearing": r"\d+° (?:left|right)|straight ahead \(0°\)",
    "height": rf"{NUM} m tall",
    "length": rf"{NUM} m long",
    "width": rf"{NUM} m (?:wide|thick)",
    "axis": r"runs lengthwise \d+°(?: left| right)?",
    "top": rf"tops out at {NUM} m",
    "distance": rf"{NUM} m(?: away)?",
}
PREDICATE = "|".join(f"(?:{pattern})" for pattern in PREDICATES.values())


def signed(words):
    return float(re.search(NUM, words)[0]) * (-1 if re.search("left|down|backward", words) else 1)


@observation(r"the camera is tilted (?P<tilt>\d+°(?: up| down)?)")
def camera_tilt(state, image, tilt):
    state.observed[image, None] = {"tilt": signed(tilt)}
    assert not state.world or abs(signed(tilt) - state.world.tilt(image)) < 0.501


@observation(r"there (?:is|are) (?P<count>\d+) (?P<things>[\w ]+)")
def count(state, image, count, things):
    state.notes.setdefault("counts", {}).setdefault(image, {})[things] = int(count)
    assert not state.world or int(count) == len(state.world.instances(image, [things]))


@observation(r"(?:the )?wall ahead (?P<said>faces \d+°(?: left| right)?)")
def wall_ahead(state, image, said):
    state.notes.setdefault("walls", {})[image] = signed(said)
    if world := state.world:
        normal = wall_behind(world, image, None)[1]
        assert apart(signed(said), oracle_world.rightward(world.ahead(image, None), normal)) < 0.501


@observation(
    r"(?:the )?(?P<wall>wall behind the )?(?P<phrase>[A-Za-z][A-Za-z ]*?) (?:is )?"
    rf"(?P<said>(?:{PREDICATE})(?:(?:, and|,| and) (?:{PREDICATE}))*)"
)
def quantities(state, image, wall, phrase, said):
    found = state.observed.setdefault((image, phrase), {})
    for words in re.split(", and |, | and ", said):
        kind = next(kind for kind, pattern in PREDICATES.items() if re.fullmatch(pattern, words))
        kind = "wall" if wall and kind == "facing" else kind
        assert kind not in found
        found[kind] = signed(words)
        if state.world:
            _compare(state.world, image, phrase, kind, found[kind])


def _compare(world, image, phrase, kind, stated):
    camera, ahead = world.at(image, None), world.ahead(image, None)
    line = world.at(image, phrase) - camera
    if kind == "distance":
        assert abs(stated - np.linalg.norm(line[:2])) < 0.0501
    elif kind in ("height", "length", "width", "top"):
        assert abs(stated - max(world.size(image, phrase, kind), 0.01)) < 0.00501
    elif kind == "axis":
        assert apart(2 * stated, 2 * oracle_world.rightward(ahead, world.edges(image, phrase)[1])) < 1.002
    else:
        if kind != "bearing":
            line = wall_behind(world, image, phrase)[1] if kind == "wall" else world.ahead(image, phrase)
        assert apart(stated, oracle_world.rightward(ahead, line)) < 0.501


def wall_behind(world, image, phrase):
    """A corner and the normal of the first wall that lies behind a thing, or ahead of the camera."""
    camera = world.at(image, None)[:2]
    ray, hits = world.at(image, phrase)[:2] - camera if phrase else world.ahead(image, None)[:2], []
    for room in world.scene["regions"]:
        corners = np.array(room["polygon"])
        for corner, side in zip(corners, np.roll(corners, -1, axis=0) - corners, strict=True):
            if abs(np.linalg.det(system := np.column_stack([ray, -side]))) > 1e-9:
                reach, share = np.linalg.solve(system, corner - camera)
                if reach > 0 and 0 <= share <= 1:
                    normal = np.cross([*side, 0], oracle_world.UP)
                    hits.append((reach, tuple(corner), -normal * np.sign(normal[:2] @ ray)))
    return min(hits, key=lambda hit: hit[0])[1:]
