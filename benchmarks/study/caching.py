"""Two memos that fit the study into a CPU's time. Neither changes a result, and timed runs use neither."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch

from mvstride.batching.collator import Collator
from mvstride.batching.sequence import Pixels, Visual
from mvstride.models.families.smolvlm import SmolVLM

_PIXELS: dict[int, Pixels] = {}
_PATCHES: dict[bytes, torch.Tensor] = {}


@contextmanager
def remembered_pixels() -> Iterator[None]:
    """Decode each image once. For a tiny model, that is a large part of a step."""
    decode = Collator.load

    def load(self: Collator, visual: Visual) -> Pixels:
        if visual.key not in _PIXELS:
            _PIXELS[visual.key] = decode(self, visual)
        return _PIXELS[visual.key]

    with patch.object(Collator, "load", load):
        yield


@contextmanager
def remembered_patches() -> Iterator[None]:
    """Run SmolVLM's vision tower, which must be frozen, once for each tile."""

    def seen(model: Any, tile: torch.Tensor) -> torch.Tensor:
        key = hashlib.sha256(tile.numpy().tobytes()).digest()
        if key not in _PATCHES:
            with torch.inference_mode(False), torch.no_grad():
                _PATCHES[key] = model.model.vision_model(tile[None].clone()).last_hidden_state
        return _PATCHES[key]

    def features(self: SmolVLM, model: Any, pixels: Pixels) -> list[torch.Tensor]:
        patches = torch.cat([seen(model, tile) for tile in pixels["tiles"]])
        return [model.model.connector(patches).flatten(0, 1)]

    with patch.object(SmolVLM, "features", features):
        yield
