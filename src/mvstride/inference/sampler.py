"""Samples replies from the live weights: prompts run within a cache budget, and take over finished rows."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice, repeat
from typing import Protocol

import numpy as np
import torch

from mvstride.batching.sequence import Pixels, TokenSequence
from mvstride.inference.decoding.batch import AHEAD, DecodeBatch
from mvstride.inference.decoding.cache import CacheShapes, KvCache, slot_bytes
from mvstride.inference.decoding.cuda_graphs import DecodeGraphs
from mvstride.inference.decoding.decoder import Decoder
from mvstride.inference.decoding.replies import DecodeSettings, RecentReplies, Replies
from mvstride.inference.decoding.replies import Rollout as Rollout
from mvstride.inference.decoding.speculation import Speculator, pass_overhead, token_classes
from mvstride.inference.decoding.states import state_bytes
from mvstride.models.policy import Policy

MAX_SEQUENCES = 512  # past this, a decode pass is bound by arithmetic and gains nothing
CACHE_SHARE = 0.7  # of a GPU's free memory
PREFILL_ROWS = 2  # planned at a time; the pixels of all waiting prompts could take tens of gigabytes
CPU_PREFILL = 1024  # image tokens that keep a CPU busy; with more, it mostly waits for memory

Waiting = tuple[int, dict[int, Pixels]]


class ToolHook(Protocol):
    """Writes into replies as they are sampled, as a tool's result does. The prompt is not read again."""

    pause: int
    """The token after which it is asked."""

    def __call__(self, paused: list[tuple[int, int, np.ndarray]]) -> list[Sequence[int]]:
        """For each (prompt, rollout, tokens so far), the tokens to insert, if any."""


def default_budget(free_bytes: float) -> float:
    """The cache's share of a GPU's free memory.

    It is rounded down, by an eighth at most, so that a resumed run with a little more or less gets the same.
    """
    fraction, exponent = math.frexp(max(CACHE_SHARE * free_bytes, 0))
    return math.ldexp(int(16 * fraction) / 16, exponent)


def cache_shapes(
    slots: float,
    prompts: int,
    longest_prompt: int,
    rollouts: int,
    limit: int,
    *,
    graphed: bool,
    state_slots: float = 0,
) -> CacheShapes:
    """For a call with these sizes and a budget of `slots`. A reply's recurrent state takes `state_slots`."""
    rows = min(prompts, MAX_SEQUENCES // rollouts)
    if state_slots:  # they are set aside at the start, for as many prompts as are likely to fit
        row = longest_prompt + rollouts * (state_slots + RecentReplies().expected_slots(limit))
        rows = min(rows, int((slots - state_slots) / row))
    rows = max(1, rows)
    slots -= state_slots * (rows * rollouts + 1)
    return CacheShapes.within(slots, rows, longest_prompt, rollouts, limit, graphed=graphed)


@dataclass
class Sampler:
    """`cache_gib` bounds the cache, but for one prompt's row, which is always granted.

    By default the cache takes up to 70% of a GPU's free memory, or 2 GiB on a CPU. Each call frees it.
    A caller that gives the `longest_prompt` of all its calls gets one size of cache, and keeps its graphs.
    `speculative_decoding` draws the same tokens in fewer passes, with drafts from the `recent` replies.
    A model with recurrent layers makes no drafts, since its state could not forget a rejected one.
    """

    policy: Policy
    row_tokens: int = 8192
    cache_gib: float | None = None
    cuda_graphs: bool = True
    longest_prompt: int = 0
    speculative_decoding: bool = True
    recent: RecentReplies = field(default_factory=RecentReplies)
    # Only one set lasts. Two would share a cuBLAS workspace, which is freed with either of them.
    _kept: DecodeGraphs | None = field(default=None, init=False)
    _shapes: CacheShapes | None = field(default=None, init=False)

    def budget(self) -> float:
        if self.cache_gib is not None:
            return self.cache_gib * 2**30
        if self.policy.device.type != "cuda":
            return 2 * 2**30
        return default_budget(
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
        pause = tool_hook.pause if tool_hook else None
        batch = self._open(prompts, DecodeSettings(rollouts, max_new_tokens, temperature, pause, top_p))
        waiting, started = zip(range(len(prompts)), pixels or repeat({}), strict=False), 0
        changed = True  # whether there may be room for more prompts
        while len(batch.seats) or batch.preempted or started < len(prompts):
            if changed:
                started += self._admit(batch, waiting, started, seeds)
            else:
                batch.advance()
            if tool_hook and batch.paused:
                _ask(tool_hook, batch)
            finished = batch.take_finished(self.recent)
            changed = bool(finished)
            yield from finished

    @contextmanager
    def cache_taken(self) -> Iterator[None]:
        """Holds the memory of the last call's cache, so that the next one's must lie elsewhere."""
        taken = KvCache(self.policy, self._shapes).block.zero_() if self._shapes else None
        yield
        del taken

    def _open(self, prompts: Sequence[TokenSequence], settings: DecodeSettings) -> DecodeBatch:
        """An empty batch with its cache. It has the graphs of the last call, if they still serve."""
        policy, graphed = self.policy, self.cuda_graphs and self.policy.device.type == "cuda"
        slot = slot_bytes(policy.model.config, policy.dtype)
        self._shapes = shapes = cache_shapes(
            self.budget() / slot,
            len(prompts),
            max(self.longest_prompt, *map(len, prompts)),
            settings.rollouts,
            settings.limit,
            graphed=graphed,
            state_slots=state_bytes(policy.model.config, policy.dtype) / slot,
        )
        cache, graphs, speculator = KvCache(policy, shapes), self._kept, None
        if not graphs or graphs.decoder.settings != settings:
            graphs = DecodeGraphs(Decoder(policy, settings))
        if graphed:
            self._kept = graphs
            graphs.drop_stale(cache.tensors)
        is_stop = np.isin(np.arange(policy.model.config.get_text_config().vocab_size), policy.stop_tokens)
        replies = Replies(shapes.most_rows, settings, is_stop)
        # A draft is for neither the first token nor the last.
        if self.speculative_decoding and settings.limit > 2 and not cache.states:
            slots = max(map(len, prompts)) + settings.rollouts * self.recent.expected_slots(settings.limit)
            most_tokens = len(prompts) * settings.rollouts * settings.limit
            speculator = Speculator(
                replies, self.recent, token_classes(policy), pass_overhead(policy, slots), most_tokens
            )
        return DecodeBatch(
            prompts, replies, cache, graphs.decoder, graphs if graphed else None, speculator, self.row_tokens
        )

    def _admit(
        self, batch: DecodeBatch, waiting: Iterator[Waiting], first: int, seeds: Sequence[Sequence[int]]
    ) -> int:
        """Fill the free rows with preempted prompts, then with those from `first` on, and count the latter.

        A prompt is expected to need what recent replies did, not the most that it could.
        """
        shapes, settings, running = batch.cache.shapes, batch.replies.settings, len(batch.seats)
        coming = batch.prompts[first : first + len(batch.replies.free_seats) + 1]
        if not coming and not batch.preempted:
            return 0
        longest, needed = (
            max(map(len, coming), default=0),
            batch.slots_needed([*batch.seats, *batch.preempted]),
        )
        expected = max(AHEAD, self.recent.expected_slots(settings.limit))
        rows = shapes.rows_of(max(needed, longest + settings.rollouts * expected))
        if 4 * (rows - running) < rows:  # prefill is cheaper in bulk
            return 0
        returning, batch.preempted = batch.preempted[: rows - running], batch.preempted[rows - running :]
        count = _entering(coming, rows - running - len(returning), idle=not running and not returning)
        if not count and not returning:
            return 0
        needed = max(needed, longest + settings.rollouts * min(AHEAD, settings.limit))
        batch.cache.fit(running + len(returning) + count, needed)
        for seat in returning:
            batch.prefill([seat], {})
        most = PREFILL_ROWS * self.row_tokens
        enough = most if self.policy.device.type == "cuda" else CPU_PREFILL
        for new in _batches(islice(waiting, count), batch.prompts, enough, most):
            loaded = {key: value for _, decoded in new for key, value in decoded.items()}
            batch.prefill([batch.start(index, seeds[index]) for index, _ in new], loaded)
        batch.take_first_tokens()
        return count


def _ask(tool_hook: ToolHook, batch: DecodeBatch) -> None:
    replies, paused, batch.paused = batch.replies, batch.paused, []
    asked = [
        (
            int(replies.prompt_index[reply // replies.rollouts]),
            reply % replies.rollouts,
            replies.written(reply),
        )
        for reply in paused
    ]
    for reply, answer in zip(paused, tool_hook(asked), strict=True):
        batch.insert(reply, answer)


def _entering(coming: Sequence[TokenSequence], room: int, *, idle: bool) -> int:
    """How many of these prompts start now. Neighbours with the same images wait to be prefilled together."""
    if room >= len(coming):
        return len(coming)
    shown = [[visual.key for visual in prompt.visuals] for prompt in coming[: room + 1]]
    count = room
    while count and shown[room] and shown[count - 1] == shown[room]:
        count -= 1
    return room if idle and not count else count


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
