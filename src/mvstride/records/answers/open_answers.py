"""Answers to questions without options: yes or no, a number with its unit, or a short phrase."""

import re
from collections.abc import Iterable
from fractions import Fraction
from functools import lru_cache

from mvstride.questions.quantities import DIRECTIONS
from mvstride.questions.reading.notation import DOUBT, in_digits
from mvstride.questions.reading.units import Unit, unit_asked_for
from mvstride.questions.reading.values import COUNT, Value, bare_value, every_value, stated_values, stems
from mvstride.records.answers.choices import CUE, plain
from mvstride.records.answers.phrases import states_phrase, tokens
from mvstride.records.answers.tolerances import Tolerance

CONVERSION_ERROR = Fraction(1, 100)
"""The share by which a value may be off once it has been converted, and so rounded, from feet to metres."""

_PRODUCT = re.compile(r"(?<=[\w)])(?:\*(?=[\d(])| \* )")
_POLAR = {"yes": "yes", "true": "yes", "no": "no", "false": "no"}
_POLAR_WORD = re.compile(
    r"(?:^|(?<=[.!?] )|(?<=\n)|(?<=so, )|(?<=or ))(yes|no|true|false)"
    r"(?= ?(?:[,.!:;(\n-]|(?:or|the|it|there|they|i)\b|$))"
)
_COUNTED = re.compile(r"(?:there (?:is|are) )?\d+ [^\W\d]+\.?")
_HOW_MANY = re.compile(r"\bhow many\b|\bnumber of\b|\bcount\b")
_DIRECTION = re.compile(rf"(not (?:\w+ ){{0,2}})?(?<![\w-])({'|'.join(DIRECTIONS)})(?:wards?|s)?\b")
_NO_NOUN = stems("visible total here present the are can about approximately and")


@lru_cache(maxsize=256)  # A prompt's rollouts come one after another.
def simplified(text: str) -> str:
    """Plain, lower case, and with numbers in digits."""
    return in_digits(plain(_PRODUCT.sub("\N{MULTIPLICATION SIGN}", text)).casefold())


def open_answers(texts: Iterable[str]) -> set[str]:
    """The answers in a reply's final texts: what follows each cue, such as "Answer:", or else all of it."""
    answers = set()
    for text in texts:
        whole, *cued = CUE.split(simplified(text))
        cued = [answer.strip(" :,\n").partition("\n")[0] for answer in cued]
        answers.update([answer for answer in cued if answer] or [whole])
    return {answer.strip() for answer in answers} - {""}


def _polar(answer: str) -> str | None:
    said = {_POLAR[word] for word in _POLAR_WORD.findall(answer)}
    is_hedged = re.search(r"\b(?:yes|no) or\b", answer) or DOUBT.search(answer.partition(".")[0])
    return said.pop() if len(said) == 1 and not is_hedged else None


def _directions(text: str) -> set[tuple[str, int]]:
    return {DIRECTIONS[word] for denied, word in _DIRECTION.findall(text) if not denied}


def true_values(solution: str) -> list[Value]:
    """A solution's values if it is about them, as "2.5", "3 chairs" and "It is 2 m away" are."""
    if value := bare_value(re.sub(r"^[a-z] ?= ?", "", solution)):
        return [value]
    values = every_value(solution)
    if _COUNTED.fullmatch(solution):
        return values
    is_formula = re.search(r"[=+^√π<>\\]", solution.replace("m^", "m"))
    return [] if is_formula else [value for value in values if value.unit]


def _agrees(stated: Value, true: Value, asked: Unit | None, tolerance: Tolerance) -> bool:
    """A bare number is in the unit that the question asks for, or else in that of the other side."""
    if stated.dimension == "share" and not (true.unit or asked) and stated.size == true.number:
        return True  # 50% for 0.5
    true = true._replace(unit=true.unit or asked or stated.unit)
    stated = stated._replace(unit=stated.unit or asked or true.unit)
    if stated.dimension != true.dimension:
        return False
    allowed = tolerance(true)
    if stated.unit and true.unit and not stated.unit.is_decimal_multiple(true.unit):
        allowed = max(allowed, CONVERSION_ERROR * abs(true.size))
    nouns = [stems(value.noun) - _NO_NOUN for value in (stated, true)]
    counts_another_thing = not true.unit and all(nouns) and nouns[0].isdisjoint(nouns[1])
    return abs(stated.size - true.size) <= allowed and not counts_another_thing


def _same_values(answer: str, true: list[Value], question: str, tolerance: Tolerance) -> bool | None:
    asked = unit_asked_for(question)
    if len(true) > 1:
        stated = every_value(answer)
        stated = [value for value in stated if value.unit] if len(stated) > len(true) else stated
        pairs = zip(stated, true, strict=False)
        return len(stated) == len(true) and all(_agrees(*pair, asked, tolerance) for pair in pairs)
    unit = true[0].unit or asked
    dimension = unit.dimension if unit else COUNT if true[0].noun or _HOW_MANY.search(question) else None
    if not (stated := stated_values(answer, question, dimension)):
        return None
    return all(
        _agrees(value, true[0], asked, tolerance) and not (dimension == COUNT and value.unit)
        for value in stated
    )


def same_answer(answer: str, solution: str, question: str, tolerance: Tolerance) -> bool | None:
    """None if `answer` gives nothing of the solution's kind. All three texts are `simplified`."""
    if tokens(answer) == tokens(solution):
        return True
    if polar := _POLAR.get(solution.rstrip(".")):
        return None if (said := _polar(answer)) is None else said == polar
    if not (true := true_values(solution)):
        return states_phrase(answer, solution, question)
    wanted = _directions(solution)
    given = {direction for direction in _directions(answer) if direction[0] in dict(wanted)}
    return _same_values(answer, true, question, tolerance) and given == wanted
