"""Filters questions by a model's replies: into a pool for GRPO, or into its right replies for SFT.

A question that a model always or never gets right gives GRPO no gradient.
"""

import base64
import json
import os
from collections import Counter
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import Field, NonNegativeInt, PositiveFloat

from mvstride.endpoint import Completion, Endpoint
from mvstride.errors import UserError
from mvstride.evaluation.benchmarks import find_benchmark
from mvstride.evaluation.generation import GenerationOptions, Mode, fill, probed, prompt_content
from mvstride.evaluation.scoring.scores import load_items
from mvstride.inference.journal import Journal, Placer, replies_beside, replies_provenance, write_once
from mvstride.models.inference_config import PLAIN_MODES
from mvstride.records.formats.columns import ColumnMap
from mvstride.records.formats.dialects import RowReader, meta_of
from mvstride.records.formats.files import read_rows
from mvstride.records.formats.turns import take_turns
from mvstride.records.record import Record, Video


class PoolFilter(GenerationOptions):
    """The options of `mvstride filter`. As in the paper, ten direct answers judge each question."""

    mode: Mode | None = "direct"
    samples: int = Field(default=10, ge=2)
    temperature: PositiveFloat = 1.0
    seed: NonNegativeInt = 0
    image_root: Path | None = None


class PoolCounts(NamedTuple):
    kept: int  # questions
    always_right: int
    never_right: int
    questions: int
    lines: int


def filter_pool(
    model: str | Path | Endpoint,
    data: Path,
    out: Path | Placer,
    settings: PoolFilter | None = None,
    keep: Literal["mixed", "right"] = "mixed",
) -> PoolCounts | None:
    """Write to `out` the rows of `data` that the model sometimes gets right, each with `meta.pass_rate`.

    With `keep="right"`, write a row for each distinct right reply instead, which ends with that reply.
    Replies are kept in the folder `<out>.replies`. Returns None while another rank is still answering, and
    if a `Placer` chooses a file that is already made.
    """
    settings, benchmark = settings or PoolFilter(), find_benchmark("records")
    replies_folder = replies_beside(out) if isinstance(out, Path) else Path()
    if not data.is_file():
        raise UserError(f"filter reads one data file, and {data} is not one")
    if isinstance(out, Path) and out.exists() and out.samefile(data):
        raise UserError(f"{out} already exists; choose another --out")
    items = load_items(benchmark, data, image_root=settings.image_root)
    backend = settings.backend(model)
    if not settings.mode and backend.inference_config.mode not in PLAIN_MODES:
        settings = settings.model_copy(update={"mode": "direct"})
    prompts = [settings.prompt(record, backend) for record in probed([item.record for item in items])]
    sampling = {"max_new_tokens": settings.token_limit(backend)}
    sampling |= settings.model_dump(include={"samples", "temperature", "seed"})
    made = replies_provenance(backend.identity | prompt_content(prompts) | sampling, __name__)
    replies_folder, file = (replies_folder, out) if isinstance(out, Path) else out(made)
    journal = Journal(replies_folder, made, settings.on_engine_change)
    if file is not out and file.exists():
        return None

    def as_row(replies: list[Completion]) -> dict[str, Any]:
        return {"responses": [r.text for r in replies], "finished": [r.finished for r in replies]}

    fill(journal, backend, prompts, as_row, **sampling)
    with journal.finishing([item.id for item in items]) as answers:
        if answers is None:
            return None
        reader, lines = RowReader.for_file(data, settings.image_root), list[str]()
        passes, kept = Counter[int](), 0
        for item, answer, (_, row) in zip(items, answers, read_rows(data), strict=True):
            replies = zip(answer["responses"], answer.get("finished", [True] * settings.samples), strict=True)
            right = [(text, finished) for text, finished in replies if benchmark.grade(item, text, finished)]
            whole = list(dict.fromkeys(text for text, finished in right if finished))
            passes[len(right)] += 1
            if not (whole if keep == "right" else 0 < len(right) < settings.samples):
                continue
            row = {"id": item.record.id} | reader.layout.renamed(row)
            row["meta"] = meta_of(row) | {"pass_rate": len(right) / settings.samples}
            if not settings.image_root:
                row = _moved(row, item.record, reader.resolver.root, file.parent.resolve())
            rows = _answered(row, item.record, whole, reader.layout) if keep == "right" else [row]
            lines += [json.dumps(one, ensure_ascii=False, default=_as_text) + "\n" for one in rows]
            kept += 1
        tally = PoolCounts(kept, passes[settings.samples], passes[0], len(items), len(lines))
        if not lines:
            raise UserError(
                f"no question is left: {tally.always_right} were always right and {tally.never_right} "
                f"never; the replies are in {journal.merged}"
            )
        write_once(file, lines)
        return tally


def _answered(
    row: dict[str, Any], record: Record, replies: list[str], layout: ColumnMap
) -> list[dict[str, Any]]:
    """A copy of the row for each of `replies`, which takes the place of the row's own reply and reasoning."""
    turns = take_turns(row, layout)
    turns = turns[:-1] if turns[-1].role == "assistant" else turns
    asked = [
        {"role": turn.role, "content": turn.content} | ({"loss": False} if turn.role == "assistant" else {})
        for turn in turns
    ]
    row.pop("reasoning", None)
    return [
        row
        | {
            "id": f"{record.id}/{number}",
            "messages": [*asked, {"role": "assistant", "content": reply}],
            "solution": record.solution,
        }
        for number, reply in enumerate(replies)
    ]


def _as_text(value: Any) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


def _moved(row: dict[str, Any], record: Record, old: Path, new: Path) -> dict[str, Any]:
    """The row with its relative paths, wherever its dialect keeps them, starting from the folder `new`."""
    frames = [
        part.source if isinstance(part, Video) and isinstance(part.source, tuple) else [part]
        for part in record.media
    ]
    paths = {part.source for parts in frames for part in parts} | {f"{old}/{record.meta.get('folder')}"}

    def move(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: move(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return list(map(move, value))
        if isinstance(value, str) and (path := f"{old}/" + value.replace("\\", "/")) in paths:
            return os.path.relpath(path, new)
        return value

    return row if old == new else move(row)
