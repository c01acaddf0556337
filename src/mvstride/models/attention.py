"""Attention over a prefix forest, registered with transformers in place of the stock kernels."""

from collections.abc import Callable
from functools import cache, lru_cache
from itertools import groupby
from typing import Any

import torch
from torch.nn.attention.flex_attention import BlockMask, flex_attention
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface
from transformers.utils import is_flash_attn_2_available

from mvstride.batching.rows import BLOCK

# (attention module, query, key, value, scale) -> output, each tensor (batch, heads, tokens, width)
Attend = Callable[[Any, torch.Tensor, torch.Tensor, torch.Tensor, float], torch.Tensor]


def sees(query: torch.Tensor, key: torch.Tensor, subtree_end: torch.Tensor) -> torch.Tensor:
    """A token sees itself and its ancestors."""
    return (key <= query) & (query < subtree_end[key])


def additive(mask: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """A boolean mask in the form that SDPA would otherwise derive from it in every layer."""
    return torch.zeros_like(mask, dtype=dtype).masked_fill_(~mask, -torch.inf)


class BlockwiseAttention:
    """SDPA for a CPU. Each block of queries meets only the keys that some query in it sees."""

    def __init__(self, subtree_end: torch.Tensor, dtype: torch.dtype) -> None:
        keys, self.masks = [], []
        for queries in torch.arange(len(subtree_end), device=subtree_end.device).split(BLOCK):
            keys.append((subtree_end[: queries[-1] + 1] > queries[0]).nonzero()[:, 0])
            self.masks.append(additive(sees(queries[:, None], keys[-1], subtree_end), dtype))
        self.keys, self.counts = torch.cat(keys), [len(block) for block in keys]

    def __call__(
        self, module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float
    ) -> torch.Tensor:
        def blocks(states: torch.Tensor) -> tuple[torch.Tensor, ...]:
            return (
                states[0]
                .transpose(0, 1)
                .index_select(0, self.keys)
                .transpose(0, 1)[None]
                .split(self.counts, 2)
            )

        outputs = [
            scaled_dot_product_attention(q, k, v, mask, scale=scale, enable_gqa=True).transpose(1, 2)
            for q, k, v, mask in zip(
                query.split(BLOCK, 2), blocks(key), blocks(value), self.masks, strict=True
            )
        ]
        return torch.cat(outputs, 1).transpose(1, 2)


@cache
def _compiled_flex_attention() -> Any:
    """Made on first use: importing the compiler takes a second that a CPU run need not spend."""
    return torch.compile(flex_attention)


class FlexAttention:
    """FlexAttention for a GPU, on rows padded to whole blocks."""

    def __init__(self, subtree_end: torch.Tensor) -> None:
        ends = subtree_end.view(-1, BLOCK)
        starts = torch.arange(0, len(subtree_end), BLOCK, device=subtree_end.device)
        queries, keys = starts[:, None], starts[None, :]
        full = (keys < queries) & (ends.amin(1) >= queries + BLOCK)
        partial = (keys <= queries) & (ends.amax(1) > queries) & ~full

        def listed(blocks: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
            blocks = blocks[None, None].int()
            return blocks.sum(-1).int(), blocks.argsort(dim=-1, descending=True, stable=True).int()

        self.mask = BlockMask.from_kv_blocks(
            *listed(partial),
            *listed(full),
            BLOCK_SIZE=BLOCK,
            mask_mod=lambda batch, head, query, key: sees(query, key, subtree_end),
        )

    def __call__(
        self, module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float
    ) -> torch.Tensor:
        kernel: Any = flex_attention if torch.compiler.is_compiling() else _compiled_flex_attention()
        return kernel(query, key, value, block_mask=self.mask, scale=scale, enable_gqa=True)


def forest_attention(subtree_end: torch.Tensor, dtype: torch.dtype) -> Attend:
    return FlexAttention(subtree_end) if subtree_end.is_cuda else BlockwiseAttention(subtree_end, dtype)


def _decoder_attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: None,
    *,
    scaling: float,
    attend: Attend,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    return attend(module, query, key, value, scaling).transpose(1, 2), None


@lru_cache(maxsize=2)
def _runs(bounds: torch.Tensor) -> list[tuple[int, int]]:
    """The length and number of neighbours of one size. Layers share the tensor; reading it stalls a GPU."""
    return [(length, len(list(same))) for length, same in groupby(bounds.diff().tolist())]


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
    """Attention within each image. Neighbouring images of one size share an SDPA call."""
    runs = _runs(cu_seq_lens_q)
    sizes = [length * count for length, count in runs]
    pieces = [states[0].transpose(0, 1).split(sizes) for states in (query, key, value)]
    outputs = []
    for (length, count), *states in zip(runs, *pieces, strict=True):
        q, k, v = (piece.unflatten(0, (count, length)).transpose(1, 2) for piece in states)
        outputs.append(scaled_dot_product_attention(q, k, v, scale=scaling).transpose(1, 2).flatten(0, 1))
    return torch.cat(outputs)[None], None


# Qwen's vision towers hand over all images at once only to an implementation with "flash" in its name.
DECODER, PACKED = "mvstride", "mvstride_flash_style"
AttentionInterface.register(DECODER, _decoder_attention)
AttentionInterface.register(PACKED, _packed_attention)


def use_forest_attention(decoder: Any) -> None:
    """From now on the decoder must be called with `attend=`."""
    decoder.config._attn_implementation = DECODER


def use_packed_vision_attention(tower: Any) -> None:
    flash = is_flash_attn_2_available() and tower.dtype == torch.bfloat16
    tower.config._attn_implementation = "flash_attention_2" if flash else PACKED
