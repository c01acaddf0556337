"""What this process may use of its machine."""

import os


def cores() -> int:
    """Under Slurm or in a container, these are fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def share_cores() -> None:
    """Call before torch loads. Its idle threads would spin, and take the cores that data workers need."""
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
