"""GRPO's arithmetic: advantages, the weight of each token, and the clipped objective."""

from collections.abc import Sequence

import numpy as np
import torch

from mvstride.training.recipe import Recipe


def group_advantages(rewards: np.ndarray, recipe: Recipe) -> np.ndarray:
    """Each rollout's reward against its group's. Equal rewards give exactly zero."""
    if (rewards == rewards[0]).all():
        return np.zeros(len(rewards))
    centred = rewards - rewards.mean()
    return centred / (rewards.std(ddof=1) + 1e-4) if recipe.scale_rewards == "group" else centred


def token_weights(lengths: Sequence[int], recipe: Recipe) -> np.ndarray:
    """The weight of a token of each rollout. `lengths` covers the whole step, skipped groups included."""
    counts = np.maximum(lengths, 1).astype(np.float64)
    if recipe.loss_type == "grpo":
        return 1 / (counts * len(counts))
    total = counts.sum() if recipe.loss_type == "dapo" else len(counts) * recipe.max_completion_length
    return np.full(len(counts), 1 / total)


def kl_estimate(log_probs: torch.Tensor, reference: torch.Tensor) -> torch.Tensor:
    gap = reference - log_probs
    return gap.exp() - gap - 1


def sampler_correction(old: torch.Tensor, sampled: torch.Tensor, recipe: Recipe) -> torch.Tensor:
    """Each token's weight for having been drawn by vLLM, whose arithmetic differs from the trainer's.

    This is truncated importance sampling: the cap keeps one unlikely draw from ruling the update.
    """
    return (old - sampled).exp().clamp(max=recipe.vllm_importance_sampling_clip_max)


def clipped_objective(
    log_probs: torch.Tensor,
    old: torch.Tensor,
    advantages: torch.Tensor,
    segments: torch.Tensor,
    recipe: Recipe,
) -> torch.Tensor:
    """Each token's loss. `segments` numbers the rollout, or the part of one, that a token belongs to."""
    log_ratio = log_probs - old
    if recipe.importance_sampling_level == "sequence":
        means = torch.zeros_like(log_ratio).scatter_reduce(0, segments, log_ratio, "mean", include_self=False)
        log_ratio = means.index_select(0, segments)
    ratio = log_ratio.exp()
    clipped = ratio.clamp(1 - recipe.epsilon, 1 + (recipe.epsilon_high or recipe.epsilon))
    return -torch.minimum(ratio * advantages, clipped * advantages)
