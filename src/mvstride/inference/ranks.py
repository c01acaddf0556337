"""The processes of one job, under `accelerate launch`, torchrun or srun. Importing this needs no torch."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from datetime import timedelta
from itertools import groupby
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar
from uuid import uuid4

from mvstride import private_apis
from mvstride.errors import UserError
from mvstride.records.record import Record

if TYPE_CHECKING:
    import torch

T = TypeVar("T")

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


def _place_in_launch() -> list[int]:
    """The number of ranks, this one's index, and its index on its node."""
    for names in (_LAUNCHER,) if _in_interactive_job() else (_LAUNCHER, _SRUN):
        if os.environ.get(names[0]) and os.environ.get(names[1]):
            return [int(os.environ.get(name) or 0) for name in names]
    return [1, 0, 0]


def _distributed() -> Any:
    import torch.distributed

    return torch.distributed


class Ranks:
    """This process's place among those of its job.

    `Ranks()` joins their process group, as training does. Evaluation's ranks meet only through files, so it
    uses `Ranks.of_this_process()`, which reads the launcher's variables and has no device and no collectives.
    """

    device: "torch.device"

    def __init__(self, *, join: bool = True) -> None:
        self.count, self.index, self.local = _place_in_launch()
        self.launched = False
        self.closing = ExitStack()  # what must end before the process group does
        if join:
            self._join()
        self.is_main = self.index == 0
        self.on_node = min(self.count, int(os.environ.get("LOCAL_WORLD_SIZE", self.count)))

    @classmethod
    def of_this_process(cls) -> "Ranks":
        return cls(join=False)

    def _join(self) -> None:
        import torch
        from accelerate import PartialState

        if "LOCAL_RANK" in os.environ and (gpus := torch.cuda.device_count()):
            # Under `srun --gpus-per-task`, a rank sees one GPU, and DeepSpeed takes this for its number.
            os.environ["LOCAL_RANK"] = str(int(os.environ["LOCAL_RANK"]) % gpus)
        # Rank 0 alone writes the final model, and may take long over it on a slow disk.
        state = PartialState(cpu=not torch.cuda.is_available(), timeout=timedelta(hours=1))
        self.index, self.count = state.process_index, state.num_processes
        self.device = state.device if state.device.type == "cuda" else torch.device("cpu")
        self.launched = torch.distributed.is_initialized()
        if int(os.environ.get("WORLD_SIZE", self.count)) != self.count:
            raise UserError(
                f"{os.environ['WORLD_SIZE']} processes were launched, but only {self.count} joined"
            )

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

    def sum(self, values: "torch.Tensor") -> "torch.Tensor":
        """Add up `values` over all ranks, in place."""
        if self.count > 1:
            _distributed().all_reduce(values)
        return values

    def any(self, flag: bool) -> bool:
        return self.any_of(flag)[0]

    def any_of(self, *flags: bool) -> list[bool]:
        """For each flag, whether any rank has raised it."""
        from mvstride.batching.collator import upload

        return self.sum(upload(list(map(int, flags)), self.device)).bool().tolist()

    def barrier(self) -> None:
        self.any(False)

    def new_store(self) -> "torch.distributed.Store":
        """Keys that all ranks share. Unlike a collective, it works while another rank is stuck."""
        dist = _distributed()
        if self.count == 1:
            return dist.HashStore()
        return dist.PrefixStore(self.gather(uuid4().hex)[0], private_apis.default_store())

    def gather(self, value: T) -> list[T]:
        """Every rank's value, on every rank."""
        values = [value] * self.count
        if self.count > 1:
            _distributed().all_gather_object(values, value)
        return values

    def on_main(self, work: Callable[[], T]) -> T:
        """Run `work` on rank 0 once all ranks are here. All get its result, or its error."""
        self.barrier()
        result, failure = None, None
        try:
            result = work() if self.is_main else None
        except (UserError, OSError) as error:
            failure = str(error)
        result, failure = self.gather((result, failure))[0]
        if failure is not None:
            raise UserError(failure)
        return result  # type: ignore[return-value]

    def say(self, message: str) -> None:
        if self.is_main:
            print(message, flush=True)

    def exit(self, status: int) -> NoReturn:
        """End this process, together with the others."""
        self.closing.close()
        if self.launched and _distributed().is_initialized():
            is_gloo = _distributed().get_backend() == "gloo"
            _distributed().destroy_process_group()
            if is_gloo:
                # Its threads outlive the group while DeepSpeed refers to it. One that frees the last
                # message while Python shuts down aborts the process, and a finished run would have failed.
                sys.stdout.flush()
                sys.stderr.flush()
                os._exit(status)
        sys.exit(status)


def _images(record: Record) -> list[tuple[str, str]]:
    return [(part.digest, repr(getattr(part, "markers", ()))) for part in record.media]
