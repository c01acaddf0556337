"""Decision-specific credit: each part of a gated reply is judged by what it could change."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mvstride.geoug.gate.controller import Attempt
from mvstride.training.algorithms import TokenAdvantages

SCALE = 0.5
"""Divides every advantage. A group's own deviation would cancel the cost wherever all replies are right."""


@dataclass(frozen=True)
class Judged:
    attempt: Attempt
    length: int  # in tokens
    final: float  # the answer's correctness
    draft: float  # what keeping the draft would have scored

    def reward(self, cost: float) -> float:
        return self.final - cost * self.attempt.generated


def _if_generated(draft: float, group: Sequence[Judged]) -> float | None:
    """The mean score of rollouts that generated depth after a draft with the score `draft`.

    Forced rollouts are preferred, since the model's own choice to generate would bias the estimate.
    """
    generating = [other for other in group if other.attempt.generated]
    forced = [other for other in generating if other.attempt.forced]
    samples = [other for other in forced if other.draft == draft] or forced or generating
    return float(np.mean([other.final for other in samples])) if samples else None


def _gate(own: Judged, group: Sequence[Judged], cost: float, relative: float) -> float:
    """The gate token's advantage.

    It is not centred on the group, which would erase the cost wherever every rollout generates.
    """
    attempt = own.attempt
    if attempt.forced:
        return 0.0
    if attempt.draft is None or attempt.probability is None:
        return relative
    if attempt.generated:
        return (1 - attempt.probability) * (own.final - cost - own.draft)
    missed = _if_generated(own.draft, group)
    return 0.0 if missed is None else -attempt.probability * (missed - cost - own.draft)


def credits(group: Sequence[Judged], cost: float) -> list[TokenAdvantages]:
    """Per-token advantages for one question's rollouts. The segments: grounding, draft, gate and the rest."""
    mean_reward = np.mean([own.reward(cost) for own in group])
    mean_measured = np.mean([own.final for own in group if own.attempt.generated] or [0])
    given = []
    for own in group:
        attempt, relative = own.attempt, float(own.reward(cost) - mean_reward)
        if attempt.gate_at is None or attempt.draft_at is None:
            values, starts = [relative], []
        else:
            measuring = float(own.final - mean_measured)
            before, after = (measuring, measuring) if attempt.generated else (0.0, own.final - own.draft)
            values = [before, 0.0, _gate(own, group, cost, relative), after]
            starts = [attempt.draft_at, attempt.gate_at, attempt.gate_at + 1]
        segments = np.searchsorted(starts, np.arange(own.length), side="right")
        given.append(TokenAdvantages(np.array(values)[segments] / SCALE, segments))
    return given
