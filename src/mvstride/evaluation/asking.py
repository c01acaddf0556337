"""How a question is put to a model, and the resumable loop that `eval` and `filter` share.

A question that an endpoint refuses gets a row with an `error`, once another has shown that it works.
"""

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

from mvstride import provenance
from mvstride.endpoint import Endpoint, Refusal
from mvstride.errors import UserError
from mvstride.geoug.comparison import comparison_of
from mvstride.geoug.evaluation.gated_backends import GATED_MODES, GATES, GatedMode
from mvstride.inference.backends import Backend, EndpointBackend, LocalBackend
from mvstride.inference.journal import Journal
from mvstride.inference.ranks import Rank
from mvstride.inference.reply_limit import default_limit
from mvstride.models.inference_config import GATED_PROMPT
from mvstride.records.cache.codec import encode
from mvstride.records.formats.dialects import with_system_prompt
from mvstride.records.media.loading import probe
from mvstride.records.record import Image, Message, Record
from mvstride.settings import Settings
from mvstride.terminal import printable

Mode = Literal["direct", "reasoning"]

MOST_REFUSALS = 32
"""An endpoint that refuses so many questions before it answers one is taken to refuse them all."""


class GenerationOptions(Settings):
    """Whatever is left as None follows how the model was trained."""

    mode: Literal[Mode, GatedMode] | None = None
    max_new_tokens: PositiveInt | None = None
    max_image_tokens: PositiveInt | None = None
    precision: Literal["bf16", "fp32"] | None = None
    on_engine_change: provenance.EngineChoice = "refuse"

    def respondent(self, model: str | Path | Endpoint) -> Backend:
        if isinstance(model, Endpoint):
            return EndpointBackend(model, self.max_image_tokens, or_fewer=not self.max_new_tokens)
        return LocalBackend(str(model), self.max_image_tokens, self.precision)

    def token_limit(self, respondent: Backend) -> int:
        mode = self.mode or respondent.inference_config.mode
        return self.max_new_tokens or default_limit(
            respondent.inference_config, mode, may_think=respondent.may_think
        )

    def mode_for(self, record: Record, respondent: Backend) -> str:
        """Levels I and II are only ever trained with direct answers, and only comparisons with a gate."""
        if self.mode:
            return self.mode
        if (trained := respondent.inference_config.mode) in GATES:
            return trained if comparison_of(record) else "direct"
        return "direct" if record.meta.get("level") in (1, 2) else trained

    def prompt(self, record: Record, respondent: Backend, instruction: str = "") -> Record:
        """The record's prompt under its mode's system prompt. `instruction` follows a direct question."""
        *earlier, last = record.prompt
        if (mode := self.mode_for(record, respondent)) in GATED_MODES:
            system = GATED_PROMPT if mode in GATES else ""
        elif mode == "reasoning":
            system = respondent.inference_config.reasoning_prompt
        else:
            system = respondent.inference_config.direct_prompt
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


def prompt_content(prompts: Sequence[Record]) -> dict[str, str]:
    """What is asked: the texts and pictures, and how they are laid out in each turn."""
    parts = [encode(replace(record, solution=None, meta={}, columns={})).content for record in prompts]
    return {"prompts": digest(prompts), "prompt_parts": provenance.digest(parts)}


def fill(
    journal: Journal,
    respondent: Backend,
    records: Sequence[Record],
    as_row: Callable[[Any], dict[str, Any]],
    **sampling: Any,
) -> None:
    """Answer what the journal lacks of this rank's share.

    A question that an endpoint refuses gets a row with an `error`, once another has shown that it works.
    """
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
        works, rows = bool(answered), []
        for index, replies in bar.track(
            respondent.respond(pending, **sampling), len(pending), description=""
        ):
            rows.append({"id": pending[index].id, **as_row(replies)})
            if causes := [reply.cause for reply in replies if isinstance(reply, Refusal)]:
                rows[-1]["error"] = causes[0]
            works = works or not causes
            while works and rows:
                append(row := rows.pop())
                if "error" in row:
                    console.print(printable(f"warning: question {row['id']} was refused: {row['error']}"))
            if len(rows) == MOST_REFUSALS:
                break
    if rows:
        raise UserError(f"every question was refused, as question {rows[0]['id']} was: {rows[0]['error']}")
