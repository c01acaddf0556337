"""Tokens a decoder pass, and sampling time, with a trained model at temperature 1.

python -m benchmarks.speculation MODEL DATA [--prompts 2] [--steps 12] [--warm-up 4]

Each step samples 8 rollouts of prompts that no earlier step had, with and without speculation. The replies do
not depend on the drafts, so they are also replayed with the drafts that a GPU would make. The last line has
each figure's mean, least and most after the warm-up.
"""

import argparse
import json
import random
import time
from pathlib import Path

import numpy as np

from mvstride.batching.sequence import TokenSequence
from mvstride.inference.decoding.replies import (
    DecodeSettings,
    RecentReplies,
    Replies,
    Rollout,
    tokens_per_pass,
)
from mvstride.inference.decoding.speculation import GPU_OVERHEAD, LONGEST_DRAFT, Speculator, token_classes
from mvstride.inference.generator import Generator, encode_prompt
from mvstride.inference.sampler import Sampler, cache_shapes
from mvstride.models.policy import Policy
from mvstride.records import read_records

ROLLOUTS = 8


def replayed_on_a_gpu(
    prompts: list[TokenSequence],
    seeds: list[tuple[int, int]],
    rollouts: list[Rollout],
    recent: RecentReplies,
    limit: int,
    policy: Policy,
) -> list[Rollout]:
    """The same rollouts, with the passes that they would take there."""
    classes = token_classes(policy)
    is_stop = np.isin(np.arange(len(classes)), policy.stop_tokens)
    replies = Replies(len(prompts), DecodeSettings(ROLLOUTS, limit, 1.0), is_stop)
    speculator = Speculator(replies, recent, classes, GPU_OVERHEAD, len(rollouts) * limit)
    shapes = cache_shapes(2**30, len(prompts), max(map(len, prompts)), ROLLOUTS, limit, graphed=True)
    for index, (prompt, seed) in enumerate(zip(prompts, seeds, strict=True)):
        speculator.start(replies.start(index, prompt, seed), prompt)
    known = np.array([np.pad(r.tokens, (0, limit + LONGEST_DRAFT - len(r.tokens))) for r in rollouts])
    while len(live := np.flatnonzero(~replies.done)):
        seats, rows = np.unique(live // ROLLOUTS, return_inverse=True)
        coming = known[live[:, None], replies.length[live, None] + np.arange(LONGEST_DRAFT + 1)]
        counts = np.ones_like(live)
        if replies.length.any():  # the first token is the prefill's
            if drafts := speculator.draft(live, rows, shapes.holding(len(seats), 1)[0]):
                right = coming[:, : drafts.tokens.shape[1]] == drafts.tokens
                counts += np.minimum(drafts.counts, right.cumprod(1).sum(1))
            else:
                speculator.resting -= 1
        replies.extend(live, coming, np.zeros(coming.shape), counts)
        replies.passes[live] += 1
    return [rollout for _, group in replies.finish(np.arange(len(prompts)), recent) for rollout in group]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("data", type=Path, help="records, with the system prompt that the model needs")
    for name, default in {"prompts": 2, "steps": 12, "warm-up": 4, "max-new-tokens": 1024}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    policy, limit = Generator(given.model).policy, given.max_new_tokens
    records = random.Random(0).sample(list(read_records(given.data)), given.prompts * given.steps)
    samplers = {"plain": Sampler(policy, speculative_decoding=False), "speculative": Sampler(policy)}
    clock = time.process_time if policy.device.type == "cpu" else time.perf_counter
    recent, lines = RecentReplies(), []
    for step in range(given.steps):
        own = records[step * given.prompts :][: given.prompts]
        prompts, seeds = [encode_prompt(policy, r) for r in own], [(step, n) for n in range(len(own))]
        line, drawn = dict[str, float](), dict[str, list[Rollout]]()
        for name, sampler in sorted(samplers.items(), reverse=step % 2 == 1):
            began = clock()
            groups = dict(
                sampler.sample(prompts, seeds, rollouts=ROLLOUTS, max_new_tokens=limit, temperature=1)
            )
            line[f"{name}_seconds"] = clock() - began
            drawn[name] = [rollout for index in sorted(groups) for rollout in groups[index]]
        on_a_gpu = replayed_on_a_gpu(prompts, seeds, drawn["plain"], recent, limit, policy)
        line |= {
            "tokens_per_pass": tokens_per_pass(drawn["speculative"]),
            "tokens_per_pass_on_a_gpu": tokens_per_pass(on_a_gpu),
            "completion_length": float(np.mean([len(rollout.tokens) for rollout in on_a_gpu])),
            "changed_rollouts": sum(
                not np.array_equal(a.tokens, b.tokens) for a, b in zip(*drawn.values(), strict=True)
            ),
        }
        lines.append(dict(sorted(line.items())))
        print(step + 1, *(f"{key} {value:.3g}" for key, value in lines[-1].items()), flush=True)
    counted = {key: [line[key] for line in lines[given.warm_up :]] for key in lines[0]}
    print(json.dumps({key: np.round([np.mean(v), min(v), max(v)], 3).tolist() for key, v in counted.items()}))


if __name__ == "__main__":
    main()
