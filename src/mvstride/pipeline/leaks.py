"""Keeps a pipeline's benchmarks out of its training data. They are read anew whenever a stage starts."""

from pathlib import Path
from typing import Any

from pydantic_core import to_json

from mvstride.errors import UserError
from mvstride.evaluation.items import Item
from mvstride.evaluation.runner import Request
from mvstride.evaluation.scoring.scores import load_items
from mvstride.inference.ranks import Ranks
from mvstride.pipeline.plan import Plan
from mvstride.records import Image, RecordTable, Video, load_records, refuse_leaks
from mvstride.records.cache_folder import cache_folder, writing
from mvstride.records.fields import scene_of
from mvstride.records.media.io import digest_of
from mvstride.scene_ids import SCANNET_SCAN

_REMEDY = "Remove them, or set `on_leak: drop` in the pipeline to leave them out"


def _kept(content: bytes, suffix: str) -> Path:
    path = cache_folder("held-out") / f"{digest_of(content)}{suffix}"
    if not path.exists() or path.stat().st_size != len(content):
        with writing(path) as partial:
            partial.write_bytes(content)
    return path


def _reference(medium: Image | Video) -> Any:
    if isinstance(medium.source, tuple):
        return list(map(_reference, medium.source))
    return medium.source if isinstance(medium.source, str) else str(_kept(medium.source, ".image"))


def _scene(item: Item) -> dict[str, Any]:
    """As the question says, or else a public scan's id: in its first path, or as its reader found it."""
    record = item.record
    if "scene" in record.meta:
        return {key: record.meta[key] for key in ("scene", "source") if key in record.meta}
    paths = ["/".join(Path(m.source).parts[-4:]) for m in record.media if isinstance(m.source, str)]
    scan = SCANNET_SCAN.fullmatch(f"{item.cluster}_00")
    return {"scene": scene_of(record.columns | {"images": paths}) or (scan[0] if scan else "")}


def _row(item: Item) -> dict[str, Any]:
    kinds = (("image" if isinstance(medium, Image) else "video", medium) for medium in item.record.media)
    parts = [{"type": kind, kind: _reference(medium)} for kind, medium in kinds]
    asked = " ".join(turn.text for turn in item.record.messages if turn.role == "user")
    parts = parts or [{"type": "text", "text": asked}]
    messages = [{"role": "user", "content": parts}, {"role": "assistant", "content": "-"}]
    return {"id": item.id, "messages": messages, "meta": _scene(item)}


def benchmark_file(plan: Plan, request: Request) -> Path:
    """A file of records with all that the benchmark's questions show, whatever form it came in."""
    assert plan.evaluate
    try:
        items = load_items(request.benchmark, request.location, image_root=plan.evaluate.image_root)
    except UserError as error:
        raise UserError(f"evaluate: {request.label}: {error}") from None
    return _kept(b"".join(to_json(_row(item)) + b"\n" for item in items), ".jsonl")


def benchmark_files(plan: Plan) -> dict[str, Path]:
    return {request.label: benchmark_file(plan, request) for request in plan.requests}


def with_exclusion(plan: Plan, select: dict[str, Any]) -> dict[str, Any]:
    """A stage's `select`, leaving out the benchmarks too if the pipeline drops leaks."""
    if plan.on_leak == "refuse" or not plan.evaluate:
        return select
    files = [*select.get("exclude_overlap_with", ()), *benchmark_files(plan).values()]
    return select | {"exclude_overlap_with": list(map(str, files))}


def check_leaks(plan: Plan, records: RecordTable) -> None:
    """Refuse training records that overlap with a benchmark, or say how many were dropped."""
    for label, file in benchmark_files(plan).items() if plan.on_leak == "refuse" else ():
        refuse_leaks(records, load_records(file, purpose="eval"), f"the benchmark {label}", _REMEDY)
    if (count := sum(shard.excluded for shard in records.shards)) and Ranks.of_this_process().index == 0:
        print(f"left out {count:,} training record(s) that overlap with test data", flush=True)
