"""What this process may use of its machine."""

import atexit
import gc
import os
import sys
from contextlib import suppress
from pathlib import Path


def cores() -> int:
    """Under Slurm or in a container, these are fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def memory_limit() -> int:
    """The bytes of RAM that this node's processes may use. Slurm and containers set it through cgroups."""
    limits, root = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")], Path("/sys/fs/cgroup")
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            group = Path(line.rpartition(":")[2].lstrip("/"))
            for level in (group, *group.parents):
                for file in (root / level / "memory.max", root / "memory" / level / "memory.limit_in_bytes"):
                    with suppress(OSError, ValueError):  # it may be absent, or say "max"
                        limits.append(int(file.read_text()))
    return min(limits)


def use_expandable_segments() -> None:
    """Rows differ in length, and blocks of fixed sizes would leave a fifth of a GPU in gaps between them."""
    if "PYTORCH_ALLOC_CONF" not in os.environ:
        os.environ.setdefault("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True")


def set_up_process() -> None:
    """For a command's own process, before torch loads."""
    # A thread of torch's that sleeps at once must be woken many times within one matrix product. One that
    # spins for libgomp's usual 300,000 turns takes the cores that data workers need.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
        os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    use_expandable_segments()
    # torch and transformers make a million lasting objects. Searching these for cycles, again and again while
    # they load and at exit, took a third of a short command's time.
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    atexit.register(_skip_the_last_collections)


def _skip_the_last_collections() -> None:
    if "mvstride.training.rewards" not in sys.modules:  # they close the files that users' code left open
        gc.freeze()
