"""Makes this process rank 0 of many. The others do not exist, and are taken to do as it does."""

import os
from collections import Counter

import torch
import torch.distributed as dist
import torch.testing._internal.distributed.fake_pg

from mvstride.inference.ranks import Ranks

# What an average rank of n sends in a ring, for each byte of the whole tensor, in units of (n - 1) / n.
RING_COST = {
    "all_reduce": 2,
    "reduce": 1,
    "reduce_scatter_tensor": 1,
    "all_gather_into_tensor": 1,
    "broadcast": 1,
}
REDUCTIONS = ("all_reduce", "reduce", "reduce_scatter_tensor")

sent = Counter()
"""The bytes that an average rank has sent, by collective."""


class _Finished:
    def wait(self):
        return True


def _counted(name, ranks):
    def collective(*args, **kwargs):
        tensors = [value for value in (*args, *kwargs.values()) if isinstance(value, torch.Tensor)]
        assert all(tensor.is_cuda for tensor in tensors), f"NCCL takes no CPU tensor, but {name} got one"
        if ranks == 1 and len(tensors) == 2:  # then the values are right too
            tensors[0].view(-1).copy_(tensors[1].view(-1))
        sent[name] += RING_COST[name] * max(tensor.nbytes for tensor in tensors) * (ranks - 1) / ranks
        return _Finished() if kwargs.get("async_op") else None

    return collective


class _Store(dist.HashStore):
    def add(self, key, amount):
        return super().add(key, amount * dist.get_world_size())


def join(ranks):
    os.environ.update(RANK="0", LOCAL_RANK="0", WORLD_SIZE=str(ranks), LOCAL_WORLD_SIZE=str(min(ranks, 8)))
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="1")  # read, but never connected to
    dist.init_process_group("fake", rank=0, world_size=ranks, store=dist.HashStore())
    for name in RING_COST:
        setattr(dist, name, _counted(name, ranks))
    dist.all_gather_object = lambda values, value: values.__setitem__(slice(None), [value] * ranks)
    Ranks.new_store = lambda self: _Store()
