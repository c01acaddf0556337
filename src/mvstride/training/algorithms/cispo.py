"""CISPO's loss: the ratio is a capped weight with no gradient, so clipping drops no token."""

from typing import Any

import torch

from mvstride.training.algorithms.dapo import token_weights
from mvstride.training.grpo_config import GrpoConfig

__all__ = ["loss", "token_weights"]

DEFAULT_CAP = 5.0


def loss(
    log_probs: torch.Tensor, ratio: torch.Tensor, advantages: torch.Tensor, config: GrpoConfig, **context: Any
) -> torch.Tensor:
    return -ratio.detach().clamp(max=config.epsilon_high or DEFAULT_CAP) * advantages * log_probs
