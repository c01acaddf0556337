"""The processes of one run."""

import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from datetime import timedelta
from typing import NoReturn, TypeVar
from uuid import uuid4

import torch
import torch.distributed as dist
from accelerate import PartialState

from mvstride.batching.collator import upload
from mvstride.errors import UserError

T = TypeVar("T")


class Ranks:
    def __init__(self) -> None:
        if "LOCAL_RANK" in os.environ and (gpus := torch.cuda.device_count()):
            # Under `srun --gpus-per-task`, a rank sees one GPU, and DeepSpeed takes this for its number.
            os.environ["LOCAL_RANK"] = str(int(os.environ["LOCAL_RANK"]) % gpus)
        # Rank 0 alone writes the final model, and may take long over it on a slow disk.
        state = PartialState(cpu=not torch.cuda.is_available(), timeout=timedelta(hours=1))
        self.index: int = state.process_index
        self.count: int = state.num_processes
        self.device: torch.device = state.device if state.device.type == "cuda" else torch.device("cpu")
        self.is_main = self.index == 0
        self.on_node = min(self.count, int(os.environ.get("LOCAL_WORLD_SIZE", self.count)))
        self.launched = dist.is_initialized()
        self.closing = ExitStack()  # what must end before the process group does
        if int(os.environ.get("WORLD_SIZE", self.count)) != self.count:
            raise UserError(
                f"{os.environ['WORLD_SIZE']} processes were launched, but only {self.count} joined"
            )

    def sum(self, values: torch.Tensor) -> torch.Tensor:
        if self.count > 1:
            dist.all_reduce(values)
        return values

    def any(self, flag: bool) -> bool:
        return self.any_of(flag)[0]

    def any_of(self, *flags: bool) -> list[bool]:
        """For each flag, whether any rank has raised it."""
        return self.sum(upload(list(map(int, flags)), self.device)).bool().tolist()

    def barrier(self) -> None:
        self.any(False)

    def new_store(self) -> dist.Store:
        """Keys that all ranks share. Unlike a collective, it works while another rank is stuck."""
        if self.count == 1:
            return dist.HashStore()
        return dist.PrefixStore(self.gather(uuid4().hex)[0], dist.distributed_c10d._get_default_store())

    def gather(self, value: T) -> list[T]:
        """Every rank's value, on every rank."""
        values = [value] * self.count
        if self.count > 1:
            dist.all_gather_object(values, value)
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
        if self.launched and dist.is_initialized():
            is_gloo = dist.get_backend() == "gloo"
            dist.destroy_process_group()
            if is_gloo:
                # Its threads outlive the group while DeepSpeed refers to it. One that frees the last
                # message while Python shuts down aborts the process, and a finished run would have failed.
                sys.stdout.flush()
                sys.stderr.flush()
                os._exit(status)
        sys.exit(status)
