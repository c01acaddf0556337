"""Requests to save and stop, such as a scheduler sends before a time limit."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

SIGNALS = (signal.SIGUSR1, signal.SIGTERM)
STOP = "STOP"  # a file of this name in the run's folder asks the same


@contextmanager
def stop_requests(folder: Path) -> Iterator[Callable[[], bool]]:
    """Yields a function that tells whether this process has been asked to stop."""
    signalled = threading.Event()
    previous = {number: signal.signal(number, lambda *_: signalled.set()) for number in SIGNALS}
    try:
        yield lambda: signalled.is_set() or (folder / STOP).exists()
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def outlast_stop_signals(_worker: int) -> None:
    """For data workers. Slurm signals every process of a job, but only the trainer may end its workers."""

    def wait_for_the_trainer() -> None:
        while signal.sigwaitinfo(SIGNALS).si_pid != os.getppid():
            pass
        os._exit(0)

    if hasattr(signal, "sigwaitinfo"):  # macOS lacks it, and Slurm too
        signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
        threading.Thread(target=wait_for_the_trainer, daemon=True).start()
