"""Files and folders that appear whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def staging_path(target: Path) -> Path:
    """The hidden sibling in which `target` is written until it is whole."""
    return target.with_name(f".{target.name}.partial")


def discard(path: Path) -> None:
    """Remove a file or a folder, if it is there."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def sync(path: Path) -> None:
    """Wait until a file, or a folder with all that it holds, is on the disk."""
    for member in [*path.rglob("*"), path]:
        descriptor = os.open(member, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def publish(target: Path, *, durable: bool = False) -> None:
    """Give the staged copy its name. With `durable`, its bytes reach the disk first."""
    if durable:
        sync(staging_path(target))
    staging_path(target).replace(target)


@contextmanager
def staged(target: Path, *, durable: bool = False) -> Iterator[Path]:
    """Yield a path at which to write a file or make a folder; it becomes `target` if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    path = staging_path(target)
    discard(path)
    try:
        yield path
        publish(target, durable=durable)
    finally:
        discard(path)
