"""Worker processes that start only once the work has proved long enough to pay for them."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, TypeVar

from mvstride.errors import UserError
from mvstride.machine import cores

T = TypeVar("T")
R = TypeVar("R")

INLINE_SECONDS = 0.3
_shared: Any = None


def _set_shared(shared: Any) -> None:
    global _shared
    _shared = shared


def _run(function: Callable[[Any, T], R], task: T) -> R:
    return function(_shared, task)


class Workers:
    """Maps `function(shared, task)` over tasks, in order, with only a few of them in memory at a time."""

    def __init__(self, count: int | None, shared: Any = None) -> None:
        self._count = min(cores(), 32) if count is None else count
        self._shared = shared
        self._inline_seconds = 0.0
        self._pool: Any = None

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def _start(self) -> None:
        from mvstride.processes import process_pool

        # Forked, like a DataLoader's: they inherit the tokenizer, and do not run the user's script again.
        os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
        self._pool = process_pool(self._count, "fork", partial(_set_shared, self._shared))

    def map(self, function: Callable[[Any, T], R], tasks: Iterable[T]) -> Iterator[tuple[T, R]]:
        """Each task with its result."""
        from concurrent.futures import BrokenExecutor

        running: deque[tuple[T, Any]] = deque()
        try:
            for task in tasks:
                if not self._pool and self._count > 1 and self._inline_seconds >= INLINE_SECONDS:
                    self._start()
                if self._pool:
                    running.append((task, self._pool.submit(_run, function, task)))
                    if len(running) > 2 * self._count:
                        task, future = running.popleft()
                        yield task, future.result()
                else:
                    started = time.perf_counter()
                    result = function(self._shared, task)
                    self._inline_seconds += time.perf_counter() - started
                    yield task, result
            for task, future in running:
                yield task, future.result()
        except BrokenExecutor:
            raise UserError(
                "a process checking the data died: out of memory, or a media file crashed its decoder"
            ) from None
