"""For `mvstride check`: runs the rewards, the advantage and the loss once, on made-up replies."""

from itertools import cycle, islice

import numpy as np
import torch

from mvstride.batching.encoder import Encoder
from mvstride.inference.sampler import Rollout
from mvstride.records.record import Record
from mvstride.training.grpo_config import GrpoConfig
from mvstride.training.job import TrainingJob
from mvstride.training.objectives.rollouts import trainer_state
from mvstride.training.rewards import Scorer


def _replies(record: Record, encoder: Encoder, config: GrpoConfig) -> list[Rollout]:
    """Made-up replies that alternate: the solution after some reasoning, and one that gives no answer."""
    opening, solution = "" if encoder.reply_prefix_of(record) else "<think>", record.solution
    texts = cycle([f"{opening}I compare the views.</think><answer>{solution}</answer>", "I cannot tell"])
    replies = []
    for whole in map(encoder.encode, islice(texts, config.num_generations)):
        tokens = np.array(whole[: config.max_completion_length])
        log_probs = np.full(len(tokens), -1, np.float32)
        replies.append(Rollout(tokens, log_probs, len(tokens) == len(whole), np.ones(len(tokens), bool)))
    return replies


def try_hooks(job: TrainingJob) -> None:
    """Raises a `UserError` that names the file, if one of the GRPO job's hooks fails or returns nonsense."""
    config, algorithm = job.grpo, job.algorithm
    assert algorithm
    encoder, records = Encoder(job.family.processor, job.family), job.records.take(job.order.records(1)[:2])
    sampled = [_replies(record, encoder, config) for record in records]
    groups = Scorer(job.rewards, config.reward_weights, encoder)(records, sampled, trainer_state(job, 0))
    algorithm.rollout_weights(np.array([[len(r.tokens) for r in group] for group in sampled]), config)
    advantages, segments = algorithm.token_advantages(records, groups, config, 1)[0][0]
    old = torch.from_numpy(sampled[0][0].log_probs)
    log_probs = old.clone().requires_grad_()
    algorithm.token_losses(
        log_probs,
        old,
        torch.from_numpy(segments),
        config,
        advantages=torch.from_numpy(advantages).float(),
        ref_log_probs=old if config.beta else None,
        entropies=-log_probs if config.entropy_coef or algorithm.needs_entropies else None,
        step=1,
    )
