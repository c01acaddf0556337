"""Pools of worker processes that end with their parent, however it ends."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Literal


def _exit_with_parent() -> None:
    multiprocessing.parent_process().join()  # type: ignore[union-attr]
    os._exit(1)


def _start_worker(initializer: Callable[[], object] | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    if initializer:
        initializer()


def process_pool(
    count: int, start: Literal["fork", "spawn"], initializer: Callable[[], object] | None = None
) -> ProcessPoolExecutor:
    """A plain pool's workers outlive a killed parent, and go on holding its memory and its locks."""
    return ProcessPoolExecutor(count, multiprocessing.get_context(start), _start_worker, (initializer,))
