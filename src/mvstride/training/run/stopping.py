"""Requests to save and stop, such as a scheduler sends before a time limit."""

import math
import os
import signal
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

# How long a signal waits for the step in progress. Slurm and torchrun follow SIGTERM with SIGKILL after 30 s.
GRACE_SECONDS = {signal.SIGUSR1: 300.0, signal.SIGTERM: 10.0}
SIGNALS = tuple(GRACE_SECONDS)
STOP = "STOP"  # a file of this name in the run's folder asks the same, and waits for the step however long
STOPPED = 75  # the exit status of a run that saved and stopped on request (EX_TEMPFAIL)


class StopRequests:
    """Within its context, signals only mark that this process has been asked to stop."""

    def __init__(self, folder: Path) -> None:
        self.file = folder / STOP
        self.deadline = math.inf  # on the monotonic clock, for the step in progress
        self.interrupted = False
        self.may_interrupt: Callable[[], bool] = lambda: True

    def __enter__(self) -> Self:
        handlers = dict.fromkeys(SIGNALS, self._ask) | {signal.SIGINT: self._interrupt}
        self._previous = {number: signal.signal(number, handler) for number, handler in handlers.items()}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _ask(self, number: int, _: object) -> None:
        self.deadline = min(self.deadline, time.monotonic() + GRACE_SECONDS[signal.Signals(number)])

    def _interrupt(self, number: int, _: object) -> None:
        """Ctrl-C waits for an update that has begun, unless it is pressed again."""
        again, self.interrupted = self.interrupted, True
        if again or self.may_interrupt():
            raise KeyboardInterrupt

    def asked(self) -> bool:
        if self.interrupted:
            raise KeyboardInterrupt
        return self.deadline < math.inf or self.file.exists()


def outlast_stop_signals(_worker: int) -> None:
    """For data workers. Slurm signals every process of a job, but only the trainer may end its workers."""

    def wait_for_the_trainer() -> None:
        while signal.sigwaitinfo(SIGNALS).si_pid != os.getppid():
            pass
        os._exit(0)

    if hasattr(signal, "sigwaitinfo"):  # macOS lacks it, and Slurm too
        signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
        threading.Thread(target=wait_for_the_trainer, daemon=True).start()
