"""What this process may use of its machine."""

import atexit
import gc
import os
import sys


def cores() -> int:
    """Under Slurm or in a container, these are fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def set_up_process() -> None:
    """For a command's own process, before torch loads."""
    # torch's idle threads would spin, and take the cores that data workers need.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # torch and transformers make a million lasting objects. Searching these for cycles, again and again while
    # they load and at exit, took a third of a short command's time.
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    atexit.register(_skip_the_last_collections)


def _skip_the_last_collections() -> None:
    if "mvstride.training.rewards" not in sys.modules:  # they close the files that users' code left open
        gc.freeze()
