"""Gated delta-rule layers, such as Qwen3.5's, over a prefix forest.

Only two steps of such a layer mix tokens: a short causal convolution, and the rule itself. The layers stay
transformers' own, and so do the kernels of both steps. A `Recurrence` decides which tokens and which state
each call of a kernel gets.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from types import ModuleType
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch.utils.checkpoint import checkpoint
from transformers.utils import is_flash_linear_attention_available

from mvstride import private_apis
from mvstride.batching.collator import BLOCK, upload
from mvstride.batching.segments import NONE, Segment, of_like_length, parents, segments_by_depth, windows

LAYER_TYPE = "linear_attention"  # as a configuration's `layer_types` names these layers
FUSED_CHUNK = 64  # the tokens that flash-linear-attention's kernel takes at a time
# The same for transformers' own function. It loops over chunks in Python, for which a GPU would wait.
CHUNK = {"cpu": 64, "cuda": 256}
PIECE = 4  # chunks in one call of that function, whose backward pass takes time with the square of its length
CALL_TOKENS = {"cpu": 64, "cuda": 2048}  # what such a call costs by itself, in tokens


def recurrent_layers(config: Any) -> list[bool]:
    """Whether each of the decoder's layers is recurrent."""
    text = config.get_text_config()
    return [
        kind == LAYER_TYPE for kind in getattr(text, "layer_types", None) or [""] * text.num_hidden_layers
    ]


def is_fused(device: torch.device) -> bool:
    """Whether transformers' functions for the rule are flash-linear-attention's kernels there."""
    return device.type == "cuda" and is_flash_linear_attention_available()


class Kernels(NamedTuple):
    """transformers' functions for whole sequences, and for one further token."""

    convolve: Callable[..., Any]
    convolve_step: Callable[..., Any]
    scan: Callable[..., Any]
    scan_step: Callable[..., Any]

    def plain(self) -> "Kernels":
        """Those written in PyTorch, whichever packages are installed."""
        return Kernels(*map(private_apis.pytorch_fallback, self))


class Recurrence(Protocol):
    """Each recurrent layer calls both methods once, and layers come in their order."""

    def convolve(
        self, kernels: Kernels, inputs: torch.Tensor, *weights: Any, activation: str
    ) -> torch.Tensor:
        """`inputs` and the result are (1, channels, tokens). `weights` are the kernel and the bias."""

    def scan(self, kernels: Kernels, *inputs: torch.Tensor) -> torch.Tensor:
        """Takes queries, keys, values, log decays and betas. All are (1, tokens, heads, ...)."""


@cache
def use_recurrence(modeling: ModuleType) -> None:
    """From now on, the layers of this module of transformers obey a decoder's argument `recurrence`."""
    stock = Kernels(*private_apis.delta_rule_functions(modeling))
    plain = stock.plain()

    def convolve(inputs: torch.Tensor, *weights: Any, recurrence: Any = None, **options: Any) -> Any:
        if recurrence is None:
            return stock.convolve(inputs, *weights, **options)
        kernels = stock if inputs.is_cuda else plain
        return recurrence.convolve(kernels, inputs, *weights, activation=options["activation"])

    def scan(*inputs: torch.Tensor, recurrence: Any = None, **options: Any) -> Any:
        if recurrence is None:
            return stock.scan(*inputs, **options)
        kernels = stock if is_fused(inputs[0].device) else plain
        return recurrence.scan(kernels, *inputs, options["g"], options["beta"]), None

    private_apis.set_delta_rule_functions(modeling, convolve, scan)


def run_rule(
    kernel: Callable[..., Any], state: torch.Tensor | None, *inputs: torch.Tensor, **options: Any
) -> tuple[torch.Tensor, torch.Tensor]:
    """The outputs and the final state. Only three arguments have the same place in every kernel."""
    query, key, value, decay, beta = inputs
    settings = {"initial_state": state, "output_final_state": True, "use_qk_l2norm_in_kernel": True}
    return kernel(query, key, value, g=decay, beta=beta, **settings, **options)


class OtherRounding:
    """The stock layer's result on one sequence, by other kernels. It is the self-check's control."""

    def convolve(
        self, kernels: Kernels, inputs: torch.Tensor, *weights: Any, activation: str
    ) -> torch.Tensor:
        return kernels.plain().convolve(inputs, *weights, activation=activation)

    def scan(self, kernels: Kernels, *inputs: torch.Tensor) -> torch.Tensor:
        return _in_pieces(kernels.plain().scan, None, *inputs)[0]


def _in_pieces(
    kernel: Callable[..., Any], state: torch.Tensor | None, *inputs: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """On a GPU each piece is recomputed, since the kernel would keep more than all the rest of its layer."""
    length = inputs[0].shape[1]
    chunk = math.ceil(length / math.ceil(length / CHUNK[inputs[0].device.type]))  # so that little is padding
    run = partial(run_rule, kernel, chunk_size=chunk)
    if inputs[0].is_cuda and torch.is_grad_enabled():
        run = partial(checkpoint, run, use_reentrant=False, preserve_rng_state=False)
    outputs = []
    for piece in zip(*(tensor.split(PIECE * chunk, 1) for tensor in inputs), strict=True):
        output, state = run(state, *piece)
        outputs.append(output)
    assert state is not None
    return _joined(outputs, 1), state


def _joined(tensors: list[torch.Tensor], dim: int = 0) -> torch.Tensor:
    return torch.cat(tensors, dim) if len(tensors) > 1 else tensors[0]


@dataclass(frozen=True)
class _Call:
    """One call of the rule's kernel, on segments of one depth."""

    shape: tuple[int, int]  # sequences and tokens
    parents: torch.Tensor | None  # among the final states of the depth above
    packing: dict[str, torch.Tensor]  # flash-linear-attention's arguments for segments that lie end to end


class ForestRecurrence:
    """Each token continues the state of the one before it in its own sequence, and its gradient flows back.

    The forest of `subtree_end` fills the start of a row of `size` tokens, and convolutions span `width`.
    After each of the tokens `ends`, `scan_to_ends` and `inputs_at_ends` give the state. All is planned on
    the host, so nothing waits for the device.
    """

    def __init__(
        self, subtree_end: np.ndarray, size: int, width: int, device: torch.device, ends: Iterable[int] = ()
    ) -> None:
        self.device, self.fused = device, is_fused(device)
        parent, ends = parents(subtree_end), np.fromiter(ends, np.int64)
        self._plan_convolution(parent, size, width)
        self._plan_scan(segments_by_depth(parent, ends), size, ends)
        before = windows(parent, ends, width - 1)
        self.last_inputs, self.is_input = upload(before.clip(0), device), upload(before != NONE, device)

    def _plan_convolution(self, parent: np.ndarray, size: int, width: int) -> None:
        """The row is spread out, so that each branch follows a copy of the tokens that lead to it."""
        starts = np.flatnonzero(parent != np.arange(len(parent)) - 1)
        leading = windows(parent, starts, width)[:, :-1]
        spread = np.insert(np.arange(size), starts.repeat(width - 1), leading.ravel())
        spread = np.pad(spread, (0, -len(spread) % BLOCK))  # cuDNN and oneDNN plan anew for each length
        places = np.arange(size) + (width - 1) * np.searchsorted(starts, np.arange(size), "right")
        self.spread, self.blanks, self.unspread = (
            upload(values, self.device) for values in (spread.clip(0), np.flatnonzero(spread == NONE), places)
        )

    def _plan_scan(self, depths: list[list[Segment]], size: int, ends: np.ndarray) -> None:
        """All calls' tokens are listed one after another, so that a single gather serves them."""
        self.depths, listed, above = list[list[_Call]](), list[np.ndarray](), dict[Segment | None, int]()
        for segments in depths:
            self.depths.append([])
            for batch in (
                [segments] if self.fused else of_like_length(segments, CALL_TOKENS[self.device.type])
            ):
                lengths = np.array([len(segment.tokens) for segment in batch])
                rooms = lengths if self.fused else np.full(len(batch), lengths.max())
                listed.append(np.full(rooms.sum(), NONE))
                for segment, start in zip(batch, rooms.cumsum() - rooms, strict=True):
                    listed[-1][start : start + len(segment.tokens)] = segment.tokens
                shape = (1, int(rooms.sum())) if self.fused else (len(batch), int(rooms[0]))
                starts = upload([above[segment.parent] for segment in batch], self.device) if above else None
                self.depths[-1].append(_Call(shape, starts, self._packing(lengths) if self.fused else {}))
            above = {segment: number for number, segment in enumerate(segments)}
        self.sizes, tokens = list(map(len, listed)), np.concatenate(listed)
        real, places = tokens != NONE, np.zeros(size, np.int64)
        places[tokens[real]] = np.flatnonzero(real)  # any copy of a repeated token will do
        # Padding may read any token. With no decay and a beta of 0, it leaves the state as it is.
        self.order = upload(np.where(real, tokens, np.arange(len(tokens)) % size), self.device)
        self.real, self.places = upload(real[:, None], self.device), upload(places, self.device)
        numbers = {s.tokens[-1]: n for n, s in enumerate(s for segments in depths for s in segments)}
        self.ending = upload(np.array([numbers[end] for end in ends], np.int64), self.device)

    def _packing(self, lengths: np.ndarray) -> dict[str, torch.Tensor]:
        """Padded batches would not do: one of its kernels is compiled again for each size of batch."""
        bounds = np.append(0, lengths.cumsum())
        chunks = [
            (segment, n) for segment, count in enumerate(-(-lengths // FUSED_CHUNK)) for n in range(count)
        ]
        return {
            "cu_seqlens": upload(bounds, self.device),
            "cu_seqlens_cpu": torch.from_numpy(bounds),
            "chunk_indices": upload(chunks, self.device),
        }

    def convolve(
        self, kernels: Kernels, inputs: torch.Tensor, *weights: Any, activation: str
    ) -> torch.Tensor:
        spread = inputs.squeeze(0).T.index_select(0, self.spread).index_fill_(0, self.blanks, 0)
        outputs = kernels.convolve(spread.T[None], *weights, activation=activation)
        return outputs.squeeze(0).T.contiguous().index_select(0, self.unspread).T[None]

    def inputs_at_ends(self, inputs: torch.Tensor) -> torch.Tensor:
        """(ends, channels, width - 1): those of `convolve`'s `inputs` that a next token would see."""
        return (inputs[0].T[self.last_inputs] * self.is_input[..., None]).mT

    def scan(self, kernels: Kernels, *inputs: torch.Tensor) -> torch.Tensor:
        return self._scan(kernels, inputs)[0]

    def scan_to_ends(self, kernels: Kernels, *inputs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """`scan`'s result, and the (ends, heads, key width, value width) states."""
        outputs, states = self._scan(kernels, inputs)
        return outputs, _joined(states).index_select(0, self.ending)

    def _scan(
        self, kernels: Kernels, inputs: Iterable[torch.Tensor]
    ) -> tuple[torch.Tensor, list[torch.Tensor]]:
        *vectors, decay, beta = (tensor.squeeze(0).index_select(0, self.order) for tensor in inputs)
        listed = (tensor.split(self.sizes) for tensor in (*vectors, decay * self.real, beta * self.real))
        shares, outputs, states = zip(*listed, strict=True), [], list[torch.Tensor]()
        for calls in self.depths:
            reached = []
            for call in calls:
                start = None if call.parents is None else states[-1].index_select(0, call.parents)
                given = (tensor.unflatten(0, call.shape) for tensor in next(shares))
                if self.fused:
                    output, state = run_rule(kernels.scan, start, *given, **call.packing)
                else:
                    output, state = _in_pieces(kernels.scan, start, *given)
                outputs.append(output.flatten(0, 1))
                reached.append(state)
            states.append(_joined(reached))
        return _joined(outputs).index_select(0, self.places)[None], states
