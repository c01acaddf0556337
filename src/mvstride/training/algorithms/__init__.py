"""RL's advantages and losses: one file for each built-in algorithm, in the form of a user's own."""

import sys
from typing import Any

from mvstride.provenance.user_code import load_hook
from mvstride.training.algorithms import cispo, dapo, dr_grpo, grpo, rloo
from mvstride.training.algorithms.algorithm import Algorithm, TokenAdvantages
from mvstride.training.grpo_config import GrpoConfig
from mvstride.training.rewards import require_open_signature

__all__ = ["Algorithm", "TokenAdvantages", "load_algorithm"]

BUILT_IN = {"grpo": grpo, "rloo": rloo, "dapo": dapo, "dr_grpo": dr_grpo, "cispo": cispo}


def load_algorithm(config: GrpoConfig) -> Algorithm:
    """The functions that `advantage_estimator` and `loss_type` name, built in or from the user's files."""
    files = config.hook_files()

    def module(key: str, name: str, signature: str) -> Any:
        if key not in files:
            return BUILT_IN[getattr(config, key)]
        path = files[key]
        loaded = f"mvstride_{name}_{path.stem}"
        require_open_signature(load_hook(path, name, key=key, module=loaded), f"{key}: {path}", signature)
        return sys.modules[loaded]

    estimator = module("advantage_estimator", "advantages", "advantages(rewards, **context)")
    loss = module("loss_type", "loss", "loss(log_probs, **context)")
    return Algorithm(estimator.advantages, loss.loss, getattr(loss, "token_weights", grpo.token_weights))
