"""Muon (Jordan et al., 2024) for a model's inner matrices, with AdamW for all its other weights."""

import re
from collections import defaultdict
from typing import Any

import torch

MOMENTUM, NEWTON_SCHULZ_STEPS, COEFFICIENTS = 0.95, 5, (3.4445, -4.775, 2.0315)
ADAMW_RMS = 0.2  # of a usual AdamW update. Muon's is scaled to it, so that one learning rate serves both.
_TABLES = re.compile(r"embed_tokens|lm_head|pos(ition)?_embed")


def is_inner_matrix(name: str, weight: torch.Tensor) -> bool:
    """A linear layer's weight or an image convolution's, but no table of embeddings or stack of experts."""
    return weight.ndim in (2, 4, 5) and not _TABLES.search(name)


def orthogonalized(matrices: torch.Tensor) -> torch.Tensor:
    """A stack of matrices with their singular values brought near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalized(matrices.mT).mT
    a, b, c = COEFFICIENTS
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrices @ matrices.mT
        matrices = torch.baddbmm(matrices, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), matrices, beta=a)
    return matrices


class Muon(torch.optim.AdamW):
    """Groups with `muon: True` take Muon's step.

    torch's own Muon takes nothing but matrices, and those one at a time in bf16.
    """

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in (group for group in self.param_groups if group["muon"]):
            by_shape = defaultdict(list)
            for weight in (weight for weight in group["params"] if weight.grad is not None):
                momentum = self.state[weight].setdefault("exp_avg", torch.zeros_like(weight))
                direction = weight.grad.lerp(momentum.lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM).flatten(1)
                by_shape[direction.shape].append((weight, direction))
                weight.grad = None  # so that AdamW passes over it
            for shape, pairs in by_shape.items():
                weights, directions = zip(*pairs, strict=True)
                rate = group["lr"] * ADAMW_RMS * max(shape) ** 0.5
                for weight, update in zip(
                    weights, orthogonalized(torch.stack(directions).float()), strict=True
                ):
                    weight.mul_(1 - group["lr"] * group["weight_decay"])
                    weight.sub_(update.reshape(weight.shape), alpha=rate)
        super().step()
