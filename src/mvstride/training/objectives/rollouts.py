"""A step's prompts, sampled and rewarded across the ranks."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from mvstride.batching.batch_sampler import BatchSampler
from mvstride.batching.sequence import Keep, Pixels, TokenSequence
from mvstride.inference.decoding.replies import tokens_per_pass
from mvstride.inference.sampler import Rollout, Sampler
from mvstride.inference.vllm_sampler import VllmSampler
from mvstride.records import RecordTable
from mvstride.records.record import Record
from mvstride.training.engines.base import Engine
from mvstride.training.job import TrainingJob
from mvstride.training.objectives.recurring import recurring
from mvstride.training.rewards import Group, Scorer, TrainerState


@dataclass(frozen=True)
class Prompts:
    """All of a step's prompts, with the pixels of those that this rank samples and has not yet encoded."""

    step: int
    records: list[Record]
    sequences: list[TokenSequence]
    seeds: list[tuple[int, ...]]
    mine: list[int]
    pixels: dict[int, Pixels]


def trainer_state(job: TrainingJob, finished_steps: int) -> TrainerState:
    epoch = finished_steps / job.order.steps_per_epoch
    return TrainerState(finished_steps, job.steps, epoch, job.grpo.max_completion_length)


def _vllm_sampler(job: TrainingJob, engine: Engine) -> VllmSampler:
    recipe, ranks = job.grpo, engine.ranks
    longest = max(int(records.tokens.max()) for records in (job.records, job.eval_records) if records)
    return VllmSampler(
        engine.policy,
        ranks,
        adapted=engine.adapted,
        memory_share=recipe.vllm_gpu_memory_utilization,
        max_length=longest + recipe.max_completion_length,
        max_sequences=-(-recipe.global_batch_size // ranks.count) * recipe.num_generations,
    )


class Rollouts:
    """Samples and rewards. A subclass may override `sampling`, `score` and `summary`."""

    def __init__(self, job: TrainingJob, engine: Engine) -> None:
        self.job, self.engine, recipe = job, engine, job.grpo
        self.sampler = (
            _vllm_sampler(job, engine)
            if recipe.use_vllm
            else Sampler(
                engine.policy,
                recipe.row_tokens,
                recipe.cache_gib,
                recipe.torch_compile,
                longest_prompt=int(job.records.tokens.max()),
                speculative_decoding=recipe.speculative_decoding,
                recent=engine.recent_replies,
            )
        )
        self.scorer = Scorer(job.rewards, recipe.reward_weights, engine.policy.encoder)
        self.recurring = recurring(job, job.records, engine.policy, engine.ranks.count)
        self.finished_steps = 0  # the objective keeps it current, for the rewards

    def prompts(self, records: RecordTable, order: BatchSampler, steps: range) -> Iterator[Prompts]:
        """Each step's prompts, prepared in a thread while the step before runs.

        From a process, each of a step's hundreds of images would take file descriptors and shared memory.
        """
        with ThreadPoolExecutor(1) as thread:
            ready = None
            for step in steps:
                ready, previous = thread.submit(self._prepare, records, order.records(step), step), ready
                if previous:
                    yield previous.result()
            if ready:
                yield ready.result()

    def _prepare(self, records: RecordTable, indices: np.ndarray, step: int, *attempt: int) -> Prompts:
        policy, ranks = self.engine.policy, self.engine.ranks
        batch = records.take(indices)
        sequences = [policy.encoder.prompt(record) for record in batch]
        if records is self.job.records:  # the update will need the images that the sampler encodes
            keeps = [Keep.STEP | Keep.RUN if again else Keep.STEP for again in self.recurring[indices]]
            sequences = list(map(TokenSequence.keeping, sequences, keeps))
        mine = np.array_split(np.arange(len(batch)), ranks.count)[ranks.index].tolist()
        visuals = {visual.key: visual for index in mine for visual in sequences[index].visuals}
        pixels = {
            key: policy.collate.load(visual)
            for key, visual in visuals.items()
            if policy.collate.needs_pixels(visual)
        }
        seeds = [(self.job.order.seed, step, int(index), *attempt) for index in indices]
        return Prompts(step, batch, sequences, seeds, mine, pixels)

    def resampled(self, prompts: Prompts, groups: list[Group]) -> tuple[Prompts, list[Group], int]:
        """Dynamic sampling: groups of equal rewards give their places to groups of further prompts.

        Those depend only on the seed and the step, so a resumed run draws the same. Also returns how many
        further batches were sampled.
        """
        config, table, groups = self.job.grpo, self.job.records, list(groups)
        records, sequences, seeds = list(prompts.records), list(prompts.sequences), list(prompts.seeds)
        pixels, attempt = dict(prompts.pixels), 0
        while attempt < config.max_resample_times and any(group.all_equal for group in groups):
            attempt += 1
            random = np.random.default_rng([self.job.order.seed, prompts.step, attempt])
            indices = random.choice(len(table), len(groups), replace=False)
            further = self._prepare(table, indices, prompts.step, attempt)
            drawn = self.groups(further, config.num_generations, config.temperature)
            places = [place for place, group in enumerate(groups) if group.all_equal]
            useful = [new for new, group in enumerate(drawn) if not group.all_equal]
            for place, new in zip(places, useful, strict=False):
                records[place], sequences[place] = further.records[new], further.sequences[new]
                seeds[place], groups[place] = further.seeds[new], drawn[new]
                keys = {visual.key for visual in sequences[place].visuals} & further.pixels.keys()
                pixels |= {key: further.pixels[key] for key in keys}
            if cache := self.engine.policy.image_cache:
                cache.release(but={visual.key for sequence in sequences for visual in sequence.visuals})
        return Prompts(prompts.step, records, sequences, seeds, prompts.mine, pixels), groups, attempt

    def groups(self, prompts: Prompts, rollouts: int, temperature: float) -> list[Group]:
        """Every prompt's group, on every rank."""
        records = [prompts.records[index] for index in prompts.mine]
        with self.engine.whole_weights():
            sampled = dict(
                self.sampler.sample(
                    [prompts.sequences[index] for index in prompts.mine],
                    [prompts.seeds[index] for index in prompts.mine],
                    rollouts=rollouts,
                    max_new_tokens=self.job.grpo.max_completion_length,
                    temperature=temperature,
                    top_p=self.job.grpo.top_p,
                    pixels=[prompts.pixels] * len(prompts.mine),
                    **self.sampling(records, rollouts),
                )
            )
        own = self.score(records, [sampled[index] for index in sorted(sampled)]) if records else []
        return [group for share in self.engine.ranks.gather(own) for group in share]

    def sampling(self, records: list[Record], rollouts: int) -> dict[str, Any]:
        """Further arguments for the sampler, which will draw `rollouts` replies to each of `records`."""
        return {}

    def score(self, records: list[Record], sampled: list[list[Rollout]]) -> list[Group]:
        """The rewarded group of each of this rank's `records`, whose rollouts are in `sampled`."""
        return self.scorer(records, sampled, trainer_state(self.job, self.finished_steps))

    def summary(self, groups: list[Group]) -> dict[str, float]:
        """The metrics of `groups`, which are those of all ranks."""
        rollouts = [rollout for group in groups for rollout in group.rollouts]
        return {
            "reward": float(np.mean([group.rewards for group in groups])),
            **{f"rewards/{n}": float(np.mean([g.scores[n] for g in groups])) for n in groups[0].scores},
            "completion_length": float(np.mean([len(rollout.tokens) for rollout in rollouts])),
            "truncated_share": float(np.mean([not rollout.finished for rollout in rollouts])),
            "tokens_per_pass": tokens_per_pass(rollouts),
        }
