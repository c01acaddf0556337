"""Attention from oneDNN's products, a block of queries at a time. torch's fused kernel is bound to MKL's."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from mvstride.models.cpu import products
from mvstride.private_apis import onednn_linear

NARROWEST_HEAD = 32  # below this, the softmax takes the time, and the fused kernel is the faster


class Block(NamedTuple):
    """The next `queries` queries meet `keys`. `mask` is added to the scores of the last of those."""

    queries: int
    keys: torch.Tensor | None = None  # all, by default
    mask: torch.Tensor | None = None


def suits(query: torch.Tensor, pairs: int) -> bool:
    """`pairs` of a query and a key make a usual block, over the heads that share keys."""
    # Few shapes arise, so blocks may be smaller than other products.
    return query.shape[-1] >= NARROWEST_HEAD and products.suits(query, 4 * pairs * query.shape[-1])


def _of_block(states: torch.Tensor, block: Block) -> torch.Tensor:
    return states if block.keys is None else states.index_select(0, block.keys)


def _probabilities(query: torch.Tensor, key: torch.Tensor, block: Block) -> torch.Tensor:
    scores = onednn_linear(query, key)
    if block.mask is not None:
        scores.view(block.queries, -1, len(key))[..., -block.mask.shape[1] :].add_(block.mask[:, None])
    return torch.softmax(scores, -1, out=scores)


class _Attention(torch.autograd.Function):
    """Tensors are (key heads, rows, width). A query has a row for each head that shares its keys."""

    @staticmethod
    def forward(
        ctx: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, blocks: Sequence[Block]
    ) -> torch.Tensor:
        heads = query.shape[1] // sum(block.queries for block in blocks)
        ctx.blocks, ctx.rows = blocks, [heads * block.queries for block in blocks]
        output = torch.empty_like(query)
        for queries, keys, values, outputs in zip(query, key, value, output, strict=True):
            for block, q, o in zip(blocks, queries.split(ctx.rows), outputs.split(ctx.rows), strict=True):
                weights = _probabilities(q, _of_block(keys, block), block)
                o.copy_(onednn_linear(weights, _of_block(values, block).T))
        ctx.save_for_backward(query, key, value, output)
        return output

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        query, key, value, output = ctx.saved_tensors
        for_output = gradients[0].contiguous()
        means = (for_output * output).sum(-1, keepdim=True)  # of the gradients of a row's weights
        for_query, for_key, for_value = (
            torch.empty_like(query),
            torch.zeros_like(key),
            torch.zeros_like(value),
        )
        for head in range(len(key)):
            pieces = (whole[head].split(ctx.rows) for whole in (query, for_output, means, for_query))
            for block, q, for_o, mean, for_q in zip(ctx.blocks, *pieces, strict=True):
                k, v = _of_block(key[head], block), _of_block(value[head], block)
                weights = _probabilities(q, k, block)
                for_scores = onednn_linear(for_o, v).sub_(mean).mul_(weights)
                for_q.copy_(onednn_linear(for_scores, k.T))
                for total, left, right in ((for_key, q, for_scores), (for_value, for_o, weights)):
                    part = onednn_linear(left.T, right.T).T.contiguous()
                    if block.keys is None:
                        total[head] += part
                    else:
                        total[head].index_add_(0, block.keys, part)
        return for_query, for_key, for_value, None


def attend(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float, blocks: Sequence[Block]
) -> torch.Tensor:
    """States and the result are (tokens, heads, width)."""
    tokens, key_heads, width = len(query), key.shape[1], query.shape[2]
    folded = (query * scale).reshape(tokens, key_heads, -1).transpose(0, 1).reshape(key_heads, -1, width)
    states = (part.contiguous() for part in (folded, key.transpose(0, 1), value.transpose(0, 1)))
    output = _Attention.apply(*states, blocks)
    return output.view(key_heads, tokens, -1).transpose(0, 1).reshape(query.shape)
