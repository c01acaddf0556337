"""Clocks and memory for a process that the benchmark measures."""

import json
import resource
import time

import torch


def now() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def finish(**results: float) -> None:
    """Print the results, with the peak of GPU memory or else of resident memory."""
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    peak = torch.cuda.max_memory_allocated() if torch.cuda.is_available() else resident
    print(json.dumps(results | {"peak_gib": peak / 2**30}))
