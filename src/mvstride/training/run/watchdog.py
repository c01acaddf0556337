"""Saves the last finished step when the training thread cannot: it hangs, or waits for a rank that failed."""

import os
import sys
import threading
import time
import traceback
from typing import Self

import torch.distributed as dist

from mvstride.errors import UserError
from mvstride.training.run.checkpoints import Checkpoints
from mvstride.training.run.stopping import STOPPED, StopRequests

POLL_SECONDS = 0.5
STALL_SECONDS, STALL_FACTOR = (
    600.0,
    5,
)  # a step has stalled after both: this long, and this many times the longest


class Watchdog:
    """A context for the training loop. An error or Ctrl-C that leaves the loop saves first."""

    def __init__(self, checkpoints: Checkpoints, requests: StopRequests) -> None:
        self.checkpoints, self.requests, self.ranks = checkpoints, requests, checkpoints.ranks
        self._ended, self._thread = threading.Event(), threading.Thread(target=self._watch, daemon=True)
        self._watched = threading.get_ident()

    def __enter__(self) -> Self:
        self.requests.may_interrupt = self.checkpoints.is_whole
        self._thread.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind:
                self._rescue()
        finally:
            self._ended.set()
            self._thread.join()
            self.checkpoints.close()

    def _rescue(self) -> None:
        try:
            self._say(self.checkpoints.rescue())
        except (UserError, OSError, RuntimeError) as error:  # the first error is the one to raise
            self._say(f"could not save: {error}")

    def _say(self, message: str) -> None:
        if message:
            rank = f"rank {self.ranks.index}: " if self.ranks.count > 1 else ""
            print(f"{rank}{message}", file=sys.stderr, flush=True)

    def _report(self, what: str) -> None:
        stack = "".join(traceback.format_stack(sys._current_frames()[self._watched], 4)).rstrip()
        self._say(f"step {self.checkpoints.step + 1} {what}. It is at:\n{stack}")

    def _watch(self) -> None:
        step, began, longest, reported = self.checkpoints.step, time.monotonic(), 0.0, False
        while not self._ended.wait(POLL_SECONDS):
            now = time.monotonic()
            if self.checkpoints.step != step:
                step, began, longest, reported = self.checkpoints.step, now, max(longest, now - began), False
            if now > self.requests.deadline:
                self._report("has not ended in time for the request to stop")
                self._rescue()
                os._exit(STOPPED)
            try:
                if not reported and now - began > max(STALL_SECONDS, STALL_FACTOR * longest):
                    reported = True
                    self._report(f"has run for {(now - began) / 60:.0f} minutes")
                    self.checkpoints.ask_all()
                self.checkpoints.answer()
            except (UserError, OSError) as error:
                self._say(f"could not save: {error}")
                return
            except dist.DistError:  # the process that held the shared keys has ended
                return
