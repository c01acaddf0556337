"""Checkpoints as models: `export`, and the copies in the cache that `eval` and `ask` read."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal, TypeVar
from uuid import uuid4

from mvstride.errors import UserError
from mvstride.files import locked, remove
from mvstride.models.location import is_checkpoint, locate
from mvstride.models.storage.adapter import has_adapter, mend_link
from mvstride.provenance import digest
from mvstride.records.cache_folder import cache_folder, code_version

T = TypeVar("T")

ABANDONED_SECONDS = 7 * 24 * 3600
"""After this long, a reader that never left is taken to have been killed."""


def export(
    checkpoint: str | Path,
    out: str | Path,
    *,
    base: str | Path | None = None,
    precision: Literal["bf16", "fp32"] | None = None,
) -> Path:
    """Write a checkpoint as a plain Hugging Face model, like a run's `final/`, and return its folder.

    Args:
        checkpoint: A run's `checkpoint-N`; or a LoRA result or a PEFT adapter, which is merged anew.
        out: A folder that is new or empty.
        base: Where the model that was trained from lies now, if it has moved.
        precision: That of the written weights. By default the run's, or bf16 for an adapter of such a base.
    """
    from mvstride.models.loader import DTYPES, stored_dtype
    from mvstride.training.plugins import load_plugin
    from mvstride.training.run import checkpoints, origin
    from mvstride.training.run import export as writer

    source, target = Path(checkpoint).expanduser(), Path(out).expanduser().resolve()
    if precision not in (None, *DTYPES):
        raise UserError(f"precision: give {' or '.join(DTYPES)}, not '{precision}'")
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise UserError(f"{out} is not empty; choose a new folder")
    if is_checkpoint(source):
        known = origin.Origin.read(source, base)
        recipe = known.recipe.model_copy(update={"precision": precision or known.recipe.precision})
        weights = checkpoints.read_weights(source)
        warning = writer.export(replace(known, recipe=recipe), load_plugin(recipe), weights, target)
    else:
        if (source / "run.json").exists():
            raise UserError(f"{checkpoint} is a run's folder; name one of its checkpoints")
        if not has_adapter(source := locate(checkpoint, base=base)):
            raise UserError(f"{checkpoint} is a plain model already, and not a checkpoint or an adapter")
        if base:
            mend_link(source, locate(base))
        warning = writer.export_adapted(
            source, DTYPES[precision] if precision else stored_dtype(source), target
        )
    if warning and not target.is_relative_to(_cache().resolve()):
        print(warning, file=sys.stderr)
    return Path(out).expanduser()


def _cache() -> Path:
    return cache_folder("checkpoints")


def _in_use(entry: Path) -> bool:
    return any(time.time() - path.stat().st_mtime < ABANDONED_SECONDS for path in entry.glob("reader-*"))


@contextmanager
def idle_exports() -> Iterator[list[Path]]:
    """The cache's models that no command is reading. Within the context, none begins to."""
    with locked(_cache() / ".lock"):
        yield [entry for entry in sorted(_cache().glob("[!.]*")) if not _in_use(entry)]


@contextmanager
def as_model(model: T) -> Iterator[T | Path]:
    """`model` itself or, for a checkpoint, its export. One rank makes that, and the others wait for it.

    The cache keeps the latest export for the next command, besides those that are being read.
    """
    if not (isinstance(model, str | Path) and is_checkpoint(source := Path(model).expanduser())):
        yield model
        return
    source = source.resolve()  # a link to the best checkpoint may move on
    stamps = {str(path): (path.stat().st_size, path.stat().st_ctime_ns) for path in source.rglob("*.*")}
    entry = _cache() / f"{source.name}-{digest([stamps, code_version(__name__)])}"
    reader = entry / f"reader-{uuid4().hex}"
    with idle_exports() as idle:
        for other in (other for other in idle if other != entry):
            remove(other)
        entry.mkdir(exist_ok=True)
        reader.touch()
    try:
        with locked(entry / ".lock"):
            if not (entry / "model").exists():
                print(f"reading {source} into {entry}", file=sys.stderr, flush=True)
                export(source, entry / "model")
        yield entry / "model"
    finally:
        with locked(_cache() / ".lock"):
            reader.unlink(missing_ok=True)
