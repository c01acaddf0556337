"""RL that learns when measuring pays: GRPO whose rollouts can call the depth tool, with its own advantage."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from mvstride.batching.encoder import Encoder
from mvstride.errors import UserError
from mvstride.geoug.config import Gate
from mvstride.geoug.gate import trace
from mvstride.geoug.gate.controller import DepthToolController, gate_tokens
from mvstride.geoug.gate.credit import Judged, credits
from mvstride.geoug.providers import DepthProvider, load_provider
from mvstride.inference.ranks import Ranks
from mvstride.inference.sampler import Rollout
from mvstride.records.record import Record
from mvstride.training.algorithms import TokenAdvantages
from mvstride.training.engines.base import Engine
from mvstride.training.job import TrainingJob
from mvstride.training.objectives.grpo import Grpo
from mvstride.training.objectives.reference import Reference
from mvstride.training.objectives.rollouts import Rollouts
from mvstride.training.plugins import Plugin
from mvstride.training.rewards import Group
from mvstride.training.run.log import Log

CHUNK = 256  # records whose depth is made at a time


@dataclass(frozen=True)
class GatedGroup(Group):
    judged: list[Judged]


def gated_advantages(
    rewards: np.ndarray, groups: list[GatedGroup], cost: float, **context: Any
) -> list[list[TokenAdvantages]]:
    """The advantage hook. Each part of a reply gets its own advantage, by what that part could change."""
    return [credits(group.judged, cost) for group in groups]


class GatedRollouts(Rollouts):
    """The recipe's rewards give correctness, of the answer and of the draft. Each generation has its cost."""

    def __init__(self, job: TrainingJob, engine: Engine, gate: Gate, provider: DepthProvider) -> None:
        super().__init__(job, engine)
        self.gate, self.provider = gate, provider

    def sampling(self, records: list[Record], rollouts: int) -> dict[str, Any]:
        forced = self.gate.forced if rollouts > 1 else 0  # validation asks once, and lets the model decide
        gates: list[trace.Gate] = ["always" if number < forced else "adaptive" for number in range(rollouts)]
        self.controller = DepthToolController(self.engine.policy.encoder, records, self.provider, gates)
        return {"tool_hook": self.controller}

    def score(self, records: list[Record], sampled: list[list[Rollout]]) -> list[Group]:
        attempts = [
            [self.controller.read(i, n, rollout) for n, rollout in enumerate(g)]
            for i, g in enumerate(sampled)
        ]
        kept = [
            [
                self._kept(rollout, attempt.gate_at, attempt.draft)
                for rollout, attempt in zip(*pair, strict=True)
            ]
            for pair in zip(sampled, attempts, strict=True)
        ]
        groups: list[Group] = []
        for group, drafts, read in zip(
            super().score(records, sampled), super().score(records, kept), attempts, strict=True
        ):
            judged = [
                Judged(attempt, len(rollout.tokens), float(final), float(draft) if attempt.draft else 0.0)
                for attempt, rollout, final, draft in zip(
                    read, group.rollouts, group.rewards, drafts.rewards, strict=True
                )
            ]
            rewards = np.array([own.reward(self.gate.cost) for own in judged])
            groups.append(GatedGroup(group.rollouts, group.texts, group.scores, rewards, judged))
        return groups

    def _kept(self, rollout: Rollout, gate_at: int | None, draft: str | None) -> Rollout:
        """The reply as it would have been, had it kept its draft."""
        ending = self.engine.policy.encoder.encode(trace.NO + trace.conclusion(draft or ""))
        return replace(rollout, tokens=np.concatenate([rollout.tokens[:gate_at], ending]), finished=True)

    def summary(self, groups: list[Group]) -> dict[str, float]:
        """`reward` and `generation_rate` are of the rollouts that decided for themselves."""
        judged = [own for group in groups if isinstance(group, GatedGroup) for own in group.judged]
        free = [own for own in judged if not own.attempt.forced]
        figures: dict[str, list[Any]] = {
            "reward": [own.reward(self.gate.cost) for own in free],
            "generation_rate": [own.attempt.generated for own in free],
            "draft_reward": [own.draft for own in judged],
            "forced_reward": [own.final for own in judged if own.attempt.forced],
            "failed_call_share": [not own.attempt.result.values for own in judged if own.attempt.result],
        }
        return super().summary(groups) | {name: float(np.mean(v)) for name, v in figures.items() if v}


class GatedRl(Plugin):
    """Depth comes from the starting model or another provider, and never from the weights being trained."""

    gate: Gate
    provider: DepthProvider

    def check(self, job: TrainingJob, start: Path) -> None:
        gate = job.recipe.section(Gate)
        assert gate
        self.gate = gate
        if job.grpo.advantage_estimator != "grpo":
            raise UserError(
                "advantage_estimator: `gate` has an advantage rule of its own; remove one of them"
            )
        gate_tokens(Encoder(job.family.processor, job.family))
        self.provider = load_provider(self.gate.depth, start)

    def content(self, job: TrainingJob, start: Path) -> dict[str, Any]:
        return {"depth": self.provider.content(chain(job.records, job.eval_records or ()))}

    def before_loading(self, job: TrainingJob, start: Path, ranks: Ranks) -> None:
        """Fill the cache of depth maps, so that the provider's weights are gone before training."""
        steps = range(1, min(job.steps, job.order.steps_per_epoch) + 1)
        wanted = [(job.records, np.unique(np.concatenate([job.order.records(step) for step in steps])))]
        wanted += [(job.eval_records, np.arange(len(job.eval_records)))] if job.eval_records else []
        for records, indices in wanted:
            mine = np.array_split(indices, ranks.count)[ranks.index]
            for first in range(0, len(mine), CHUNK):
                self.provider.depths(records.take(mine[first : first + CHUNK]))
        self.provider.close()
        ranks.barrier()

    def objective(
        self, job: TrainingJob, engine: Engine, steps: range, reference: Reference | None, log: Log
    ) -> Grpo:
        rollouts = GatedRollouts(job, engine, self.gate, self.provider)
        assert job.algorithm
        algorithm = replace(job.algorithm, advantages=partial(gated_advantages, cost=self.gate.cost))
        return Grpo(job, engine, steps, reference, log, rollouts, algorithm)
