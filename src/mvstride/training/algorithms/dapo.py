"""DAPO's loss: GRPO's, with equal weight for each token of the step, so that a long rollout counts more."""

from typing import Any

import numpy as np

from mvstride.training.algorithms.grpo import loss

__all__ = ["loss", "token_weights"]


def token_weights(lengths: np.ndarray, **context: Any) -> np.ndarray:
    return np.full(lengths.shape, 1 / max(lengths.sum(), 1))
