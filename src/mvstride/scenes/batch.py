"""Make many scenes at once. Each appears whole or not at all, and one that fails costs only itself."""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from threadpoolctl import threadpool_limits

from mvstride.errors import UserError
from mvstride.files import staged
from mvstride.machine import cores
from mvstride.processes import Workers
from mvstride.provenance import file_digest
from mvstride.provenance.migration import scene_origin
from mvstride.scenes.importing import noting_reads
from mvstride.scenes.scene import Scene
from mvstride.scenes.store import SCENE_FILE, save_scene
from mvstride.scenes.writing import Capture, write_views
from mvstride.settings import validate
from mvstride.terminal import Progress


@dataclass(frozen=True)
class SceneTask:
    """One scene to make. `origin` is what decides its content, and tells a finished scene from another."""

    name: str
    origin: dict[str, Any]
    capture: Callable[[], Capture]
    maps: bool = True
    source: Path | None = None
    """The folder that it is imported from. The digest of each file read goes into `meta.source_files`."""


@dataclass
class BatchResult:
    made: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)


def make_scenes(
    jobs: Sequence[SceneTask], out: Path, workers: int | None = None, progress: Progress | None = None
) -> BatchResult:
    """Write `out/<name>` for each job that is not there yet. `progress` gets (done, total) after each."""
    if repeated := [name for name, count in Counter(job.name for job in jobs).items() if count > 1]:
        raise UserError(f"two scenes would both be named {repeated[0]}: import them into different folders")
    stored = {job.name: _stored_meta(out / job.name) for job in jobs if (out / job.name).exists()}
    result, pending = BatchResult(kept=list(stored)), [job for job in jobs if job.name not in stored]
    undigested = []
    for job in jobs:
        if (meta := stored.get(job.name)) and job.source and "source_files" not in meta:
            undigested.append(job)
        elif meta:
            _refuse_if(_differences(job, meta), out / job.name)
    for job, problem in _run(_compare_with_new_import, undigested, out, workers):
        _refuse_if(problem, out / job.name)
    out.mkdir(parents=True, exist_ok=True)
    for done, (job, problem) in enumerate(_run(_make, pending, out, workers), start=1):
        if problem:
            result.failed[job.name] = problem
        else:
            result.made.append(job.name)
        if progress:
            progress(done, len(pending))
    return result


def _stored_meta(folder: Path) -> dict[str, Any]:
    try:
        meta = json.loads((folder / SCENE_FILE).read_bytes())["meta"]
        return dict(meta, origin=dict(scene_origin(meta["origin"])))
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        raise UserError(f"{folder} exists, and this command did not make it: choose another --out") from None


def _refuse_if(difference: str, folder: Path) -> None:
    """Another scene under the same name is an error, and is never replaced."""
    if difference:
        raise UserError(f"{folder} was made with {difference}: choose another --out, or remove it")


def _differences(job: SceneTask, meta: dict[str, Any]) -> str:
    """How the stored scene with this `meta` was made otherwise, or nothing."""
    origin = meta["origin"]
    asked = ({} if job.source else dict.fromkeys(origin)) | job.origin  # rooms omit a setting that is unused
    if "builder" in origin:
        origin, asked = (known | {"palette": known.get("palette") or "category"} for known in (origin, asked))
    changed = [f"{key} {origin.get(key)}, not {new}" for key, new in asked.items() if origin.get(key) != new]
    if job.source and not changed:
        for name, known in meta["source_files"].items():
            path = Path(os.path.normpath(job.source / name))
            if not path.is_file() or file_digest(path) != known:
                return f"another version of {path}"
    return "; ".join(changed)


def _compare_with_new_import(out: Path, job: SceneTask) -> str:
    """`_differences` for an imported scene that holds no digests of its source files."""

    def content(folder: Path) -> tuple[Any, dict[str, str]]:
        """Through the schema, so that a key which an older file lacks equals its default."""
        scene = validate(Scene, json.loads((folder / SCENE_FILE).read_bytes()), folder / SCENE_FILE)
        names = [name for view in scene.views for name in (view.image, view.depth, view.mask) if name]
        return scene.model_dump(exclude={"meta"}), {name: file_digest(folder / name) for name in names}

    with TemporaryDirectory() as scratch:
        if problem := _make(Path(scratch), job):
            return f"files that cannot be imported now ({problem})"
        return "other files or options" * (content(Path(scratch) / job.name) != content(out / job.name))


def _run(
    work: Callable[[Path, SceneTask], str], jobs: list[SceneTask], out: Path, workers: int | None
) -> Iterator[tuple[SceneTask, str]]:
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
        yield from pool.map(work if count <= 1 else partial(_in_worker, work), jobs)


def _in_worker(work: Callable[[Path, SceneTask], str], out: Path, job: SceneTask) -> str:
    _use_one_thread()
    return work(out, job)


@cache
def _use_one_thread() -> None:
    threadpool_limits(1)


def _make(out: Path, job: SceneTask) -> str:
    """Why the scene could not be made, or nothing."""
    try:
        with noting_reads() as read:
            capture = job.capture()
            with staged(out / job.name) as folder:
                folder.mkdir()
                scene = write_views(capture, folder, maps=job.maps)
                scene.meta["origin"] = job.origin
                if job.source:
                    digests = {os.path.relpath(path, job.source): file_digest(path) for path in sorted(read)}
                    scene.meta["source_files"] = digests
                save_scene(scene, folder)
    except UserError as error:
        return str(error)
    except Exception as error:  # Third-party readers raise anything on a damaged file.
        return f"{type(error).__name__}: {error}"
    return ""
