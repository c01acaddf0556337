"""Samples replies from the live weights: prompts run within a cache budget, and take over finished rows."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from itertools import islice
from typing import Protocol

import numpy as np
import torch

from mvstride.batching.collator import padded
from mvstride.batching.planner import plan_rows
from mvstride.batching.sequence import Pixels, TokenSequence
from mvstride.inference.cuda_graphs import DecodeGraphs
from mvstride.inference.decoding import Decoder, DecodeSettings, cache_shape
from mvstride.models.attention import without_cudnn
from mvstride.models.policy import Policy

MAX_SEQUENCES = 512  # past this, a decode step is bound by arithmetic and gains nothing
CACHE_SHARE = 0.7  # of a GPU's free memory
PREFILL_ROWS = 2  # planned at a time; the pixels of all waiting prompts could take tens of gigabytes
CPU_PREFILL = 1024  # image tokens that keep a CPU busy; with more, it mostly waits for memory

Waiting = tuple[int, dict[int, Pixels]]


class StuckError(RuntimeError):
    """Decode steps have no effect, as when a CUDA graph works on memory that is no longer the sampler's."""


@dataclass(frozen=True)
class Rollout:
    """Sampled tokens, with the stop token if `finished`, and their log-probabilities at the temperature."""

    tokens: np.ndarray
    log_probs: np.ndarray
    finished: bool
    drawn: np.ndarray
    """False for each token that a `ToolHook` inserted. Its log-probability is the model's all the same."""


class ToolHook(Protocol):
    """Writes into replies as they are sampled, as a tool's result does. The prompt is not read again."""

    pause: int
    """The token after which it is asked."""

    def __call__(self, paused: list[tuple[int, int, np.ndarray]]) -> list[Sequence[int]]:
        """For each (prompt, rollout, tokens so far), the tokens to insert, if any."""


def slot_bytes(config: object, dtype: torch.dtype) -> int:
    """The cache's size per token."""
    return 2 * int(np.prod(cache_shape(config))) * dtype.itemsize


@dataclass
class Sampler:
    """`cache_gib` bounds the cache, but for one prompt's row, which is always granted.

    By default the cache takes 70% of a GPU's free memory, or 2 GiB on a CPU. It is freed after each call.
    A caller that gives the `longest_prompt` of all its calls gets one shape of cache, and keeps its graphs.
    """

    policy: Policy
    row_tokens: int = 8192
    cache_gib: float | None = None
    cuda_graphs: bool = True
    longest_prompt: int = 0
    # Only one set lasts. Two would share a cuBLAS workspace, which is freed with either of them.
    _kept: DecodeGraphs | None = field(default=None, init=False)

    def budget(self) -> float:
        if self.cache_gib is not None:
            return self.cache_gib * 2**30
        if self.policy.device.type != "cuda":
            return 2 * 2**30
        return CACHE_SHARE * (
            torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
        )

    @torch.no_grad()
    def sample(
        self,
        prompts: Sequence[TokenSequence],
        seeds: Sequence[Sequence[int]],
        *,
        rollouts: int,
        max_new_tokens: int,
        temperature: float,
        top_p: float = 1.0,
        pixels: Iterable[dict[int, Pixels]] | None = None,
        tool_hook: ToolHook | None = None,
    ) -> Iterator[tuple[int, list[Rollout]]]:
        """Yield (index, rollouts) as prompts finish: `rollouts` replies of up to `max_new_tokens` to each.

        Only `temperature` (0 is greedy) and `top_p` shape a draw; the model's own generation settings do not.
        A prompt's draws depend on its `seeds` alone, not on its neighbours. `pixels` gives, prompt by prompt,
        those of its visuals that are already decoded. `tool_hook` may insert a tool's result into a reply.
        """
        if not prompts:
            return
        policy = self.policy
        pause = tool_hook.pause if tool_hook else None
        settings = DecodeSettings(rollouts, max_new_tokens, temperature, pause, top_p)
        decoder, graphs = self._open(prompts, settings)
        rows = decoder.rows
        waiting = zip(range(len(prompts)), pixels or ({} for _ in prompts), strict=False)
        active: list[int] = []  # the prompt in each cache row
        used = np.zeros(rows, np.int64)  # an upper bound on the slots that each row has filled
        most = PREFILL_ROWS * self.row_tokens
        enough = most if policy.device.type == "cuda" else CPU_PREFILL
        try:
            while True:
                # Prefill is cheaper in bulk, so wait until a quarter of the rows are free.
                entering = islice(waiting, rows - len(active) if 4 * (rows - len(active)) >= rows else 0)
                for new in _batches(entering, prompts, enough, most):
                    self._admit(decoder, len(active), new, prompts, seeds)
                    used[len(active) : len(active) + len(new)] = [len(prompts[index]) for index, _ in new]
                    active += [index for index, _ in new]
                if not active:
                    return
                finished = decoder.done[: len(active)].all(1).nonzero()[:, 0].tolist()
                if finished:
                    for row, replies in zip(finished, decoder.replies(finished), strict=True):
                        yield (
                            active[row],
                            [Rollout(t, p, t[-1] in policy.stop_tokens, d) for t, p, d in replies],
                        )
                    active = _compact(decoder, active, finished, used)
                    continue
                if tool_hook and (paused := decoder.take_paused(len(active))):
                    answers = tool_hook([(active[row], rollout, tokens) for row, rollout, tokens in paused])
                    for (row, rollout, tokens), answer in zip(paused, answers, strict=True):
                        decoder.insert(row, rollout, len(tokens), answer)
                if used.max() > decoder.slots:
                    raise StuckError("a reply has not ended within its limit of tokens")
                # A graph's few shapes suit cuDNN, but the plain steps have another at every token.
                with nullcontext() if graphs else without_cudnn():
                    # A look at `done` stalls a GPU, so it is taken rarely, unless a reply may call a tool.
                    for _ in range(8 if graphs and not tool_hook else 1):
                        used[: len(active)] += rollouts
                        (graphs or decoder).advance(len(active), min(int(used.max()), decoder.slots))
        finally:
            decoder.close()

    @contextmanager
    def cache_taken(self) -> Iterator[None]:
        """Holds the memory of the last call's cache, so that the next one's must lie elsewhere."""
        taken = self._kept.decoder.new_cache() if self._kept else None
        yield
        del taken

    def _open(
        self, prompts: Sequence[TokenSequence], settings: DecodeSettings
    ) -> tuple[Decoder, DecodeGraphs | None]:
        """A decoder with its cache. Where the last such call had one of this shape, it is the same."""
        policy, graphed = self.policy, self.cuda_graphs and self.policy.device.type == "cuda"
        slots = padded(max(self.longest_prompt, *map(len, prompts)) + settings.rollouts * settings.limit, 64)
        fitting = int(self.budget() // (slots * slot_bytes(policy.model.config, policy.dtype)))
        rows = max(1, min(len(prompts), MAX_SEQUENCES // settings.rollouts, fitting))
        if graphed and rows * settings.rollouts == 1:  # the compiler would make a single token a case apart
            rows = 2
        graphs = self._kept
        if not graphs or not graphs.decoder.is_for(rows, slots, settings):
            graphs = DecodeGraphs(Decoder(policy, rows, slots, settings))
        graphs.decoder.open()
        if not graphed:
            return graphs.decoder, None
        self._kept = graphs
        graphs.drop_stale()
        return graphs.decoder, graphs

    def _admit(
        self,
        decoder: Decoder,
        first_row: int,
        new: list[Waiting],
        prompts: Sequence[TokenSequence],
        seeds: Sequence[Sequence[int]],
    ) -> None:
        loaded = {key: value for _, decoded in new for key, value in decoded.items()}
        keys = [prompts[index].inputs for index, _ in new]
        shape = (len(decoder.rollout), decoder.limit)
        for members in filter(None, plan_rows(keys, 1, max(self.row_tokens, *map(len, keys)))[0]):
            indices = [new[member][0] for member in members]
            batch = [prompts[index] for index in indices]
            uniforms = np.stack([np.random.default_rng(seeds[i]).random(shape, np.float32) for i in indices])
            row = self.policy.collate(batch, loaded).to(self.policy.device)
            decoder.prefill([first_row + member for member in members], batch, row, uniforms)


def _batches(
    waiting: Iterator[Waiting], prompts: Sequence[TokenSequence], enough: int, most: int
) -> Iterator[list[Waiting]]:
    """Prompts to prefill together, by the tokens of their distinct images.

    A batch with `enough` takes only prompts that share an image with it, and one with `most` only those
    that bring no new image.
    """
    taken, sizes = list[Waiting](), dict[int, int]()
    for index, pixels in waiting:
        own = {visual.key: len(visual.slots) for visual in prompts[index].visuals}
        limit = most if own.keys() & sizes.keys() else min(enough, most)
        if own.keys() - sizes.keys() and sum(sizes.values()) >= limit:
            yield taken
            taken, sizes = [], {}
        taken.append((index, pixels))
        sizes |= own
    if taken:
        yield taken


def _compact(decoder: Decoder, active: list[int], finished: list[int], used: np.ndarray) -> list[int]:
    """Fill the finished rows with the last unfinished ones, and return the prompt in each row."""
    left = len(active) - len(finished)
    holes = [row for row in finished if row < left]
    movers = sorted(set(range(left, len(active))) - set(finished))
    if holes:
        decoder.move(movers, holes, int(used[movers].max()))
    for mover, hole in zip(movers, holes, strict=True):
        active[hole], used[hole] = active[mover], used[mover]
    used[left:] = 0
    return active[:left]
