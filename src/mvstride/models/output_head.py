"""Log-probabilities of targets, without ever holding all their logits."""

from functools import partial
from typing import Any

import torch

CHUNK_LOGITS = 2**28  # 1 GiB in fp32; about 1,800 targets of Qwen's vocabulary


def _log_softmax(hidden: torch.Tensor, weight: torch.Tensor, temperature: float) -> torch.Tensor:
    logits = hidden @ weight.T
    return torch.log_softmax(logits if temperature == 1 else logits.float() / temperature, -1, torch.float32)


class _TargetLogProbs(torch.autograd.Function):
    """The last chunk's softmax is kept for the backward pass; the others are computed again."""

    @staticmethod
    def forward(
        ctx: Any, hidden: torch.Tensor, weight: torch.Tensor, targets: torch.Tensor, temperature: float
    ) -> torch.Tensor:
        ctx.chunk, ctx.temperature = max(1, CHUNK_LOGITS // len(weight)), temperature
        chosen = []
        for states, tokens in zip(hidden.split(ctx.chunk), targets.split(ctx.chunk), strict=True):
            ctx.last = _log_softmax(states, weight, temperature)
            chosen.append(ctx.last.gather(1, tokens[:, None])[:, 0])
        ctx.save_for_backward(hidden, weight, targets)
        return torch.cat(chosen)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        hidden, weight, targets = ctx.saved_tensors
        for_hidden, for_weight = torch.empty_like(hidden), None
        for start in reversed(range(0, len(hidden), ctx.chunk)):
            chunk = slice(start, start + ctx.chunk)
            probs = (
                _log_softmax(hidden[chunk], weight, ctx.temperature) if ctx.last is None else ctx.last
            ).exp_()
            ctx.last = None
            scale = gradients[0][chunk, None] / ctx.temperature
            for_logits = probs.mul_(-scale).scatter_add_(1, targets[chunk, None], scale).to(weight.dtype)
            for_hidden[chunk] = for_logits @ weight
            if ctx.needs_input_grad[1] and for_weight is None:
                for_weight = for_logits.T @ hidden[chunk]
            elif for_weight is not None:
                for_weight.addmm_(for_logits.T, hidden[chunk])
        return for_hidden, for_weight, None, None


def _forward(
    head: torch.nn.Linear, hidden: torch.Tensor, targets: torch.Tensor | None = None, temperature: float = 1.0
) -> Any:
    if targets is None:
        return torch.nn.Linear.forward(head, hidden)
    return _TargetLogProbs.apply(hidden, head.weight, targets, temperature)


def add_target_mode(head: torch.nn.Linear) -> None:
    """Make `head(hidden, targets, temperature)` return the targets' log-probabilities.

    The chunks run inside one call of the module because ZeRO-3 gathers its weight once per call.
    """
    head.forward = partial(_forward, head)  # type: ignore[method-assign]
