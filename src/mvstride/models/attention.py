"""Attention over a prefix forest, registered with transformers in place of the stock kernels."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import BlockMask, flex_attention
from transformers import AttentionInterface

from mvstride import private_apis
from mvstride.batching.collator import BLOCK
from mvstride.errors import UserError
from mvstride.models.compiling import compiled, mark_varying

# (query, key, value, scale) -> output, each tensor (1, heads, tokens, width). Layers call it in their order.
Attend = Callable[[torch.Tensor, torch.Tensor, torch.Tensor, float], torch.Tensor]


def sees(query: torch.Tensor, key: torch.Tensor, subtree_end: torch.Tensor) -> torch.Tensor:
    """A token sees itself and its ancestors."""
    return (key <= query) & (query < subtree_end[key])


def additive(mask: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """A boolean mask in the form that SDPA would otherwise derive from it in every layer."""
    return torch.zeros_like(mask, dtype=dtype).masked_fill_(~mask, -torch.inf)


@contextmanager
def without_cudnn() -> Iterator[None]:
    """For SDPA on shapes that keep changing. An H100 would choose cuDNN, which builds a plan for each."""
    with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
        yield


class FlexAttention:
    """FlexAttention for a GPU, on rows padded to whole blocks."""

    def __init__(self, subtree_end: torch.Tensor) -> None:
        ends = subtree_end.view(-1, BLOCK)
        starts = torch.arange(0, len(subtree_end), BLOCK, device=subtree_end.device)
        queries, keys = starts[:, None], starts[None, :]
        full = (keys < queries) & (ends.amin(1) >= queries + BLOCK)
        partial = (keys <= queries) & (ends.amax(1) > queries) & ~full
        self.subtree_end = mark_varying(subtree_end, 0)
        self.lists: list[torch.Tensor] = []  # in the order of BlockMask's arguments
        for blocks in (partial, full, partial.T, full.T):
            marked = blocks[None, None].to(torch.int32, memory_format=torch.contiguous_format)
            self.lists.append(mark_varying(marked.sum(-1).int(), 2))
            self.lists.append(mark_varying(marked.argsort(dim=-1, descending=True, stable=True).int(), 2, 3))

    def block_mask(self) -> BlockMask:
        """Made within the compiled code, to which a ready one would fix the row's length."""
        subtree_end, length = self.subtree_end, self.subtree_end.shape[0]
        lists: Any = self.lists
        return BlockMask(  # type: ignore[misc]
            (length, length),
            *lists,
            BLOCK_SIZE=(BLOCK, BLOCK),
            mask_mod=lambda batch, head, query, key: sees(query, key, subtree_end),
        )

    def __call__(
        self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float
    ) -> torch.Tensor:
        if torch.compiler.is_compiling():
            return _flex(self, query, key, value, scale)
        return _compiled_flex()(self, *(mark_varying(states, 2) for states in (query, key, value)), scale)


def _flex(
    forest: FlexAttention, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float
) -> Any:
    # The compiler cannot see that a length which varies is whole blocks, and would check each load's bounds.
    options: Any = {"IS_DIVISIBLE": True}
    return flex_attention(
        query,
        key,
        value,
        block_mask=forest.block_mask(),
        scale=scale,
        enable_gqa=True,
        kernel_options=options,
    )


@cache
def _compiled_flex() -> Any:
    """Made on first use: importing the compiler takes a second that a CPU run need not spend."""
    return compiled(_flex)


class OpaqueAttention:
    """Hides an `Attend` that needs no gradient from the compiler, behind one operator.

    Scoring, prefill and decoding then share one compiled layer, whatever the shape of the sampler's cache.
    """

    current: Attend | None = None

    def __init__(self, attend: Attend) -> None:
        self.attend = attend

    def __enter__(self) -> Attend:
        OpaqueAttention.current = self.attend
        return _call_operator

    def __exit__(self, *_: object) -> None:
        OpaqueAttention.current = None


@torch.library.custom_op("mvstride::attend", mutates_args=())
def _operator(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float) -> torch.Tensor:
    assert OpaqueAttention.current
    return OpaqueAttention.current(query, key, value, scale).transpose(1, 2).contiguous()


_operator.register_fake(lambda query, key, value, scale: query.new_empty(query.transpose(1, 2).shape))


def _call_operator(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float) -> torch.Tensor:
    return _operator(query, key, value, scale).transpose(1, 2)


# What transformers' layers can ask of an attention function, by the name of the argument.
UNSUPPORTED_OPTIONS = {
    "sliding_window": "a sliding window",
    "softcap": "capped scores",
    "s_aux": "attention sinks",
    "position_bias": "a position bias",
}


def _decoder_attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: None,
    *,
    scaling: float,
    attend: Attend,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    for name, feature in UNSUPPORTED_OPTIONS.items():
        if options.get(name) is not None:
            raise UserError(
                f"model: its attention needs {feature}, which attention over a prefix forest lacks"
            )
    return attend(query, key, value, scaling).transpose(1, 2), None


FOREST = "mvstride"
AttentionInterface.register(FOREST, _decoder_attention)


def use_forest_attention(decoder: Any) -> None:
    """From now on the decoder must be called with `attend=`."""
    private_apis.set_attention_implementation(decoder.config, FOREST)
