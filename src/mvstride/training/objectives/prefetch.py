"""Prepares batches in worker processes, in order, a few ahead of their use."""

import signal
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from mvstride.errors import UserError
from mvstride.machine import cores
from mvstride.training.run.stopping import outlast_stop_signals

T = TypeVar("T")


class _Tasks(IterableDataset[Any]):
    def __init__(self, tasks: Callable[[], Iterable[Callable[[], Any]]]) -> None:
        self.tasks = tasks

    def __iter__(self) -> Iterator[Any]:
        worker = get_worker_info()
        try:
            for task in islice(self.tasks(), worker.id, None, worker.num_workers) if worker else self.tasks():
                yield task()
        except UserError as error:
            yield error  # raised in a worker, it would reach the user wrapped in a traceback


def _same(item: T) -> T:
    return item


def prefetch(
    tasks: Callable[[], Iterable[Callable[[], T]]], workers: int, device: torch.device
) -> Iterator[T]:
    """The result of each task. Every worker lists all tasks, which must be cheap, and runs its share."""
    workers = min(workers, max(1, cores() - 1))
    pinned = device.type == "cuda"
    loader = DataLoader(
        _Tasks(tasks),
        None,
        num_workers=workers,
        collate_fn=_same,
        pin_memory=pinned,
        worker_init_fn=outlast_stop_signals,
    )
    # torch's handler would raise a worker's death wherever this process is, even halfway through an update.
    # Without it, the death is raised when the worker's batch is due.
    handler, items = signal.getsignal(signal.SIGCHLD), iter(loader)
    signal.signal(signal.SIGCHLD, handler)
    for item in items:
        if isinstance(item, UserError):
            raise item
        yield item
