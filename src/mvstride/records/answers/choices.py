"""Which option a piece of text commits to. `grader.choose` is the way in.

A *claim* is a letter or an option's text where an answer belongs: at the start, alone on the last line, or
after a cue such as "the answer is". Every claim must name the same option, and nothing after one may offer
another. No pattern repeats without a bound and each claim reads a bounded window, so time is linear.
"""

import re
from collections.abc import Mapping
from itertools import takewhile
from typing import NamedTuple

from mvstride.questions.reading.chinese import HAN
from mvstride.questions.reading.notation import DOUBT, NEGATION, NUMBER_WORDS, plain_notation

Words = tuple[str, ...]

_LONGEST_OPTION = 600  # characters; a longer one is known by its letter
_NOT_OFFERED = "is not one of the options"
_WORD = re.compile(rf"[{HAN}]|(?:(?<![\w)])[-+])?\w+(?:\.\d+)?|[<>=]")
_FILLER_WORDS = frozenset(("a", "an", "the"))
_IN_DIGITS = {word: str(number) for word, number in NUMBER_WORDS.items() if word != "one"}
_MARKED = re.compile(r"\\boxed ?\{|`(?=[ (]{0,2}[A-Z][`.):])(?<![\w.)]`)")
_MARKUP = re.compile(
    r"\\(?:text|math)[a-z]{0,4} ?\{|[*`$#{}\"“”✅✔]|(?<!\w)_|_(?!\w)"
    r"|^(?:[>→] ?){1,4}(?! ?[\d=])|<\|[a-z_]{1,24}\|>",
    re.MULTILINE,
)

CUE = re.compile(
    r"\b(?:answer|(?:correct|right|best|final|my) (?:option|choice|one|letter))"
    r"(?: to (?:the|this|your) question| here)?(?: ?[:=]| (?:is|(?:would|should|must|will) be)\b| ?\n)"
    r"|\b(?:I|we)(?:'d|'ll| would| will| can)? (?:choose|pick|select|go with)\b"
    r"|\b(?:corresponds? to|matches|matching|which is)(?= (?:option|choice)\b| \([A-Z]\))",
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
_EXPLAINS = re.compile(
    r"(?:is|was|because|since|as|seems|would|not|correct|final|(?-i:[A-Z]) is)\b", re.IGNORECASE
)
_REJECTED = re.compile(
    r"[ ).:,-]{0,4}(?:is |would be |seems )?(?:not\b(?! \(?[A-Z]\b)|wrong|incorrect)| isn't"
)
_ALTERNATIVE = re.compile(
    r"(?:[\s,.;/|&()?]|\b(?:or|and|maybe|perhaps|possibly|else|actually|wait|no|rather)\b){1,12}",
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
_UNFINISHED = re.compile(
    r"\b(?:let(?:'s| me| us)|(?<!the )first|consider|take|check\w{0,3}|need|to determine)\b", re.IGNORECASE
)
_CONCLUDES = re.compile(
    r"\s?(?:so|therefore|thus|hence|in conclusion|in summary|overall|given|based on|considering"
    r"|this (?:indicates|suggests|means|shows))\b",
    re.IGNORECASE,
)
_JUSTIFIES = re.compile(
    r"\s?(?:this|that) (?:is|can be) (?:because|evident|seen|indicated|inferred)", re.IGNORECASE
)
_INFERS = re.compile(r"(?:^\s?this|,) (?:indicat|suggest)(?:es|s|ing)\b", re.IGNORECASE)
_GOES_ON = re.compile(r"\s?(?:however|but|then|next|now)\b", re.IGNORECASE)
_CONTRAST = re.compile(r"\b(?:than|whereas|while|compared to|because|since)\b|, as\b")
_BRACKETED = re.compile(r"\((?:(?:[Oo]ption|[Cc]hoice) )?([A-Z])\)|\b(?:[Oo]ption|[Cc]hoice) ([A-Z])\b")
_RANKS = re.compile(r"\b(?:more|most|best|better|correct|corresponds|closer|closest)\b")
_REVISES = re.compile(
    r"\b(?:actually|wait|maybe|perhaps|answer|correct|best|most|better|equally)\b", re.IGNORECASE
)
_DESCRIBED = re.compile(
    r"\)? (?:is|was|has|would|shows|depicts|features|describes|refers|means|lacks|includes)\b"
)
_OPENS_DESCRIBING = re.compile(r"(?:Option |Choice )?[A-Z] (?:has|shows|depicts|features|describes)\b")
_ENDORSES = re.compile(
    r"\b(?:correct|best|better|answer|valid|true|fine|too|equally|as well|instead|also|most)\b|\bright$"
)


def plain(text: str) -> str:
    """`text` without Markdown and LaTeX. A boxed or backticked answer becomes a cue."""
    text = _MARKUP.sub("", _MARKED.sub(" , answer: ", plain_notation(text)))
    return "\n".join(filter(None, (" ".join(line.split()) for line in text.split("\n"))))


def opening_label(text: str) -> str | None:
    """The letter with which `text` opens as an option's label, as "B." and "(B)" do."""
    return label[1] if (label := _LABEL.match(text)) else None


def _words(text: str) -> Words:
    """What two spellings of an option share. A capital A that ends the text names something."""
    words = [_IN_DIGITS.get(word, word) for word in _WORD.findall(text.casefold())]
    return tuple(word for word in words[:-1] if word not in _FILLER_WORDS) + tuple(words[-1:])


def _only_describes(sentence: str, letter_at: int) -> bool:
    """As "A is a common distractor" does, and "A is correct too" does not."""
    return bool(_DESCRIBED.match(sentence, letter_at + 1)) and not _ENDORSES.search(sentence)


def _closes_a_list(text: str) -> bool:
    """Whether the last line adds an option to those just above it, and does not pick one of them."""
    last, *above = (opening_label(line) for line in reversed(text.rsplit("\n", 27)))
    listed = list(takewhile(bool, above))
    return bool(listed) and last not in listed


def hedge(letter: str) -> str:
    return f"it names {letter}, but offers another option too"


def _disagreement(letter: str, named: list[str]) -> str:
    return f"its letter {letter} disagrees with its text" + (f", which is option {named[0]}" if named else "")


class _Claim(NamedTuple):
    letter: str | None  # None: the letter came with some other text
    end: int
    fault: str = ""  # why `letter` is None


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
            word = _IN_DIGITS.get(word := match[0].casefold(), word)
            if letters := [letter for letter, own in self.options.items() if own == (*words, word)]:
                found = (letters, match.end())
            words += () if word in _FILLER_WORDS else (word,)
            if not any(len(own) > len(words) and own[: len(words)] == words for own in self.options.values()):
                break
        return found

    def _texts_in(self, text: str) -> set[str]:
        letters, end = set(), 0
        for match in _WORD.finditer(text):
            is_label = match[0].isdigit() and _NAMED.search(text, max(0, match.start() - 24), match.start())
            if match.start() >= end and not is_label:  # the 2 of "image 2"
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
        if len(own) == 2 and own[1] == letter.lower():  # "picture B" is only a label, so B may be described
            return bool(named - {letter}) or "or" in words or bool(NEGATION.search(label))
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
            return _Claim(named[0], end) if is_clear else _Claim(None, end, _disagreement("A", named))
        letter = text[start].upper()
        after = _LABEL_END.match(text, start + 1).end()  # type: ignore[union-attr]
        after -= text[after - 1] == "-" and text[after - 2] == " "  # a sign belongs to the text
        named_after, end_after = self._text_at(text, after)
        if _ARTICLE.match(text, start) and (letter not in named_after or named_after == named != [letter]):
            return None
        if letter not in self.options:
            fault = f"{letter} {_NOT_OFFERED}"
            return _Claim(named[0], end) if is_text else _Claim(None, start + 1, fault)
        if letter in named_after and _ENDS_CLAUSE.match(text, end_after):
            return None if _REJECTED.match(text, end_after) else _Claim(letter, end_after)
        if _REJECTED.match(text, start + 1):
            return None
        if named_after and letter not in named_after and _ENDS_CLAUSE.match(text, end_after):
            return _Claim(None, end_after, _disagreement(letter, named_after))
        clause = text[after : _CLAUSE_END.search(text, after, after + self.window).start()]  # type: ignore[union-attr]
        if self._contradicts(letter, clause):
            is_hedge = clause.lower().startswith("or ")
            return _Claim(None, after, hedge(letter) if is_hedge else _disagreement(letter, []))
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
        """Whether what follows a claim for `letter` offers another option, and does not just discuss it."""
        if _RETRACTION.match(text, start):
            return True
        if joined := _ALTERNATIVE.match(text, start):
            named, end = self._text_at(text, joined.end())
            if named and letter not in named and _ENDS_CLAUSE.match(text, end):
                return True
            if "or" in joined[0].casefold() and letter not in named:
                return True
        for sentence in _SENTENCE_END.split(text[start:]):
            others = [at for at in self._letters_in(sentence) if sentence[at] != letter]
            if DOUBT.search(sentence):
                if others or (len(sentence) < self.window // 3 and self._texts_in(sentence) - {letter}):
                    return True
            elif others and not _DISMISSAL.search(sentence) and not _only_describes(sentence, others[-1]):
                return True
        return False

    @staticmethod
    def _answer_places(text: str) -> list[int]:
        """The start, the last line and one after a colon, unless they list options; a closing letter."""
        places = []
        is_listing = len(set(_LABEL.findall(text))) > 1 or _OPENS_DESCRIBING.match(text)
        if not is_listing or 0 < text.find("\n") <= len("(A)"):
            places.append(0)
        last_line = text.rfind("\n") + 1
        if last_line and (label := _LABEL.match(text, last_line)):
            listed = _LABEL.findall(text, 0, last_line)
            if not listed or (label[1] in listed and len(set(listed)) > 1 and not _closes_a_list(text)):
                places.append(last_line)
        labels = list(_LABEL.finditer(text))
        if len({label[1] for label in labels}) == 1 and text.endswith(":\n", 0, labels[-1].start()):
            places.append(labels[-1].start())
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
        claims = [claim for start in starts if (claim := self._claim_at(text, start))]
        # Beside a real option, a letter that is not on offer is a symbol, as in "`X` comes next".
        return [claim for claim in claims if not claim.fault.endswith(_NOT_OFFERED)] or claims

    def _named_in(self, sentence: str) -> set[str]:
        """The options that `sentence` puts forward. A letter beside another option's text names both."""
        clause = _CONTRAST.split(sentence[: 2 * self.window])[0]
        letters = {first or second for first, second in _BRACKETED.findall(clause)} & self.options.keys()
        texts = self._texts_in(clause) if all(self.options.values()) else set()
        return letters if letters & texts else letters | texts

    def _mentioned(self, sentence: str) -> set[str]:
        return self._named_in(sentence) | {sentence[at] for at in self._letters_in(sentence)}

    def _stated_by(self, sentence: str, *, is_whole: bool) -> str | None:
        clause = _CONTRAST.split(sentence)[0]
        holds_back = NEGATION.search(clause) or DOUBT.search(sentence) or _UNFINISHED.search(clause)
        if len(sentence) > 2 * self.window or holds_back or " or " in clause:
            return None
        places = self._letters_in(clause)
        if places and not _BRACKETED.search(clause):
            claim = self._claim_at(sentence, places[0])
            return (
                claim.letter
                if claim and claim.letter and not self.wavers(sentence, claim.letter, claim.end)
                else None
            )
        named = self._mentioned(clause)
        is_whole = is_whole or bool(places) or len(_words(sentence)) <= self.longest + 2
        return named.pop() if len(named) == 1 and is_whole else None

    def _from_prose(self, text: str) -> str | None:
        """The option of a closing "So ..." sentence, or of an opening one that the rest only explains."""
        sentences = [sentence for sentence in _SENTENCE_END.split(text) if sentence.strip()]
        if not sentences or text.endswith(("?", "...", ",", ":", " the", " a", " is", " of", " and")):
            return None
        first, *rest = sentences
        is_whole = text.endswith((".", "!", ")"))
        if not rest or not is_whole:
            return None if rest else self._stated_by(first, is_whole=is_whole)
        closing = next((one for one in rest[:-3:-1] if _CONCLUDES.match(one) and self._mentioned(one)), None)
        if closing:
            letter = self._stated_by(closing, is_whole=True)
            return letter if closing == rest[-1] or self._mentioned(rest[-1]) <= {letter} else None
        if not (letter := self._stated_by(first, is_whole=True)) or _RETRACTION.match(rest[0]):
            return None
        rivals = [one for one in rest if self._mentioned(one) - {letter}]
        # "It moved right. The cup is on the left, indicating ..." gives evidence, and no second answer.
        *evidence, inferred = _INFERS.split(rest[-1])
        if evidence and self._mentioned(inferred) - {letter}:
            return None
        is_verdict = (
            _RANKS.search(first) or _JUSTIFIES.match(rest[0]) or (evidence and not DOUBT.search(inferred))
        )
        is_revised = any(_CONCLUDES.match(one) or _REVISES.search(one) for one in rivals)
        goes_on = rivals or any(NEGATION.search(one) or _GOES_ON.match(one) for one in rest)
        return None if is_revised or (goes_on and not is_verdict) else letter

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
