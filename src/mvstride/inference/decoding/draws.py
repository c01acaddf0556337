"""From logits and a random number to a token."""

from functools import cache
from typing import Any

import torch
from torch.nn.functional import pad

from mvstride.inference.decoding.replies import DRAWN
from mvstride.models.compiling import compiled

BLOCK = 128  # tokens of the vocabulary


def _nucleus(probs: torch.Tensor, top_p: torch.Tensor) -> torch.Tensor:
    """`probs` with zero for all but the fewest likeliest tokens that together reach `top_p`."""
    ranked, order = probs.sort(dim=-1, descending=True, stable=True)
    return torch.zeros_like(probs).scatter(-1, order, ranked * (ranked.cumsum(-1) - ranked < top_p))


def _invert(weights: torch.Tensor, uniform: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The index at which the running sum passes the share `uniform` of the whole, and how far into it."""
    cumulative = weights.cumsum(-1)
    target, indices = uniform * cumulative[:, -1:], torch.arange(weights.shape[1], device=weights.device)
    # Rounding can put the target past the end, or in a step of the sum that has no weight.
    index = ((cumulative - weights <= target) & (weights > 0)).mul(indices).amax(-1, keepdim=True)
    weight = weights.gather(-1, index)
    return index, ((target - (cumulative.gather(-1, index) - weight)) / weight).clamp(0, 1)


def choose(
    logits: torch.Tensor,
    uniform: torch.Tensor,
    inserted: torch.Tensor,
    temperature: torch.Tensor | None,
    top_p: torch.Tensor | None = None,
) -> tuple[torch.Tensor, ...]:
    """Tokens drawn by inverting the distribution function, and their log-probabilities in the whole softmax.

    Without a temperature, they are the likeliest ones.
    """
    log_probs = torch.log_softmax(logits.float() if temperature is None else logits.float() / temperature, -1)
    if temperature is None:
        tokens = log_probs.argmax(-1, keepdim=True)
    else:  # first a block, then a token in it: a running sum over the whole vocabulary is slow
        probs = log_probs.exp() if top_p is None else _nucleus(log_probs.exp(), top_p)
        missing = -probs.shape[1] % BLOCK
        blocks = (pad(probs, (0, missing)) if missing else probs).unflatten(1, (-1, BLOCK))
        block, within = _invert(blocks.sum(-1), uniform)
        own = blocks.gather(1, block[..., None].expand(-1, -1, BLOCK))[:, 0]
        tokens = block * BLOCK + _invert(own, within)[0]
    tokens = torch.where(inserted == DRAWN, tokens, inserted)
    return tokens, log_probs.gather(-1, tokens)


@cache
def compiled_choose() -> Any:
    return compiled(choose)
