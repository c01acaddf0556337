"""How a question is put to a model, and the resumable loop that `eval` and `filter` share."""

import hashlib
import json
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import PositiveInt
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from mvstride.endpoint import Completion, Endpoint
from mvstride.errors import UserError
from mvstride.evaluation.journal import Journal
from mvstride.evaluation.ranks import Rank
from mvstride.evaluation.respondents import LocalModel, RemoteModel, Respondent
from mvstride.records.dialects import with_system_prompt
from mvstride.records.media import probe
from mvstride.records.record import Image, Message, Part, Record
from mvstride.settings import Settings

Mode = Literal["direct", "reasoning"]

MAX_NEW_TOKENS = {"direct": 256, "reasoning": 2048}


class Asking(Settings):
    """Whatever is left as None follows how the model was trained."""

    mode: Mode | None = None
    max_new_tokens: PositiveInt | None = None
    max_image_tokens: PositiveInt | None = None
    precision: Literal["bf16", "fp32"] | None = None

    def respondent(self, model: str | Path | Endpoint) -> Respondent:
        if isinstance(model, Endpoint):
            return RemoteModel(model, self.max_image_tokens)
        return LocalModel(str(model), self.max_image_tokens, self.precision)

    def token_limit(self, respondent: Respondent) -> int:
        return self.max_new_tokens or MAX_NEW_TOKENS[self.mode or respondent.habits.mode]

    def mode_for(self, record: Record, respondent: Respondent) -> Mode:
        """Levels I and II are only ever trained with direct answers."""
        return self.mode or ("direct" if record.meta.get("level") in (1, 2) else respondent.habits.mode)

    def prompt(self, record: Record, respondent: Respondent, instruction: str = "") -> Record:
        """The record's prompt under its mode's system prompt. `instruction` follows a direct question."""
        *earlier, last = record.prompt
        if self.mode_for(record, respondent) == "reasoning":
            system = respondent.habits.reasoning_prompt
        else:
            system = respondent.habits.direct_prompt
            last = Message(last.role, (*last.parts, f"\n{instruction}")) if instruction else last
        return with_system_prompt(replace(record, messages=(*earlier, last)), system)


def probed(records: Sequence[Record]) -> list[Record]:
    """Check every image now, so that a bad one stops the run before the model loads."""

    def named(record: Record) -> Record:
        try:
            return probe(record)
        except UserError as error:
            raise UserError(f"question {record.id}: {error}") from None

    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(named, records))


def digest(records: Sequence[Record]) -> str:
    """Tells one set of probed questions from another, wherever their files lie."""
    result = hashlib.sha256()
    for record in records:
        turns = [(turn.role, turn.text) for turn in record.prompt]
        media = [
            (
                part.digest,
                [(m.coordinates, m.colour, m.label) for m in part.markers] if isinstance(part, Image) else [],
            )
            for part in record.media
        ]
        result.update(json.dumps([record.id, record.solution, turns, media]).encode())
    return result.hexdigest()[:16]


def fill(
    journal: Journal,
    respondent: Respondent,
    records: Sequence[Record],
    as_row: Callable[[list[Completion]], dict[str, Any]],
    **sampling: Any,
) -> None:
    """Answer what the journal lacks of this rank's share."""
    rank, answered = Rank.of_this_process(), journal.answered()
    pending = [record for record in rank.share(records) if record.id not in answered]
    if not pending:
        return
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    whose = f" on rank {rank.index} of {rank.count}" if rank.count > 1 else ""
    console.print(f"{journal.folder}: answering {len(pending)} of {len(records)} questions{whose}")
    hidden = rank.index > 0 or not console.is_terminal
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with (
        journal.appending() as append,
        Progress(*columns, console=console, transient=True, disable=hidden) as bar,
    ):
        for index, replies in bar.track(
            respondent.respond(pending, **sampling), len(pending), description=""
        ):
            append({"id": pending[index].id, **as_row(replies)})


def ask(model: str | Path | Endpoint, images: Sequence[Path], question: str, asking: Asking) -> Completion:
    """One question about some images. They go where it says `<image>`, or else before it."""
    if not question.strip():
        raise UserError("the question is empty")
    texts = question.split("<image>") if "<image>" in question else [""] * len(images) + [question]
    if len(texts) != len(images) + 1:
        raise UserError(f"the question has {len(texts) - 1} <image> placeholders for {len(images)} images")
    pictures: list[Part] = [Image(str(path.absolute())) for path in images]
    parts = [part for pair in zip(texts, [*pictures, ""], strict=True) for part in pair if part]
    record = probe(Record("0", (Message("user", tuple(parts)),)))
    respondent = asking.respondent(model)
    limit = asking.token_limit(respondent)
    ((_, (reply,)),) = respondent.respond(
        [asking.prompt(record, respondent)], max_new_tokens=limit, temperature=0.0, samples=1, seed=0
    )
    return reply
