"""Clocks and memory for a process that the benchmark measures. ms-swift's environment imports this too."""

import json
import resource
import time
from typing import Any

import torch

RESULT = "result: "


class Timed(BaseException):
    """Ends a training run once its timed part is over. No library catches it by mistake."""


def now() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


class Stopwatch:
    """Times `count` pieces of work, after `warm_up` pieces. `tick` marks the end of each."""

    def __init__(self, warm_up: int, count: int) -> None:
        self.warm_up, self.count = warm_up, count
        self.ticks, self.began, self.seconds = 0, 0.0, 0.0

    def tick(self) -> None:
        self.ticks += 1
        if self.ticks == self.warm_up:
            self.began = now()
        if self.ticks == self.warm_up + self.count:
            self.seconds = now() - self.began
            raise Timed


def finish(**results: Any) -> None:
    """Print the results, with the peak of GPU memory or else of resident memory."""
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    peak = torch.cuda.max_memory_allocated() if torch.cuda.is_available() else resident
    print(f"\n{RESULT}{json.dumps(results | {'peak_gib': peak / 2**30})}", flush=True)
