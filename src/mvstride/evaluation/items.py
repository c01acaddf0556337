"""A benchmark's question, and the verdict on a reply to it."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from string import ascii_uppercase as LETTERS
from typing import Any

from mvstride.errors import UserError
from mvstride.records.answers import options_in
from mvstride.records.record import Image, Message, Record


@dataclass(frozen=True, slots=True)
class Item:
    """A record to answer. For multiple choice, `record.solution` is the letter.

    `tags` say where it counts, such as {"task": "Depth"}; the first one gives the benchmark's categories.
    Items of one `cluster` show the same scene. A copy with its options reordered names its `original`.
    """

    record: Record
    options: tuple[str, ...] = ()
    tags: dict[str, str] = field(default_factory=dict)
    cluster: str = ""
    original: str = ""

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def question(self) -> str:
        """The id that all option orders of this question share."""
        return self.original or self.id


@dataclass(frozen=True, slots=True)
class Verdict:
    """`right` is None when no answer could be read from the response."""

    item: Item
    response: str
    right: bool | None


def stable_hash(*keys: object) -> int:
    """A draw that is the same for every model, process and release, so that scores can be compared."""
    return int.from_bytes(hashlib.sha256("/".join(map(str, keys)).encode(errors="replace")).digest()[:8])


def listed_options(row: Mapping[str, Any], empty: Sequence[str] = ("", "nan")) -> list[str]:
    """The options that a row holds outside its question: in columns A, B, ..., or as `choices`."""
    if "A" in row:
        texts = [str(row.get(letter, "")).strip() for letter in LETTERS]
        while texts and texts[-1] in empty:
            texts.pop()
        return texts
    choices = row.get("choices", [])
    return options_in(choices) if isinstance(choices, str) else [str(choice) for choice in choices]


def multiple_choice(
    id: str,
    images: Iterable[Image],
    question: str,
    options: Sequence[str],
    answer: Any,
    tags: Mapping[str, Any],
    *,
    cluster: str = "",
    original: str = "",
) -> Item:
    """An item that shows its images, then its question. Options go below it unless it lists them itself."""
    question = str(question).replace("<image>", "").strip()
    inline = options_in(question)
    if options and [text.rstrip(".") for text in inline] != [text.rstrip(".") for text in options]:
        question += "".join(f"\n{letter}. {text}" for letter, text in zip(LETTERS, options, strict=False))
    options = options or inline
    letter = re.match(r"\(?([A-Z])(?:[.):]|$)", str(answer).strip())
    if not letter or (options and letter[1] not in LETTERS[: len(options)]):
        raise UserError(f"its answer {answer!r} is not the letter of one of its options {list(options)}")
    if not options:  # They are worded in a way that we cannot split, so only a letter is read from a reply.
        options = [""] * max(4, LETTERS.index(letter[1]) + 1)
    record = Record(id, (Message("user", (*images, question)),), letter[1])
    named = {facet: str(name) for facet, name in tags.items() if name is not None}
    return Item(record, tuple(options), named, cluster, "" if original == id else original)
