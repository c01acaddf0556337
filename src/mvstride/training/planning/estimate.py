"""Estimates of a run's memory and time, from the architecture alone."""

from dataclasses import dataclass
from typing import Any

import torch
from transformers import AutoModelForImageTextToText

from mvstride.errors import UserError
from mvstride.inference.decoding.cache import cache_shape, slot_bytes
from mvstride.inference.decoding.states import state_bytes
from mvstride.inference.sampler import cache_shapes, default_budget
from mvstride.models.families import Family
from mvstride.models.loader import DTYPES
from mvstride.models.output_head import CHUNK_LOGITS
from mvstride.models.quantization import BYTES_PER_WEIGHT, import_bitsandbytes, quantizable
from mvstride.models.recurrence import CHUNK, PIECE, is_fused, recurrent_layers
from mvstride.training.config import EngineConfig, ModelConfig
from mvstride.training.engines.base import PlainEngine
from mvstride.training.engines.strategy import Strategy
from mvstride.training.recipe import GrpoRecipe, Recipe
from mvstride.training.tuning import lora_targets

# Assumed for one H100: 45% of its dense bf16 peak (allowing for the vision tower), 75% of its bandwidth.
FLOPS, BYTES_PER_SECOND = 445e12, 2.5e12


@dataclass(frozen=True)
class Sizes:
    """Parameter counts."""

    total: int
    trainable: int
    layers: int  # of the decoder's layers
    head: int
    text: Any  # the decoder's configuration
    idle: int = 0  # of the layers: the experts that a token does not visit
    quantized: int = 0  # of the layers: those in 4 bits
    state_width: int = 0  # the numbers that the projector takes for each image token

    def weight_bytes(self, dtype: torch.dtype) -> float:
        return dtype.itemsize * (self.total - self.quantized) + BYTES_PER_WEIGHT * self.quantized


def count_parameters(config: ModelConfig, family: Family) -> Sizes:
    with torch.device("meta"):
        model = AutoModelForImageTextToText.from_config(family.config)
    total = sum(parameter.numel() for parameter in model.parameters())
    if config.lora:
        adapted = [model.get_submodule(name) for name in lora_targets(model, family, config)]
        trainable = sum(config.lora.r * (layer.in_features + layer.out_features) for layer in adapted)
        total += trainable
    else:
        trainable = sum(
            p.numel() for name, p in model.named_parameters() if family.part(name) not in config.freeze
        )
    decoder, text = family.decoder(model), family.config.get_text_config()
    layers = sum(parameter.numel() for parameter in decoder.layers.parameters())
    experts = sum(p.numel() for name, p in decoder.layers.named_parameters() if ".experts." in name)
    idle = experts and experts - experts * text.num_experts_per_tok // text.num_experts
    quantized = 0
    if config.load_in_4bit:
        if experts:
            raise UserError(
                "load_in_4bit: bitsandbytes cannot quantize the experts of a mixture-of-experts model, which "
                "are nearly all its weights; use lora alone, with deepspeed: zero3 if it fits no single GPU"
            )
        import_bitsandbytes()
        quantized = sum(layer.weight.numel() for layer in quantizable(model).values())
    return Sizes(
        total, trainable, layers, model.lm_head.weight.numel(), text, idle, quantized, family.state_width
    )


def _mlp_width(text: Any) -> int:
    """Of a mixture of experts: all those that one token visits."""
    if not (expert := getattr(text, "moe_intermediate_size", None)):
        return text.intermediate_size
    return text.num_experts_per_tok * expert + getattr(text, "shared_expert_intermediate_size", 0)


def _kept_per_token(config: ModelConfig, sizes: Sizes, compiled: bool) -> float:
    """The bytes that an average layer keeps of one token for the backward pass."""
    size, text = DTYPES[config.precision].itemsize, sizes.text
    attention_layers, key_heads, width = cache_shape(text)
    hidden, inner = text.hidden_size, _mlp_width(text)
    queries, keys = text.num_attention_heads * width, key_heads * width
    norm = 4 + size  # uncompiled, it keeps an fp32 input and its scaled form
    if compiled:  # the inputs and outputs of the matrix products and of attention
        common, attention = size * (4 * hidden + 3 * inner), size * 3 * (queries + keys)
    else:
        common = size * (2 * hidden + 4 * inner) + norm * 2 * hidden
        attention = size * (3 * queries + 2 * keys) + norm * (queries + keys)
    if not (share := 1 - attention_layers / text.num_hidden_layers):
        return common + attention
    values = text.linear_num_value_heads * text.linear_value_head_dim
    channels = 2 * text.linear_num_key_heads * text.linear_key_head_dim + values
    # The convolution's input and output, the rule's input, and the gated norm.
    recurrent = 3 * size * (channels + values) + (0 if compiled else 12 * values)
    gate = 2 * size * queries  # on attention's output
    return common + (1 - share) * (attention + gate) + share * recurrent


def _recomputed_piece(text: Any, tokens: int) -> int:
    """The bytes that the delta rule holds in the backward pass, where it has no fused kernel."""
    if not any(recurrent_layers(text)) or is_fused(torch.device("cuda")):
        return 0
    return tokens * text.linear_num_value_heads * 4 * (8 * CHUNK["cuda"] + 16 * text.linear_value_head_dim)


def optimizer_bytes(config: EngineConfig, strategy: Strategy) -> dict[str, int]:
    """For each trained weight."""
    size = DTYPES[config.precision].itemsize
    masters = 4 if strategy.stage or (size == 2 and config.master_weights) else 0
    return {"masters": masters, "moments": 0 if config.optim == "sgd" else 2 * (masters or size)}


def _resident(config: EngineConfig, sizes: Sizes, strategy: Strategy) -> dict[str, float]:
    """What a rank holds from step to step."""
    stage, ranks = strategy.stage, strategy.hardware.ranks
    whole = sizes.weight_bytes(DTYPES[config.precision])
    weights = 0 if strategy.offloads("param") else whole / (ranks if stage == 3 else 1)
    optimizer = sum(optimizer_bytes(config, strategy).values()) * sizes.trainable / (ranks if stage else 1)
    return {"weights": weights, "optimizer": 0 if strategy.offloads("optimizer") else optimizer}


def recomputed_layers(sizes: Sizes, strategy: Strategy) -> int:
    """The last layer is never among them."""
    depth = sizes.text.num_hidden_layers
    return min(round(strategy.recompute * depth), depth - 1)


def trims_last_layer(config: EngineConfig, strategy: Strategy) -> bool:
    """Not where it would compile a third graph for the update of GRPO, most of whose tokens are targets."""
    return not (isinstance(config, GrpoRecipe) and strategy.compiled and 0 < strategy.recompute < 1)


def update_memory(
    config: EngineConfig,
    sizes: Sizes,
    strategy: Strategy,
    row_tokens: int,
    targets: int,
    *,
    image_tokens: int = 0,
    one_row: bool = False,
) -> dict[str, float]:
    """Bytes per rank at the peak of an update on rows of `row_tokens` tokens with `targets` targets.

    With `one_row` a step, gradients arise only as the activations are freed.
    """
    size, stage, ranks = DTYPES[config.precision].itemsize, strategy.stage, strategy.hardware.ranks
    layer, depth = _kept_per_token(config, sizes, strategy.compiled), sizes.text.num_hidden_layers
    again = recomputed_layers(sizes, strategy)
    trimmed = max(0, row_tokens - targets) * trims_last_layer(config, strategy)  # of the last layer's MLP
    skipped = trimmed * size * (3 if strategy.compiled else 4) * _mlp_width(sizes.text)
    logits = 2 * 4 * min(CHUNK_LOGITS, targets * sizes.text.vocab_size)
    # A layer is recomputed once those that were kept are freed.
    kept = max(row_tokens * (depth - again) * layer - skipped + logits, row_tokens * layer)
    # Beside what is kept, the backward pass holds gradients of about a quarter of one layer.
    in_pass = kept + row_tokens * (again * size * sizes.text.hidden_size + layer / 4)
    if "projector" not in config.freeze:  # it keeps the input and the output of its norm and its activation
        in_pass += 4 * size * sizes.state_width * image_tokens
    # One piece of a prompt, or all replies side by side.
    in_pass += _recomputed_piece(sizes.text, min(row_tokens, max(targets, PIECE * CHUNK["cuda"])))
    in_pass += 0 if config.lora else size * sizes.head
    own = 0 if strategy.offloads("optimizer") else sizes.trainable / ranks
    in_step = optimizer_bytes(config, strategy)["masters"] * (
        own if stage else min(sizes.trainable, PlainEngine.CHUNK + sizes.head)
    )
    gradients = sizes.trainable if strategy.whole_gradients else own
    if one_row and stage:
        gradients, in_pass = own, max(in_pass, size * sizes.trainable * (stage == 1))
    buckets = 2 * strategy.zero["reduce_bucket_size"] if stage else 0
    return _resident(config, sizes, strategy) | {
        "gradients": size * (gradients + buckets),
        "activations": max(in_pass, in_step),
    }


def scoring_memory(
    config: EngineConfig, sizes: Sizes, strategy: Strategy, row_tokens: int
) -> dict[str, float]:
    """Bytes per rank while GRPO's separate reference model is on the GPU, and scores rows of `row_tokens`."""
    return _resident(config, sizes, strategy) | {
        "reference": DTYPES[config.precision].itemsize * sizes.total,
        "activations": row_tokens * _kept_per_token(config, sizes, strategy.compiled) + 2 * 4 * CHUNK_LOGITS,
    }


def sampling_memory(
    recipe: GrpoRecipe, sizes: Sizes, strategy: Strategy, longest_prompt: int
) -> dict[str, float]:
    """Bytes per rank while GRPO samples, with as large a cache as the sampler will take."""
    dtype, hardware, held = DTYPES[recipe.precision], strategy.hardware, _resident(recipe, sizes, strategy)
    if strategy.stage == 3:
        held["weights"] += dtype.itemsize * sizes.total
    free, slot = (hardware.gpu_bytes or 0) - sum(held.values()), slot_bytes(sizes.text, dtype)
    state = state_bytes(sizes.text, dtype)
    shapes = cache_shapes(
        (recipe.cache_gib * 2**30 if recipe.cache_gib else default_budget(free)) / slot,
        -(-recipe.global_batch_size // hardware.ranks),
        longest_prompt,
        recipe.num_generations,
        recipe.max_completion_length,
        graphed=strategy.compiled,
        state_slots=state / slot,
    )
    read = min(recipe.row_tokens, shapes.most_rows * longest_prompt, shapes.capacity)
    prefill = read * _kept_per_token(recipe, sizes, strategy.compiled)
    states = state * (shapes.most_rows * shapes.rollouts + 1)
    return held | {"cache": shapes.capacity * slot + states, "prefill": prefill}


def update_flops(config: ModelConfig, sizes: Sizes, tokens: float, targets: float, attended: float) -> float:
    """The decoder's arithmetic in one update. `attended` counts the query-key pairs that are not masked."""
    depth, _, width = cache_shape(sizes.text)
    products = 2 * (tokens * (sizes.layers - sizes.idle) + targets * sizes.head)
    attention = 4 * attended * depth * sizes.text.num_attention_heads * width
    return products * (2 if config.lora else 3) + attention * 3


def step_seconds(
    recipe: Recipe, sizes: Sizes, strategy: Strategy, flops: float, prompt: float, reply: int
) -> float:
    """One step on H100s, without communication. `flops` is the slowest rank's update."""
    seconds = flops / FLOPS * (1 + strategy.recompute / 3)
    if not isinstance(recipe, GrpoRecipe):
        return seconds
    dtype, prompts = DTYPES[recipe.precision], -(-recipe.global_batch_size // strategy.hardware.ranks)
    cache = prompts * (prompt + recipe.num_generations * reply / 2) * slot_bytes(sizes.text, dtype)
    cache += 2 * prompts * recipe.num_generations * state_bytes(sizes.text, dtype)  # read and written
    decoding = reply * (dtype.itemsize * (sizes.layers + sizes.head) + cache) / BYTES_PER_SECOND
    scoring = flops / 3 if recipe.beta else 0
    return (
        seconds * recipe.num_iterations
        + decoding
        + (2 * prompts * prompt * (sizes.layers - sizes.idle) + scoring) / FLOPS
    )
