"""The key-value cache: a row of slots for each prompt, which its rollouts share.

Attention does not depend on the order of keys, so a token takes any free slot of its row, and a label says
whose the slot is. A finished rollout and a rejected draft give their slots back at once. The rows lie in one
block of memory, which is divided anew into fewer and longer rows, or shorter ones, as the replies require.
The states of recurrent layers lie in the same block, after the rows.
"""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch

from mvstride.batching.collator import padded, upload
from mvstride.inference.decoding.states import States, state_bytes
from mvstride.models.policy import Policy
from mvstride.models.recurrence import recurrent_layers

# Labels of slots. Any other is that of a reply's token: its rollout * the limit of tokens + its index.
PROMPT, FREE = -1, np.iinfo(np.int32).max
EMPTY = -1  # in place of the seat of a row's prompt
ALIGNMENT = 64  # of a row's slots
# A smaller pass takes a GPU about as long, so it needs no graph of its own.
FEWEST_ROWS, FEWEST_SEQUENCES, FEWEST_SLOTS = 4, 16, 2048


def cache_shape(config: Any) -> tuple[int, int, int]:
    """Layers with attention, their key-value heads and head width."""
    text = config.get_text_config()
    width = getattr(text, "head_dim", None) or text.hidden_size // text.num_attention_heads
    return recurrent_layers(config).count(False), text.num_key_value_heads, width


def slot_bytes(config: object, dtype: torch.dtype) -> int:
    """The cache's size per token."""
    return 2 * int(np.prod(cache_shape(config))) * dtype.itemsize


def _round_up(size: int) -> int:
    """The next of 1, 2, 4, 8, 12, 16, 24, ..."""
    power = 1 << (size - 1).bit_length()
    return power * 3 // 4 if 8 < size <= power * 3 // 4 else power


@dataclass(frozen=True)
class CacheShapes:
    """The ways to divide `capacity` slots into rows. With `graphed` there are few, as each needs a graph."""

    capacity: int
    most_rows: int
    most_slots: int
    rollouts: int
    graphed: bool

    @classmethod
    def within(
        cls, budget: float, most_rows: int, prompt: int, rollouts: int, limit: int, *, graphed: bool
    ) -> "CacheShapes":
        """`budget` counts slots. One `prompt` with replies of `limit` tokens is always granted."""
        slots = padded(prompt + rollouts * limit, ALIGNMENT)
        return cls(max(slots, min(most_rows * slots, int(budget) - 1)), most_rows, slots, rollouts, graphed)

    @cached_property
    def _row_counts(self) -> list[int]:
        counts = range(1, self.most_rows + 1)
        return sorted({min(_round_up(count), self.most_rows) for count in counts} if self.graphed else counts)

    def rows_of(self, slots: int) -> int:
        """The most rows that fit, if each needs `slots`."""
        fitting = self.capacity // padded(min(slots, self.most_slots), ALIGNMENT)
        return self._row_counts[bisect_right(self._row_counts, fitting) - 1]

    def holding(self, rows: int, slots: int) -> tuple[int, int]:
        """The smallest shape of at least this size."""
        if self.graphed:
            fewest = max(FEWEST_ROWS, -(-FEWEST_SEQUENCES // self.rollouts))
            rows = max(rows, min(fewest, self.rows_of(slots)))
        rows = self._row_counts[bisect_left(self._row_counts, rows)]
        slots = _round_up(padded(max(slots, FEWEST_SLOTS * self.graphed), 4 * ALIGNMENT))
        return rows, min(slots, self.most_slots, self.capacity // rows // ALIGNMENT * ALIGNMENT)


class CacheTensors(NamedTuple):
    """What the sampler keeps on the device."""

    slots: torch.Tensor  # (layers, keys and values, slots, heads, width)
    states: States | None


class KvCache:
    """`labels` has each slot's label, and `seats` each row's prompt, by its seat in `Replies`."""

    def __init__(self, policy: Policy, shapes: CacheShapes) -> None:
        config, dtype = policy.model.config, policy.dtype
        layers, heads, width = cache_shape(config)
        self.shapes, self.spare = shapes, shapes.capacity  # the spare slot takes the writes of padding
        sizes = [
            slot_bytes(config, dtype) * (shapes.capacity + 1),
            state_bytes(config, dtype) * (shapes.most_rows * shapes.rollouts + 1),
        ]
        # The allocator is likely to hand a single block back at the same address, which keeps graphs valid.
        slots, states = torch.empty(sum(sizes), dtype=torch.uint8, device=policy.device).split(sizes)
        self.block = slots.view(dtype).view(layers, 2, shapes.capacity + 1, heads, width)
        self.states = States.within(states, config, dtype) if len(states) else None
        self.tensors = CacheTensors(self.block, self.states)
        self.labels, self.seats = np.zeros((0, 0), np.int32), np.zeros(0, np.int64)
        self._zeroed = 0

    @property
    def held(self) -> np.ndarray:
        """The rows that have a prompt."""
        return np.flatnonzero(self.seats != EMPTY)

    def fit(self, rows: int, slots: int) -> None:
        """Make room for `rows` rows of `slots` slots, and shrink if a quarter of the cache is idle."""
        now, later = self.labels.shape, self.shapes.holding(rows, slots * 9 // 8)
        if rows > now[0] or slots > now[1] or 4 * later[0] * later[1] <= 3 * self.labels.size:
            self._divide(*self.shapes.holding(rows, slots))

    def _divide(self, rows: int, slots: int) -> None:
        """Move what is used to the start of new rows."""
        held, old = self.held, self.labels
        row, slot = np.nonzero(old[held] != FREE)
        sources, targets = held[row] * old.shape[1] + slot, row * slots + ranks_within(row)
        self.seats = np.concatenate([self.seats[held], np.full(rows - len(held), EMPTY)])
        self.labels = np.full((rows, slots), FREE, np.int32)
        self.labels[:, 0] = PROMPT  # even padding in an empty row must see something
        self.labels.flat[targets] = old.flat[sources]
        if self.labels.size > self._zeroed:  # a masked slot is still read, and must hold a number
            self.block[:, :, self._zeroed : self.labels.size].zero_()
            self._zeroed = self.labels.size
        if (moved := sources != targets).any():
            source, target = upload(np.stack([sources[moved], targets[moved]]), self.block.device)
            for states in self.block.flatten(0, 1):
                states.index_copy_(0, target, states.index_select(0, source))

    def open_row(self, seat: int, labels: np.ndarray) -> int:
        """Give the first slots of an empty row these labels. Returns the first one's place in the block."""
        row = int(np.argmax(self.seats == EMPTY))
        self.seats[row], self.labels[row, : len(labels)] = seat, labels
        return row * self.labels.shape[1]

    def close_rows(self, rows: np.ndarray) -> None:
        self.seats[rows], self.labels[rows, 1:] = EMPTY, FREE

    def take(self, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """A free slot for each label, in its row. `rows` ascend. Returns the slots' places in the block."""
        free = np.flatnonzero(self.labels == FREE)
        slots = free[np.searchsorted(free, rows * self.labels.shape[1]) + ranks_within(rows)]
        self.labels.flat[slots] = labels
        return slots

    def release(self, slots: np.ndarray) -> None:
        self.labels.flat[slots] = FREE

    def release_labels(self, row: int, labels: range) -> None:
        own = self.labels[row]
        own[(own >= labels.start) & (own < labels.stop)] = FREE

    def used_labels(self) -> np.ndarray:
        """`labels` up to the last row and the last slot in use."""
        labels = self.labels[: self.held[-1] + 1]
        return labels[:, : np.flatnonzero(labels.min(0) != FREE)[-1] + 1]


def ranks_within(groups: np.ndarray) -> np.ndarray:
    """Each item's number within its group, from 0. `groups` ascend."""
    return np.arange(len(groups)) - np.searchsorted(groups, groups)
