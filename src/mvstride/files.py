"""The one writer: files and folders appear whole or not at all, and have one writer at a time."""

import errno
import os
import shutil
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from zlib import crc32

LEASE_SECONDS = 30.0
"""On a file system without locks, how long a holder may be silent before another process takes its place."""

_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Name `path` in the error of a full disk, which a write or a close reports without one."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM or error.filename:
            raise
        raise OSError(error.errno, os.strerror(error.errno), str(path)) from error


def _acquire(lock: Any, patience: float, when_busy: Callable[[], None] | None) -> None:
    from filelock import Timeout

    try:
        lock.acquire(timeout=patience)
    except Timeout:
        if when_busy:
            when_busy()
        lock.acquire()


@contextmanager
def locked(path: Path, when_busy: Callable[[], None] | None = None) -> Iterator[None]:
    """Hold the lock file `path`, which exists only meanwhile. A killed holder frees it.

    If another holds it, `when_busy` is called before waiting; it may raise instead.
    """
    from filelock import FileLock, SoftFileLease

    path.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        try:
            _acquire(lock := FileLock(path, fallback_to_soft=False, thread_local=False), 0, when_busy)
            held.callback(lock.release)
            held.callback(path.unlink, missing_ok=True)  # first: a waiter then sees that its file is gone
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
            path.unlink(missing_ok=True)
            lease = SoftFileLease(f"{path}.lease", lease_duration=LEASE_SECONDS, thread_local=False)
            _acquire(lease, 1.2 * LEASE_SECONDS, when_busy)
            held.callback(lease.release)
        yield


def staging_path(target: Path) -> Path:
    """The hidden sibling in which `target` is written until it is whole, by writers that share a lock."""
    return target.with_name(f".{target.name}.partial")


def discard(path: Path) -> None:
    """Remove a file, a link or a folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def remove(folder: Path) -> None:
    """Renamed first, so that a half-deleted folder is never taken for a whole one."""
    discard(staging_path(folder))
    discard(folder.replace(staging_path(folder)))


def sync(path: Path) -> None:
    """Wait until a file, or a folder with all that it holds, is on the disk.

    A link in it is not followed: it may lead to a read-only image, which refuses to be synchronized.
    """
    for member in [*(inner for inner in path.rglob("*") if not inner.is_symlink()), path]:
        descriptor = os.open(member, os.O_RDONLY)
        try:
            with naming(member):
                os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _share(folder: Path) -> None:
    """Whoever may read the folder may read its files. safetensors writes for the owner alone."""
    readable = folder.stat().st_mode & 0o044
    for path in folder.rglob("*"):
        if not path.is_symlink() and (mode := path.stat().st_mode) & readable != readable:
            path.chmod(mode | readable)


def publish(target: Path, *, durable: bool = False, source: Path | None = None) -> None:
    """Give the staged copy its name. With `durable`, its bytes reach the disk first."""
    source = source or staging_path(target)
    if source.is_dir() and not source.is_symlink():
        _share(source)
    if durable:
        sync(source)
    source.replace(target)


@contextmanager
def staged(target: Path, *, durable: bool = False) -> Iterator[Path]:
    """Yield a path at which to write a file or make a folder; it becomes `target` if the block succeeds.

    A second writer waits for the first. Some cluster file systems lock only within one machine, so each
    machine also stages under a name of its own.
    """
    path = target.with_name(f".{target.name}.{crc32(socket.gethostname().encode()):08x}.partial")
    with naming(target), locked(target.with_name(f".{target.name}.lock")):
        for leftover in (path, staging_path(target)):
            discard(leftover)
        try:
            yield path
            publish(target, durable=durable, source=path)
        finally:
            discard(path)


def write_text(path: Path, text: str, *, durable: bool = False) -> None:
    with staged(path, durable=durable) as partial:
        partial.write_text(text, encoding="utf-8")
