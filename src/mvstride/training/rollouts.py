"""A step's prompts, sampled and rewarded across the ranks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from mvstride.batching.encoder import Encoder
from mvstride.batching.order import Order
from mvstride.batching.rows import Collator
from mvstride.batching.sequence import Pixels, TokenSequence
from mvstride.models.sampler import Rollout, Sampler
from mvstride.records import RecordTable
from mvstride.records.record import Record
from mvstride.training.engine import Engine
from mvstride.training.job import Job
from mvstride.training.prefetch import prefetch
from mvstride.training.rewards import reward_arguments
from mvstride.training.vllm_sampler import VllmSampler


@dataclass(frozen=True)
class Prompts:
    """All of a step's prompts, with the pixels of those that this rank samples."""

    records: list[Record]
    sequences: list[TokenSequence]
    seeds: list[tuple[int, ...]]
    mine: list[int]
    pixels: dict[int, Pixels]


@dataclass(frozen=True)
class Group:
    """One prompt's rollouts. `scores` is (rewards, rollouts), and `rewards` is its weighted sum."""

    rollouts: list[Rollout]
    texts: list[str]
    scores: np.ndarray
    rewards: np.ndarray


@dataclass(frozen=True)
class _Steps:
    records: RecordTable
    order: Order
    steps: range
    encoder: Encoder
    collate: Collator
    rank: int
    ranks: int

    def __call__(self) -> Iterator[Callable[[], Prompts]]:
        return (partial(self._build, step) for step in self.steps)

    def _build(self, step: int) -> Prompts:
        indices = self.order.records(step)
        records = self.records.take(indices)
        sequences = [self.encoder.prompt(record) for record in records]
        mine = np.array_split(np.arange(len(records)), self.ranks)[self.rank].tolist()
        visuals = {visual.key: visual for index in mine for visual in sequences[index].visuals}
        pixels = {key: self.collate.load(visual) for key, visual in visuals.items()}
        return Prompts(records, sequences, [(self.order.seed, step, int(i)) for i in indices], mine, pixels)


class Rollouts:
    def __init__(self, job: Job, engine: Engine) -> None:
        self.job, self.engine, recipe = job, engine, job.recipe
        self.sampler = (
            VllmSampler(job, engine)
            if recipe.use_vllm
            else Sampler(engine.policy, recipe.row_tokens, recipe.cache_gib, recipe.torch_compile)
        )
        self.weights = np.array(recipe.reward_weights or [1.0] * len(job.rewards))

    def prompts(self, records: RecordTable, order: Order, steps: range) -> Iterator[Prompts]:
        policy, ranks = self.engine.policy, self.engine.ranks
        tasks = _Steps(records, order, steps, policy.encoder, policy.collate, ranks.index, ranks.count)
        return prefetch(tasks, min(1, self.job.recipe.dataloader_num_workers), ranks.device)

    def groups(self, prompts: Prompts, rollouts: int, temperature: float) -> list[Group]:
        """Every prompt's group, on every rank."""
        with self.engine.whole_weights():
            sampled = dict(
                self.sampler.sample(
                    [prompts.sequences[index] for index in prompts.mine],
                    [prompts.seeds[index] for index in prompts.mine],
                    rollouts=rollouts,
                    max_new_tokens=self.job.recipe.max_completion_length,
                    temperature=temperature,
                    pixels=[prompts.pixels] * len(prompts.mine),
                )
            )
        own = self._score([prompts.records[i] for i in prompts.mine], [sampled[i] for i in sorted(sampled)])
        return [group for share in self.engine.ranks.gather(own) for group in share]

    def _score(self, records: list[Record], sampled: list[list[Rollout]]) -> list[Group]:
        if not records:
            return []
        size = len(sampled[0])
        tokens = [rollout.tokens for group in sampled for rollout in group]
        texts = [self.engine.policy.encoder.decode(reply) for reply in tokens]
        arguments = reward_arguments([record for record in records for _ in range(size)], texts, tokens)
        scores = np.stack([reward(arguments) for reward in self.job.rewards]).reshape(-1, len(records), size)
        return [
            Group(group, texts[i * size : (i + 1) * size], scores[:, i], self.weights @ scores[:, i])
            for i, group in enumerate(sampled)
        ]

    def summary(self, groups: list[Group]) -> dict[str, float]:
        rollouts = [rollout for group in groups for rollout in group.rollouts]
        scores = np.hstack([group.scores for group in groups]).mean(1)
        return {
            "reward": float(self.weights @ scores),
            **{f"rewards/{r.name}": float(mean) for r, mean in zip(self.job.rewards, scores, strict=True)},
            "completion_length": float(np.mean([len(rollout.tokens) for rollout in rollouts])),
            "truncated_share": float(np.mean([not rollout.finished for rollout in rollouts])),
        }
