"""Attention within each image, for a vision tower that takes all of a row's images at once."""

from functools import cache
from itertools import groupby
from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface
from transformers.utils import is_flash_attn_2_available

from mvstride import private_apis
from mvstride.batching.collator import upload
from mvstride.models.attention import without_cudnn
from mvstride.models.cpu import attention as cpu

CPU_BLOCK = 256  # queries whose scores stay in a CPU's cache
_has_flash_attn = cache(is_flash_attn_2_available)


def _within_images(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, bounds: torch.Tensor, scale: float
) -> torch.Tensor:
    """States are (patches, heads, width). `bounds` stays on the host, since reading it would stall a GPU."""
    lengths = bounds.diff().tolist()
    if query.is_cuda and query.dtype == torch.bfloat16 and _has_flash_attn():
        from flash_attn import flash_attn_varlen_func

        on_device, longest = upload(bounds, query.device), max(lengths)
        return flash_attn_varlen_func(
            query, key, value, on_device, on_device, longest, longest, softmax_scale=scale
        )
    if cpu.suits(query, min(CPU_BLOCK, *lengths) * min(lengths)):
        images = zip(*(states.split(lengths) for states in (query, key, value)), strict=True)
        return torch.cat(
            [
                cpu.attend(q, k, v, scale, [cpu.Block(len(b)) for b in q.split(CPU_BLOCK)])
                for q, k, v in images
            ]
        )
    runs = [(len(list(same)), length) for length, same in groupby(lengths)]  # neighbours of one size
    pieces = [states.split([count * length for count, length in runs]) for states in (query, key, value)]
    outputs = []
    with without_cudnn():
        for run, *states in zip(runs, *pieces, strict=True):
            q, k, v = (piece.unflatten(0, run).transpose(1, 2) for piece in states)
            outputs.append(scaled_dot_product_attention(q, k, v, scale=scale).transpose(1, 2).flatten(0, 1))
    return torch.cat(outputs)


# To the compiler it is one operator, so that a frozen block compiles once for any mix of image sizes.
_operator = torch.library.custom_op("mvstride::attend_within_images", _within_images, mutates_args=())
_operator.register_fake(lambda query, key, value, bounds, scale: query.new_empty(query.shape))


def _packed_attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    *,
    scaling: float,
    cu_seq_lens_q: torch.Tensor,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    attend: Any = _operator if torch.compiler.is_compiling() else _within_images
    states = [heads_first[0].transpose(0, 1) for heads_first in (query, key, value)]
    return attend(*states, cu_seq_lens_q, scaling)[None], None


# Qwen's vision towers hand over all images at once only to an implementation with "flash" in its name.
PACKED = "mvstride_flash_style"
AttentionInterface.register(PACKED, _packed_attention)


def use_packed_vision_attention(tower: Any) -> None:
    private_apis.set_attention_implementation(tower.config, PACKED)
