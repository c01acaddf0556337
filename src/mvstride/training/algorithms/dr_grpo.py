"""Dr. GRPO's loss: GRPO's, divided by a constant, so that no length changes the weight of a token."""

from typing import Any

import numpy as np

from mvstride.training.algorithms.grpo import loss
from mvstride.training.grpo_config import GrpoConfig

__all__ = ["loss", "token_weights"]


def token_weights(lengths: np.ndarray, config: GrpoConfig, **context: Any) -> np.ndarray:
    return np.full(lengths.shape, 1 / (lengths.size * config.max_completion_length))
