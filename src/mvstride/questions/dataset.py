"""What the commands that turn scenes into data files share."""

import filecmp
import json
import multiprocessing
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any, TextIO, TypeVar

import yaml

from mvstride.errors import UserError
from mvstride.files import locked, naming, staged
from mvstride.machine import cores
from mvstride.processes import process_pool
from mvstride.scenes import find_scenes
from mvstride.settings import Settings

T = TypeVar("T")

SETTINGS_FILE = "settings.yaml"
# With fewer scenes each, workers take longer to start than they save.
SCENES_PER_WORKER = 16

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def line(row: dict[str, Any]) -> str:
    return _encode(row) + "\n"


def named_once(scenes: Iterable[Path]) -> list[Path]:
    """The scene folders at or under `scenes`, no two of which may share a name."""
    folders = find_scenes(scenes)
    for first, second in pairwise(folders):
        if first.name == second.name:
            raise UserError(f"{first} and {second} share a name, which decides a scene's split: rename one")
    return folders


def settings_file(settings: Settings) -> tuple[str, str]:
    return SETTINGS_FILE, yaml.safe_dump(
        settings.model_dump(mode="json"), sort_keys=False, allow_unicode=True
    )


@contextmanager
def writing(
    out: Path, names: Sequence[str], origin: tuple[str, str], overwrite: bool
) -> Iterator[dict[str, TextIO]]:
    """Yield a file for each `out/<name>.jsonl`. They appear once whole, and replace only their like.

    `origin` is the name and the text of a file that says how they were made.
    """

    def refuse_unless(same: bool) -> None:
        if not same and not overwrite:
            raise UserError(
                f"{out} already holds a different dataset: choose another --out, or pass --overwrite"
            )

    record, resolved = out / origin[0], origin[1].encode()
    targets = [out / f"{name}.jsonl" for name in names]

    def refuse() -> None:
        raise UserError(f"another process is writing a dataset to {out}")

    with locked(out / ".lock", refuse), ExitStack() as stack:
        if any(path.exists() for path in (record, *targets)):
            refuse_unless(record.is_file() and record.read_bytes() == resolved)
        stack.enter_context(staged(record)).write_bytes(resolved)
        paths = [stack.enter_context(staged(target)) for target in targets]
        with naming(out), ExitStack() as files:
            yield {
                name: files.enter_context(path.open("w", encoding="utf-8", newline="\n"))
                for name, path in zip(names, paths, strict=True)
            }
        for target, path in () if overwrite else zip(targets, paths, strict=True):
            refuse_unless(not target.exists() or filecmp.cmp(target, path, shallow=False))


def in_order(
    work: Callable[..., T], jobs: Sequence[tuple[Any, ...]], workers: int | None
) -> Generator[T, None, None]:
    """`work` on each job, with only a few under way at a time, so that memory stays flat."""
    if workers is None:
        workers = min(cores(), 8, len(jobs) // SCENES_PER_WORKER)
    if workers <= 1:
        yield from (work(*job) for job in jobs)
        return
    fork = "fork" in multiprocessing.get_all_start_methods()
    pool = process_pool(workers, "fork" if fork else "spawn")
    try:
        pending: deque[Future[T]] = deque()
        for job in jobs:
            pending.append(pool.submit(work, *job))
            if len(pending) > 4 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
