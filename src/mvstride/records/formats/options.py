"""Options that a row keeps apart from its question, and how they join it."""

import random
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from string import ascii_uppercase as LETTERS
from typing import Any, NamedTuple

from mvstride.errors import UserError
from mvstride.records.answers import options_in
from mvstride.records.formats.values import is_word, media_kind, place_in_series, refusal, series, structured
from mvstride.records.record import Record

_NAME = re.compile(r"(?:(?:answer|multiple|mc)[ _-]?)?(?:op|opt|option|choice|candidate|alternative)s?", re.I)
_LABEL = re.compile(r"\s*\(?([A-Za-z])[.):]\s*(?=\S)")
_LETTER_ANSWER = re.compile(r"\s*\(?([A-Z](?=[.):]|\s*$)|[a-h](?=[.)]?\s*$))")
_LONE_LETTER = re.compile(r"(?<![A-Za-z])[A-Z](?![A-Za-z])")
_PUNCTUATION = re.compile(r"[\s.,:;()\[\]*、\uff09\uff1a-]")
_BLANK = ("", "nan")  # pandas writes the second


class Candidate(NamedTuple):
    columns: list[str]
    texts: list[str]
    is_certain: bool  # its name or its letters say that these are options


def answer_letter(answer: Any) -> str | None:
    """The letter of an answer such as "B", "(B)", "B. right" or "<answer>B</answer>"."""
    text = str(answer).rpartition("</think>")[2].rpartition("<answer>")[2].partition("</answer>")[0]
    return match[1].upper() if (match := _LETTER_ANSWER.match(text)) else None


def letters_named(question: str) -> int:
    """How many options a question names by their letters, in whatever form; 0 unless it has A and B."""
    named = set(_LONE_LETTER.findall(question))
    count = next((place for place, letter in enumerate(LETTERS) if letter not in named), len(LETTERS))
    return count if count > 1 else 0


def listing(texts: Sequence[str]) -> str:
    return "".join(f"\n{letter}. {text}" for letter, text in zip(LETTERS, texts, strict=False))


def lists_options(question: str, texts: Sequence[str]) -> bool:
    """Whether `question` has each text after its letter."""
    if listing(texts) in question:
        return True
    squeezed = _PUNCTUATION.sub("", question).casefold()
    pairs = zip(LETTERS, texts, strict=False)
    return all(_PUNCTUATION.sub("", letter + text).casefold() in squeezed for letter, text in pairs)


def _texts(value: Any) -> tuple[list[str], bool]:
    """The texts that a value lists, and whether it gives them letters."""
    value, lettered = structured(value), False
    if isinstance(value, str):
        if not (label := _LABEL.match(value)) or label[1] not in "Aa":
            return [], False
        if len(texts := options_in(value)) > 1 and len(texts) >= len(value.strip().splitlines()):
            return texts, True
        value = value.strip().splitlines()
    elif isinstance(value, dict):
        by_letter = {str(key).upper(): text for key, text in value.items() if text is not None}
        lettered = bool(by_letter) and by_letter.keys() == set(LETTERS[: len(by_letter)])
        value = [by_letter[letter] for letter in sorted(by_letter)] if lettered else value.get("text")
    if not isinstance(value, list) or len(value) > len(LETTERS):
        return [], False
    if not all(isinstance(item, str | int | float) for item in value):
        return [], False
    texts = [str(item).strip() for item in value]
    labels = [_LABEL.match(text) for text in texts]
    if all(label and label[1].upper() == letter for label, letter in zip(labels, LETTERS, strict=False)):
        return [text[label.end() :] for text, label in zip(texts, labels, strict=True) if label], True
    return texts, lettered


def _candidates(row: Mapping[str, Any]) -> Iterator[Candidate]:
    for stem, names in series(row).items():
        numbered = {place: name for name in names if (place := place_in_series(name)[1]) is not None}
        if len(numbered) > 1 and (first := min(numbered)) <= 1:
            count = next(n for n in range(len(numbered) + 1) if first + n not in numbered)
            count += 2 * (first + count + 1 in numbered)  # an option is missing, which must not go unseen
            cells = [
                row[numbered[place]] if place in numbered else "" for place in range(first, first + count)
            ]
            columns = [name for place, name in numbered.items() if place < first + count]
            is_certain = bool(_NAME.fullmatch(stem)) or columns[0] == "A"
            yield Candidate(columns, _texts(cells)[0], is_certain)
        for name in names:
            texts, lettered = _texts(row[name])
            yield Candidate([name], texts, lettered or bool(_NAME.fullmatch(name)))


def find_options(
    row: Mapping[str, Any], question: str, answer: Any, blank: Collection[str] = _BLANK
) -> Candidate:
    """The options among a row's columns; none if it has none.

    A list that only may be options, such as `tags`, is refused if nothing else explains a lettered answer.
    """
    letter, doubtful = answer_letter(answer), []
    for found in sorted(_candidates(row), key=lambda found: found.columns != ["options"]):
        while found.texts and found.texts[-1] in blank:
            found.texts.pop()
        if len(found.texts) > 1 and found.is_certain:
            if "" in found.texts:
                raise UserError(f"its option {LETTERS[found.texts.index('')]} is blank, but not a later one")
            return found
        is_named = _NAME.fullmatch(found.columns[0]) and row[found.columns[0]] not in ("", [], "[]", {})
        if letter and (is_named or len(found.texts) > max(1, LETTERS.index(letter))):
            doubtful.append(found)
    if doubtful and not letters_named(question):
        columns, texts, _ = doubtful[0]
        if not texts:
            raise UserError(
                f"its {columns[0]!r} cannot be split into options; write a list, or lines like 'A. left'"
            )
        raise refusal(columns, f"may hold the options of its answer {letter}", "options")
    return Candidate([], [], False)


@lru_cache(maxsize=4096)
def _may_name_an_option(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) or place_in_series(name)[1] is not None


def with_options(record: Record, used: set[str], shuffle: bool) -> Record:
    """`record` with its options below its last question, unless it shows them. Their columns join `used`."""
    columns = {
        name: value
        for name, value in record.columns.items()
        if name not in used and (_may_name_an_option(name) or not is_word(value)) and not media_kind(value)
    }
    if not columns and not record.meta.get("options"):
        return record
    place = max(index for index, turn in enumerate(record.messages) if turn.role == "user")
    turn, last = record.messages[place], record.messages[-1]
    if not columns and "\nB. " in turn.text:
        return record
    answer = record.solution if record.solution is not None else last.text if last is not turn else ""
    question = "\n".join(message.text for message in record.messages[: place + 1])
    names, texts, _ = find_options(columns, question, answer) if columns else Candidate([], [], False)
    used.update(names)
    if not texts and not letters_named(question):
        texts = _texts(record.meta.get("options"))[0]
    if len(texts) < 2 or lists_options(question, texts):
        return record
    letter = answer_letter(answer) if answer not in texts or len(answer) == 1 else None
    if not letter and all(re.search(rf"(?<!\w){re.escape(text)}(?!\w)", question) for text in texts):
        return record
    if answer not in texts and (answer.isdigit() or (letter and letter not in LETTERS[: len(texts)])):
        raise UserError(f"its solution {answer[:40]!r} is neither the letter nor the text of one of {texts}")
    if shuffle:
        if letter:
            raise UserError("shuffle_options needs answers that give an option's text, not its letter")
        random.Random(f"{record.id}/{question}").shuffle(texts)
    *parts, end = turn.parts or ("",)
    parts += [end.rstrip() + listing(texts)] if isinstance(end, str) else [end, listing(texts)]
    messages = (*record.messages[:place], turn.with_parts(tuple(parts)), *record.messages[place + 1 :])
    return replace(record, messages=messages, meta=record.meta | {"options": texts})
