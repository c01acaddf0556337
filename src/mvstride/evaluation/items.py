"""A benchmark's question, and the verdict on a reply to it."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from string import ascii_uppercase as LETTERS
from typing import Any

from mvstride.errors import UserError
from mvstride.records.answers import options_in
from mvstride.records.formats.options import find_options, letters_named, listing, lists_options
from mvstride.records.record import Image, Message, Record

_NOT_OPTIONS = ("question", "prompt", "answer", "gt_answer", "images", "image", "image_path")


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
    """The options that a row holds outside its question."""
    columns = {name: value for name, value in row.items() if name not in _NOT_OPTIONS}
    answer = row.get("gt_answer", row.get("answer"))
    return find_options(columns, str(row.get("question")), answer, empty).texts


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
    """An item that shows its images, and then its question.

    Args:
        id: Its name among the benchmark's questions, from `source.id(...)`.
        images: From `source.images(row)`.
        question: The text. The options are listed below it, unless it lists them itself.
        options: Their texts, in order.
        answer: The right option's letter.
        tags: The categories that it counts in, such as {"task": "depth"}. The score is broken down by each.
        cluster: Its scene. Confidence intervals treat questions about one scene as dependent.
        original: If it only reorders another question's options, that question's id.
    """
    question = str(question).replace("<image>", "").strip()
    if options and not lists_options(question, options):
        question += listing(options)
    # If the options cannot be split out of the question's text, only a letter is read from a reply.
    options = options or options_in(question) or [""] * letters_named(question)
    if not options:
        raise UserError(
            "neither its question nor a column lists options; give them in columns A, B, ..., "
            "or ask open questions with the benchmark `records`"
        )
    letter = re.match(r"\(?([A-Z])(?:[.):]|$)", str(answer).strip())
    if not letter or letter[1] not in LETTERS[: len(options)]:
        raise UserError(f"its answer {answer!r} is not the letter of one of its options {list(options)}")
    record = Record(str(id), (Message("user", (*images, question)),), letter[1])
    named = {facet: str(name) for facet, name in tags.items() if name is not None}
    return Item(record, tuple(options), named, cluster, "" if original == id else original)
