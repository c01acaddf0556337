"""Scenes in, four JSON Lines files out."""

import filecmp
import json
import multiprocessing
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml
from threadpoolctl import threadpool_limits

from mvstride.errors import UserError
from mvstride.files import staged, staging_path
from mvstride.machine import cores
from mvstride.questions.compose import Composer
from mvstride.questions.layout import Layout
from mvstride.questions.proposals import Proposal, propose
from mvstride.questions.quotas import Quotas, selected
from mvstride.questions.settings import SPLITS, GeneratorSettings
from mvstride.scenes import find_scenes

SETTINGS_FILE = "settings.yaml"
# With fewer scenes each, workers take longer to start than they save.
SCENES_PER_WORKER = 16


@dataclass
class Summary:
    scenes: Counter[str] = field(default_factory=Counter)
    """By split."""
    records: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By split and type."""
    skipped: list[str] = field(default_factory=list)
    """What is wrong with each scene that was left out."""
    shortfalls: dict[str, tuple[int, int]] = field(default_factory=dict)
    """Written and wanted, for each total that the scenes could not supply."""


def generate(
    scenes: Iterable[Path],
    out: Path,
    settings: GeneratorSettings | None = None,
    *,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Callable[[int, int], None] = lambda done, count: None,
) -> Summary:
    """Write `out/{stage1,stage2,stage3,test}.jsonl`. The bytes do not depend on `workers`."""
    settings, out = settings or GeneratorSettings(), Path(out)
    folders = find_scenes(scenes)
    for first, second in pairwise(folders):
        if first.name == second.name:
            raise UserError(f"{first} and {second} share a name, which decides a scene's split: rename one")
    resolved = yaml.safe_dump(settings.model_dump(mode="json"), sort_keys=False, allow_unicode=True)
    targets = [out / f"{split}.jsonl" for split in SPLITS]
    record = out / SETTINGS_FILE
    if not overwrite and any(path.exists() for path in (record, *targets)):
        _refuse_unless(record.exists() and record.read_bytes() == resolved.encode(), out)

    with ExitStack() as stack:
        stack.enter_context(staged(record)).write_bytes(resolved.encode())
        paths = [stack.enter_context(staged(target)) for target in targets]
        summary = _write(folders, dict(zip(SPLITS, paths, strict=True)), out, settings, workers, progress)
        if not summary.records:
            reasons = summary.skipped[:5] or ["the filters and counts leave nothing to ask"]
            raise UserError("no scene yields a question:\n  " + "\n  ".join(reasons))
        for target in targets:
            same = (
                overwrite or not target.exists() or filecmp.cmp(target, staging_path(target), shallow=False)
            )
            _refuse_unless(same, out)
    return summary


def _refuse_unless(same: bool, out: Path) -> None:
    if not same:
        raise UserError(f"{out} already holds a different dataset: choose another --out, or pass --overwrite")


def _write(
    folders: Sequence[Path],
    paths: dict[str, Path],
    out: Path,
    settings: GeneratorSettings,
    workers: int | None,
    progress: Callable[[int, int], None],
) -> Summary:
    splits = [settings.splits.of(folder.name) for folder in folders]
    quotas, summary = Quotas(settings, splits), Summary()
    composer = Composer(settings, quotas, out)
    expected = {split: {k.name: quotas.expected(k) for k in selected(settings, split)} for split in SPLITS}
    jobs = ((folder, settings, expected[split]) for folder, split in zip(folders, splits, strict=True))
    if workers is None:
        workers = min(cores(), 8, len(folders) // SCENES_PER_WORKER)
    encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
    originals: dict[int, str] = {}
    # The matrices are tiny: more BLAS threads would only take cores from the workers.
    with threadpool_limits(1), ExitStack() as stack:
        files = {
            s: stack.enter_context(p.open("w", encoding="utf-8", newline="\n")) for s, p in paths.items()
        }
        proposals = stack.enter_context(closing(_proposals(jobs, workers)))
        for done, (split, proposal) in enumerate(zip(splits, proposals, strict=True), 1):
            if isinstance(proposal, Proposal):
                layout = proposal.layout
                if (original := originals.setdefault(_fingerprint(layout), layout.name)) != layout.name:
                    proposal = f"{layout.folder} is a copy of {original}"
            if isinstance(proposal, str):
                quotas.begin_scene(split)
                summary.skipped.append(proposal)
            else:
                rows = composer.compose(proposal, split)
                files[split].writelines(encode(row) + "\n" for row in rows)
                summary.scenes[split] += 1
                summary.records.update((split, row["meta"]["task"]) for row in rows)
            progress(done, len(folders))
    summary.shortfalls = {
        k: (quotas.written[k], n) for k, n in settings.total.items() if quotas.written[k] < n
    }
    return summary


def _fingerprint(layout: Layout) -> int:
    """Equal for a scene saved under two names, which would otherwise reach two splits."""
    return hash((*(camera.frame for camera in layout.cameras), *(thing.at for thing in layout.things)))


def _proposals(jobs: Iterable[tuple[Any, ...]], workers: int) -> Generator[Proposal | str, None, None]:
    """In the order of `jobs`, with only a few under way at a time, so that memory stays flat."""
    if workers <= 1:
        yield from (propose(*job) for job in jobs)
        return
    fork = "fork" in multiprocessing.get_all_start_methods()
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork" if fork else "spawn"))
    try:
        pending: deque[Future[Proposal | str]] = deque()
        for job in jobs:
            pending.append(pool.submit(propose, *job))
            if len(pending) > 4 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
