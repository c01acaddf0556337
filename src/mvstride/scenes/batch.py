"""Make many scenes at once. Each appears whole or not at all, and one that fails costs only itself."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from mvstride.errors import UserError
from mvstride.files import staged
from mvstride.machine import cores
from mvstride.processes import Workers
from mvstride.provenance.migration import scene_origin
from mvstride.scenes.store import SCENE_FILE, save_scene
from mvstride.scenes.writing import Capture, write_views
from mvstride.terminal import Progress


@dataclass(frozen=True)
class SceneTask:
    """One scene to make. `origin` is what decides its content, and tells a finished scene from another."""

    name: str
    origin: dict[str, Any]
    capture: Callable[[], Capture]
    maps: bool = True


@dataclass
class BatchResult:
    made: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)


def make_scenes(
    jobs: Sequence[SceneTask], out: Path, workers: int | None = None, progress: Progress | None = None
) -> BatchResult:
    """Write `out/<name>` for each job that is not there yet. `progress` hears (done, all) after each."""
    if repeated := [name for name, count in Counter(job.name for job in jobs).items() if count > 1]:
        raise UserError(f"two scenes would both be named {repeated[0]}: import them into different folders")
    result, pending = BatchResult(), []
    for job in jobs:
        if _is_finished(job, out / job.name):
            result.kept.append(job.name)
        else:
            pending.append(job)
    out.mkdir(parents=True, exist_ok=True)
    for done, (job, problem) in enumerate(zip(pending, _run(pending, out, workers), strict=True), start=1):
        if problem:
            result.failed[job.name] = problem
        else:
            result.made.append(job.name)
        if progress:
            progress(done, len(pending))
    return result


def _is_finished(job: SceneTask, folder: Path) -> bool:
    """Whether `folder` holds this very scene. Anything else under that name is an error, never replaced."""
    if not folder.exists():
        return False
    try:
        stored = scene_origin(json.loads((folder / SCENE_FILE).read_bytes())["meta"]["origin"])
        changed = [
            f"{key} {stored.get(key)}, not {value}"
            for key, value in job.origin.items()
            if stored.get(key) != value
        ]
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        raise UserError(f"{folder} exists, and this command did not make it: choose another --out") from None
    if changed:
        raise UserError(f"{folder} was made with {'; '.join(changed)}: choose another --out, or remove it")
    return True


def _run(jobs: list[SceneTask], out: Path, workers: int | None) -> Iterator[str]:
    advice = (
        "it probably ran out of memory. Finished scenes are kept: run the command again with fewer --workers"
    )
    count = min(workers or cores(), len(jobs))
    # Spawned, since Embree and BLAS keep threads, which do not survive a fork. A result is one line of text,
    # so all jobs are submitted at once, and a slow scene holds up no other.
    with (
        threadpool_limits(1),
        Workers(count, out, start="spawn", inline_seconds=0, ahead=len(jobs), advice=advice) as pool,
    ):
        yield from (problem for _, problem in pool.map(_make if count == 1 else _make_in_worker, jobs))


def _make_in_worker(out: Path, job: SceneTask) -> str:
    _use_one_thread()
    return _make(out, job)


@cache
def _use_one_thread() -> None:
    threadpool_limits(1)


def _make(out: Path, job: SceneTask) -> str:
    """Why the scene could not be made, or nothing."""
    try:
        capture = job.capture()
        capture.meta["origin"] = job.origin
        with staged(out / job.name) as folder:
            folder.mkdir()
            save_scene(write_views(capture, folder, maps=job.maps), folder)
    except UserError as error:
        return str(error)
    except Exception as error:  # Third-party readers raise anything on a damaged file.
        return f"{type(error).__name__}: {error}"
    return ""
