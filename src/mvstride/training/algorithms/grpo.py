"""GRPO: rewards relative to their group, a clipped ratio, and equal weight for each rollout."""

from typing import Any

import numpy as np
import torch

from mvstride.training.grpo_config import GrpoConfig


def centred(rewards: np.ndarray) -> np.ndarray:
    """Each reward minus its group's mean. Equal rewards give exactly zero, however their mean rounds."""
    return np.where(np.ptp(rewards, axis=1, keepdims=True) > 0, rewards - rewards.mean(1, keepdims=True), 0)


def advantages(rewards: np.ndarray, config: GrpoConfig, **context: Any) -> np.ndarray:
    if config.scale_rewards == "none":
        return centred(rewards)
    return centred(rewards) / (rewards.std(1, ddof=1, keepdims=True) + 1e-4)


def loss(
    log_probs: torch.Tensor, ratio: torch.Tensor, advantages: torch.Tensor, config: GrpoConfig, **context: Any
) -> torch.Tensor:
    clipped = ratio.clamp(1 - config.epsilon, 1 + (config.epsilon_high or config.epsilon))
    return -torch.minimum(ratio * advantages, clipped * advantages)


def token_weights(lengths: np.ndarray, **context: Any) -> np.ndarray:
    """The mean within each rollout, and then over the rollouts."""
    return 1 / (np.maximum(lengths, 1) * lengths.size)
