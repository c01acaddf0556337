"""The sampler's work on the device. It keeps nothing there but the cache: the host plans every pass.

A pass is tensor operations only, which lets a CUDA graph replay it.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch.nn.functional import scaled_dot_product_attention

from mvstride.batching.collator import PackedBatch, upload
from mvstride.inference.decoding import draws
from mvstride.inference.decoding.cache import PROMPT, CacheTensors, cache_shape
from mvstride.inference.decoding.replies import DecodeSettings
from mvstride.inference.decoding.states import DecodeRecurrence, PrefillRecurrence
from mvstride.models.attention import Attend, additive
from mvstride.models.compiling import mark_varying
from mvstride.models.policy import Policy


class DecodePass(NamedTuple):
    """Tokens for the decoder to read. After each it draws the next one.

    For attention they stand in a grid, with a line for each row of the cache.
    """

    labels: torch.Tensor  # (rows, slots) of the cache, as far as it is read
    tokens: (
        torch.Tensor
    )  # (6, n) each one's id, position, slot, label, reply, and the token inserted after it
    uniforms: torch.Tensor  # (n,) the random number that draws the token after it
    places: torch.Tensor | None = None  # (n,) in the grid, unless they fill it in order


class _Prefill:
    """Forest attention that also copies the keys and values of the tokens `sources` to the `slots`."""

    def __init__(
        self, cache: torch.Tensor, attend: Attend, sources: torch.Tensor, slots: torch.Tensor
    ) -> None:
        self.layers, self.attend, self.sources, self.slots = iter(cache), attend, sources, slots

    def __call__(
        self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float
    ) -> torch.Tensor:
        for cached, states in zip(next(self.layers), (key, value), strict=True):
            cached.index_copy_(0, self.slots, states[0].transpose(0, 1).index_select(0, self.sources))
        return self.attend(query, key, value, scale)


class _Decode:
    """Attention of new tokens over their rows, which lie `stride` slots apart.

    `mask` is (rows, 1, queries, slots), and `sources` has the token at each place of the grid.
    """

    def __init__(
        self,
        cache: torch.Tensor,
        stride: int,
        slots: torch.Tensor,
        mask: torch.Tensor,
        places: torch.Tensor | None,
        sources: torch.Tensor | None,
    ) -> None:
        self.layers, self.stride, self.slots, self.mask = iter(cache), stride, slots, mask
        self.places, self.sources = places, sources

    def __call__(
        self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float
    ) -> torch.Tensor:
        rows, slots, layer = self.mask.shape[0], self.mask.shape[-1], next(self.layers)
        query, key, value = (states[0].transpose(0, 1) for states in (query, key, value))
        layer[0].index_copy_(0, self.slots, key)
        layer[1].index_copy_(0, self.slots, value)
        keys, values = layer[:, : rows * self.stride].unflatten(1, (rows, -1))[:, :, :slots].transpose(2, 3)
        grid = query if self.sources is None else query.index_select(0, self.sources)
        # Heads that share keys become further queries of one head, so no key is read twice.
        grid = grid.unflatten(0, (rows, -1))
        folded = grid.transpose(1, 2).reshape(rows, key.shape[1], -1, query.shape[-1])
        output = scaled_dot_product_attention(folded, keys, values, self.mask, scale=scale)
        output = output.unflatten(2, (-1, grid.shape[1])).permute(0, 3, 1, 2, 4).reshape(-1, *query.shape[1:])
        return (output if self.places is None else output.index_select(0, self.places))[None].transpose(1, 2)


class Decoder:
    """Its results are (2, n) tensors: the drawn tokens, and their log-probabilities."""

    def __init__(self, policy: Policy, settings: DecodeSettings) -> None:
        self.policy, self.settings = policy, settings
        device, config = policy.device, policy.model.config
        self.queries_per_key = config.get_text_config().num_attention_heads // cache_shape(config)[1]
        self.temperature = (
            torch.full((), settings.temperature, device=device) if settings.temperature else None
        )
        self.top_p = torch.full((), settings.top_p, device=device) if settings.top_p < 1 else None

    def prefill(
        self,
        cache: CacheTensors,
        row: PackedBatch,
        slots: np.ndarray,
        ends: np.ndarray,
        uniforms: np.ndarray,
        continuing: np.ndarray,
    ) -> torch.Tensor:
        """Read the forest `row` into the cache, and draw with a line of `uniforms` after each of `ends`.

        `slots` and `ends` follow `row.paths`. A token whose slot is negative is left out of the cache.
        `continuing` is (2, n): replies, and for each the place in `row.paths` after which it goes on.
        """
        policy, device, paths = self.policy, self.policy.device, row.paths.numpy()
        sources, targets = upload(np.stack([paths, slots])[:, slots >= 0].copy(), device)
        row, wanted = row.to(device), upload(np.union1d(paths[ends], paths[-1:]), device)  # never empty
        attend, recurrence = (
            _Prefill(cache.slots, policy.forest_attention(row, wanted), sources, targets),
            None,
        )
        if cache.states:
            last, which = np.unique(paths[continuing[1]], return_inverse=True)
            forest = policy.forest_recurrence(row, last)
            recurrence = PrefillRecurrence(
                cache.states, forest, upload(which, device), upload(continuing[0], device)
            )
        hidden = policy.read(row, attend, wanted, recurrence)
        logits = policy.model.lm_head(hidden[upload(paths[ends], device)])
        logits = logits[:, None].expand(-1, uniforms.shape[1], -1).flatten(0, 1)
        drawn = torch.full((len(logits),), draws.DRAWN, device=device)
        return self._draw(logits, upload(uniforms.ravel(), device), drawn, fused=False)

    def decode(self, cache: CacheTensors, stride: int, width: int, given: DecodePass) -> torch.Tensor:
        """The cache's rows lie `stride` slots apart, and the grid's lines have `width` places."""
        policy, rows, sources = self.policy, len(given.labels), None
        tokens, positions, slots, own, replies, inserted = given.tokens
        if given.places is not None:  # the grid's other places repeat a token, and their results are dropped
            numbers = torch.arange(len(tokens), device=policy.device)
            sources = numbers.new_zeros(rows * width).index_copy_(0, given.places, numbers)
            own = own[sources]
        labels, own = given.labels[:, None], own.int().view(rows, width, 1)
        sees = (labels == PROMPT) | ((labels >= own - own % self.settings.limit) & (labels <= own))
        mask = additive(sees, policy.dtype).repeat(1, self.queries_per_key, 1)[:, None]
        hidden = policy.decode(
            policy.decoder.embed_tokens(tokens[None]),
            positions.repeat(3, 1, 1),
            _Decode(cache.slots, stride, slots, mask, given.places, sources),
            **({"recurrence": DecodeRecurrence(cache.states, replies)} if cache.states else {}),
        )
        return self._draw(policy.model.lm_head(hidden[0]), given.uniforms, inserted, fused=policy.compiled)

    def _draw(
        self, logits: torch.Tensor, uniforms: torch.Tensor, inserted: torch.Tensor, *, fused: bool
    ) -> torch.Tensor:
        given = [logits, uniforms[:, None], inserted[:, None]]
        if fused:  # copies, since the compiler would guard on the sizes of the tensors that they are views of
            given = [mark_varying(tensor, 0) for tensor in (logits, given[1].clone(), given[2].clone())]
        choose = draws.compiled_choose() if fused else draws.choose
        tokens, log_probs = choose(given[0], given[1], given[2], self.temperature, self.top_p)
        return torch.stack([tokens[:, 0].float(), log_probs[:, 0]])  # as one tensor, it takes one host sync
