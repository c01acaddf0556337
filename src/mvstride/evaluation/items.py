"""A benchmark's question, and the verdict on a reply to it."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from string import ascii_uppercase as LETTERS
from typing import Any

from mvstride.errors import UserError
from mvstride.records.answers import options_in
from mvstride.records.formats.options import find_options, letters_named, listing, lists_options
from mvstride.records.record import Image, Message, Part, Record, Video

_NOT_OPTIONS = ("question", "prompt", "answer", "gt_answer", "images", "image", "image_path")

LETTER_INSTRUCTION = "Answer with the option's letter from the given choices directly."
PHRASE_INSTRUCTION = "Please answer the question using a single word or phrase."
"""Two instructions that many benchmarks share."""


@dataclass(frozen=True, slots=True)
class Item:
    """A record to answer. For multiple choice, `record.solution` is the letter.

    `tags` say where it counts, such as {"task": "Depth"}; the first one gives the benchmark's categories.
    Items of one `cluster` show the same scene. A copy with its options reordered names its `original`.
    In direct mode, its `preamble` precedes the question, and its `instruction` replaces the benchmark's.
    """

    record: Record
    options: tuple[str, ...] = ()
    tags: dict[str, str] = field(default_factory=dict)
    cluster: str = ""
    original: str = ""
    preamble: str = ""
    instruction: str | None = None

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def question(self) -> str:
        """The id that all option orders of this question share."""
        return self.original or self.id

    def showing(self, parts: Iterable[Part]) -> "Item":
        """This item with its question laid out as these texts and pictures."""
        return replace(self, record=replace(self.record, messages=(Message("user", tuple(parts)),)))


@dataclass(frozen=True, slots=True)
class Verdict:
    """`right` is None when no answer could be read from the response."""

    item: Item
    response: str
    right: bool | None
    finished: bool = True
    credit: float | None = None
    """From 0 to 1, where an answer can be partly right. It is `right` only with full credit."""
    why: str = ""
    """Why it lost credit, where the benchmark has a grader of its own."""
    tolerance: str = ""
    """In words, how far off an answer may be and still earn `credit`."""

    @property
    def earned(self) -> float:
        return bool(self.right) if self.credit is None else self.credit


def stable_hash(*keys: object) -> int:
    """A draw that is the same for every model, process and release, so that scores can be compared."""
    return int.from_bytes(hashlib.sha256("/".join(map(str, keys)).encode(errors="replace")).digest()[:8])


def interleaved(text: str, media: Sequence[Image | Video]) -> list[Part]:
    """`text` with the media, in order, where it says `<image>`. Any that it has no place for come first."""
    texts = text.split("<image>")
    texts = [""] * (len(media) + 1 - len(texts)) + texts
    return [part for pair in zip_longest(texts, media) for part in pair if part]


def listed_options(row: Mapping[str, Any], empty: Sequence[str] = ("", "nan")) -> list[str]:
    """The options that a row holds outside its question."""
    columns = {name: value for name, value in row.items() if name not in _NOT_OPTIONS}
    answer = row.get("gt_answer", row.get("answer"))
    return find_options(columns, str(row.get("question")), answer, empty).texts


def _named(tags: Mapping[str, Any]) -> dict[str, str]:
    return {facet: str(name) for facet, name in tags.items() if name is not None}


def multiple_choice(
    id: str,
    images: Iterable[Image | Video],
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
        images: From `source.images(row)` or `source.video(path)`.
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
    letter = re.match(r"\(?([A-Z])(?:[.):]|$)", str(answer).strip())
    if not options:
        options, named_count = options_in(question), letters_named(question)
        # If the options cannot be split out of the question's text, only a letter is read from a reply.
        if not options or (letter and letter[1] in LETTERS[len(options) : named_count]):
            options = [""] * named_count
    if not options:
        raise UserError(
            "neither its question nor a column lists options; give them in columns A, B, ..., "
            "or ask open questions with the benchmark `records`"
        )
    if not letter or letter[1] not in LETTERS[: len(options)]:
        raise UserError(f"its answer {answer!r} is not the letter of one of its options {list(options)}")
    record = Record(str(id), (Message("user", (*images, question)),), letter[1])
    return Item(record, tuple(options), _named(tags), cluster, "" if original == id else original)


def letter_at(place: Any) -> str:
    """The letter of an answer that a file gives as an option's zero-based place. A letter stays as it is."""
    return LETTERS[int(place)] if str(place).isdigit() and int(place) < len(LETTERS) else str(place)


def open_question(
    id: str,
    images: Iterable[Image | Video],
    question: str,
    answer: Any,
    tags: Mapping[str, Any],
    *,
    cluster: str = "",
) -> Item:
    """An item without options. Its other arguments are those of `multiple_choice`.

    Args:
        id: Its name among the benchmark's questions.
        images: What it shows before its text.
        question: The text.
        answer: A number or a short phrase.
        tags: The categories that it counts in.
        cluster: Its scene.
    """
    record = Record(str(id), (Message("user", (*images, question.strip())),), str(answer).strip())
    return Item(record, (), _named(tags), cluster)
