"""torch.compile, set up so that each piece compiles once: while one rank compiles, all the others wait."""

from collections.abc import Callable
from types import MethodType
from typing import Any

import torch

from mvstride import private_apis

RECOMPILE_LIMIT = 64  # for all of a process's models, of which each needs a few


def mark_varying(tensor: torch.Tensor, *dims: int) -> torch.Tensor:
    """Compile for any size of these dimensions at once, and not first for the size that they have now."""
    private_apis.mark_dynamic(tensor, list(dims))
    return tensor


def compiled(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """`options` are torch.compile's."""
    # Past the limit, a rank would go on uncompiled. Its gradients would then arrive in another order than
    # the other ranks', and ZeRO would add up those of different weights.
    private_apis.fail_past_recompile_limit(RECOMPILE_LIMIT)
    if "backend" not in options:  # this fusion depends on the row's length, and compiles again for another
        options["options"] = {"triton.mix_order_reduction": False}
    return torch.compile(function, **options)


def fix_experts_kernel(model: Any, device: torch.device) -> None:
    """transformers chooses the experts' kernel at each call, and compiled layers then wait for the GPU.

    Hopper and Blackwell have a grouped product that suits every call.
    """
    has_experts = getattr(model.config.get_text_config(), "num_experts", 0)
    on_gpu = device.type == "cuda" and model.dtype == torch.bfloat16
    if has_experts and on_gpu and torch.cuda.get_device_capability(device)[0] in (9, 10):
        model.set_experts_implementation("grouped_mm")


def compile_layer(layer: torch.nn.Module, token_dim: int, *, frozen: bool = False, **options: Any) -> None:
    """Layers of one class share their graphs, so depth costs no time. A `frozen` one has no gradients."""
    for module in layer.modules():
        # The `kernels` package wraps attention to set a global variable, on whose value the layer would be
        # compiled a second time. The wrapper serves only models whose kernels come from the hub.
        private_apis.unwrap_hub_kernels(module)
    forward = compiled(MethodType(type(layer).forward, layer), **options)

    def call(hidden: torch.Tensor, *args: Any, position_embeddings: Any, **kwargs: Any) -> Any:
        for tensor in (hidden, *position_embeddings):
            mark_varying(tensor, token_dim)
        kwargs.pop("recurrence", None)  # attention ignores it, but each kind would get a graph of its own
        if "cu_seqlens" in kwargs:
            mark_varying(kwargs["cu_seqlens"], 0)
        with torch.set_grad_enabled(torch.is_grad_enabled() and not frozen):
            return forward(hidden, *args, position_embeddings=position_embeddings, **kwargs)

    layer.forward = call


def compile_tokenwise(module: torch.nn.Module, **options: Any) -> None:
    """For a module whose arguments are all (..., tokens, width). Modules of one class share their graphs."""
    forward = compiled(MethodType(type(module).forward, module), **options)
    module.forward = lambda *tensors: forward(*(mark_varying(t, t.ndim - 2) for t in tensors))
