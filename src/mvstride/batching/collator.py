"""The collator: sequences to the tensors of one forward pass."""

from collections.abc import Callable, MutableMapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np
import torch

from mvstride.batching.forest import build_forest
from mvstride.batching.sequence import Keep, MediaFormat, Pixels, TokenSequence, Visual

# FlexAttention works on blocks of this many tokens, so rows on a GPU are padded to a multiple of it.
BLOCK = 128


def upload(values: Any, device: torch.device) -> torch.Tensor:
    """Values from the host as a tensor on the device. Copied from pinned memory, they do not stall a GPU."""
    tensor = torch.as_tensor(values)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def join_pixels(each: Sequence[Pixels]) -> Pixels:
    return {name: torch.cat([own[name] for own in each]) for name in each[0]}


def map_pixels(change: Callable[[torch.Tensor], torch.Tensor], pixels: Pixels) -> Pixels:
    """Integers wider than a byte give shapes. The host reads those, so they stay as they are."""
    return {n: change(v) if v.is_floating_point() or v.dtype == torch.uint8 else v for n, v in pixels.items()}


class HeldKeys:
    """The keys of the visuals in an image cache, as data workers see them too. It may overlook one."""

    def __init__(self) -> None:
        self.slots = torch.zeros(2**16, dtype=torch.int64).share_memory_()

    def __contains__(self, key: int) -> bool:
        return self.slots[key % len(self.slots)].item() == key

    def add(self, key: int) -> None:
        self.slots[key % len(self.slots)] = key

    def discard(self, key: int) -> None:
        self.slots[key % len(self.slots)] = 0


class RowVisual(NamedTuple):
    key: int
    features: int
    keep: Keep
    spans: dict[str, slice]  # its part of each of the row's pixels; none if the image cache holds it


@dataclass(frozen=True)
class PackedBatch:
    """A prefix forest, ready for the model."""

    tokens: torch.Tensor  # (n,)
    positions: torch.Tensor  # (3, n)
    subtree_end: torch.Tensor  # (n,)
    pixels: Pixels  # of each distinct visual, once
    feature_slots: torch.Tensor  # (f,) the tokens that features replace
    feature_sources: torch.Tensor  # (f,) which of the vision tower's outputs replaces each
    paths: torch.Tensor  # where each sequence's tokens lie, one sequence after another
    target_at: torch.Tensor  # (t,) the token that predicts a target
    target_tokens: torch.Tensor  # (t,)
    target_weights: torch.Tensor  # (t,)
    predicting: torch.Tensor  # `target_at`, ascending and without repeats
    host_subtree_end: np.ndarray  # without the padding; recurrent layers are planned on the host
    visuals: tuple[RowVisual, ...] = ()  # in the order of their features, if an image cache is to keep any

    def pixels_of(self, visual: RowVisual) -> Pixels:
        return {name: self.pixels[name][span] for name, span in visual.spans.items()}

    def _map(self, change: Any) -> "PackedBatch":
        tensors = {f.name: change(v) for f in fields(self) if torch.is_tensor(v := getattr(self, f.name))}
        return replace(self, pixels=map_pixels(change, self.pixels), **tensors)

    def to(self, device: torch.device) -> "PackedBatch":
        return self._map(lambda tensor: upload(tensor, device))

    def pin_memory(self) -> "PackedBatch":
        return self._map(torch.Tensor.pin_memory)


def padded(length: int, multiple: int) -> int:
    return max(1, -(-length // multiple)) * multiple


@dataclass(frozen=True)
class Collator:
    """Builds rows. With no sequences it builds a row of zero weight, which keeps an idle rank in step."""

    format: MediaFormat
    dtype: torch.dtype = torch.float32
    multiple: int = 1
    held: HeldKeys | None = None  # of the policy's image cache

    def needs_pixels(self, visual: Visual) -> bool:
        return not (visual.keep and self.held and visual.key in self.held)

    def load(self, visual: Visual) -> Pixels:
        pixels = self.format.pixels(visual.media)
        return {name: v.to(self.dtype) if v.is_floating_point() else v for name, v in pixels.items()}

    def __call__(
        self, sequences: Sequence[TokenSequence], loaded: MutableMapping[int, Pixels] | None = None
    ) -> PackedBatch:
        """`loaded` holds pixels by visual key; it is read first, and keeps what had to be decoded."""
        loaded = {} if loaded is None else loaded
        forest = build_forest([sequence.inputs for sequence in sequences])
        # At least two blocks, since the compiler would build a separate graph for a row of one.
        size = padded(max(len(forest.subtree_end), 2 * self.multiple - 1), self.multiple)
        subtree_end = np.arange(1, size + 1)  # a padding token sees only itself
        subtree_end[: len(forest.subtree_end)] = forest.subtree_end
        tokens, positions = np.zeros(size, np.int64), np.zeros((3, size), np.int64)
        feature_index = np.full(size, -1)
        first_feature: dict[int, int] = {}
        features, visuals = 0, list[Visual]()
        for sequence, path in zip(sequences, forest.paths, strict=True):
            tokens[path] = sequence.tokens[: len(path)]
            positions[:, path] = sequence.positions[:, : len(path)]
            for visual in sequence.visuals:
                if visual.key not in first_feature:
                    first_feature[visual.key] = features
                    features += len(visual.slots)
                    visuals.append(visual)
                feature_index[path[visual.slots]] = first_feature[visual.key] + np.arange(len(visual.slots))
        pixels, listed = self._pixels(visuals, loaded)

        def join(arrays: list[np.ndarray], dtype: type = np.int64) -> torch.Tensor:
            """Never empty, so that the output head has a gradient on every rank, if only of zeros."""
            filled = [array for array in arrays if len(array)] or [np.zeros(1, dtype)]
            return torch.from_numpy(np.concatenate(filled, dtype=dtype))

        target_at = join([path[s.targets - 1] for s, path in zip(sequences, forest.paths, strict=True)])
        return PackedBatch(
            tokens=torch.from_numpy(tokens),
            positions=torch.from_numpy(positions),
            subtree_end=torch.from_numpy(subtree_end),
            pixels=pixels,
            feature_slots=torch.from_numpy(np.flatnonzero(feature_index >= 0)),
            feature_sources=torch.from_numpy(feature_index[feature_index >= 0]),
            paths=join(forest.paths),
            target_at=target_at,
            target_tokens=join([s.tokens[s.targets] for s in sequences]),
            target_weights=join([s.weights for s in sequences], np.float32),
            # With the first two tokens, since the compiler would make a single one a case apart.
            predicting=torch.from_numpy(np.union1d(target_at, np.arange(min(2, size)))),
            host_subtree_end=subtree_end[: max(1, len(forest.subtree_end))],
            visuals=listed if self.held and any(visual.keep for visual in visuals) else (),
        )

    def _pixels(
        self, visuals: list[Visual], loaded: MutableMapping[int, Pixels]
    ) -> tuple[Pixels, tuple[RowVisual, ...]]:
        each, listed, ends = [], [], dict[str, int]()
        for visual in visuals:
            spans = {}
            if self.needs_pixels(visual):
                if visual.key not in loaded:
                    loaded[visual.key] = self.load(visual)
                each.append(loaded[visual.key])
                for name, tensor in each[-1].items():
                    ends[name] = (start := ends.get(name, 0)) + tensor.shape[0]
                    spans[name] = slice(start, ends[name])
            listed.append(RowVisual(visual.key, len(visual.slots), visual.keep, spans))
        # Under ZeRO every rank must call every module, so the vision tower always gets something to see.
        return join_pixels(each or [self.format.blank()]), tuple(listed)
