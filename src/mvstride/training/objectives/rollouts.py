"""A step's prompts, sampled and rewarded across the ranks."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from mvstride.batching.batch_sampler import BatchSampler
from mvstride.batching.sequence import Pixels, TokenSequence
from mvstride.inference.sampler import Rollout, Sampler
from mvstride.inference.vllm_sampler import VllmSampler
from mvstride.records import RecordTable
from mvstride.records.record import Record
from mvstride.training.engines.base import Engine
from mvstride.training.job import TrainingJob
from mvstride.training.rewards import reward_arguments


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


class Rollouts:
    def __init__(self, job: TrainingJob, engine: Engine) -> None:
        self.job, self.engine, recipe = job, engine, job.recipe
        self.sampler = (
            VllmSampler(job, engine)
            if recipe.use_vllm
            else Sampler(
                engine.policy,
                recipe.row_tokens,
                recipe.cache_gib,
                recipe.torch_compile,
                longest_prompt=int(job.records.tokens.max()),
            )
        )
        self.weights = np.array(recipe.reward_weights or [1.0] * len(job.rewards))

    def prompts(self, records: RecordTable, order: BatchSampler, steps: range) -> Iterator[Prompts]:
        """Each step's prompts, prepared in a thread while the step before runs.

        From a process, each of a step's hundreds of images would take file descriptors and shared memory.
        """
        with ThreadPoolExecutor(1) as thread:
            ready = None
            for step in steps:
                ready, previous = thread.submit(self._prepare, records, order, step), ready
                if previous:
                    yield previous.result()
            if ready:
                yield ready.result()

    def _prepare(self, records: RecordTable, order: BatchSampler, step: int) -> Prompts:
        policy, ranks, indices = self.engine.policy, self.engine.ranks, order.records(step)
        batch = records.take(indices)
        sequences = [policy.encoder.prompt(record) for record in batch]
        mine = np.array_split(np.arange(len(batch)), ranks.count)[ranks.index].tolist()
        visuals = {visual.key: visual for index in mine for visual in sequences[index].visuals}
        pixels = {key: policy.collate.load(visual) for key, visual in visuals.items()}
        return Prompts(batch, sequences, [(order.seed, step, int(i)) for i in indices], mine, pixels)

    def groups(self, prompts: Prompts, rollouts: int, temperature: float) -> list[Group]:
        """Every prompt's group, on every rank."""
        records = [prompts.records[index] for index in prompts.mine]
        with self.engine.whole_weights():
            sampled = dict(
                self.sampler.sample(
                    [prompts.sequences[index] for index in prompts.mine],
                    [prompts.seeds[index] for index in prompts.mine],
                    rollouts=rollouts,
                    max_new_tokens=self.job.recipe.max_completion_length,
                    temperature=temperature,
                    pixels=[prompts.pixels] * len(prompts.mine),
                    **self.sampling(records, rollouts),
                )
            )
        own = self.score(records, [sampled[index] for index in sorted(sampled)]) if records else []
        return [group for share in self.engine.ranks.gather(own) for group in share]

    def sampling(self, records: list[Record], rollouts: int) -> dict[str, Any]:
        """Further arguments for the sampler, which is about to answer these records."""
        return {}

    def score(self, records: list[Record], sampled: list[list[Rollout]]) -> list[Group]:
        size = len(sampled[0])
        rollouts, encoder = [rollout for group in sampled for rollout in group], self.engine.policy.encoder
        texts = [encoder.reply_prefix + encoder.decode(rollout.tokens) for rollout in rollouts]
        arguments = reward_arguments(
            [record for record in records for _ in range(size)],
            texts,
            [rollout.tokens for rollout in rollouts],
            [rollout.finished for rollout in rollouts],
        )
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
