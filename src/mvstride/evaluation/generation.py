"""The options for generating replies, and the resumable loop that `eval` and `filter` share."""

import hashlib
import json
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, PositiveInt
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from mvstride import extensions, provenance
from mvstride.endpoint import Endpoint, Refusal
from mvstride.errors import UserError
from mvstride.evaluation.modes import DIRECT, AnswerMode, find_mode
from mvstride.inference.backends import VIDEO_BUDGETS, Backend, EndpointBackend, LocalBackend
from mvstride.inference.journal import Journal
from mvstride.inference.ranks import Ranks
from mvstride.models.inference_config import PLAIN_MODES
from mvstride.records.cache.codec import encode
from mvstride.records.media.loading import inspect_videos, probe
from mvstride.records.record import Image, Record
from mvstride.settings import Settings, suggestion
from mvstride.terminal import printable

Mode = Literal["direct", "reasoning"]

MOST_REFUSALS = 32
"""An endpoint that refuses so many questions before it answers one is taken to refuse them all."""


def _known_mode(name: str) -> str:
    if name not in (known := [*PLAIN_MODES, *extensions.names("modes")]) and not name.endswith(".py"):
        raise ValueError(f"unknown mode '{name}'; {suggestion(name, known)}")
    return name


class GenerationOptions(Settings):
    """How replies are generated. An option that is left as None follows how the model was trained."""

    mode: Annotated[Mode | str, AfterValidator(_known_mode)] | None = None
    max_new_tokens: PositiveInt | None = None
    max_image_tokens: PositiveInt | None = None
    max_video_frames: PositiveInt | None = None
    max_video_tokens: PositiveInt | None = None
    precision: Literal["bf16", "fp32"] | None = None
    on_engine_change: provenance.EngineChoice = "refuse"

    def backend(self, model: str | Path | Endpoint, shown_as: str | None = None) -> Backend:
        video = {name: getattr(self, name) for name in VIDEO_BUDGETS}
        if isinstance(model, Endpoint):
            return EndpointBackend(model, self.max_image_tokens, or_fewer=not self.max_new_tokens, **video)
        backend = LocalBackend(str(model), self.max_image_tokens, self.precision, **video)
        backend.name = shown_as or backend.name
        return backend

    def answer_mode(self, backend: Backend) -> AnswerMode:
        """The chosen mode, or else the one that the model was trained in."""
        return find_mode(self.mode or backend.inference_config.mode)

    def token_limit(self, backend: Backend) -> int:
        mode, config = self.answer_mode(backend), backend.inference_config
        return self.max_new_tokens or mode.default_limit(config, may_think=mode.may_think(backend))

    def prompt(self, record: Record, backend: Backend, instruction: str = "") -> Record:
        """The record as the model is shown it. `instruction` follows a question that is asked directly."""
        mode = self.answer_mode(backend)
        mode = mode if self.mode or mode.is_default_for(record) else DIRECT
        return mode.prompt(record, backend.inference_config, instruction)


def probed(records: Sequence[Record]) -> list[Record]:
    """Check every image now, so that a bad one stops the run before the model loads."""

    def named(record: Record) -> Record:
        try:
            return probe(record)
        except UserError as error:
            raise UserError(f"question {record.id}: {error}") from None

    inspect_videos(records)  # or each thread would inspect the same one, for neighbouring questions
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
    backend: Backend,
    records: Sequence[Record],
    as_row: Callable[[Any], dict[str, Any]],
    **sampling: Any,
) -> None:
    """Answer what the journal lacks of this rank's share.

    A question that an endpoint refuses gets a row with an `error`, but only once the endpoint has
    answered another: one that refuses everything is misconfigured, and nothing is stored.
    """
    rank, answered = Ranks.of_this_process(), journal.answered()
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
        for index, replies in bar.track(backend.respond(pending, **sampling), len(pending), description=""):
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
