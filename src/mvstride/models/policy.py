"""A stock transformers model, run on prefix forests."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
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
from mvstride.models.attention import Attend, FlexAttention, OpaqueAttention, use_forest_attention
from mvstride.models.blockwise_attention import BlockwiseAttention
from mvstride.models.compiling import compile_layer, compile_tokenwise, fix_experts_kernel, mark_varying
from mvstride.models.cpu.products import use_onednn
from mvstride.models.families.base import Family
from mvstride.models.image_cache import ImageCache
from mvstride.models.output_head import add_target_mode
from mvstride.models.recurrence import ForestRecurrence, Recurrence, recurrent_layers, use_recurrence
from mvstride.models.wrapping import AtTokens, replaced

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
        self.image_cache: ImageCache | None = None
        self.trims_last_layer = True  # to the tokens that predict a target
        if device.type == "cpu":
            use_onednn(model)
        family.tune(model)
        use_forest_attention(self.decoder)
        self.recurrent = recurrent_layers(model.config)  # of each layer
        if any(self.recurrent):
            use_recurrence(sys.modules[type(self.decoder).__module__])
        self._compiled_modules: list[Any] = []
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
        wanted = row.predicting if self.trims_last_layer and not also else None
        hidden = self.read(row, self.forest_attention(row, wanted), wanted)
        log_probs = self.model.lm_head(
            hidden.index_select(0, row.target_at), row.target_tokens, temperature, entropy
        )
        return (log_probs, also(hidden)) if also else log_probs

    def forest_attention(self, row: PackedBatch, wanted: torch.Tensor | None = None) -> Attend:
        """For one call of `read`, with the same `wanted`."""
        if self.flex:
            return FlexAttention(row.subtree_end)
        layers = self.recurrent.count(False)
        return BlockwiseAttention(row.subtree_end, layers, None if self.recurrent[-1] else wanted)

    def forest_recurrence(self, row: PackedBatch, ends: Iterable[int] = ()) -> ForestRecurrence:
        """For a model with recurrent layers. It can give their states after the tokens `ends`."""
        width = self.decoder.config.linear_conv_kernel_dim
        return ForestRecurrence(row.host_subtree_end, len(row.tokens), width, self.device, ends)

    def use_image_cache(self, cache: ImageCache) -> None:
        """The vision tower must be frozen, and equal to that of any other policy with this cache."""
        self.image_cache, self.collate = cache, replace(self.collate, held=cache.held)

    def _features(self, row: PackedBatch) -> list[torch.Tensor]:
        if not row.visuals:
            return self.family.features(self.model, row.pixels)
        assert self.image_cache
        states = self.image_cache.states(row, partial(self.family.encode, self.model))
        return self.family.project(self.model, states)

    def read(
        self,
        row: PackedBatch,
        attend: Attend,
        wanted: torch.Tensor | None = None,
        recurrence: Recurrence | None = None,
    ) -> torch.Tensor:
        """The final hidden state of each token of the row.

        With `wanted`, ascending places in the row, only the states there are right: elsewhere the last layer
        computes just the keys and values. `recurrence` stands in for that of `forest_recurrence`.
        """
        levels = self._features(row)
        features, *deepstack = (level.index_select(0, row.feature_sources) for level in levels)
        slots = row.feature_slots
        embeddings = self.decoder.embed_tokens(row.tokens[None]).index_copy(1, slots, features[None])
        if self.compiled and torch.is_grad_enabled():  # or the first layer could need a graph of its own
            embeddings.requires_grad_()
        extra: dict[str, Any] = {}
        if deepstack:
            extra |= {"visual_pos_masks": slots, "deepstack_visual_embeds": deepstack}
        if any(self.recurrent):
            extra["recurrence"] = recurrence or self.forest_recurrence(row)
        with self._last_layer_at(wanted):
            return self.decode(embeddings, row.positions[:, None], attend, **extra).squeeze(0)

    def _last_layer_at(self, wanted: torch.Tensor | None) -> AbstractContextManager[None]:
        # Compiled passes without a gradient would gain too little to pay for a graph of their own.
        if wanted is None or (self.compiled and not torch.is_grad_enabled()):
            return nullcontext()
        stand_in = partial(AtTokens, wanted=mark_varying(wanted, 0) if self.compiled else wanted)
        return replaced(self.decoder.layers[-1], self.family.tokenwise_modules, stand_in)

    def decode(self, embeddings: torch.Tensor, positions: torch.Tensor, attend: Attend, **extra: Any) -> Any:
        """The decoder on (1, tokens, width) embeddings at (3, 1, tokens) positions."""
        position_ids = self.family.position_ids(positions)
        opaque = self.compiled and not torch.is_grad_enabled()
        with (
            OpaqueAttention(attend) if opaque else nullcontext(attend) as attend,
            # Without a gradient nothing is recomputed, but the flag alone would compile a second graph.
            _without_attributes(list(self.decoder.layers) if opaque else [], "gradient_checkpointing"),
        ):
            return self.decoder(
                inputs_embeds=embeddings, position_ids=position_ids, use_cache=False, attend=attend, **extra
            ).last_hidden_state

    def compile_layers(self, **options: Any) -> None:
        """Compile the decoder's layers, and those of a frozen vision tower. `options` are torch.compile's."""
        if self.compiled:
            return
        self.compiled = True
        fix_experts_kernel(self.model, self.device)
        for layer, recurrent in zip(self.decoder.layers, self.recurrent, strict=True):
            if not recurrent:
                compile_layer(layer, 1, **options)
                continue
            # Its kernels' calls follow the shape of each forest, so only the parts around them are compiled.
            for module in map(layer.get_submodule, self.family.recurrent_layer_modules):
                compile_tokenwise(module, **options)
                self._compiled_modules.append(module)
        blocks = self.family.vision_blocks(self.model)
        if not any(parameter.requires_grad for block in blocks for parameter in block.parameters()):
            for block in blocks:
                compile_layer(block, 0, frozen=True, **options)

    def checkpoint_activations(self, share: float = 1.0) -> None:
        """Recompute layers in the backward pass, which saves their memory for a third more of their time.

        `share` is that of the decoder's layers, from the first. The last is never among them: its backward
        pass comes first, so it would save nothing, and it would run again without the trimming of `read`.
        A vision tower that trains is recomputed whole.
        """
        layers = list(self.decoder.layers)
        kept = layers[min(round(share * len(layers)), len(layers) - 1) :]
        for layer in self._layers():
            if layer not in kept and any(parameter.requires_grad for parameter in layer.parameters()):
                _recompute(layer)

    def _layers(self) -> list[Any]:
        return [module for module in self.modules() if isinstance(module, GradientCheckpointingLayer)]

    @contextmanager
    def uncompiled(self) -> Iterator[None]:
        was, self.compiled = self.compiled, False
        try:
            with _without_attributes([*self._layers(), *self._compiled_modules], "forward"):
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
