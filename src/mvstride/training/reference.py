"""GRPO's reference: the policy as it was when the stage began."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import torch

from mvstride.models.families import Family
from mvstride.models.loader import ADAPTER, has_adapter, load_weights
from mvstride.models.policy import Policy

# Within the context, the yielded policy gives the reference's log-probabilities.
Reference = Callable[[], AbstractContextManager[Policy]]


def separate_reference(
    folder: Path, family: Family, dtype: torch.dtype, device: torch.device, compiled: bool
) -> Reference:
    """A second model. It waits in host memory, which leaves the GPU to the cache and to the update."""
    policy = Policy(load_weights(folder, dtype).requires_grad_(False), family, device)
    if compiled:
        policy.compile_layers()
    tensors = [*policy.parameters(), *policy.buffers()]
    at_home = [tensor.data.pin_memory() if device.type == "cuda" else tensor.data for tensor in tensors]

    @contextmanager
    def reference() -> Iterator[Policy]:
        try:
            for tensor, home in zip(tensors, at_home, strict=True):
                tensor.data = home.to(device, non_blocking=True)
            yield policy
        finally:
            for tensor, home in zip(tensors, at_home, strict=True):
                tensor.data = home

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
