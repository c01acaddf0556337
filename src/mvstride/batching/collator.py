"""The collator: sequences to the tensors of one forward pass."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import torch

from mvstride.batching.forest import build_forest
from mvstride.batching.sequence import MediaFormat, Pixels, TokenSequence, Visual

# FlexAttention works on blocks of this many tokens, so rows on a GPU are padded to a multiple of it.
BLOCK = 128


def upload(values: Any, device: torch.device) -> torch.Tensor:
    """Values from the host as a tensor on the device. Copied from pinned memory, they do not stall a GPU."""
    tensor = torch.as_tensor(values)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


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

    def _map(self, change: Any) -> "PackedBatch":
        """Among the pixels, integers give shapes. The host reads those, so they stay as they are."""
        tensors = {f.name: change(getattr(self, f.name)) for f in fields(self) if f.name != "pixels"}
        pixels = {name: change(v) if v.is_floating_point() else v for name, v in self.pixels.items()}
        return replace(self, pixels=pixels, **tensors)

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

    def load(self, visual: Visual) -> Pixels:
        pixels = self.format.pixels(visual.media)
        return {name: v.to(self.dtype) if v.is_floating_point() else v for name, v in pixels.items()}

    def __call__(
        self, sequences: Sequence[TokenSequence], loaded: dict[int, Pixels] | None = None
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
        features = 0
        for sequence, path in zip(sequences, forest.paths, strict=True):
            tokens[path] = sequence.tokens[: len(path)]
            positions[:, path] = sequence.positions[:, : len(path)]
            for visual in sequence.visuals:
                if visual.key not in first_feature:
                    first_feature[visual.key] = features
                    features += len(visual.slots)
                    if visual.key not in loaded:
                        loaded[visual.key] = self.load(visual)
                feature_index[path[visual.slots]] = first_feature[visual.key] + np.arange(len(visual.slots))
        # Under ZeRO every rank must call every module, so the vision tower always gets something to see.
        pixels = [loaded[key] for key in first_feature] or [self.format.blank()]

        def join(arrays: list[np.ndarray], dtype: type = np.int64) -> torch.Tensor:
            """Never empty, so that the output head has a gradient on every rank, if only of zeros."""
            filled = [array for array in arrays if len(array)] or [np.zeros(1, dtype)]
            return torch.from_numpy(np.concatenate(filled, dtype=dtype))

        return PackedBatch(
            tokens=torch.from_numpy(tokens),
            positions=torch.from_numpy(positions),
            subtree_end=torch.from_numpy(subtree_end),
            pixels={name: torch.cat([item[name] for item in pixels]) for name in pixels[0]},
            feature_slots=torch.from_numpy(np.flatnonzero(feature_index >= 0)),
            feature_sources=torch.from_numpy(feature_index[feature_index >= 0]),
            paths=join(forest.paths),
            target_at=join([path[s.targets - 1] for s, path in zip(sequences, forest.paths, strict=True)]),
            target_tokens=join([s.tokens[s.targets] for s in sequences]),
            target_weights=join([s.weights for s in sequences], np.float32),
        )
