"""Qwen3.5: Qwen3-VL's images and videos, without DeepStack, and a decoder that is mostly recurrent."""

from typing import Any, ClassVar

from mvstride.models.families.qwen import Qwen3VL
from mvstride.models.inference_config import InferenceConfig
from mvstride.models.recurrence import recurrent_layers


class Qwen35(Qwen3VL):
    model_types: ClassVar[tuple[str, ...]] = ("qwen3_5", "qwen3_5_moe")
    recurrent_layer_modules = ("input_layernorm", "linear_attn.norm", "post_attention_layernorm", "mlp")

    def __init__(self, config: Any, processor: Any, inference_config: InferenceConfig) -> None:
        super().__init__(config, processor, inference_config)
        if recurrent_layers(config)[-1]:  # as in a model whose last layers were cut off
            self.tokenwise_modules = ("post_attention_layernorm", "mlp")
