"""The GRPO objective: sample, reward, then update on forests in which each prompt is computed once."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch

from mvstride.batching.collator import PackedBatch, upload
from mvstride.batching.planner import plan_rows
from mvstride.batching.sequence import Pixels, TokenSequence
from mvstride.records import RecordTable
from mvstride.training.engines.base import Engine
from mvstride.training.job import TrainingJob
from mvstride.training.objectives.grpo_loss import (
    clipped_objective,
    group_advantages,
    kl_estimate,
    sampler_correction,
    token_weights,
)
from mvstride.training.objectives.reference import Reference
from mvstride.training.objectives.rollouts import Group, Prompts, Rollouts
from mvstride.training.recipe import Recipe
from mvstride.training.run.log import Log

SHOWN_GROUPS = 2
DECODING_THREADS = 4


@dataclass
class _Experience:
    """A row, and what is known of each of its targets. The log-probabilities are filled in as they arise."""

    row: Future[PackedBatch]
    advantages: torch.Tensor
    sampled: torch.Tensor
    segments: torch.Tensor
    reference: torch.Tensor | None = None
    old: torch.Tensor | None = None


class TokenAdvantages(NamedTuple):
    """For each token of a rollout: its advantage, and its segment, whose tokens share a ratio under GSPO."""

    advantages: np.ndarray
    segments: np.ndarray


Advantages = Callable[[Group, Recipe], list[TokenAdvantages]]


def whole_rollouts(group: Group, recipe: Recipe) -> list[TokenAdvantages]:
    """GRPO's own rule: every token gets its rollout's advantage."""
    return [
        TokenAdvantages(np.full(len(rollout.tokens), advantage), np.zeros(len(rollout.tokens), np.int64))
        for rollout, advantage in zip(group.rollouts, group_advantages(group.rewards, recipe), strict=True)
    ]


class Grpo:
    """A step samples once and updates `num_iterations` times."""

    def __init__(
        self,
        job: TrainingJob,
        engine: Engine,
        steps: range,
        reference: Reference | None,
        log: Log,
        rollouts: Rollouts | None = None,
        advantages: Advantages = whole_rollouts,
    ) -> None:
        self.job, self.recipe, self.engine = job, job.recipe, engine
        self.reference, self.log = reference, log
        self.rollouts, self.advantages = rollouts or Rollouts(job, engine), advantages
        self.prompts = self.rollouts.prompts(job.records, job.order, steps)

    def train(self, step: int) -> dict[str, float]:
        prompts = next(self.prompts)
        groups = self.rollouts.groups(prompts, self.recipe.num_generations, self.recipe.temperature)
        self.log.completions(
            step,
            [
                {"id": record.id, "solution": record.solution, "completion": text, "reward": float(reward)}
                for record, group in zip(prompts.records[:SHOWN_GROUPS], groups, strict=False)
                for text, reward in zip(group.texts, group.rewards, strict=True)
            ],
        )
        log_probs = np.concatenate([r.log_probs[r.drawn] for group in groups for r in group.rollouts])
        return (
            self.learn(prompts, groups)
            | self.rollouts.summary(groups)
            | {
                "entropy": float(-log_probs.mean()),  # the sampled tokens' surprise estimates it without bias
                "all_equal_share": float(np.mean([np.ptp(group.rewards) == 0 for group in groups])),
                "tokens": len(log_probs) + self.recipe.num_generations * sum(map(len, prompts.sequences)),
            }
        )

    def learn(self, prompts: Prompts, groups: list[Group]) -> dict[str, float]:
        """Update on these rollouts. The metrics are means over the iterations."""
        with ThreadPoolExecutor(DECODING_THREADS) as threads:
            batch = self._experience(prompts, groups, threads)
            if self.reference:
                with torch.no_grad(), self.reference() as reference:
                    for item in batch:
                        row = item.row.result().to(self.engine.ranks.device)
                        item.reference = reference(row, self.recipe.temperature)
            results = [self._update(batch) for _ in range(self.recipe.num_iterations)]
        return {key: float(np.mean([result[key] for result in results])) for key in results[0]}

    def _experience(
        self, prompts: Prompts, groups: list[Group], threads: ThreadPoolExecutor
    ) -> list[_Experience]:
        """This rank's rows. Without a KL term, a rollout with no advantage is left out.

        Only the tokens that the model drew are targets. `threads` build the rows while earlier ones run.
        """
        weights = iter(
            token_weights([r.drawn.sum() for group in groups for r in group.rollouts], self.recipe)
        )
        sequences: list[TokenSequence] = []
        per_target = []
        for prompt, group in zip(prompts.sequences, groups, strict=True):
            for rollout, credit in zip(group.rollouts, self.advantages(group, self.recipe), strict=True):
                weight = np.float32(next(weights))
                if self.reference or credit.advantages[rollout.drawn].any():
                    sequence = prompt.completed(rollout.tokens, rollout.drawn)
                    segments = credit.segments + len(sequences) * self.recipe.max_completion_length
                    per_target.append(
                        np.stack([credit.advantages, rollout.log_probs, segments])[:, rollout.drawn]
                    )
                    sequences.append(replace(sequence, weights=sequence.weights * weight))
        ranks, batch = self.engine.ranks, []
        plan = plan_rows([sequence.inputs for sequence in sequences], ranks.count, self.recipe.row_tokens)
        collate, decoding = self.engine.policy.collate, dict[int, Future[Pixels]]()

        def build(members: list[TokenSequence]) -> PackedBatch:
            keys = {visual.key for sequence in members for visual in sequence.visuals} - prompts.pixels.keys()
            row = collate(members, prompts.pixels | {key: decoding[key].result() for key in keys})
            return row.pin_memory() if ranks.device.type == "cuda" else row

        for members in plan[ranks.index]:
            for visual in (visual for index in members for visual in sequences[index].visuals):
                if visual.key not in prompts.pixels and visual.key not in decoding:  # another rank sampled it
                    decoding[visual.key] = threads.submit(collate.load, visual)
            row = threads.submit(build, [sequences[index] for index in members])
            joined = np.hstack([per_target[index] for index in members] or [np.zeros((3, 1))])
            advantages, sampled = upload(joined[:2].astype(np.float32), ranks.device)
            numbered = upload(np.unique(joined[2], return_inverse=True)[1], ranks.device)
            batch.append(_Experience(row, advantages, sampled, numbered))
        return batch

    def _update(self, batch: list[_Experience]) -> dict[str, float]:
        sums = torch.zeros(3, device=self.engine.ranks.device)  # of targets, sampler gaps and KL estimates
        for item in batch:
            row = item.row.result().to(self.engine.ranks.device)
            log_probs = self.engine.log_probs(row, self.recipe.temperature)
            if item.old is None:
                item.old = log_probs.detach()
            losses = clipped_objective(log_probs, item.old, item.advantages, item.segments, self.recipe)
            if self.recipe.use_vllm and self.recipe.vllm_importance_sampling_correction:
                losses = losses * sampler_correction(item.old, item.sampled, self.recipe)
            kl = (
                torch.zeros_like(losses) if item.reference is None else kl_estimate(log_probs, item.reference)
            )
            self.engine.add(
                ((losses + self.recipe.beta * kl) * row.target_weights).sum(), last=item is batch[-1]
            )
            per_target = torch.stack([torch.ones_like(kl), (item.old - item.sampled).abs(), kl.detach()])
            sums += per_target @ (row.target_weights > 0).float()
        metrics = self.engine.update()
        targets, gap, kl_sum = self.engine.ranks.sum(sums).tolist()
        if targets:
            metrics["sampler_gap"] = gap / targets
        if self.reference:
            metrics["kl"] = kl_sum / targets
        return metrics

    def validate(self, records: RecordTable) -> dict[str, float]:
        """The rewards of greedy replies."""
        order = self.job.eval_order(records)
        batches = self.rollouts.prompts(records, order, range(1, order.steps_per_epoch + 1))
        groups = [group for prompts in batches for group in self.rollouts.groups(prompts, 1, 0.0)]
        return {f"eval_{key}": value for key, value in self.rollouts.summary(groups).items()}
