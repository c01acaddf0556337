"""The cold start's data for gated reasoning: a model's own drafts, each kept or checked by measuring."""

import base64
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mvstride.errors import UserError
from mvstride.evaluation.benchmarks import Benchmark
from mvstride.evaluation.benchmarks.records import record_item
from mvstride.evaluation.comparison import comparison_of
from mvstride.evaluation.generation import GenerationOptions, fill, prompt_content
from mvstride.evaluation.items import stable_hash
from mvstride.geoug.gate import trace
from mvstride.geoug.gate.backends import GATES, Depth, GatedModel
from mvstride.geoug.measuring import intrinsics_of, run_call, write_call
from mvstride.geoug.wordings import GATED_PROMPT
from mvstride.inference.journal import Journal, Placer, replies_beside, replies_provenance, write_once
from mvstride.records import Image, Record, load_records
from mvstride.records.answers import choose
from mvstride.records.formats.dialects import with_system_prompt

CHUNK = 256  # questions whose depth is fetched at a time


class Traces(GenerationOptions):
    """The options of `mvstride geoug traces`."""

    depth: str = "stored"
    boxes: bool = True
    drafts: bool = True
    image_root: Path | None = None


@dataclass
class TraceCounts:
    skips: int = 0
    corrections: int = 0
    confirmations: int = 0
    unread: int = 0
    mismeasured: int = 0

    def __str__(self) -> str:
        return (
            f"{self.skips:,} traces keep a right draft, {self.corrections:,} measure after a wrong one and "
            f"{self.confirmations:,} after a right one. Left out: {self.unread:,} unreadable drafts, and "
            f"{self.mismeasured:,} measurements that miss the true answer"
        )


def read_questions(data: Path, image_root: Path | None) -> list[Record]:
    """Probed comparison questions, each with its answer's letter as the solution."""
    table, records = load_records(data, purpose="grpo", image_root=image_root), []
    for index, record in enumerate(table):
        media = record.media
        if (
            not comparison_of(record)
            or len(media) != 1
            or not isinstance(media[0], Image)
            or media[0].markers
        ):
            raise UserError(
                f"{table.where(index)}: a trace needs meta.comparison and one image without markers, as "
                "`mvstride geoug data` writes them"
            )
        records.append(record_item(record).record)
    return records


def _row(record: Record, name: str, reply: list[dict[str, Any]], folder: Path) -> str:
    def part(item: Any) -> dict[str, str]:
        return {"type": "text", "text": item} if isinstance(item, str) else {"type": "image"}

    source = record.media[0].source
    image = (
        {"bytes": base64.b64encode(source).decode()}
        if isinstance(source, bytes)
        else os.path.relpath(str(source), folder)
    )
    prompt = with_system_prompt(record, GATED_PROMPT).messages
    turns = [{"role": turn.role, "content": list(map(part, turn.parts))} for turn in prompt]
    row = {
        "id": f"{record.id}/{name}",
        "messages": [*turns, {"role": "assistant", "content": reply}],
        "images": [image],
        "solution": record.solution,
        "meta": record.meta | {"trace": name},
    }
    return json.dumps(row, ensure_ascii=False) + "\n"


def _replies(
    records: Sequence[Record],
    drafts: Sequence[str | None],
    depth: Depth,
    settings: Traces,
    counts: TraceCounts,
) -> Iterator[tuple[Record, str, list[dict[str, Any]]]]:
    """Every draft gets a trace that measures, or the model would learn that measuring always overturns it.

    Right drafts are also kept, but only as often as wrong ones occur, or a good model would never measure.
    """
    pairs = [(record, draft) for record, draft in zip(records, drafts, strict=True) if draft]
    right = sum(draft == record.solution for record, draft in pairs)
    counts.unread, kept_share = len(records) - len(pairs), (len(pairs) - right) / max(1, right) or 1
    for start in range(0, len(pairs), CHUNK):
        chunk = pairs[start : start + CHUNK]
        for (record, draft), metres in zip(chunk, depth.provider.depths([r for r, _ in chunk]), strict=True):
            comparison, is_right = comparison_of(record), draft == record.solution
            assert comparison
            if is_right and stable_hash("skip", record.id) / 2**64 < kept_share:
                counts.skips += 1
                yield (
                    record,
                    "skip",
                    trace.skipping_reply(comparison, draft, settings.boxes, drafts=settings.drafts),
                )
            result = run_call(write_call(comparison, settings.boxes), metres, intrinsics_of(record, metres))
            if not result.values or comparison.pick(result.values) != record.solution:
                counts.mismeasured += 1
                continue
            counts.confirmations, counts.corrections = (
                counts.confirmations + is_right,
                counts.corrections + (not is_right),
            )
            reply = trace.measuring_reply(comparison, draft, settings.boxes, result, drafts=settings.drafts)
            yield record, "confirm" if is_right else "correct", reply


def _draft(row: dict[str, Any], record: Record, is_gated: bool) -> str | None:
    if is_gated and (draft := trace.draft_in(row["response"])):
        return choose(draft, record.meta["options"])
    return choose(row["response"], record.meta["options"], finished=row.get("finished", True))


def write_traces(model: str | Path, data: Path, out: Path | Placer, settings: Traces) -> TraceCounts | None:
    """Drafts are kept in the folder `<out>.replies`.

    Returns None while another rank is still drafting, and if a `Placer` chooses a file that is already made.
    """
    folder = replies_beside(out) if isinstance(out, Path) else Path()
    records, depth = read_questions(data, settings.image_root), Depth(settings.depth, model)
    depth.identity(records)
    backend = settings.backend(model)
    is_gated = backend.inference_config.mode in GATES
    settings = settings.model_copy(update={"mode": "never" if is_gated else settings.mode})
    numbered = [replace(record, id=str(index)) for index, record in enumerate(records)]  # ids may repeat
    prompts = [settings.prompt(record, backend, Benchmark.instruction) for record in numbered]
    limit, ids = settings.token_limit(backend), [record.id for record in numbered]
    made = replies_provenance(
        backend.identity | prompt_content(prompts) | {"max_new_tokens": limit}, __name__
    )
    folder, file = (folder, out) if isinstance(out, Path) else out(made)
    journal = Journal(folder, made, settings.on_engine_change)
    if file is not out and file.exists():
        return None
    fill(
        journal,
        GatedModel(backend, "never", depth, set(ids)) if is_gated else backend,
        prompts,
        lambda replies: {"response": replies[0].text, "finished": replies[0].finished},
        max_new_tokens=limit,
        temperature=0.0,
        samples=1,
        seed=0,
    )
    with journal.finishing(ids) as rows:
        if rows is None:
            return None
        drafts = [_draft(row, record, is_gated) for record, row in zip(records, rows, strict=True)]
        counts = TraceCounts()
        replies = _replies(records, drafts, depth, settings, counts)
        lines = [_row(*reply, file.parent.resolve()) for reply in replies]
        if not lines:
            raise UserError(f"no trace could be written: {counts}. The drafts are in {journal.merged}")
        write_once(file, lines)
        return counts
