"""A stock transformers model, run on prefix forests."""

from collections.abc import Callable
from functools import partial
from types import MethodType
from typing import Any

import numpy as np
import torch
from torch.utils.checkpoint import checkpoint
from transformers.modeling_layers import GradientCheckpointingLayer

from mvstride.batching.encoder import Encoder
from mvstride.batching.rows import BLOCK, Collator, Row
from mvstride.models.attention import Attend, forest_attention, use_forest_attention
from mvstride.models.families.base import Family
from mvstride.models.head import add_target_mode

Reader = Callable[[torch.Tensor], torch.Tensor]


class Policy(torch.nn.Module):
    """Calling it on a row gives the log-probability of each target."""

    def __init__(self, model: Any, family: Family, device: torch.device) -> None:
        super().__init__()
        self.model, self.family, self.device, self.dtype = model, family, device, model.dtype
        self.encoder = Encoder(family.processor, family)
        self.collate = Collator(family, self.dtype, BLOCK if device.type == "cuda" else 1)
        end_of_turn = family.processor.tokenizer.convert_tokens_to_ids(family.end_of_turn)
        self.stop_tokens = sorted(
            {end_of_turn, *np.ravel(model.generation_config.eos_token_id or []).tolist()}
        )
        family.tune(model)
        use_forest_attention(self.decoder)
        add_target_mode(model.lm_head)
        self.eval()

    @property
    def decoder(self) -> Any:
        return self.family.decoder(self.model)

    def forward(self, row: Row, temperature: float = 1.0, also: Reader | None = None) -> Any:
        """With `also`, a pair: the log-probabilities, and what it makes of the row's hidden states."""
        hidden = self.read(row, forest_attention(row.subtree_end, self.dtype))
        log_probs = self.model.lm_head(hidden.index_select(0, row.target_at), row.target_tokens, temperature)
        return (log_probs, also(hidden)) if also else log_probs

    def read(self, row: Row, attend: Attend) -> torch.Tensor:
        """The final hidden state of each token of the row."""
        is_feature = row.feature_index >= 0
        slots = is_feature.nonzero()[:, 0]
        sources = row.feature_index[slots]
        features, *deepstack = (
            level.index_select(0, sources) for level in self.family.features(self.model, row.pixels)
        )
        embeddings = self.decoder.embed_tokens(row.tokens[None]).index_copy(1, slots, features[None])
        extra = (
            {"visual_pos_masks": is_feature[None], "deepstack_visual_embeds": deepstack} if deepstack else {}
        )
        return self.decode(embeddings, row.positions[:, None], attend, **extra)[0]

    def decode(self, embeddings: torch.Tensor, positions: torch.Tensor, attend: Attend, **extra: Any) -> Any:
        """The decoder on (batch, tokens, width) embeddings at (3, batch, tokens) positions."""
        position_ids = self.family.position_ids(positions)
        return self.decoder(
            inputs_embeds=embeddings, position_ids=position_ids, use_cache=False, attend=attend, **extra
        ).last_hidden_state

    def compile_layers(self, **options: Any) -> None:
        """Compile the decoder's layers one by one. They share their graphs, so depth costs no time."""
        # Training, scoring, prefill and decoding each need their own graphs, for fixed and for varying sizes.
        torch._dynamo.config.recompile_limit = 64
        # transformers' attention sets and resets a context variable, for which a checkpointed layer would
        # otherwise be left uncompiled.
        if hasattr(torch._dynamo.config, "skip_fwd_side_effects_in_bwd_under_checkpoint"):
            torch._dynamo.config.skip_fwd_side_effects_in_bwd_under_checkpoint = True
        for layer in self.decoder.layers:
            layer.forward = torch.compile(MethodType(type(layer).forward, layer), **options)

    def checkpoint_activations(self) -> None:
        """Recompute each layer in the backward pass, which saves memory and costs a third more time."""
        for layer in self.modules():
            if isinstance(layer, GradientCheckpointingLayer) and any(
                p.requires_grad for p in layer.parameters()
            ):
                layer.gradient_checkpointing = True
                layer._gradient_checkpointing_func = partial(checkpoint, use_reentrant=False)
                layer.training = True  # only this flag of the layer: dropout, inside it, stays off
