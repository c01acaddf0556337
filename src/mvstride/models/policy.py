"""A stock transformers model, run on prefix forests."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.checkpoint import checkpoint
from transformers import PreTrainedModel
from transformers.modeling_layers import GradientCheckpointingLayer

from mvstride import private_apis
from mvstride.batching.collator import BLOCK, Collator, PackedBatch
from mvstride.batching.encoder import Encoder
from mvstride.errors import UserError
from mvstride.models.attention import (
    Attend,
    BlockwiseAttention,
    FlexAttention,
    OpaqueAttention,
    use_forest_attention,
)
from mvstride.models.compiling import compile_layer
from mvstride.models.families.base import Family
from mvstride.models.output_head import add_target_mode

Reader = Callable[[torch.Tensor], torch.Tensor]


class Policy(torch.nn.Module):
    """Calling it on a row gives the log-probability of each target.

    `flex` chooses FlexAttention for the forest, where the device is a GPU; the alternative is SDPA.
    """

    def __init__(self, model: Any, family: Family, device: torch.device, *, flex: bool = True) -> None:
        super().__init__()
        self.model, self.family, self.device, self.dtype = model, family, device, model.dtype
        self.flex, self.compiled = flex and device.type == "cuda", False
        self.encoder = Encoder(family.processor, family)
        self.collate = Collator(family, self.dtype, BLOCK if device.type == "cuda" else 1)
        end_of_turn = family.processor.tokenizer.convert_tokens_to_ids(family.end_of_turn)
        self.stop_tokens = sorted(
            {end_of_turn, *np.ravel(model.generation_config.eos_token_id or []).tolist()}
        )
        if model.lm_head.bias is not None:
            raise UserError("model: its output head has a bias, which the chunked log-probabilities lack")
        family.tune(model)
        use_forest_attention(self.decoder)
        add_target_mode(model.lm_head)
        self.eval()

    @property
    def decoder(self) -> Any:
        return self.family.decoder(self.model)

    def forward(
        self, row: PackedBatch, temperature: float = 1.0, also: Reader | None = None, *, entropy: bool = False
    ) -> Any:
        """With `also`, a pair: the log-probabilities, and what it makes of the row's hidden states.

        With `entropy`, the log-probabilities have a second row: the entropy at each target.
        """
        hidden = self.read(row, self.forest_attention(row))
        log_probs = self.model.lm_head(
            hidden.index_select(0, row.target_at), row.target_tokens, temperature, entropy
        )
        return (log_probs, also(hidden)) if also else log_probs

    def forest_attention(self, row: PackedBatch) -> Attend:
        return (
            FlexAttention(row.subtree_end) if self.flex else BlockwiseAttention(row.subtree_end, self.dtype)
        )

    def read(self, row: PackedBatch, attend: Attend) -> torch.Tensor:
        """The final hidden state of each token of the row."""
        levels = self.family.features(self.model, row.pixels)
        features, *deepstack = (level.index_select(0, row.feature_sources) for level in levels)
        slots = row.feature_slots
        embeddings = self.decoder.embed_tokens(row.tokens[None]).index_copy(1, slots, features[None])
        if self.compiled and torch.is_grad_enabled():  # or the first layer could need a graph of its own
            embeddings.requires_grad_()
        extra = {"visual_pos_masks": slots, "deepstack_visual_embeds": deepstack} if deepstack else {}
        return self.decode(embeddings, row.positions[:, None], attend, **extra)[0]

    def decode(self, embeddings: torch.Tensor, positions: torch.Tensor, attend: Attend, **extra: Any) -> Any:
        """The decoder on (1, tokens, width) embeddings at (3, 1, tokens) positions."""
        position_ids = self.family.position_ids(positions)
        opaque = self.compiled and not torch.is_grad_enabled()
        with OpaqueAttention(attend) if opaque else nullcontext(attend) as attend:
            return self.decoder(
                inputs_embeds=embeddings, position_ids=position_ids, use_cache=False, attend=attend, **extra
            ).last_hidden_state

    def compile_layers(self, **options: Any) -> None:
        """Compile the decoder's layers, and those of a frozen vision tower. `options` are torch.compile's."""
        if self.compiled:
            return
        self.compiled = True
        for layer in self.decoder.layers:
            compile_layer(layer, 1, **options)
        blocks = self.family.vision_blocks(self.model)
        if not any(parameter.requires_grad for block in blocks for parameter in block.parameters()):
            for block in blocks:
                compile_layer(block, 0, frozen=True, **options)

    def checkpoint_activations(self) -> None:
        """Recompute each layer in the backward pass, which saves memory and costs a third more time."""
        for layer in self._layers():
            if any(parameter.requires_grad for parameter in layer.parameters()):
                _recompute(layer)

    def _layers(self) -> list[Any]:
        return [module for module in self.modules() if isinstance(module, GradientCheckpointingLayer)]

    @contextmanager
    def uncompiled(self) -> Iterator[None]:
        was, self.compiled = self.compiled, False
        try:
            with _without_attributes(self._layers(), "forward"):
                yield
        finally:
            self.compiled = was

    @contextmanager
    def stock(self) -> Iterator[Any]:
        """The model as transformers runs it, with SDPA and on the same weights. It recomputes its layers."""
        layers = self._layers()
        configs = [module.config for module in self.model.modules() if isinstance(module, PreTrainedModel)]
        implementations = list(map(private_apis.attention_implementation, configs))
        with (
            _without_attributes(list(self.model.modules()), "forward", private_apis.DEEPSTACK_METHOD),
            _without_attributes(
                layers, "gradient_checkpointing", private_apis.CHECKPOINT_FUNCTION, "training"
            ),
        ):
            try:
                for layer in layers:
                    _recompute(layer)
                for config in configs:
                    private_apis.set_attention_implementation(config, "sdpa")
                yield self.model
            finally:
                for config, implementation in zip(configs, implementations, strict=True):
                    private_apis.set_attention_implementation(config, implementation)


def _recompute(layer: Any) -> None:
    layer.gradient_checkpointing = True
    setattr(layer, private_apis.CHECKPOINT_FUNCTION, partial(checkpoint, use_reentrant=False))
    layer.training = True  # only this flag of the layer: dropout, inside it, stays off


@contextmanager
def _without_attributes(objects: list[Any], *names: str) -> Iterator[None]:
    """Within this, the objects have their classes' own attributes of these names."""
    held = [{name: vars(item).pop(name) for name in names if name in vars(item)} for item in objects]
    try:
        yield
    finally:
        for item, attributes in zip(objects, held, strict=True):
            for name in names:
                vars(item).pop(name, None)
            vars(item).update(attributes)
