"""The number that a reply gives as its answer, among those that it mentions.

The choice never looks at the true value, so naming many numbers gains nothing. Each mention reads a bounded
window, so time is linear.
"""

import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import NamedTuple

from mvstride.questions.reading.chinese import HAN
from mvstride.questions.reading.notation import DOUBT
from mvstride.questions.reading.units import Unit, unit_named, unit_pattern

COUNT = "count"
"""The dimension of a number without a unit."""

_TIMES = "\N{MULTIPLICATION SIGN}"
_MULTIPLES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_UNIT = unit_pattern()
_VALUE = re.compile(
    r"(?=[-+.\d])(?<![\w.^])(?P<sign>(?<![\d°%)])[-+])?"
    r"(?:(?:(?P<whole>\d{1,9}) )?(?P<fraction>\d{1,30}/[1-9]\d{0,29})"
    rf"|(?P<comma>\d{{1,9}},\d{{1,2}})(?= ?{_UNIT})"
    r"|(?P<decimal>(?:\d{1,3}(?:,\d{3}){1,6}|\d{1,30})(?:\.\d{1,30})?|\.\d{1,30}))(?!\.?\d)"
    rf"(?:(?:e| ?[x{_TIMES}] ?10\^)(?P<exponent>[-+]?\d{{1,2}}))?(?: (?P<multiple>{'|'.join(_MULTIPLES)}))?"
    rf"(?:[ ~-]{{0,2}}(?P<unit>{_UNIT})|(?!\w))"
)
_ALTERNATIVE = re.compile(r" ?(?:[-~/,]|(?:, )?(?:to|or|and)(?: (?:maybe|perhaps|about))?) ?")
_COORDINATES = re.compile(r"[\[(] ?-?[\d.]{1,12}(?:\)? ?, ?\(?-?[\d.]{1,12}){1,3} ?[\])]")
_LIST_NUMBER = re.compile(r"^\d{1,2}[.)] (?=\D)(?=.*\n\d{1,2}[.)] )|(?<=\n)\d{1,2}[.)] (?=\D)", re.MULTILINE)
_LABELS = "image|view|camera|picture|photo|frame|figure|fig|object|point|region|step|option|item"
_LABEL = re.compile(rf"\b({_LABELS})s?(?:\.| number)? ?$")
_VIEWS = re.compile(r"(?:different |given |provided )?(image|view|frame|photo|picture)s?\b")
_CLAUSE_START = re.compile(r"(?<!fig)[.,;:!?]\s|\n|\b(?:but|so)\b")
_SENTENCE_END = re.compile(r"[.!?]\s|\n")
_NOT_ASSERTED = re.compile(
    r"(?:\b(?:not|never|nor|cannot|if|whether|let me|let's)\b|n't).*$"
    r"|(?:\b(?:than|at least|at most|over|under|up to|instead of|the|these|those|both)|[<>≤≥±]=?|\+/-) ?$"
)
_OPEN_ENDED = re.compile(
    rf"\+(?! ?\d)| ?[{HAN}]{{0,3}} ?or (?:more|less|fewer)\b|\?| is (?:wrong|incorrect|not)\b"
)
_OPERATOR_BEFORE = re.compile(rf"(?:[+^/√{_TIMES}]|\b[a-z] ?-|\\[a-z]+) ?\(?$")
_OPERATOR_AFTER = re.compile(rf" ?(?:[+^√π{_TIMES}\\]|/ ?\S)")
_CONCLUDES = re.compile(r"\b(?:so|therefore|thus|hence|answer|total|altogether|overall)\b|[=≈]")
_TOTAL_AFTER = re.compile(r"(?: \w+){0,2} (?:in total|total|altogether)\b")
_ASIDE = re.compile(r"\([^()]*$|\b(?:within|between|among|with|near) $")
_PART = re.compile(r" (?:are|is|of)\b")
_NOUN = re.compile(rf"(?: [a-z]{{3,}}){{1,2}}| [{HAN}]{{1,4}}")
_NONE = re.compile(
    rf"\b(?:there (?:is|are)|i (?:can )?see|shows?|has|contains?) no (?!way|idea|doubt|clear|telling)[a-z]"
    rf"|\bno [{HAN}]|^none\b|\b(?:are|is|see) none\b|^no \w+ (?:is|are) |\b(?:not|n't) see any\b|n't any\b"
)
_CONTENT = re.compile(rf"[a-z]{{3,}}|[{HAN}]")
_WINDOW = 60
_ENDS = 2000  # characters; of a longer reply, the answer is at the start or the end


class Value(NamedTuple):
    """`noun` holds the words that follow it, as in "3 red chairs"."""

    number: Fraction
    unit: Unit | None = None
    noun: str = ""

    @property
    def dimension(self) -> str:
        return self.unit.dimension if self.unit else COUNT

    @property
    def size(self) -> Fraction:
        """In metres, degrees and so on."""
        return self.number * self.unit.scale if self.unit else self.number


class _Mention(NamedTuple):
    """One value, or the several of "2 to 3 m". `before` is the start of its clause."""

    values: list[Value]
    start: int
    end: int
    before: str


def _value(match: re.Match[str]) -> Value:
    digits = (
        match["fraction"] or (match["comma"] or "").replace(",", ".") or match["decimal"].replace(",", "")
    )
    number = Fraction(digits) + int(match["whole"] or 0)
    if match["exponent"] or match["multiple"]:
        number *= Fraction(10) ** int(match["exponent"] or 0) * _MULTIPLES.get(match["multiple"], 1)
    noun = _NOUN.match(match.string, match.end())
    unit = unit_named(match["unit"]) if match["unit"] else None
    return Value(-number if match["sign"] == "-" else number, unit, noun[0].strip() if noun else "")


def _mentions(text: str) -> Iterator[_Mention]:
    last = None
    for match in _VALUE.finditer(text):
        value = _value(match)
        if last:
            gap, previous = text[last.end : match.start()], last.values[-1]
            if gap == " " and previous.unit and previous.dimension == value.dimension:  # "5 feet 6 inches"
                last.values[-1] = previous._replace(number=(previous.size + value.size) / previous.unit.scale)
                last = last._replace(end=match.end())
                continue
            if _ALTERNATIVE.fullmatch(gap) and not (gap[0] == "," and _LABEL.search(last.before)):
                last.values.append(value)
                last = last._replace(end=match.end())
                continue
            yield last
        before = _CLAUSE_START.split(text[max(0, match.start() - _WINDOW) : match.start()])[-1]
        last = _Mention([value], match.start(), match.end(), before)
    if last:
        yield last


def _with_units(mention: _Mention) -> list[Value]:
    """The 2 of "2 to 3 m" is in metres too."""
    return [value._replace(unit=value.unit or mention.values[-1].unit) for value in mention.values]


def every_value(text: str) -> list[Value]:
    """All that `text` mentions, in order, but for labels such as the 2 of "image 2"."""
    kept = (mention for mention in _mentions(text) if not _LABEL.search(mention.before))
    return [value for mention in kept for value in _with_units(mention)]


def bare_value(text: str) -> Value | None:
    """The value that is all of `text`."""
    match = _VALUE.fullmatch(text.rstrip(" ."))
    return _value(match) if match else None


def stems(text: str) -> set[str]:
    """Enough of each word to match its plural."""
    return {word.removesuffix("s").removesuffix("e") for word in _CONTENT.findall(text)}


def _is_asserted(mention: _Mention, text: str, question: str) -> bool:
    """Not a label, the number of images, a bound, a denial, a supposition or a part of a formula."""
    label = _LABEL.search(mention.before)
    if label and not re.search(rf"\b(?:which|what)\b[^.?]{{0,20}}\b{label[1]}|which image", question):
        return text.rstrip(" .") == label[0] + text[mention.start : mention.end]
    if (views := _VIEWS.match(mention.values[-1].noun)) and not re.search(
        rf"(?:many|of) {views[1]}", question
    ):
        return False
    return not (
        _NOT_ASSERTED.search(mention.before)
        or _OPERATOR_BEFORE.search(mention.before)
        or _OPEN_ENDED.match(text, mention.end)
        or _OPERATOR_AFTER.match(text, mention.end)
    )


def _preferences(text: str, question: str, dimension: str | None) -> Iterator[Callable[[_Mention], int]]:
    """Signs that a mention is the answer, the strongest first."""

    def sentence(mention: _Mention) -> tuple[str, str]:
        before = _SENTENCE_END.split(text[max(0, mention.start - 2 * _WINDOW) : mention.start])[-1]
        return before, _SENTENCE_END.split(text[mention.end : mention.end + _WINDOW])[0]

    yield lambda mention: mention.values[-1].dimension == dimension
    yield lambda mention: not _ASIDE.search(mention.before)
    conclusion = max((match.start() for match in _CONCLUDES.finditer(text)), default=len(text))
    yield lambda mention: mention.start > conclusion or bool(_TOTAL_AFTER.match(text, mention.end))
    given = {(value.size, value.dimension) for value in every_value(question)}
    yield lambda mention: any((value.size, value.dimension) not in given for value in mention.values)
    yield lambda mention: not "".join(sentence(mention)).strip(" .")
    yield lambda mention: not _PART.match(text, mention.end)
    asked = stems(question) - stems("the are and how many what there this that from")
    yield lambda mention: dimension == COUNT and not asked.isdisjoint(stems(mention.values[-1].noun))
    yield lambda mention: len(stems(" ".join(sentence(mention))) & asked)


def stated_values(text: str, question: str = "", dimension: str | None = None) -> list[Value]:
    """The answer in `text`: one value, several if it hedges or conflicts, and none if it commits to none.

    Both texts are lower case and `in_digits`. `dimension` is that of the answer wanted, if it is known.
    """
    if len(text) > 2 * _ENDS:
        text = f"{text[:_ENDS].rpartition(' ')[0]}\n{text[-_ENDS:].partition(' ')[2]}"
    text = _COORDINATES.sub("", _LIST_NUMBER.sub("", text))
    mentions = [mention for mention in _mentions(text) if _is_asserted(mention, text, question)]
    if not mentions:
        return [Value(Fraction(0))] if dimension in (None, COUNT) and _NONE.search(text) else []
    doubted = [mention for mention in mentions if DOUBT.search(mention.before.replace("also", ""))]
    if len(doubted) == len(mentions):
        return []
    for preference in _preferences(text, question, dimension) if len(mentions) > 1 else ():
        ranks = list(map(preference, mentions))
        best = max(ranks)
        mentions = [mention for mention, rank in zip(mentions, ranks, strict=True) if rank == best]
        if len(mentions) == 1:
            break
    if len(mentions) > 2 and all(
        len(mention.values) == 1 for mention in mentions
    ):  # "3 chairs: 2 red, 1 blue"
        whole = sum(mention.values[0].size for mention in mentions)
        mentions = [m for m in (mentions[0], mentions[-1]) if 2 * m.values[0].size == whole] or mentions
    second_thoughts = [mention for mention in doubted if mention.start > mentions[-1].start]
    return [value for mention in (*mentions, *second_thoughts) for value in _with_units(mention)]
