"""The one pool of worker processes. Its workers end with their parent, however that ends."""

import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from typing import Any, Literal, Self, TypeVar

from mvstride.errors import UserError
from mvstride.machine import cores

T = TypeVar("T")
R = TypeVar("R")

INLINE_SECONDS = 0.3
_shared: Any = None


def _exit_with_parent() -> None:
    """A plain pool's workers outlive a killed parent, and go on holding its memory and its locks."""
    multiprocessing.parent_process().join()  # type: ignore[union-attr]
    os._exit(1)


def start_worker(shared: Any) -> None:
    global _shared
    _shared = shared
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _run(function: Callable[[Any, T], R], task: T) -> R:
    return function(_shared, task)


class Workers:
    """Maps `function(shared, task)` over tasks, in order, with only a few of them in memory at a time.

    Args:
        count: How many processes; by default one for each core. With one, all work is done in this process.
        shared: What every task needs. Forked workers inherit it, so it need not be picklable.
        start: Forked workers, like a DataLoader's, do not run the user's script again.
        inline_seconds: Workers start only once the tasks have taken this long in this process, so that short
            jobs do not pay for them. By default `INLINE_SECONDS`.
        ahead: How many tasks for each worker may be submitted before the oldest one's result is taken.
        advice: Ends the error about a worker that died.
    """

    def __init__(
        self,
        count: int | None,
        shared: Any = None,
        *,
        start: Literal["fork", "spawn"] = "fork",
        inline_seconds: float | None = None,
        ahead: int = 2,
        advice: str = "out of memory, or a media file crashed its decoder",
    ) -> None:
        self._count = min(cores(), 32) if count is None else count
        self._shared, self._start_method, self._ahead, self._advice = shared, start, ahead, advice
        self._inline_left = INLINE_SECONDS if inline_seconds is None else inline_seconds
        self._pool: Executor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def _start(self) -> None:
        from concurrent.futures import ProcessPoolExecutor

        os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")  # its threads do not survive a fork
        context = multiprocessing.get_context(self._start_method)
        self._pool = ProcessPoolExecutor(self._count, context, start_worker, (self._shared,))

    def map(self, function: Callable[[Any, T], R], tasks: Iterable[T]) -> Iterator[tuple[T, R]]:
        """Each task with its result."""
        running: deque[tuple[T, Future[R]]] = deque()
        try:
            for task in tasks:
                if not self._pool and self._count > 1 and self._inline_left <= 0:
                    self._start()
                if self._pool:
                    running.append((task, self._pool.submit(_run, function, task)))
                    if len(running) > self._ahead * self._count:
                        task, future = running.popleft()
                        yield task, future.result()
                else:
                    started = time.perf_counter()
                    result = function(self._shared, task)
                    self._inline_left -= time.perf_counter() - started
                    yield task, result
            for task, future in running:
                yield task, future.result()
        except BrokenExecutor:
            raise UserError(f"a worker process died: {self._advice}") from None
