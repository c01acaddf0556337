"""Reading a chain: which quantity each number is about.

The text is read up to its conclusion, sentence by sentence, keeping track of the image, the subject and the
verb in play. A number that cannot be tied to a topic is passed over, and so is the working of a sum.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from mvstride.questions.chains.truth import WALL, WALL_AHEAD, Topic, Truth
from mvstride.questions.quantities import DIRECTION, NUMBER, QUANTITY, Quantity, plain, read_quantity
from mvstride.questions.references import plural

ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth")
IMAGE_NOUN = r"(?:image|view|frame|picture|photo)s?"

# Names are swapped for single characters of a private range, so that their own words are never misread.
_FIRST_MARK = 0xE000
_MARK = "[\ue000-\uf8ff]"
_ORDINAL = rf"(?:the )?(?:{'|'.join(ORDINALS)})"
_IMAGE = rf"(?:{IMAGE_NOUN} ?\d{{1,2}}|{_ORDINAL} {IMAGE_NOUN})"
_END = rf"(?:{_IMAGE}|camera \d{{1,2}}|{_ORDINAL})"
_PLACE = rf"(?P<place>\b(?:(?:from {_END} to|between {_END} and) (?:{_END}|\d{{1,2}})|{_IMAGE})\b(?![.]\d|°))"
_VERBS = {
    "turn": "turn|rotat|pan|yaw",
    "tilt": "tilt|pitch|look",
    "move": "mov|shift|step|translat|travel|advanc|go|went",
    "facing": "fac(?:es|ing)",
    "axis": "runs",
    "top": "tops",
}
_NOT_OBJECTS = rf"left|right|floor|ground|horizon|distance|bearing|angle|cent|camera|{IMAGE_NOUN}"
_TOKEN = re.compile(
    "|".join(
        [
            r"\bframe of camera (?P<base>\d{1,2})\b",
            rf"\bcamera (?P<stands>\d{{1,2}}) is at \((?P<right>-?{NUMBER}), ?(?P<ahead>-?{NUMBER})\)",
            _PLACE,
            QUANTITY,
            rf"(?P<count>\b\d{{1,4}}(?:(?:-|, | or | to )\d{{1,4}}){{0,50}}) (?P<counted>{_MARK})",
            rf"(?P<wall>\b(?:the )?{WALL} (?:the )?)?(?P<name>{_MARK})",
            rf"(?P<wall_ahead>\b(?:the )?{WALL_AHEAD}\b)",
            rf"(?P<stranger>\b(?:the|an?) (?!{_NOT_OBJECTS}|{_ORDINAL}))",
            r"(?P<camera>(?<!from the )(?<!of the )(?<!from )(?<!of )\bcamera\b)",
            *(
                rf"(?P<{verb}>\b(?:{stems})(?:e|es|ed|s|ing|ion|ned|ped|led)?\b)"
                for verb, stems in _VERBS.items()
            ),
        ]
    )
)
_ARITHMETIC = re.compile(
    r"(?<![\w.])(?:[-(\d]|atan2|hypot)(?:[-+/|\d°(),= ]|\.(?=\d)|degrees?|sin|cos|atan2|hypot)*"
)
_DIRECTED = re.compile(rf"(?:m )?(?:(?:to the )?{DIRECTION}|away)")
# These words keep their meaning in a room that holds a picture, a frame or a camera.
_LABEL = rf"frame of camera|(?:{IMAGE_NOUN}|camera) ?\d{{1,2}}\b(?![.]\d|°| m\b| degree)"
_CAMERA = "camera"
_MOTIONS = {
    ("turn", True, "across"): "turn",
    ("tilt", True, "vertical"): "tilt_change",
    ("turn", True, "vertical"): "tilt_change",
    ("move", False, "along"): "forward",
    ("move", False, "across"): "sideways",
}


@dataclass
class _Context:
    truth: Truth
    images: tuple[int, ...] = ()
    subject: str = _CAMERA
    verb: str = ""
    wall: bool = False
    """Whether it is the wall behind the subject that is spoken of."""
    base: int | None = None
    """The image in whose camera's frame the chain says that it works."""

    def topic(self, quantity: Quantity, rest: str) -> Topic | None:
        """`rest` is what follows the quantity in its sentence."""
        axis = quantity.axis
        if quantity.angle and axis in (None, "along") and quantity.values in ((0,), (180,)):
            axis = "vertical" if self.verb == "tilt" else "across"
        if self.subject == _CAMERA:
            if quantity.angle and axis == "vertical" and len(self.images) == 1:
                return Topic("tilt", self.images)
            kind = _MOTIONS.get((self.verb, quantity.angle, axis or ""))
            pair = self.images if len(self.images) == 2 or len(self.truth.frames) > 2 else (0, 1)
            return Topic(kind, pair) if kind else None
        faces = quantity.angle and axis == "across" and self.verb == "facing"
        if self.subject == WALL_AHEAD:
            return Topic("wall", self.images) if faces else None
        thing = self.truth.named.get((self.images[0], self.subject)) if len(self.images) == 1 else None
        if thing is None or re.match(rf"(?: away)? (?:of|from) (?:the )?{_MARK}", rest):
            return None
        if self.verb == "move":  # "the sofa shifts 20° left" is not where it is
            return None
        if self.wall:
            kind = "wall" if faces else None
        elif quantity.angle:
            kind = None if axis != "across" else self.verb if self.verb in ("facing", "axis") else "bearing"
        elif size := re.match(r" (?:(tall|high)|long|(wide|thick))\b", rest):
            kind = (
                "height"
                if size[1]
                else "width"
                if size[2] and "width" in self.truth.things[thing]
                else "length"
            )
        else:
            kind = "top" if self.verb == "top" else "distance" if axis is None else None
        return Topic(kind, self.images, thing) if kind else None


def statements(chain: str, truth: Truth) -> Iterator[tuple[Topic, float]]:
    categories = {
        word.lower(): category for category in truth.counts for word in (category, plural(category))
    }
    names = sorted({name for _, name in truth.named} | set(categories), key=lambda name: (-len(name), name))
    marks = {plain(name): chr(_FIRST_MARK + i) for i, name in enumerate(names)}
    text = re.split(r"</think>|<answer>|\bconclusion ?:", re.sub(_MARK, "", plain(chain)), maxsplit=1)[0]
    text = _ARITHMETIC.sub(_result, text) if "=" in text else text
    if marks:
        named = rf"(?<!\w)(?:{_LABEL}|{'|'.join(map(re.escape, marks))})(?!\w)"
        text = re.sub(named, lambda match: marks.get(match[0], match[0]), text)

    context = _Context(truth)
    for sentence in re.split(r"[.!?](?:\s|$)|\n", text):
        # "The sofa is 20° left in image 2": a sentence's first mention of an image reaches back to its start.
        if place := re.search(_PLACE, sentence):
            context.images = _images(place[0])
        if not re.match(r"\s*its?\b", sentence):
            context.subject = _CAMERA
        context.verb = ""
        for token in _TOKEN.finditer(sentence):
            if token["base"]:
                context.base = int(token["base"]) - 1
            elif token["stands"]:
                if context.base is not None:
                    pair = context.base, int(token["stands"]) - 1
                    yield Topic("sideways", pair), float(token["right"])
                    yield Topic("forward", pair), float(token["ahead"])
            elif token["place"]:
                context.images = _images(token[0])
            elif token["numbers"]:
                quantity = read_quantity(token)
                if topic := context.topic(quantity, sentence[token.end() : token.end() + 20]):
                    yield from ((topic, value) for value in quantity.values)
            elif mark := token["counted"] or token["name"]:
                context.subject, context.verb = names[ord(mark) - _FIRST_MARK], ""
                context.wall = bool(token["wall"])
                if token["count"] and context.subject in categories:
                    topic = Topic("count", context.images, categories[context.subject])
                    yield from ((topic, float(number)) for number in re.findall(r"\d+", token["count"]))
            elif token["wall_ahead"]:
                context.subject, context.verb = WALL_AHEAD, ""
            elif token["stranger"] or token["camera"]:
                context.subject = _CAMERA if token["camera"] else ""
            else:
                context.verb = token.lastgroup or ""


def _result(run: re.Match[str]) -> str:
    """What is left of a sum: its result, if that is a point or is said to lie some way."""
    working, equals, result = run[0].rpartition("=")
    if not equals:
        return run[0]
    stated = result.lstrip().startswith("(") or _DIRECTED.match(run.string, run.end())
    # In "image 2, 30° + 10° = 40° left", the first number is the image's.
    label = re.match(r"\d+, ", working)
    return (label[0] if label else "") + (result.lstrip() if stated else " ")


def _images(mention: str) -> tuple[int, ...]:
    found = re.findall(rf"\d+|{'|'.join(ORDINALS)}", mention)
    return tuple(int(word) - 1 if word.isdigit() else ORDINALS.index(word) for word in found)
