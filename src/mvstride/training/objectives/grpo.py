"""The GRPO objective: sample, reward, then update on forests in which each prompt is computed once."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from mvstride.batching.collator import PackedBatch, upload
from mvstride.batching.planner import plan_rows
from mvstride.batching.sequence import Pixels, TokenSequence
from mvstride.records import RecordTable
from mvstride.training.algorithms import Algorithm
from mvstride.training.engines.base import Engine
from mvstride.training.grpo_config import GrpoConfig
from mvstride.training.job import TrainingJob
from mvstride.training.objectives.reference import Reference
from mvstride.training.objectives.rollouts import Prompts, Rollouts
from mvstride.training.rewards import Group
from mvstride.training.run.log import Log

SHOWN_GROUPS = 2
DECODING_THREADS = 4


@dataclass
class _Experience:
    """A row, and what is known of each of its targets. The log-probabilities are filled in as they arise."""

    row: Future[PackedBatch]
    advantages: torch.Tensor
    sampled: torch.Tensor
    entropy_weights: torch.Tensor
    segments: torch.Tensor
    reference: torch.Tensor | None = None
    old: torch.Tensor | None = None


def kl_estimate(log_probs: torch.Tensor, reference: torch.Tensor) -> torch.Tensor:
    gap = reference - log_probs
    return gap.exp() - gap - 1


def sampler_correction(old: torch.Tensor, sampled: torch.Tensor, config: GrpoConfig) -> torch.Tensor:
    """Each token's weight for having been drawn by vLLM, whose arithmetic differs from the trainer's.

    This is truncated importance sampling: the cap keeps one unlikely draw from ruling the update.
    """
    return (old - sampled).exp().clamp(max=config.vllm_importance_sampling_clip_max)


def _completions(prompts: Prompts, groups: list[Group]) -> list[dict[str, Any]]:
    """The lines of completions.jsonl."""
    return [
        {
            "id": record.id,
            "prompt": "\n".join(f"{turn.role}: {turn.text}" for turn in record.prompt),
            "solution": record.solution,
            "completion": text,
            "reward": float(group.rewards[number]),
            **{f"rewards/{name}": float(scores[number]) for name, scores in group.scores.items()},
        }
        for record, group in zip(prompts.records[:SHOWN_GROUPS], groups, strict=False)
        for number, text in enumerate(group.texts)
    ]


class Grpo:
    """A step samples once and updates `num_iterations` times.

    `steps` are those still to run, and `reference` is None without a KL term. `rollouts` samples and rewards.
    `algorithm` holds the advantage and the loss, and is by default the job's.
    """

    def __init__(
        self,
        job: TrainingJob,
        engine: Engine,
        steps: range,
        reference: Reference | None,
        log: Log,
        rollouts: Rollouts | None = None,
        algorithm: Algorithm | None = None,
    ) -> None:
        self.job, self.recipe, self.engine = job, job.grpo, engine
        self.reference, self.log = reference, log
        algorithm = algorithm or job.algorithm
        assert algorithm
        self.rollouts, self.algorithm = rollouts or Rollouts(job, engine), algorithm
        self.prompts = self.rollouts.prompts(job.records, job.order, steps)

    def train(self, step: int) -> dict[str, float]:
        prompts, self.rollouts.finished_steps = next(self.prompts), step - 1
        groups = self.rollouts.groups(prompts, self.recipe.num_generations, self.recipe.temperature)
        self.log.completions(step, _completions(prompts, groups))
        log_probs = np.concatenate([r.log_probs[r.drawn] for group in groups for r in group.rollouts])
        # These describe the step's own prompts, so that dynamic sampling does not bend the reward curve.
        metrics = self.rollouts.summary(groups) | {
            "entropy": float(-log_probs.mean()),  # estimated as the surprise of the sampled tokens
            "all_equal_share": float(np.mean([group.all_equal for group in groups])),
            "tokens": len(log_probs) + self.recipe.num_generations * sum(map(len, prompts.sequences)),
        }
        if self.recipe.dynamic_sampling:
            prompts, groups, metrics["resampled_batches"] = self.rollouts.resampled(prompts, groups)
            metrics["trained_all_equal_share"] = float(np.mean([group.all_equal for group in groups]))
        metrics = self.learn(prompts, groups) | metrics
        self.rollouts.finished_steps = step
        return metrics

    def learn(self, prompts: Prompts, groups: list[Group]) -> dict[str, float]:
        """Update on these rollouts. The metrics are means over the iterations."""
        with ThreadPoolExecutor(DECODING_THREADS) as threads:
            batch = self._experience(prompts, groups, threads)
            if self.reference:
                with torch.no_grad(), self.reference() as reference:
                    for item in batch:
                        row = item.row.result().to(self.engine.ranks.device)
                        item.reference = reference(row, self.recipe.temperature)
            results = [self._update(batch, prompts.step) for _ in range(self.recipe.num_iterations)]
        return {key: float(np.mean([result[key] for result in results])) for key in results[0]}

    def _sequences(
        self, prompts: Prompts, groups: list[Group]
    ) -> tuple[list[TokenSequence], list[np.ndarray]]:
        """The step's rollouts that have a loss, each after its prompt, and what is known of their targets.

        Only the tokens that the model drew are targets. Each has four values: its advantage, the sampler's
        log-probability, its weight in the mean entropy, and its segment.
        """
        config, algorithm = self.recipe, self.algorithm
        masking = config.mask_truncated_completions
        lengths = np.array(
            [[r.drawn.sum() * (r.finished or not masking) for r in g.rollouts] for g in groups]
        )
        sources = np.array([record.loss_weight for record in prompts.records])
        sources = sources / (sources.mean() or 1)
        weights = algorithm.rollout_weights(lengths, config) * sources[:, None]
        entropy_weights = sources / max(lengths.sum(), 1)
        advantages = algorithm.token_advantages(prompts.records, groups, config, prompts.step)
        keep_all = self.reference or config.entropy_coef or algorithm.needs_every_rollout
        sequences, per_target = list[TokenSequence](), []
        for prompt, number in zip(*np.nonzero(lengths * sources[:, None]), strict=True):
            rollout, (values, segments) = groups[prompt].rollouts[number], advantages[prompt][number]
            if keep_all or values[rollout.drawn].any():
                segments = segments + len(sequences) * config.max_completion_length
                columns = values, rollout.log_probs, np.full(len(values), entropy_weights[prompt]), segments
                per_target.append(np.stack(columns)[:, rollout.drawn])
                sequence = prompts.sequences[prompt].completed(rollout.tokens, rollout.drawn)
                weight = np.float32(weights[prompt, number])
                sequences.append(replace(sequence, weights=sequence.weights * weight))
        return sequences, per_target

    def _experience(
        self, prompts: Prompts, groups: list[Group], threads: ThreadPoolExecutor
    ) -> list[_Experience]:
        """This rank's rows. `threads` build them while earlier ones run."""
        sequences, per_target = self._sequences(prompts, groups)
        ranks, batch = self.engine.ranks, []
        plan = plan_rows([sequence.inputs for sequence in sequences], ranks.count, self.recipe.row_tokens)
        collate, decoding = self.engine.policy.collate, dict[int, Future[Pixels]]()

        def build(members: list[TokenSequence]) -> PackedBatch:
            keys = {visual.key for sequence in members for visual in sequence.visuals}
            row = collate(
                members, prompts.pixels | {key: decoding[key].result() for key in keys if key in decoding}
            )
            return row.pin_memory() if ranks.device.type == "cuda" else row

        for members in plan[ranks.index]:
            for visual in (visual for index in members for visual in sequences[index].visuals):
                new = visual.key not in prompts.pixels and visual.key not in decoding
                if new and collate.needs_pixels(visual):  # another rank sampled it
                    decoding[visual.key] = threads.submit(collate.load, visual)
            row = threads.submit(build, [sequences[index] for index in members])
            joined = np.hstack([per_target[index] for index in members] or [np.zeros((4, 1))])
            advantages, sampled, entropy_weights = upload(joined[:3].astype(np.float32), ranks.device)
            numbered = upload(np.unique(joined[3], return_inverse=True)[1], ranks.device)
            batch.append(_Experience(row, advantages, sampled, entropy_weights, numbered))
        return batch

    def _update(self, batch: list[_Experience], step: int) -> dict[str, float]:
        sums = torch.zeros(3, device=self.engine.ranks.device)  # of targets, sampler gaps and KL estimates
        with_entropy = bool(self.recipe.entropy_coef) or self.algorithm.needs_entropies
        for item in batch:
            row = item.row.result().to(self.engine.ranks.device)
            output = self.engine.log_probs(row, self.recipe.temperature, entropy=with_entropy)
            log_probs, entropies = output if with_entropy else (output, None)
            if item.old is None:
                item.old = log_probs.detach()
            losses = self.algorithm.token_losses(
                log_probs,
                item.old,
                item.segments,
                self.recipe,
                advantages=item.advantages,
                ref_log_probs=item.reference,
                entropies=entropies,
                step=step,
            )
            if self.recipe.use_vllm and self.recipe.vllm_importance_sampling_correction:
                losses = losses * sampler_correction(item.old, item.sampled, self.recipe)
            kl = (
                torch.zeros_like(losses) if item.reference is None else kl_estimate(log_probs, item.reference)
            )
            loss = ((losses + self.recipe.beta * kl) * row.target_weights).sum()
            if entropies is not None:
                loss = loss - self.recipe.entropy_coef * (entropies * item.entropy_weights).sum()
            self.engine.add(loss, last=item is batch[-1])
            per_target = torch.stack([torch.ones_like(kl), (item.old - item.sampled).abs(), kl.detach()])
            sums += per_target @ (row.target_weights > 0).float()
        metrics = self.engine.update()
        targets, gap, kl_sum = self.engine.ranks.sum(sums).tolist()
        if targets:
            metrics["sampler_gap"] = gap / targets
        if targets and self.reference:
            metrics["kl"] = kl_sum / targets
        return metrics

    def validate(self, records: RecordTable) -> dict[str, float]:
        """The rewards of greedy replies."""
        order = self.job.eval_order(records)
        batches = self.rollouts.prompts(records, order, range(1, order.steps_per_epoch + 1))
        groups = [group for prompts in batches for group in self.rollouts.groups(prompts, 1, 0.0)]
        return {f"eval_{key}": value for key, value in self.rollouts.summary(groups).items()}
