"""Attention over a prefix forest without FlexAttention, as on a CPU."""

from functools import cached_property
from itertools import count

import numpy as np
import torch
from torch.nn.functional import scaled_dot_product_attention

from mvstride.batching.collator import BLOCK, padded, upload
from mvstride.models.attention import additive, sees, without_cudnn
from mvstride.models.cpu import attention as cpu

KEY_MULTIPLE = 64  # so that oneDNN meets few shapes


class _Blocks:
    """Attention of the ascending `queries`. Each block of them meets only the keys that one of them sees."""

    def __init__(self, queries: np.ndarray, subtree_end: np.ndarray, like: torch.Tensor) -> None:
        self.subtree_end, self.dtype, self.device = subtree_end, like.dtype, like.device
        self.queries, self.keys = np.split(queries, range(BLOCK, len(queries), BLOCK)), []
        for block in self.queries:
            next_query = np.repeat(block, np.diff(block, prepend=-1))
            self.keys.append(np.flatnonzero(next_query < subtree_end[: len(next_query)]))
        self.counts = list(map(len, self.keys))

    def _mask(self, queries: np.ndarray, keys: np.ndarray, ends: np.ndarray) -> torch.Tensor:
        return additive(upload(sees(queries[:, None], keys, ends), self.device), self.dtype)  # type: ignore[arg-type]

    @cached_property
    def _for_sdpa(self) -> tuple[torch.Tensor, list[torch.Tensor]]:
        masks = [self._mask(*pair, self.subtree_end) for pair in zip(self.queries, self.keys, strict=True)]
        return upload(np.concatenate(self.keys), self.device), masks

    @cached_property
    def _for_onednn(self) -> list[cpu.Block]:
        """The keys that all of a block's queries see come first, and need no mask."""
        blocks = []
        for queries, keys in zip(self.queries, self.keys, strict=True):
            common = (keys < queries[0]) & (self.subtree_end[keys] > queries[-1])
            spare = padded(len(keys), KEY_MULTIPLE) - len(keys)
            mask = self._mask(queries, keys[~common], self.subtree_end)
            mask = torch.nn.functional.pad(mask, (0, spare), value=-torch.inf)
            ordered = np.concatenate([keys[common], keys[~common], np.zeros(spare, np.int64)])
            blocks.append(cpu.Block(len(queries), torch.from_numpy(ordered), mask))
        return blocks

    def __call__(
        self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float
    ) -> torch.Tensor:
        """States and the result are (tokens, heads, width)."""
        pairs = len(self.queries[0]) * query.shape[1] // key.shape[1] * sum(self.counts) // len(self.counts)
        if cpu.suits(query, pairs):
            return cpu.attend(query, key, value, scale, self._for_onednn)
        keys, masks = self._for_sdpa
        queries = query.transpose(0, 1)[None].split(BLOCK, 2)
        seen = (s.index_select(0, keys).transpose(0, 1)[None].split(self.counts, 2) for s in (key, value))
        with without_cudnn():
            outputs = [
                scaled_dot_product_attention(q, k, v, mask, scale=scale, enable_gqa=True).transpose(1, 2)
                for q, k, v, mask in zip(queries, *seen, masks, strict=True)
            ]
        return torch.cat(outputs, 1).squeeze(0)


class BlockwiseAttention:
    """With `wanted`, the last of the `layers` attends only at those tokens, and gives zeros elsewhere."""

    def __init__(self, subtree_end: torch.Tensor, layers: int, wanted: torch.Tensor | None = None) -> None:
        self.subtree_end, self.layers, self.wanted = subtree_end.cpu().numpy(), layers, wanted
        self.calls = count(1)
        self.every: _Blocks | None = None

    def __call__(
        self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float
    ) -> torch.Tensor:
        query, key, value = (states.squeeze(0).transpose(0, 1) for states in (query, key, value))
        if next(self.calls) == self.layers and self.wanted is not None:
            blocks = _Blocks(self.wanted.cpu().numpy(), self.subtree_end, query)
            some = blocks(query.index_select(0, self.wanted), key, value, scale)
            output = query.new_zeros(query.shape).index_copy_(0, self.wanted, some)
        else:
            self.every = self.every or _Blocks(np.arange(len(query)), self.subtree_end, query)
            output = self.every(query, key, value, scale)
        return output.transpose(0, 1)[None]
