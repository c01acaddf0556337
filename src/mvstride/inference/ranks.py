"""This process's share of the work, under `accelerate launch`, torchrun or srun."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from mvstride.records.record import Record

LONGEST_RUN = 32
"""Records with the same images stay together, up to this many."""

# SLURM_NTASKS would not do: a batch script has it too, and there a plain command is the only process.
_SRUN = ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_LOCALID")
_LAUNCHER = ("WORLD_SIZE", "RANK", "LOCAL_RANK")


def _in_interactive_job() -> bool:
    """The shell of `srun --pty` is task 0 of several, but only it runs what is typed there.

    Tasks that srun starts from that shell inherit its variables, but not its terminal.
    """
    if "SLURM_PTY_PORT" not in os.environ:
        return False
    try:
        os.close(os.open(os.ctermid(), os.O_RDONLY))
    except OSError:
        return False
    return True


@dataclass(frozen=True)
class Rank:
    count: int = 1
    index: int = 0
    local: int = 0

    @classmethod
    def of_this_process(cls) -> "Rank":
        for names in (_LAUNCHER,) if _in_interactive_job() else (_LAUNCHER, _SRUN):
            if os.environ.get(names[0]) and os.environ.get(names[1]):
                return cls(*(int(os.environ.get(name) or 0) for name in names))
        return cls()

    def share(self, records: Sequence[Record]) -> list[Record]:
        """This rank's records, with those that show the same images next to each other."""
        loads, own = [0] * self.count, []
        for images, found in groupby(sorted(records, key=_images), _images):
            same = list(found)
            for start in range(0, len(same), LONGEST_RUN):
                run = same[start : start + LONGEST_RUN]
                lightest = loads.index(min(loads))
                loads[lightest] += len(run) + len(images)
                own += run if lightest == self.index else []
        return own


def _images(record: Record) -> list[tuple[str, str]]:
    return [(part.digest, repr(getattr(part, "markers", ()))) for part in record.media]
