"""One spelling for what replies write in many, and the words by which a reply holds back."""

import re

from mvstride.questions.reading.chinese import glossed
from mvstride.questions.reading.latex import without_latex

_FULL_WIDTH = {code + 0xFEE0: chr(code) for code in range(ord("!"), ord("~") + 1)}
_FORMS = (
    _FULL_WIDTH
    | str.maketrans("\u2212\u2013\u2019\u00ba\u3010\u3011\xa0\u202f\u2009\u3000", "--'°()    ")
    # Chinese puts no space after its punctuation.
    | str.maketrans({"\u3002": ". ", "\uff0c": ", ", "\u3001": ", ", "\uff1b": "; ", "\uff01": "! "})
)

NEGATION = re.compile(
    r"\b(?:not|no|never|neither|nor|cannot|wrong|incorrect|if|whether)\b|n't", re.IGNORECASE
)
DOUBT = re.compile(
    r"\b(?:maybe|perhaps|possibl[ey]|might|may|could|either|also"
    r"|alternatively|actually|wait|sure|unsure)\b(?! (?:incorrect|inconsistent|wrong))",
    re.IGNORECASE,
)

_BELOW_TWENTY = (
    "zero one two three four five six seven eight nine ten "
    "eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
NUMBER_WORDS = {name: value for value, name in enumerate(_BELOW_TWENTY.split())}
NUMBER_WORDS |= {name: 10 * value for value, name in enumerate(_TENS.split(), 2)}
_DIGIT = "|".join(_BELOW_TWENTY.split()[:10])
_BELOW_HUNDRED = rf"(?:{_TENS.replace(' ', '|')})(?:[ -](?:{_DIGIT}))?|{_BELOW_TWENTY.replace(' ', '|')}"
_IN_WORDS = re.compile(
    r"\b(?:(?P<pronoun>(?:the|this|that|which|each|other|no|left|right) one"
    r"|one (?:of|another|moment|can|cannot|must))"
    rf"|(?:(?P<hundreds>a|{_DIGIT}) hundred(?: and)? )?(?P<rest>{_BELOW_HUNDRED})"
    rf"(?: point (?P<tenths>{_DIGIT})|(?P<half> and a half))?|half an?)\b"
)


def plain_notation(text: str) -> str:
    """`text` without LaTeX or typographic forms, and with Chinese glossed in English."""
    return without_latex(text) if text.isascii() else glossed(without_latex(text.translate(_FORMS)))


def _digits(words: re.Match[str]) -> str:
    if not words["rest"]:
        return words["pronoun"] or "0.5"
    hundreds = NUMBER_WORDS.get(words["hundreds"], 1) if words["hundreds"] else 0
    whole = 100 * hundreds + sum(NUMBER_WORDS[word] for word in re.split("[ -]", words["rest"]))
    tenths = "five" if words["half"] else words["tenths"]
    return f"{whole}.{NUMBER_WORDS[tenths]}" if tenths else str(whole)


def in_digits(text: str) -> str:
    """Lower-case `text` with its number words as digits. The "one" of "the one on the left" stays."""
    return _IN_WORDS.sub(_digits, text)
