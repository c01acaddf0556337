"""Matrix products through oneDNN. torch gives fp32 ones to MKL, which leaves AVX-512 unused on AMD's CPUs."""

from functools import partial
from typing import Any

import torch

from mvstride import private_apis

AVAILABLE = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
FEWEST_MULTIPLICATIONS = 2**24  # oneDNN builds a kernel for each new shape, which takes as long as these


def suits(tensor: torch.Tensor, multiplications: int) -> bool:
    large = multiplications >= FEWEST_MULTIPLICATIONS
    return large and AVAILABLE and tensor.is_cpu and tensor.dtype == torch.float32


def _dense(matrix: torch.Tensor) -> torch.Tensor:
    """For a second factor with gaps or repeats in memory, oneDNN has only a kernel 300 times slower."""
    return matrix if matrix.T.is_contiguous() else matrix.contiguous()


def product(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    """`left @ right.T` for matrices, where no gradient is needed."""
    if not suits(left, left.numel() * right.shape[0]):
        return left @ right.T
    if left.is_contiguous() or len(left) <= len(right):
        return private_apis.onednn_linear(left, _dense(right))
    # It copies its first factor, unless that is contiguous.
    return private_apis.onednn_linear(right, _dense(left)).T


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None
    ) -> torch.Tensor:
        ctx.save_for_backward(inputs if ctx.needs_input_grad[1] else None, weight)
        return private_apis.onednn_linear(inputs, weight, bias)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        (inputs, weight), needs = ctx.saved_tensors, ctx.needs_input_grad
        rows = gradients[0].reshape(-1, len(weight))
        return (
            product(rows, weight.T).reshape(*gradients[0].shape[:-1], -1) if needs[0] else None,
            product(rows.T, inputs.reshape(len(rows), -1).T).contiguous() if needs[1] else None,
            rows.sum(0) if needs[2] else None,
        )


def linear(inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    """As `torch.nn.functional.linear`."""
    if suits(inputs, inputs.numel() * weight.shape[0]):
        return _Linear.apply(inputs, weight, bias)
    return torch.nn.functional.linear(inputs, weight, bias)


def _forward(layer: torch.nn.Linear, inputs: torch.Tensor) -> torch.Tensor:
    return linear(inputs, layer.weight, layer.bias)


def use_onednn(model: torch.nn.Module) -> None:
    for module in model.modules():
        if type(module) is torch.nn.Linear:
            module.forward = partial(_forward, module)  # type: ignore[method-assign]
