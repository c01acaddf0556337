"""RLOO's advantage: each reward minus the mean of the other rewards in its group."""

from typing import Any

import numpy as np

from mvstride.training.algorithms.grpo import centred


def advantages(rewards: np.ndarray, **context: Any) -> np.ndarray:
    rollouts = rewards.shape[1]
    return centred(rewards) * rollouts / (rollouts - 1)
