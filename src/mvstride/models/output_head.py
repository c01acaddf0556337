"""Log-probabilities of targets, without ever holding all their logits."""

from functools import partial
from typing import Any

import torch

from mvstride.models.cpu.products import linear, product

CHUNK_LOGITS = 2**28  # 1 GiB in fp32; about 1,800 targets of Qwen's vocabulary


def _log_softmax(hidden: torch.Tensor, weight: torch.Tensor, temperature: float) -> torch.Tensor:
    logits = product(hidden, weight)
    return torch.log_softmax(logits if temperature == 1 else logits.float() / temperature, -1, torch.float32)


def _entropy(log_probs: torch.Tensor) -> torch.Tensor:
    return -(log_probs.exp().mul_(log_probs)).sum(-1)


class _TargetLogProbs(torch.autograd.Function):
    """The last chunk's softmax is kept for the backward pass; the others are computed again."""

    @staticmethod
    def forward(
        ctx: Any,
        hidden: torch.Tensor,
        weight: torch.Tensor,
        targets: torch.Tensor,
        temperature: float,
        entropy: bool,
    ) -> torch.Tensor:
        ctx.chunk, ctx.temperature = max(1, CHUNK_LOGITS // len(weight)), temperature
        chosen, entropies = [], []
        for states, tokens in zip(hidden.split(ctx.chunk), targets.split(ctx.chunk), strict=True):
            ctx.last = _log_softmax(states, weight, temperature)
            chosen.append(ctx.last.gather(1, tokens[:, None])[:, 0])
            if entropy:
                entropies.append(_entropy(ctx.last))
        ctx.save_for_backward(hidden, weight, targets)
        return torch.stack([torch.cat(chosen), torch.cat(entropies)]) if entropy else torch.cat(chosen)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        hidden, weight, targets = ctx.saved_tensors
        of_log_probs, of_entropies = gradients[0] if gradients[0].ndim == 2 else (gradients[0], None)
        for_hidden, for_weight = torch.empty_like(hidden), None
        for start in reversed(range(0, len(hidden), ctx.chunk)):
            chunk = slice(start, start + ctx.chunk)
            log_probs = _log_softmax(hidden[chunk], weight, ctx.temperature) if ctx.last is None else ctx.last
            ctx.last = None
            scale = of_log_probs[chunk, None] / ctx.temperature
            factor = -scale
            if of_entropies is not None:  # the entropy H changes with a logit by -p (log p + H)
                surprise = log_probs + _entropy(log_probs)[:, None]
                factor = surprise.mul_(-of_entropies[chunk, None] / ctx.temperature).add_(factor)
            for_logits = log_probs.exp_().mul_(factor).scatter_add_(1, targets[chunk, None], scale)
            for_logits = for_logits.to(weight.dtype)
            for_hidden[chunk] = product(for_logits, weight.T)
            if ctx.needs_input_grad[1] and for_weight is None:
                for_weight = product(for_logits.T, hidden[chunk].T).contiguous()
            elif for_weight is not None:
                for_weight.addmm_(for_logits.T, hidden[chunk])
        return for_hidden, for_weight, None, None, None


def _forward(
    head: torch.nn.Linear,
    hidden: torch.Tensor,
    targets: torch.Tensor | None = None,
    temperature: float = 1.0,
    entropy: bool = False,
) -> Any:
    if targets is None:
        return linear(hidden, head.weight)
    return _TargetLogProbs.apply(hidden, head.weight, targets, temperature, entropy)


def add_target_mode(head: torch.nn.Linear) -> None:
    """Make `head(hidden, targets, temperature, entropy)` return the targets' log-probabilities.

    With `entropy`, the result has a second row: the entropy of the softmax at each target.
    The chunks run inside one call of the module because ZeRO-3 gathers its weight once per call.
    """
    head.forward = partial(_forward, head)  # type: ignore[method-assign]
