"""Whether a sentence gives a short phrase as its answer, and does not merely mention it.

Only one place in a reply is read, so listing many answers gains nothing.
"""

import re
from fractions import Fraction

from mvstride.questions.reading.chinese import HAN
from mvstride.questions.reading.notation import DOUBT, NEGATION


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_TOKEN = re.compile(rf"(\d{{1,30}}(?:\.\d{{1,30}})?)|([{HAN}]|\w+|\S)")
_IS_HAN = re.compile(f"[{HAN}]")
_ARTICLES = _set("a an the")
_VERBS = _set(
    "is are was were be see shows show lies stands sits faces moved moves turned turns rotated tilted looks"
)
# May stand between the verb and the answer, or before an answer that has no verb.
_FILLERS = _ARTICLES | _set(
    "on to at in towards toward its my your located positioned placed situated made of being facing moving "
    "turning clearly directly slightly likely probably like"
)
_ADJECTIVES = _set("red orange yellow green blue purple pink brown black white grey gray large small wooden")
# May follow the answer. Any other word would make it part of a longer name, as in "table lamp".
_ENDINGS = _set(
    "side hand of in from on at to with near next by that which relative than because since as"
) | frozenset("转了的移动色")
_FUNCTION_WORDS = _VERBS | _FILLERS | _set("it this that there one object i can and than 的 更 离")
_SIDES = _set("left right front back behind above below up down forward backward clockwise counterclockwise")

_SENTENCE_END = re.compile(r"[.!](?:\s|$)|\n")
_CLAUSE_END = re.compile(r"[,;:(]| - | (?=because |since |not |rather than |and not )")
_CONCLUDES = re.compile(r"(?:^|, )(?:so|therefore|thus|hence|in conclusion)\b,? ")
_AGREES = re.compile(r"(?:you are|you're|that is|that's) right\b")
_LEAD_IN = re.compile(
    r"(?:(?:in|from|based on|looking at|judging|according to|relative to) [^,]{1,80}, ){0,2}"
)
_GOES_ON = re.compile(
    r"\s*(?:because|since|as|which|not|and not|rather|near|next|with|by|in|on|at|while|\w{3,}(?:ed|ing))\b"
)


def tokens(text: str) -> list[str | Fraction]:
    """What two spellings of one answer share: words without an opening article, and numbers by value."""
    found = [word or Fraction(number) for number, word in _TOKEN.findall(text.rstrip(" .!"))]
    return found[1:] if len(found) > 1 and found[0] in _ARTICLES and str(found[1]).isalpha() else found


def _words(text: str) -> list[str]:
    """Reads "it's front-left" as "it is front left"."""
    text = re.sub(r"(?<=[a-z])-(?=[a-z])", " ", re.sub(r"\b(it|that|there)'s", r"\1 is", text))
    return [re.sub(r"(?<=ward)s$", "", str(token)) for token in tokens(text)]


def _main_clause(answer: str) -> str | None:
    """The opening of the closing "So ..." sentence, or else of the first. None if the reply holds back."""
    sentences = [sentence for sentence in _SENTENCE_END.split(answer) if sentence.strip()]
    if not sentences:
        return None
    if len(parts := _CONCLUDES.split(sentences[-1])) > 1:
        sentences = parts[-1:]
    sentence = sentences[0][_LEAD_IN.match(sentences[0]).end() :]  # type: ignore[union-attr]
    clause, *rest = _CLAUSE_END.split(sentence, maxsplit=1)
    is_list = (rest and not _GOES_ON.match(rest[0])) or any(len(later.split()) < 3 for later in sentences[1:])
    doubts = any(DOUBT.search(text.replace("also", "")) for text in (clause, *sentences[1:]))
    doubts = doubts or bool(rest and DOUBT.match(rest[0].strip()))
    return (
        None if is_list or doubts or NEGATION.search(clause) or re.search(r"\bor\b|\?", sentence) else clause
    )


def states_phrase(answer: str, phrase: str, question: str) -> bool:
    """Whether `answer` says "It is on the left" for "left", or "The sofa is closer" for "sofa"."""
    if _AGREES.match(answer) or not (clause := _main_clause(answer)) or len(clause) > 400:
        return False
    words, wanted, asked = _words(clause), _words(phrase), set(_words(question))
    while len(wanted) > 1 and wanted[0] in _FILLERS:  # "to the left"
        wanted = wanted[1:]
    start = next((at for at in range(len(words)) if words[at : at + len(wanted)] == wanted), None)
    if start is None or not wanted:
        return False
    before, after = words[:start], words[start + len(wanted) :]
    if not _SIDES.isdisjoint(wanted) and not _SIDES.isdisjoint(set(before + after) - asked):
        return False
    fillers = _FILLERS | (_ADJECTIVES if _ADJECTIVES.isdisjoint(wanted) else frozenset())
    is_alone = fillers.issuperset(before)
    if is_alone and after and (after[0] in _VERBS or _IS_HAN.match(after[0])) and after[0] not in _ENDINGS:
        said = set(after) - _FUNCTION_WORDS  # As the subject, it must be said to be what the question asks.
        return bool(said) and said <= asked
    if after and after[0] not in (_ENDINGS | _ARTICLES if wanted[-1] in _SIDES else _ENDINGS):
        return False
    verb = next((at for at, word in enumerate(before) if word in _VERBS), None)
    between = [word for word in before[verb or 0 :] if word not in fillers | _VERBS]
    if _IS_HAN.search(clause):  # Chinese puts what a side is of before it.
        if wanted[0] in _SIDES:
            return "and" not in between
        between = [] if between[-1:] == ["的"] else between
    return is_alone or (verb is not None and not between)
