"""GRPO's reference: the policy as it was when the stage began."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from mvstride.batching.collator import padded
from mvstride.inference.ranks import Ranks
from mvstride.models.policy import Policy
from mvstride.models.storage.adapter import ADAPTER, has_adapter

# Within the context, the yielded policy gives the reference's log-probabilities.
Reference = Callable[[], AbstractContextManager[Policy]]

PINNED_BYTES = 2**28  # of one block of pinned memory, which torch would round up to a power of two
ALIGNMENT = 128  # elements; compiled kernels expect each weight to start on such a boundary


def separate_reference(policy: Policy, trained: Policy, ranks: Ranks) -> Reference:
    """A second model, which leaves the GPU to the cache and to the update.

    Each rank keeps its share of the weights in host memory, and all ranks must enter the context together.
    """
    parameters, device = list(policy.parameters()), ranks.device
    shapes = [parameter.shape for parameter in parameters]
    starts = [0, *accumulate(padded(parameter.numel(), ALIGNMENT) for parameter in parameters)]
    share = padded(starts[-1], ALIGNMENT * ranks.count) // ranks.count
    own, size = range(ranks.index * share, (ranks.index + 1) * share), PINNED_BYTES // policy.dtype.itemsize
    blocks = {
        first: torch.empty(min(size, own.stop - first), dtype=policy.dtype, pin_memory=device.type == "cuda")
        for first in own[::size]
    }
    nothing = torch.empty(0, dtype=policy.dtype)
    for (name, parameter), start in zip(policy.named_parameters(), starts, strict=False):
        for first, block in blocks.items():
            low, high = max(first, start), min(first + len(block), start + parameter.numel())
            if low < high:
                block[low - first : high - first] = parameter.data.flatten()[low - start : high - start]
        parameter.data = nothing
        # It never gets a gradient, but shares the policy's compiled layers only if `requires_grad` matches.
        parameter.requires_grad_(trained.get_parameter(name).requires_grad)
    policy.to(device)

    @contextmanager
    def reference() -> Iterator[Policy]:
        whole = torch.empty(share * ranks.count, dtype=policy.dtype, device=device)
        for first, block in blocks.items():
            whole[first : first + len(block)].copy_(block, non_blocking=True)
        if ranks.count > 1:
            dist.all_gather_into_tensor(whole, whole[own.start : own.stop])
        try:
            for parameter, start, shape in zip(parameters, starts, shapes, strict=False):
                parameter.data = whole[start : start + shape.numel()].view(shape)
            yield policy
        finally:
            for parameter in parameters:
                parameter.data = nothing

    return reference


def adapter_reference(folder: Path, policy: Policy, adapted: Any) -> Reference:
    """The same model with its adapter off or, if the stage continues one, with a frozen copy of that."""
    trainable = {parameter for parameter in policy.parameters() if parameter.requires_grad}

    def restore() -> None:
        adapted.set_adapter("default")  # peft changes requires_grad whenever it switches
        for parameter in policy.parameters():
            parameter.requires_grad_(parameter in trainable)

    continued = has_adapter(folder)
    if continued:
        adapted.load_adapter(str(folder / ADAPTER), "start", autocast_adapter_dtype=False, torch_device="cpu")
        restore()

    @contextmanager
    def reference() -> Iterator[Policy]:
        try:
            if continued:
                adapted.set_adapter("start", inference_mode=True)
                yield policy
            else:
                with adapted.disable_adapter():
                    yield policy
        finally:
            restore()

    return reference
