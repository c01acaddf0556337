"""Whether a rewritten question or chain still says what the original said.

A text is boiled down to its terms: numbers, objects, cameras, images, directions and the few other words that
decide an answer. A rewrite must have the same terms in the same order and roles. That turns away some sound
rewrites, which costs only a retry, whereas letting one false one through would teach a wrong label.
"""

import re
from collections.abc import Mapping
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Any, NamedTuple

from mvstride.questions import claims
from mvstride.questions.chains.statements import IMAGE_NOUN, ORDINALS
from mvstride.questions.chains.truth import Truth
from mvstride.questions.chains.writer import HEADINGS
from mvstride.questions.quantities import plain
from mvstride.questions.references import plural

NUMBERS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")

# Term: the ways to say it.
_ANYWHERE = {
    "clockwise": "clockwise",
    "counterclockwise": "(?:counter|anti)-?clockwise",
    "right-hand": "right-hand(?:ed)?",
    "left": "left(?:wards?)?",
    "right": "right(?:wards?)?",
    "forward": "forwards?|ahead|front",
    "backward": "back(?:wards?)?|behind|rear",
    "up": "up(?:wards?)?|above",
    "down": "down(?:wards?)?|below|beneath",
    "not": r"not|no|never|none|neither|nor|without|except|cannot|\w+n't",
    "opposite": "opposite|revers(?:e|ed)|invert(?:ed)?|inverse",
    "or": "or|maybe|perhaps",
    "move": "mov(?:e|es|ed|ing|ement)|travel(?:s|l?ed)?|shift(?:s|ed)?",
    "turn": "turn(?:s|ed|ing)?|rotat(?:e|es|ed|ing|ion)",
    "tilt": "tilt(?:s|ed|ing)?",
    "tall": "tall|height",
    "long": "long|length",
    "high": "high|altitude",
    "adds": "add(?:s|ed|ing)?",
    "repeats": "repeat(?:s|ed|ing)?",
    "°": "degrees?",
    "m": "m|met(?:er|re)s?",
}
_IN_QUESTIONS = {
    "face": "fac(?:e|es|ing)|look(?:s|ing)?|point(?:s|ing)?(?! of view)|heading",
    "distinct": "distinct|different|once|unique",
    "how many": "how many|number of",
    "ignoring": "ignor(?:e|ing)",
}
# These stand for themselves.
_PLAIN = (
    r"(?:north|south)(?:-?(?:east|west))?|east|west|(?:left|right|top|bottom)most|middle|top|bottom"
    r"|(?:tall|short|long|high|low|larg|small|bigg|near|clos|farth|furth|wid)(?:er|est)|wide|width|depth|thick"
    r"|positive|negative|more|less|fewer|most|least|half|twice|double|times|divided|horizontal|vertical"
    r"|only|both|[ck]m|centimet\w+|feet|ft|inch\w*|radians?"
    r"|sin|cos|atan2|hypot|wall|parallax"
    r"|red|orange|yellow|green|blue|purple|pink|brown|black|white|gr[ae]y"
)
# "Camera 2 relative to camera 1" and "from camera 2, camera 1" name the same things in the same order.
_ORIGINS = "(?:relative|respect|compared) (?:to|with)|from|than"
_ORIGINS_IN_QUESTIONS = _ORIGINS + "|of|as|at"
_CHATTER = re.compile(
    r"\b(?:rew(?:ord|rit|rot)|rephras|paraphras|original|question ?:|word it|let me know|hope th)",
    re.IGNORECASE,
)


class Term(NamedTuple):
    meaning: str
    words: str


@lru_cache(maxsize=256)
def _scanner(geometry: str, question: bool) -> tuple[re.Pattern[str], list[str]]:
    truth = Truth(geometry)
    names = {name for _, name in truth.named} | {word for c in truth.counts for word in (c, plural(c))}
    things = "|".join(re.escape(plain(name)) for name in sorted(names, key=lambda name: (-len(name), name)))
    synonyms = _ANYWHERE | (_IN_QUESTIONS if question else {})
    roles = rf"(?:\b(?P<origin>{_ORIGINS_IN_QUESTIONS if question else _ORIGINS}) |\b(?P<goal>to|towards?) )?"
    patterns = [
        rf"{roles}(?:the )?\b(?P<thing>{things or '(?!)'}|(?:camera|image) \d)(?!\w)(?P<owner>'s)?",
        r"(?P<symbol>(?:[-+]|(?<![\w.]))(?:\d+(?:\.\d+)?|[xyz]\b)|[°+=/]|(?<= )-(?= [\d(]))",
        rf"\b(?P<plain>{_PLAIN})\b",
        *(rf"\b(?P<synonym{index}>{words})\b" for index, words in enumerate(synonyms.values())),
    ]
    return re.compile("|".join(patterns)), list(synonyms)


def terms(text: str, meta: Mapping[str, Any], *, question: bool) -> list[Term]:
    text = plain(text).replace("\u2019", "'")
    for number, ordinal in enumerate(ORDINALS, start=1):
        text = re.sub(rf"\b{ordinal} (camera|{IMAGE_NOUN})\b", rf"\1 {number}", text)
    text = re.sub(rf"\b(?:{'|'.join(NUMBERS)})\b", lambda match: str(NUMBERS.index(match[0])), text)
    text = re.sub(rf"\b{IMAGE_NOUN} (\d)", r"image \1", text)
    scanner, synonyms = _scanner(meta["geometry"], question)
    found = []
    for match in scanner.finditer(text):
        kind = match.lastgroup or ""
        if match["thing"]:
            role = "from " if match["origin"] or match["owner"] else "to " if match["goal"] else ""
            meaning = role + match["thing"]
        elif kind.startswith("synonym"):
            meaning = synonyms[int(kind.removeprefix("synonym"))]
        else:
            meaning = match[0].replace("-", "") if kind == "plain" else match[0]
        found.append(Term(meaning, match[0]))
    return found


def fault(original: str, rewrite: str, meta: Mapping[str, Any], *, question: bool) -> tuple[str, str] | None:
    """The kind of fault that `rewrite` has, and what to tell its writer; None if it has none."""
    if re.search(r"[<>\x00-\x09\x0b-\x1f]", rewrite):
        return "form", "Use no tags or angle brackets."
    if _CHATTER.search(rewrite) and not _CHATTER.search(original):
        return "form", "Give the new text alone, with no label or remark."
    if not 0.6 * len(original) < len(rewrite) < 1.8 * len(original) + 40:
        return "form", "Keep it about as long as the original."
    if question and ("\n" in rewrite or not rewrite.endswith("?") or rewrite.count("?") > 1):
        return "form", "Write one line that asks one question and ends with it."
    had, has = (re.findall(f"^(?:{'|'.join(HEADINGS)})", text, re.MULTILINE) for text in (original, rewrite))
    if not question and (has != had or not rewrite.startswith(tuple(had[:1]))):
        return "form", f"Start lines with {', '.join(map(repr, had))}, and write nothing before them."
    if plain(rewrite).split() == plain(original).split():
        return "unchanged", "Word it differently."
    before, after = (terms(text, meta, question=question) for text in (original, rewrite))
    was, now = ([term.meaning for term in found] for found in (before, after))
    for change, start, stop, new_start, new_stop in SequenceMatcher(
        None, was, now, autojunk=False
    ).get_opcodes():
        if change != "equal":
            old, new = (
                " ... ".join(t.words for t in part[:6])
                for part in (before[start:stop], after[new_start:new_stop])
            )
            return "facts", f"Where the original has '{old}', yours has '{new}'. Keep facts and their order."
    if not question and not claims.same_facts(original, rewrite, meta):
        return "facts", "Keep each quantity in a sentence with its object and its image."
    return None
