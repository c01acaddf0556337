"""Which option a piece of text commits to. `answers` is the way in.

A *claim* is a letter or an option's text where an answer belongs: at the start, alone on the last line, or
after a cue such as "the answer is". Every claim must name the same option, and nothing after one may offer
another. No pattern repeats without a bound and each claim reads a bounded window, so time is linear.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

Words = tuple[str, ...]

_LONGEST_OPTION = 600  # characters; a longer one is known by its letter
_WORD = re.compile(r"(?:(?<![\w)])[-+])?\w+(?:\.\d+)?|[<>=]")
_FILLER_WORDS = frozenset(("a", "an", "the"))
_MARKED = re.compile(r"\\boxed ?\{|`(?=[ (]{0,2}[A-Z][`.):])(?<![\w.)]`)")
_MARKUP = re.compile(r"\\(?:text|math)[a-z]{0,4} ?\{|\\[()\[\]]|[*`$#{}\"“”]|(?<!\w)_|_(?!\w)")
_PLAIN_FORMS = str.maketrans("\u2212\u2013\u2019\uff08\uff09\uff1a\uff0c\u3002\r\t\xa0", "--'():,.   ")

CUE = re.compile(
    r"\b(?:answer|(?:correct|right|best|final|my) (?:option|choice|one|letter))"
    r"(?: to (?:the|this|your) question| here)?(?: ?[:=]| (?:is|(?:would|should|must|will) be)\b| ?\n)"
    r"|\b(?:I|we)(?:'d|'ll| would| will)? (?:choose|pick|select|go with)\b"
    r"|\b(?:corresponds? to|matches|matching|which is)(?= (?:option|choice)\b)|答案[是为:]",
    re.IGNORECASE,
)
_VERDICT = re.compile(
    r"\b[A-Z]\)? is (?:the )?(?:correct|right(?= ?[.,!]| answer| option| choice|$)|best|answer)\b"
)
_LEAD_IN = re.compile(
    r"(?:[\s:(\[']|- "
    r"|\b(?:option|choice|letter|answer|therefore|thus|so|clearly|most|likely|probably)\b,?){0,24}",
    re.IGNORECASE,
)
_LETTER = re.compile(r"(?:[A-Z](?![A-Za-z0-9]|['.][a-z]\b|-[a-z]{2,9}ed\b)|[a-z](?=[)\].:]| ?$| ?\n))")
_ARTICLE = re.compile(
    r"(?:A (?!(?:is|or|and|because|since|as|but|seems|would|was|with|not)\b)|I )[A-Za-z0-9]"
)
_OPENS_WITH_ARTICLE = re.compile(r"(?:an?|the)\b", re.IGNORECASE)
_CAPITAL = re.compile(r"(?<![\w+'-])[A-Z](?![\w']|-[a-z])")
_NAMED = re.compile(
    r"\b(?:camera|point|image|view|viewpoint|frame|object|figure|picture|photo|box|region|room|marker"
    r"|position|location|person|label|labell?ed|marked)s? \(?(?:[A-Z] (?:and|to) )?$",
    re.IGNORECASE,
)
_LABEL = re.compile(r"^[ (\[-]{0,4}(?:Option )?([A-Z])(?:[.):\]]| ?$)", re.MULTILINE)
_LABEL_END = re.compile(r"[ .):\]',=(-]{0,6}")
_SENTENCE_END = re.compile(r"(?<!\b[A-Z])\.(?=\s|$)|\.(?= [A-Z][a-z]{1,9} [a-zA-Z])|[!?\n]")
_CLAUSE_END = re.compile(r"[.!?](?=\s|$)|[\n,;]| (?:because|since|as)\b|$")
_ENDS_CLAUSE = re.compile(r"[ )\]'°%]{0,3}(?:[.,;!?(\n]|$|(?:because|since|as)\b)")
_EXPLAINS = re.compile(r"(?:is|was|because|since|as|seems|would|not|correct|final)\b", re.IGNORECASE)
_REJECTED = re.compile(
    r"[ ).:,-]{0,4}(?:is |would be |seems )?(?:not\b(?! \(?[A-Z]\b)|wrong|incorrect)| isn't"
)
_ALTERNATIVE = re.compile(
    r"(?:[\s,.;/|&()?]|\b(?:or|and|maybe|perhaps|possibly|else|actually|wait|no|rather)\b){1,12}",
    re.IGNORECASE,
)
NEGATION = re.compile(
    r"\b(?:not|no|never|neither|nor|cannot|wrong|incorrect|if|whether)\b|n't", re.IGNORECASE
)
DOUBT = re.compile(
    r"\b(?:maybe|perhaps|possibl[ey]|might|may|could|either|also"
    r"|alternatively|actually|wait|sure|unsure)\b(?! (?:incorrect|inconsistent|wrong))",
    re.IGNORECASE,
)
_DISMISSAL = re.compile(
    r"\b(?:not|neither|cannot|wrong|incorrect|inconsistent|than|unlike|whereas|while|opposite|instead of)\b"
    r"|\b(?:rul\w{1,3} out|eliminat|contradict|fail|would (?:require|mean|imply|need|only|put|place))|n't",
    re.IGNORECASE,
)
_RETRACTION = re.compile(
    r"\?\s?\w|[\s.,!)-]{0,6}(?:wait\b|no[,.!]|no wait|that(?:'s| is) (?:wrong|not))", re.IGNORECASE
)
_LAST_LETTER = re.compile(r"[.!] (?:(?:So|Thus|Therefore|Hence)[,:]? )?(\([A-Z]\)\.?|[A-Z]\.|[B-H])$")
_UNFINISHED = re.compile(r"\b(?:let(?:'s| me| us)|first|consider\w{0,3}|check\w{0,3}|need)\b", re.IGNORECASE)
_CONCLUDES = re.compile(r"\s?(?:so|therefore|thus|hence|in conclusion)\b", re.IGNORECASE)


def plain(text: str) -> str:
    """`text` without Markdown and LaTeX. A boxed or backticked answer becomes a cue."""
    text = _MARKUP.sub("", _MARKED.sub(" , answer: ", text.translate(_PLAIN_FORMS)))
    return "\n".join(filter(None, (" ".join(line.split()) for line in text.split("\n"))))


def _words(text: str) -> Words:
    """What two spellings of an option share. A capital A that ends the text names something."""
    words = _WORD.findall(text.casefold())
    return tuple(word for word in words[:-1] if word not in _FILLER_WORDS) + tuple(words[-1:])


class _Claim(NamedTuple):
    letter: str | None  # None: the letter came with some other text
    end: int


class Chooser:
    """Reads replies to one question. `texts` maps each letter on offer to its text, or "" if unknown."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        texts = {letter: text[:_LONGEST_OPTION] for letter, text in texts.items()}
        self.options = {letter: _words(plain(text)) for letter, text in texts.items()}
        self.with_article = {key for key, text in texts.items() if _OPENS_WITH_ARTICLE.match(text)}
        self.window = 160 + 2 * max(map(len, texts.values()), default=0)
        self.longest = max(map(len, self.options.values()), default=0)

    def _text_at(self, text: str, start: int) -> tuple[list[str], int]:
        """The letters of the longest option text that begins at `start`, and where it ends."""
        found: tuple[list[str], int] = ([], start)
        words: Words = ()
        for match in _WORD.finditer(text, start, start + self.window):
            word = match[0].casefold()
            if letters := [letter for letter, own in self.options.items() if own == (*words, word)]:
                found = (letters, match.end())
            words += () if word in _FILLER_WORDS else (word,)
            if not any(len(own) > len(words) and own[: len(words)] == words for own in self.options.values()):
                break
        return found

    def _texts_in(self, text: str) -> set[str]:
        letters, end = set(), 0
        for match in _WORD.finditer(text):
            if match.start() >= end:
                found, end = self._text_at(text, match.start())
                letters.update(found)
        return letters

    def _contradicts(self, letter: str, label: str) -> bool:
        """Whether the clause after a letter is some other answer, and not its own text or a reason."""
        words, own = _words(label), self.options[letter]
        if not words or _EXPLAINS.match(label):
            return False
        if not own:
            return len(words) <= 4 and "or" in words
        named = self._texts_in(label)
        if len(words) > len(own) + (1 if label[0].isupper() else 2):  # a sentence, and no label
            return bool(named) and letter not in named
        extra = set(words) - set(own)
        if not all(self.options.values()):  # the other texts are unknown, so any of them may be this one
            return bool(extra - {"to", "on", "in", "it", "is"})
        return (
            extra == set(words)
            or bool(NEGATION.search(" ".join(extra)))
            or any(word[-1].isdigit() for word in extra)
            or any(not extra.isdisjoint(other) for other in self.options.values() if len(other) <= 2)
            or bool(named - {letter})
        )

    def _claim_at(self, text: str, start: int) -> _Claim | None:
        opening = start
        start = _LEAD_IN.match(text, start).end()  # type: ignore[union-attr]
        named, end = self._text_at(text, start)
        if not named:  # an option's text may itself begin like a lead-in
            named, end = self._text_at(text, opening)
        is_text = len(named) == 1 and _ENDS_CLAUSE.match(text, end)
        if not _LETTER.match(text, start):
            return _Claim(named[0], end) if is_text else None
        if is_text and end > start + 1 and text[start + 1] not in ".):":
            # "A right" may be option A with the wrong text; "A lamp" is safe if the option says "a lamp".
            is_clear = text[start] != "A" or named[0] == "A" or named[0] in self.with_article
            return _Claim(named[0] if is_clear else None, end)
        letter = text[start].upper()
        after = _LABEL_END.match(text, start + 1).end()  # type: ignore[union-attr]
        after -= text[after - 1] == "-" and text[after - 2] == " "  # a sign belongs to the text
        named_after, end_after = self._text_at(text, after)
        if _ARTICLE.match(text, start) and (letter not in named_after or named_after == named != [letter]):
            return None
        if letter not in self.options:
            return _Claim(named[0], end) if is_text else _Claim(None, start + 1)
        if letter in named_after and _ENDS_CLAUSE.match(text, end_after):
            return None if _REJECTED.match(text, end_after) else _Claim(letter, end_after)
        if _REJECTED.match(text, start + 1):
            return None
        if named_after and letter not in named_after and _ENDS_CLAUSE.match(text, end_after):
            return _Claim(None, end_after)
        clause = text[after : _CLAUSE_END.search(text, after, after + self.window).start()]  # type: ignore[union-attr]
        if self._contradicts(letter, clause):
            return _Claim(None, after)
        return _Claim(letter, end_after if letter in named_after else start + 1)

    def _letters_in(self, sentence: str) -> list[int]:
        """Where `sentence` names an option by letter; not the article, nor the A of "camera A"."""
        return [
            at
            for at in (match.start() for match in _CAPITAL.finditer(sentence))
            if sentence[at] in self.options
            and not _NAMED.search(sentence, max(0, at - 24), at)
            and not (_ARTICLE.match(sentence, at) and not sentence[max(0, at - 2) : at].strip().isalpha())
        ]

    def wavers(self, text: str, letter: str, start: int = 0) -> bool:
        """Whether what follows a claim for `letter` offers another option without dismissing it."""
        if _RETRACTION.match(text, start):
            return True
        if joined := _ALTERNATIVE.match(text, start):
            named, end = self._text_at(text, joined.end())
            if named and letter not in named and _ENDS_CLAUSE.match(text, end):
                return True
            if "or" in joined[0].casefold() and letter not in named:
                return True
        for sentence in _SENTENCE_END.split(text[start:]):
            others = any(sentence[at] != letter for at in self._letters_in(sentence))
            if DOUBT.search(sentence):
                if others or (len(sentence) < self.window // 3 and self._texts_in(sentence) - {letter}):
                    return True
            elif others and not _DISMISSAL.search(sentence):
                return True
        return False

    @staticmethod
    def _answer_places(text: str) -> list[int]:
        """The start and the last line, unless they belong to a list of the options; a closing lone letter."""
        places = []
        if len(set(_LABEL.findall(text))) < 2 or 0 < text.find("\n") <= len("(A)"):
            places.append(0)
        last_line = text.rfind("\n") + 1
        if last_line and (label := _LABEL.match(text, last_line)):
            listed = _LABEL.findall(text, 0, last_line)
            if not listed or (label[1] in listed and len(set(listed)) > 1):
                places.append(last_line)
        if closing := _LAST_LETTER.search(text, max(0, len(text) - 24)):
            places.append(closing.start(1))
        return places

    def claims(self, text: str, *, cued_only: bool = False) -> list[_Claim]:
        starts = []
        for match in (*CUE.finditer(text), *_VERDICT.finditer(text)):
            before = re.split(r"[.,;:\n]", text[max(0, match.start() - 32) : match.start()])[-1]
            if not NEGATION.search(before) and not _NAMED.search(before):
                starts.append(match.end() if match.re is CUE else match.start())
        starts += [] if cued_only else self._answer_places(text)
        return [claim for start in starts if (claim := self._claim_at(text, start))]

    def _from_prose(self, text: str) -> str | None:
        """The one option that a one-sentence reply, or a closing "So ..." sentence, names."""
        sentences = [sentence for sentence in _SENTENCE_END.split(text) if sentence.strip()]
        if not sentences or text.endswith(("?", "...", ",", ":", " the", " a", " is", " of", " and")):
            return None
        last = sentences[-1]
        if len(sentences) > 1 and not (_CONCLUDES.match(last) and text.endswith((".", "!", ")"))):
            return None
        if len(last) > 2 * self.window or any(word.search(last) for word in (NEGATION, DOUBT, _UNFINISHED)):
            return None
        if places := self._letters_in(last):
            claim = self._claim_at(last, places[0])
            return (
                claim.letter
                if claim and claim.letter and not self.wavers(last, claim.letter, claim.end)
                else None
            )
        is_whole = text.endswith((".", "!")) or len(_words(last)) <= self.longest + 2
        named = self._texts_in(last) if is_whole and all(self.options.values()) else set()
        return named.pop() if len(named) == 1 and " or " not in last else None

    def choose(self, text: str) -> str | None:
        """The letter that `text`, made `plain`, commits to."""
        if 1 < len(text) <= self.window and not _LETTER.match(text.lstrip("([")):
            words = _words(text)
            if len(same := [letter for letter, own in self.options.items() if own and own == words]) == 1:
                return same[0]
        claims = self.claims(text)
        if not claims:
            return self._from_prose(text)
        letter = claims[0].letter
        if letter is None or any(claim.letter != letter for claim in claims):
            return None
        return None if self.wavers(text, letter, max(claim.end for claim in claims)) else letter
