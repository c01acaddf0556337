"""The sampler's state on the device: one cache row per prompt, with its rollouts interleaved behind it.

Token t of rollout r lies in slot `prompt length + t * rollouts + r`, so a decode step reads a prompt's keys
and values once for all its rollouts. A step is tensor operations only, which lets a CUDA graph replay it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.nn.functional import scaled_dot_product_attention

from mvstride.batching.rows import Row
from mvstride.batching.sequence import TokenSequence
from mvstride.models.attention import Attend, additive, forest_attention
from mvstride.models.policy import Policy

DRAWN = -1  # in place of an inserted token


def cache_shape(config: Any) -> tuple[int, int, int]:
    """Layers, key-value heads and head width."""
    text = config.get_text_config()
    width = getattr(text, "head_dim", None) or text.hidden_size // text.num_attention_heads
    return text.num_hidden_layers, text.num_key_value_heads, width


class _Prefill:
    """Forest attention that also copies each prompt's keys and values to its cache row."""

    def __init__(self, attend: Attend, source: torch.Tensor, row: torch.Tensor, slot: torch.Tensor) -> None:
        self.attend, self.source, self.row, self.slot = attend, source, row, slot

    def __call__(
        self, module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float
    ) -> torch.Tensor:
        for cache, states in ((module.cached_keys, key), (module.cached_values, value)):
            cache[self.row, :, self.slot] = states[0].transpose(0, 1)[self.source]
        return self.attend(module, query, key, value, scale)


class _Decode:
    """Attention of one new token per rollout over its row. `mask` is (rows, 1, queries, slots)."""

    def __init__(self, row: torch.Tensor, slot: torch.Tensor, mask: torch.Tensor) -> None:
        self.row, self.slot, self.mask = row, slot, mask

    def __call__(
        self, module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float
    ) -> torch.Tensor:
        rows, slots = self.mask.shape[0], self.mask.shape[-1]
        module.cached_keys[self.row, :, self.slot] = key.transpose(1, 2)
        module.cached_values[self.row, :, self.slot] = value.transpose(1, 2)
        # Heads that share keys become further queries of one head, so no key is read twice.
        folded = query.reshape(rows, key.shape[1], -1, query.shape[-1])
        keys, values = module.cached_keys[:rows, :, :slots], module.cached_values[:rows, :, :slots]
        return scaled_dot_product_attention(folded, keys, values, self.mask, scale=scale).reshape(query.shape)


def choose(
    logits: torch.Tensor, uniform: torch.Tensor, temperature: float, inserted: torch.Tensor | None = None
) -> tuple[torch.Tensor, ...]:
    """Tokens from the whole softmax, by inverting its distribution function, and their log-probabilities."""
    log_probs = torch.log_softmax(logits.float() / (temperature or 1.0), -1)
    if temperature == 0:
        tokens = log_probs.argmax(-1, keepdim=True)
    else:
        cumulative = log_probs.exp().cumsum(-1)
        tokens = torch.searchsorted(cumulative, uniform * cumulative[..., -1:], right=True)
        tokens = tokens.clamp(max=logits.shape[-1] - 1)
    if inserted is not None:
        tokens = torch.where(inserted == DRAWN, tokens, inserted)
    return tokens, log_probs.gather(-1, tokens)


class Decoder:
    """`rows` prompts of up to `slots - rollouts * limit` tokens, each with `rollouts` replies in progress.

    A reply that draws the token `pause` is marked, so that the caller can `insert` what follows it.
    """

    def __init__(
        self,
        policy: Policy,
        rows: int,
        slots: int,
        rollouts: int,
        limit: int,
        temperature: float,
        pause: int | None = None,
    ) -> None:
        self.policy, self.limit, self.temperature, self.pause = policy, limit, temperature, pause
        device, config = policy.device, policy.model.config
        _, heads, width = cache_shape(config)
        self.queries_per_key = config.get_text_config().num_attention_heads // heads
        self.modules = [layer.self_attn for layer in policy.decoder.layers]
        for module in self.modules:  # kept on the module, so that all layers share one compiled graph
            module.cached_keys = torch.zeros(rows, heads, slots, width, dtype=policy.dtype, device=device)
            module.cached_values = torch.zeros_like(module.cached_keys)
        self.stops = torch.tensor(policy.stop_tokens, device=device)
        self.rollout = torch.arange(rollouts, device=device)
        self.prompt_length, self.position, self.step = (
            torch.zeros(rows, dtype=torch.long, device=device) for _ in range(3)
        )
        self.done = torch.ones(rows, rollouts, dtype=torch.bool, device=device)
        self.length, self.last = (torch.zeros_like(self.done, dtype=torch.long) for _ in range(2))
        # The spare column takes the writes of a row that has reached the limit.
        self.tokens = torch.zeros(rows, rollouts, limit + 1, dtype=torch.long, device=device)
        self.uniforms, self.log_probs = (torch.zeros_like(self.tokens, dtype=torch.float32) for _ in range(2))
        self.inserted = torch.full_like(self.tokens, DRAWN)
        self.paused = torch.zeros_like(self.done)

    def close(self) -> None:
        for module in self.modules:
            del module.cached_keys, module.cached_values

    def prefill(
        self, rows: list[int], prompts: Sequence[TokenSequence], row: Row, uniforms: np.ndarray
    ) -> None:
        """Start the prompts of the forest `row` in cache rows `rows`, and draw their first tokens."""
        device = self.policy.device
        index = torch.tensor(rows, device=device)
        lengths = torch.tensor([len(prompt) for prompt in prompts], device=device)
        slots = torch.from_numpy(np.concatenate([np.arange(len(prompt)) for prompt in prompts])).to(device)
        attend = forest_attention(row.subtree_end, self.policy.dtype)
        hidden = self.policy.read(row, _Prefill(attend, row.paths, index.repeat_interleave(lengths), slots))
        self.prompt_length[index] = lengths
        self.position[index] = torch.tensor([prompt.next_position for prompt in prompts], device=device)
        self.uniforms[index, :, : self.limit] = torch.from_numpy(uniforms).to(device)
        self.step[index], self.length[index], self.done[index], self.inserted[index] = 0, 0, False, DRAWN
        logits = self.policy.model.lm_head(hidden[row.paths[lengths.cumsum(0) - 1]])
        self._emit(index, logits[:, None].expand(-1, len(self.rollout), -1))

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
            self.policy.decoder.embed_tokens(self.last[:rows]),
            (self.position[:rows, None] + behind).expand(3, rows, rollouts),
            _Decode(torch.arange(rows, device=device)[:, None], slot, mask),
        )
        self._emit(slice(rows), self.policy.model.lm_head(hidden))

    def _emit(self, rows: slice | torch.Tensor, logits: torch.Tensor) -> None:
        step = self.step[rows]
        row = torch.arange(len(self.step), device=step.device)[rows]
        inserted = None if self.pause is None else self.inserted[row, :, step][..., None]
        tokens, log_probs = choose(logits, self.uniforms[row, :, step][..., None], self.temperature, inserted)
        self.tokens[row, :, step] = self.last[rows] = tokens[..., 0]
        self.log_probs[row, :, step] = log_probs[..., 0]
        self.length[rows] += ~self.done[rows]
        self.done[rows] |= (tokens == self.stops).any(-1) | (self.length[rows] == self.limit)
        self.step[rows] = (step + 1).clamp(max=self.limit)
        if inserted is not None:
            self.paused[rows] = ((tokens == self.pause) & (inserted == DRAWN))[..., 0] & ~self.done[rows]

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
        lengths = self.length[rows].tolist()
        longest = max(map(max, lengths))
        tokens, log_probs, inserted = (
            held[rows, :, :longest].cpu().numpy() for held in (self.tokens, self.log_probs, self.inserted)
        )
        columns = tokens, log_probs, inserted == DRAWN
        return [
            [tuple(column[row, r, :length] for column in columns) for r, length in enumerate(row_lengths)]
            for row, row_lengths in enumerate(lengths)
        ]

    def move(self, sources: list[int], targets: list[int], slots: int) -> None:
        """Move rows into free ones, so that those in use stay at the front."""
        state = (self.prompt_length, self.position, self.step, self.done, self.length, self.last)
        for held in (*state, self.tokens, self.uniforms, self.log_probs, self.inserted, self.paused):
            held[targets] = held[sources]
        for module in self.modules:
            for cache in (module.cached_keys, module.cached_values):
                cache[targets, :, :slots] = cache[sources, :, :slots]
