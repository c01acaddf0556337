"""The sampler's state on the device: one cache row per prompt, with its rollouts interleaved behind it.

Token t of rollout r lies in slot `prompt length + t * rollouts + r`, so a decode step reads a prompt's keys
and values once for all its rollouts. A step is tensor operations only, which lets a CUDA graph replay it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from torch.nn.functional import scaled_dot_product_attention

from mvstride.batching.collator import PackedBatch, upload
from mvstride.batching.sequence import TokenSequence
from mvstride.models.attention import Attend, additive
from mvstride.models.compiling import compiled, mark_varying
from mvstride.models.policy import Policy

DRAWN = -1  # in place of an inserted token


def cache_shape(config: Any) -> tuple[int, int, int]:
    """Layers, key-value heads and head width."""
    text = config.get_text_config()
    width = getattr(text, "head_dim", None) or text.hidden_size // text.num_attention_heads
    return text.num_hidden_layers, text.num_key_value_heads, width


class _Prefill:
    """Forest attention that also copies each prompt's keys and values to its cache row."""

    def __init__(
        self, cache: torch.Tensor, attend: Attend, source: torch.Tensor, row: torch.Tensor, slot: torch.Tensor
    ) -> None:
        self.layers, self.attend, self.source, self.row, self.slot = iter(cache), attend, source, row, slot

    def __call__(
        self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float
    ) -> torch.Tensor:
        for cached, states in zip(next(self.layers), (key, value), strict=True):
            cached[self.row, :, self.slot] = states[0].transpose(0, 1)[self.source]
        return self.attend(query, key, value, scale)


class _Decode:
    """Attention of one new token per rollout over its row. `mask` is (rows, 1, queries, slots)."""

    def __init__(
        self, cache: torch.Tensor, row: torch.Tensor, slot: torch.Tensor, mask: torch.Tensor
    ) -> None:
        self.layers, self.row, self.slot, self.mask = iter(cache), row, slot, mask

    def __call__(
        self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float
    ) -> torch.Tensor:
        rows, slots = self.mask.shape[0], self.mask.shape[-1]
        query, key, value = (s[0].transpose(0, 1).unflatten(0, (rows, -1)) for s in (query, key, value))
        keys, values = next(self.layers)
        keys[self.row, :, self.slot], values[self.row, :, self.slot] = key, value
        # Heads that share keys become further queries of one head, so no key is read twice.
        folded = query.transpose(1, 2).reshape(rows, key.shape[2], -1, query.shape[-1])
        output = scaled_dot_product_attention(
            folded, keys[:rows, :, :slots], values[:rows, :, :slots], self.mask, scale=scale
        )
        by_head = output.unflatten(2, (-1, query.shape[1])).permute(0, 3, 1, 2, 4)
        return by_head.reshape(1, -1, *query.shape[2:]).transpose(1, 2)


def _nucleus(probs: torch.Tensor, top_p: torch.Tensor) -> torch.Tensor:
    """`probs` with zero for all but the fewest likeliest tokens that together reach `top_p`."""
    ranked, order = probs.sort(dim=-1, descending=True, stable=True)
    return torch.zeros_like(probs).scatter(-1, order, ranked * (ranked.cumsum(-1) - ranked < top_p))


def choose(
    logits: torch.Tensor,
    uniform: torch.Tensor,
    inserted: torch.Tensor,
    temperature: torch.Tensor | None,
    top_p: torch.Tensor | None = None,
) -> tuple[torch.Tensor, ...]:
    """Tokens drawn by inverting the distribution function, and their log-probabilities in the whole softmax.

    Without a temperature, they are the likeliest ones.
    """
    log_probs = torch.log_softmax(logits.float() / (1.0 if temperature is None else temperature), -1)
    if temperature is None:
        tokens = log_probs.argmax(-1, keepdim=True)
    else:
        probs = log_probs.exp()
        cumulative = (probs if top_p is None else _nucleus(probs, top_p)).cumsum(-1)
        tokens = torch.searchsorted(cumulative, uniform * cumulative[..., -1:], right=True)
        tokens = tokens.clamp(max=logits.shape[-1] - 1)
    tokens = torch.where(inserted == DRAWN, tokens, inserted)
    return tokens, log_probs.gather(-1, tokens)


@cache
def _compiled_choose() -> Any:
    return compiled(choose)


@dataclass(frozen=True)
class DecodeSettings:
    """`rollouts` replies to a prompt, of up to `limit` tokens.

    A reply that draws the token `pause` is marked, so that the caller can `insert` what follows it.
    """

    rollouts: int
    limit: int
    temperature: float
    pause: int | None = None
    top_p: float = 1.0


class Decoder:
    """`rows` prompts of up to `slots - rollouts * limit` tokens, each with its replies in progress.

    It holds its cache between `open` and `close`, and keeps its small tensors for the next `open`.
    """

    cache: torch.Tensor  # (layers, keys and values, rows, heads, slots, width)

    def __init__(self, policy: Policy, rows: int, slots: int, settings: DecodeSettings) -> None:
        self.policy, self.rows, self.slots, self.settings = policy, rows, slots, settings
        self.limit, self.pause = settings.limit, settings.pause
        device, config = policy.device, policy.model.config
        self.queries_per_key = config.get_text_config().num_attention_heads // cache_shape(config)[1]
        self.temperature = (
            torch.full((), settings.temperature, device=device) if settings.temperature else None
        )
        self.top_p = torch.full((), settings.top_p, device=device) if settings.top_p < 1 else None
        self.stops = upload(policy.stop_tokens, device)
        self.rollout = torch.arange(settings.rollouts, device=device)
        self.prompt_length, self.position, self.step = (
            torch.zeros(rows, dtype=torch.long, device=device) for _ in range(3)
        )
        self.done = torch.ones(rows, settings.rollouts, dtype=torch.bool, device=device)
        self.length, self.last = (torch.zeros_like(self.done, dtype=torch.long) for _ in range(2))
        # The spare column takes the writes of a row that has reached the limit.
        self.tokens = torch.zeros(*self.done.shape, self.limit + 1, dtype=torch.long, device=device)
        self.uniforms, self.log_probs = (torch.zeros_like(self.tokens, dtype=torch.float32) for _ in range(2))
        self.inserted = torch.full_like(self.tokens, DRAWN)
        self.paused = torch.zeros_like(self.done)

    def is_for(self, rows: int, slots: int, settings: DecodeSettings) -> bool:
        return (self.rows, self.slots, self.settings) == (rows, slots, settings)

    def new_cache(self) -> torch.Tensor:
        """It is one block, which the allocator is likely to hand back at the same address."""
        layers, heads, width = cache_shape(self.policy.model.config)
        shape = (layers, 2, self.rows, heads, self.slots, width)
        return torch.zeros(shape, dtype=self.policy.dtype, device=self.policy.device)

    def open(self) -> None:
        self.cache = self.new_cache()
        self.done.fill_(True)

    def close(self) -> None:
        del self.cache

    def addresses(self) -> list[int]:
        """Of all that a step reads and that can move."""
        return [t.data_ptr() for t in (self.cache, *self.policy.parameters(), *self.policy.buffers())]

    def prefill(
        self, rows: list[int], prompts: Sequence[TokenSequence], row: PackedBatch, uniforms: np.ndarray
    ) -> None:
        """Start the prompts of the forest `row` in cache rows `rows`, and draw their first tokens."""
        device, counts = self.policy.device, [len(prompt) for prompt in prompts]
        index, lengths = upload(rows, device), upload(counts, device)
        places = np.repeat(rows, counts), np.concatenate([np.arange(count) for count in counts])
        attend = self.policy.forest_attention(row)
        hidden = self.policy.read(
            row, _Prefill(self.cache, attend, row.paths, *(upload(place, device) for place in places))
        )
        self.prompt_length[index] = lengths
        self.position[index] = upload([prompt.next_position for prompt in prompts], device)
        self.uniforms[index, :, : self.limit] = upload(uniforms, device)
        for held, start in ((self.step, 0), (self.length, 0), (self.done, False), (self.inserted, DRAWN)):
            held.index_fill_(0, index, start)
        logits = self.policy.model.lm_head(hidden[row.paths[lengths.cumsum(0) - 1]])
        self._emit(index, logits[:, None].expand(-1, len(self.rollout), -1).flatten(0, 1))

    def advance(self, rows: int, slots: int) -> None:
        """Draw the next token of every rollout in the first `rows` rows, which use at most `slots` slots."""
        rollouts, device = len(self.rollout), self.policy.device
        prompt, behind = self.prompt_length[:rows, None], (self.step[:rows, None] - 1).clamp(min=0)
        # A free row that a graph still runs keeps counting steps, so its writes are held within the cache.
        slot = (prompt + behind * rollouts + self.rollout).clamp(max=slots - 1)
        offset = torch.arange(slots, device=device) - prompt[:, None]
        own = (offset % rollouts == self.rollout[:, None]) & (offset <= (slot - prompt)[..., None])
        mask = additive((offset < 0) | own, self.policy.dtype).repeat(1, self.queries_per_key, 1)[:, None]
        hidden = self.policy.decode(
            self.policy.decoder.embed_tokens(self.last[:rows].view(1, -1)),
            (self.position[:rows, None] + behind).expand(3, rows, rollouts).reshape(3, 1, -1),
            _Decode(self.cache, torch.arange(rows, device=device)[:, None], slot, mask),
        )
        self._emit(slice(rows), self.policy.model.lm_head(hidden[0]), fused=self.policy.compiled)

    def _emit(self, rows: slice | torch.Tensor, logits: torch.Tensor, *, fused: bool = False) -> None:
        """`logits` has a line for each rollout of these rows."""
        step = self.step[rows]
        row = torch.arange(len(self.step), device=step.device)[rows]
        inserted = self.inserted[row, :, step]
        given = logits, self.uniforms[row, :, step].view(-1, 1), inserted.view(-1, 1)
        if fused:  # copies, since the compiler would guard on the sizes of the tensors that they are views of
            given = (
                mark_varying(logits, 0),
                mark_varying(given[1].clone(), 0),
                mark_varying(given[2].clone(), 0),
            )
        chosen = (_compiled_choose() if fused else choose)(*given, self.temperature, self.top_p)
        tokens, log_probs = (column.view(inserted.shape) for column in chosen)
        self.tokens[row, :, step] = self.last[rows] = tokens
        self.log_probs[row, :, step] = log_probs
        self.length[rows] += ~self.done[rows]
        self.done[rows] |= (tokens[..., None] == self.stops).any(-1) | (self.length[rows] == self.limit)
        self.step[rows] = (step + 1).clamp(max=self.limit)
        if self.pause is not None:
            self.paused[rows] = (tokens == self.pause) & (inserted == DRAWN) & ~self.done[rows]

    def take_paused(self, rows: int) -> list[tuple[int, int, np.ndarray]]:
        """The row, the rollout and the tokens so far of each reply that has just paused."""
        places = self.paused[:rows].nonzero().tolist()
        self.paused.zero_()
        return [(row, r, self.tokens[row, r, : int(self.step[row])].cpu().numpy()) for row, r in places]

    def insert(self, row: int, rollout: int, start: int, tokens: Sequence[int]) -> None:
        """The next steps feed these tokens to the reply, while the others go on drawing theirs."""
        room = self.inserted[row, rollout, start : self.limit][: len(tokens)]
        room.copy_(torch.tensor(tokens[: len(room)], dtype=torch.long))

    def replies(self, rows: list[int]) -> list[list[tuple[np.ndarray, ...]]]:
        """For each of these rows, each rollout's tokens, their log-probabilities, and which were drawn."""
        index = upload(rows, self.policy.device)
        lengths = self.length[index].tolist()
        longest = max(map(max, lengths))
        tokens, log_probs, inserted = (
            held[index, :, :longest].cpu().numpy() for held in (self.tokens, self.log_probs, self.inserted)
        )
        columns = tokens, log_probs, inserted == DRAWN
        return [
            [tuple(column[row, r, :length] for column in columns) for r, length in enumerate(row_lengths)]
            for row, row_lengths in enumerate(lengths)
        ]

    def move(self, sources: list[int], targets: list[int], slots: int) -> None:
        """Move rows into free ones, so that those in use stay at the front."""
        state = (self.prompt_length, self.position, self.step, self.done, self.length, self.last)
        old, new = upload([sources, targets], self.policy.device)
        for held in (*state, self.tokens, self.uniforms, self.log_probs, self.inserted, self.paused):
            held[new] = held[old]
        for source, target in zip(sources, targets, strict=True):
            self.cache[:, :, target, :, :slots] = self.cache[:, :, source, :, :slots]
