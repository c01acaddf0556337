"""What the commands that turn scenes into data files share."""

import filecmp
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, TextIO, TypeVar

import yaml
from pydantic_core import to_json

from mvstride.errors import UserError
from mvstride.files import locked, naming, staged
from mvstride.machine import cores
from mvstride.processes import Workers
from mvstride.provenance import Provenance, file_digest, listed
from mvstride.provenance.engine import engine_code
from mvstride.provenance.user_code import code_digests, loaded_files, local_sources
from mvstride.provenance.users import note_uses
from mvstride.scenes import find_scenes
from mvstride.scenes.store import SCENE_FILE
from mvstride.settings import Settings, read_yaml

T = TypeVar("T")

SETTINGS_FILE, RECORD = "settings.yaml", "provenance.json"
# With fewer scenes each, workers take longer to start than they save.
SCENES_PER_WORKER = 16


def line(row: dict[str, Any]) -> str:
    return to_json(row).decode() + "\n"


def named_once(scenes: Iterable[Path]) -> list[Path]:
    """The scene folders at or under `scenes`, no two of which may share a name."""
    folders = find_scenes(scenes)
    for first, second in pairwise(folders):
        if first.name == second.name:
            raise UserError(f"{first} and {second} share a name, which decides a scene's split: rename one")
    return folders


def lines(rows: Iterable[dict[str, Any]], out: Path) -> list[str]:
    """Rows for a file in `out`, each with its images' digests: its answer holds for these pictures only."""
    digest_of = cache(lambda name: file_digest(out / name))
    return [
        line(row | {"meta": row["meta"] | {"image_digests": list(map(digest_of, row["images"]))}})
        for row in rows
    ]


class DifferentDatasetError(UserError):
    """`problem` is the message without its advice, which names the command's options."""

    def __init__(self, out: Path, differences: Sequence[str]) -> None:
        what, how = f"{out} already holds a different dataset", listed(differences)
        super().__init__(f"{what}: choose another --out, or pass --overwrite{how}")
        self.problem = what + how


class DatasetOrigin(NamedTuple):
    """How a dataset is made: a file of its settings for people to read and reuse, and its provenance."""

    file: str
    text: str
    provenance: Provenance
    sources: Sequence[Path]
    """The folders through which its records reach their images."""


def scenes_origin(
    settings: Settings, folders: Sequence[Path], module: str, hooks: Sequence[Path] = ()
) -> DatasetOrigin:
    """The origin of the records that `module`, with the user's files `hooks`, writes about these scenes."""
    values = settings.model_dump(mode="json")
    scenes = {}
    for folder in folders:
        with suppress(OSError):  # the scene is then left out, with its cause
            scenes[folder.name] = file_digest(folder / SCENE_FILE)
    code = code_digests(local_sources([file.expanduser() for file in hooks]))
    made = Provenance("dataset", values, {"scenes": scenes}, code, engine=engine_code(module))
    text = yaml.safe_dump(values, sort_keys=False, allow_unicode=True)
    return DatasetOrigin(SETTINGS_FILE, text, made, folders)


def _differences(out: Path, origin: DatasetOrigin) -> list[str]:
    """How the dataset in `out` was made otherwise. One without provenance is compared by its settings."""
    now = origin.provenance
    with suppress(UserError, OSError):
        if (out / RECORD).exists():
            old = Provenance.load(out / RECORD, now)
        else:
            old = replace(now, settings=read_yaml(out / origin.file), engine=None)
        engine = now.changed_engine(old)
        return now.differences(old) or [
            f"mvstride's code: {engine}" if engine else "its images or its files have changed"
        ]
    return []


@contextmanager
def writing(
    out: Path, names: Sequence[str], origin: DatasetOrigin, overwrite: bool
) -> Iterator[dict[str, TextIO]]:
    """Yield an open file for each `out/<name>.jsonl`. Each appears only once it is whole.

    A different dataset in `out` is replaced only with `overwrite`.
    """

    def refuse_unless(same: bool) -> None:
        if not same and not overwrite:
            raise DifferentDatasetError(out, _differences(out, origin))

    def refuse() -> None:
        raise UserError(f"another process is writing a dataset to {out}")

    settings, resolved = out / origin.file, origin.text.encode()
    targets = [out / f"{name}.jsonl" for name in names]
    with locked(out / ".lock", refuse):
        if any(path.exists() for path in (settings, *targets)):
            refuse_unless(settings.is_file() and settings.read_bytes() == resolved)
        note_uses(out, origin.sources, named=True)
        with ExitStack() as stack:
            stack.enter_context(staged(settings)).write_bytes(resolved)
            paths = [stack.enter_context(staged(target)) for target in targets]
            with naming(out), ExitStack() as files:
                yield {
                    name: files.enter_context(path.open("w", encoding="utf-8", newline="\n"))
                    for name, path in zip(names, paths, strict=True)
                }
            for target, path in () if overwrite else zip(targets, paths, strict=True):
                refuse_unless(not target.exists() or filecmp.cmp(target, path, shallow=False))
        made = origin.provenance
        replace(made, loaded=loaded_files({}, made.code) if made.code else {}).save(out / RECORD)


def in_order(
    work: Callable[..., T], jobs: Sequence[tuple[Any, ...]], workers: int | None
) -> Generator[T, None, None]:
    """`work` on each job, with only a few under way at a time, so that memory stays flat."""
    if workers is None:
        workers = min(cores(), 8, len(jobs) // SCENES_PER_WORKER)
    with Workers(
        workers, work, inline_seconds=0, ahead=4, advice="if memory ran out, use fewer --workers"
    ) as pool:
        yield from (result for _, result in pool.map(_call, jobs))


def _call(work: Callable[..., T], job: tuple[Any, ...]) -> T:
    return work(*job)
