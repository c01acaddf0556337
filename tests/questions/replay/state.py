"""What a chain has established so far, and the tables of the sentences that can add to it.

Points are (right, ahead), angles are degrees to the right, and images count from 0.
"""

import re

import numpy as np

NUM = r"-?\d+(?:\.\d+)?"
NAME = r"camera \d+|the (?:\w+ [\w ]+? from the left|(?:(?!the )[\w ])+?)(?: in image \d+)?"
POINT = rf"\({NUM}, {NUM}\)"
SUM = (
    rf"{NUM}° [-+] \(?{NUM}°\)? = {NUM}°(?:, which wraps to {NUM}° [-+] 360° = {NUM}°)?"
    rf"|(?:\([-+\d.°(), sinco]+?\) = )?{POINT}|(?:atan2|hypot){POINT} = {NUM}(?:°| m)"
)
STEPS, OBSERVATIONS, NOTES = [], [], []


def step(*patterns):
    """Register `check(state, **groups)` for sentences of these forms, given without their full stop."""

    def register(check):
        STEPS.extend((re.compile(rf"(?:{pattern})\.(?: |$)", re.I), check) for pattern in patterns)
        return check

    return register


def observation(pattern):
    """Register `read(state, image, **groups)` for clauses of this form under "Each view"."""
    return lambda read: OBSERVATIONS.append((re.compile(pattern), read)) or read


def note(fits):
    """Register `fits(state, option, text)` for what the check of the options says beside one."""
    NOTES.append(fits)
    return fits


def worded(*templates):
    """`step` for plain text. {a} and {b} are names, {sum} and {other} sums, {n} and the like numbers."""
    fields = dict.fromkeys("ab", NAME) | dict.fromkeys(["sum", "other"], SUM) | dict.fromkeys("nmij", r"\d+")
    fields |= dict.fromkeys(["turn", "shift"], r"\d+°(?: \w+)?") | dict.fromkeys("xyzw", NUM)

    def pattern(template):
        pieces = re.split(r"{(\w+)}", template.replace("{between}", "from image {i} to image {j}"))
        return "".join(
            f"(?P<{piece}>{fields.get(piece, '[^.]+?' if piece != 'option' else '.+')})"
            if odd % 2
            else re.escape(piece)
            for odd, piece in enumerate(pieces)
        )

    return step(*map(pattern, templates))


def numbers(text):
    return [float(number) for number in re.findall(NUM, text.replace("atan2", ""))]


def apart(a, b):
    """Degrees between two directions."""
    return abs(np.degrees(np.angle(np.exp(1j * np.radians(a - b))))).round(6)


def toward(degrees):
    return np.array([np.sin(np.radians(degrees)), np.cos(np.radians(degrees))])


def angle_sum(text, first, sign, second):
    """The result of a sum of angles, which must have these operands and be wrapped where it has to be."""
    plain, _, wrapped = text.partition(", which wraps to ")
    a, b, result = numbers(plain)
    assert (a, b) == (first, second) and f"° {sign} " in plain, (text, first, sign, second)
    assert result == {"+": a + b, "-": a - b}[sign], text
    assert bool(wrapped) == (abs(result) > 180), text
    return angle_sum(wrapped, result, "-" if result > 0 else "+", 360) if wrapped else result


def point_sum(text, operands, expected):
    """The result of a pair of sums, which must use just these numbers and come to `expected`."""
    working, _, result = text.rpartition(" = ")
    assert numbers(working) == [*operands], (text, operands)
    result = np.array(numbers(result))
    if working:
        code = re.sub(rf" (sin|cos) ({NUM})°", r" * np.\1(np.radians(\2))", working)
        assert np.abs(eval(code, {"np": np}) - result).max() < 0.0501, text
    assert np.abs(expected - result).max() < 0.0501, (text, expected)
    return result


def difference(text, start, end):
    """The vector from one point to another. From the origin there is nothing to subtract."""
    return point_sum(text, [end[0], start[0], end[1], start[1]] if start.any() else [], end - start)


def direction(text, vector):
    *operands, result = numbers(text)
    assert text.startswith("atan2") and operands == [*vector], (text, vector)
    assert apart(result, 90 - np.degrees(np.angle(complex(*vector)))) <= 0.5, text
    return result


class Facts:
    """Values by things, each of which may go by several names."""

    def __init__(self, state):
        self.state, self.items = state, []

    def __setitem__(self, names, value):
        self.items.append((self._keys(names), value))

    def __getitem__(self, names):
        if (found := self.get(names)) is None:
            raise KeyError(names)
        return found

    def get(self, names):
        keys = self._keys(names)
        matches = (
            v for own, v in self.items if len(own) == len(keys) and all(map(self.state.same, own, keys))
        )
        return next(matches, None)

    def _keys(self, names):
        return [self.state.key(name) for name in ([names] if isinstance(names, str) else names)]


class State:
    def __init__(self, question, options, images, world=None):
        self.question, self.options, self.images, self.world = question, options, images, world
        self.observed = {}
        """(image, phrase): its quantities by kind. The phrase of a camera is None."""
        self.notes, self.taken, self.sentence, self.answer = {}, [], "", None
        self.base = None
        """The image in whose camera's frame the map is."""
        self.turns, self.steps, self.alike = {}, {}, []
        self.places, self.headings, self.courses = Facts(self), Facts(self), Facts(self)
        self.distances, self.local = Facts(self), {}
        self.axes, self.reaches, self.gaps = Facts(self), Facts(self), Facts(self)
        self.angles = []
        """Each angle that was measured from an axis: (the axis's ends, the other line's ends, degrees)."""
        self.latest = None
        """The last direction that was worked out."""

    @property
    def seen(self):
        """What was observed, by a name as the chain's steps give it."""
        bare = {f"the {phrase}": found for (_, phrase), found in self.observed.items()}
        return bare | {
            f"the {phrase} in image {i + 1}": found for (i, phrase), found in self.observed.items()
        }

    def key(self, name):
        """(image, phrase). A name with no image says that all things of that name are one."""
        if found := re.fullmatch(r"(?i)camera (\d+)|the (.+) in image (\d+)", name):
            key = int(found[1] or found[3]) - 1, found[2]
            assert 0 <= key[0] < self.images
            if not key[1] or key in self.observed or any(key in group for group in self.alike):
                return key
        phrase = found[2] if found else name[4:]
        keys = {key for key in self.observed if key[1] == phrase}
        assert keys, f"{name} was never seen"
        self.unite(*keys)
        return min(keys)

    def unite(self, *keys):
        if len(keys) > 1 and not all(self.same(keys[0], key) for key in keys):
            if self.world and "counts" not in self.notes:  # counted objects need not be clear
                assert len({tuple(self.world.at(*key)) for key in keys}) == 1, keys
            group = set(keys).union(*(group for group in self.alike if group & set(keys)))
            assert len({image for image, _ in group}) == len(group), "one image shows it twice"
            self.alike = [*(other for other in self.alike if not other & group), group]

    def same(self, a, b):
        return a == b or any(a in group and b in group for group in self.alike)

    def sighting(self, name, image):
        """What an image shows of a thing, by whatever name it goes there."""
        key = self.key(name)
        [found] = [found for own, found in self.observed.items() if own[0] == image and self.same(own, key)]
        return found

    def place(self, name):
        """Where a thing or a camera is on the map."""
        image, phrase = self.key(name)
        if phrase is None:
            spot = self.spot(image)
            step = np.zeros(2) if spot == self.base else self.steps.get((self.base, spot))
            return self.places[f"camera {spot + 1}"] if step is None else step
        stated = [*self.places.items, *(self.local[self.base].items if self.base in self.local else ())]
        [point] = {tuple(point) for [key], point in stated if self.same(key, (image, phrase))}
        return np.array(point)

    def spot(self, image):
        """The first camera that is known to stand where this one does."""
        for (start, end), step in self.steps.items():
            if end == image and not step.any():
                return self.spot(start)
        return image

    def heading(self, name):
        """Which way a camera, or a thing's front, points on the map."""
        assert self.base is not None, "no frame was chosen"
        image, phrase = self.key(name)
        if (found := self.headings.get(name)) is not None:
            return found
        if phrase:
            return self.sighting(name, self.base)["facing"]
        return 0 if image == self.base else self.turns[self.base, image]

    def sight_line(self, image, name):
        """The direction on the map in which one camera sees a thing."""
        if image == self.base:
            return self.sighting(name, image)["bearing"]
        return self.courses[f"camera {image + 1}", name]

    def course(self, start, end):
        """The direction on the map from one thing or camera to another."""
        if (found := self.courses.get((start, end))) is not None:
            return found
        image, phrase = self.key(start)
        assert phrase is None, f"the line from {start} to {end} was never worked out"
        shown = {own[0] for own in self.observed if self.same(own, self.key(end))}
        here = [i for i in sorted(shown) if self.spot(i) == self.spot(image)]
        return self.sight_line(
            next(i for i in here if i == self.base or self.courses.get((f"camera {i + 1}", end)) is not None),
            end,
        )
