"""Calls an algorithm's three functions, and checks what they return."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from mvstride.errors import UserError
from mvstride.records.record import Record
from mvstride.training.algorithms import cispo, grpo
from mvstride.training.grpo_config import GrpoConfig
from mvstride.training.rewards import Group, blaming


class TokenAdvantages(NamedTuple):
    """For each token of a rollout: its advantage, and its segment, whose tokens share a ratio under GSPO."""

    advantages: np.ndarray
    segments: np.ndarray


@dataclass
class Algorithm:
    """The three functions that make an RL method. docs/rl.md lists their arguments."""

    advantages: Callable[..., Any]
    """From (prompts, rollouts) rewards to an advantage for each rollout, or for each of its tokens."""
    loss: Callable[..., torch.Tensor]
    """From the log-probabilities of a batch's tokens to the loss of each."""
    token_weights: Callable[..., Any]
    """From (prompts, rollouts) lengths to the weight that each token of a rollout has in the step's loss."""

    @property
    def needs_every_rollout(self) -> bool:
        """A built-in loss is zero where the advantage is. A user's own may not be."""
        return self.loss not in (grpo.loss, cispo.loss)

    @property
    def needs_entropies(self) -> bool:
        return "entropies" in inspect.signature(self.loss).parameters

    def token_advantages(
        self, records: Sequence[Record], groups: Sequence[Group], config: GrpoConfig, step: int
    ) -> list[list[TokenAdvantages]]:
        """The advantages of each rollout of each group. `records` holds the groups' prompts."""
        lengths = np.array([[len(rollout.tokens) for rollout in group.rollouts] for group in groups])
        with blaming("advantage", _file(self.advantages)):
            given = self.advantages(
                np.stack([group.rewards for group in groups]),
                scores={name: np.stack([g.scores[name] for g in groups]) for name in groups[0].scores},
                lengths=lengths.copy(),
                finished=np.array([[rollout.finished for rollout in group.rollouts] for group in groups]),
                records=records,
                groups=groups,
                config=config,
                step=step,
            )
        try:
            return [
                [_per_token(*pair) for pair in zip(values, counts, strict=True)]
                for values, counts in zip(given, lengths, strict=True)
            ]
        except (TypeError, ValueError, RuntimeError):
            raise UserError(
                f"{_file(self.advantages)}: `advantages` must return finite numbers in the rewards' shape "
                f"{lengths.shape}, or one for each token of each rollout, but gave {_described(given)}"
            ) from None

    def rollout_weights(self, lengths: np.ndarray, config: GrpoConfig) -> np.ndarray:
        """`lengths` counts the tokens with a loss in each rollout of the step, on all ranks."""
        with blaming("loss", _file(self.token_weights)):
            given = self.token_weights(lengths.copy(), config=config)
        fits = isinstance(given, np.ndarray) and given.shape == lengths.shape
        if not fits or not (np.isfinite(given) & (given >= 0))[lengths > 0].all():
            raise UserError(
                f"{_file(self.token_weights)}: `token_weights` must return an array of finite weights from 0 "
                f"in the lengths' shape {lengths.shape}, but gave {_described(given)}"
            )
        return np.where(lengths > 0, given, 0)

    def token_losses(
        self,
        log_probs: torch.Tensor,
        old_log_probs: torch.Tensor,
        segments: torch.Tensor,
        config: GrpoConfig,
        **context: Any,
    ) -> torch.Tensor:
        """Each token's loss. `segments` numbers the rollout, or the part of one, that a token belongs to."""
        log_ratio = log_probs - old_log_probs
        if config.importance_sampling_level == "sequence":
            zeros = torch.zeros_like(log_ratio)
            means = zeros.scatter_reduce(0, segments, log_ratio, "mean", include_self=False)
            log_ratio = means.index_select(0, segments)
        context |= {"ratio": log_ratio.exp(), "old_log_probs": old_log_probs, "segments": segments}
        with blaming("loss", _file(self.loss)):
            given = self.loss(log_probs, config=config, **context)
        if not isinstance(given, torch.Tensor) or given.shape != log_probs.shape or not given.requires_grad:
            raise UserError(
                f"{_file(self.loss)}: `loss` must return a tensor with a gradient and a loss for each token, "
                f"in the shape {tuple(log_probs.shape)} of log_probs, but gave {_described(given)}"
            )
        return given


def _per_token(value: Any, length: int) -> TokenAdvantages:
    """A number stands for every token. An array may be padded past the rollout's end."""
    value, segments = value if isinstance(value, TokenAdvantages) else (value, np.zeros(length, np.int64))
    values = np.asarray(value, np.float64)
    values = values[:length] if values.ndim else np.full(length, values)
    if values.shape != (length,) or not np.isfinite(values).all():
        raise ValueError
    return TokenAdvantages(values, segments)


def _file(function: Callable[..., Any]) -> str:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return code.co_filename if code else repr(function)


def _described(value: Any) -> str:
    shape = f" of shape {tuple(value.shape)}" if hasattr(value, "shape") else ""
    return f"the {type(value).__name__}{shape} {str(value)[:200]}"
