"""The models that are rehearsed, at their real sizes.

Each function takes a Qwen3-VL processor and a number of layers, or None for all of them. It gives the model's
configuration and its own processor.
"""

import transformers as hf

from benchmarks.speed.workloads import PRESETS
from mvstride.models import tiny
from tests.support import internvl_processor


def qwen3_vl(processor, layers):
    """Qwen3-VL-8B."""
    text, vision = PRESETS["8b"].text, PRESETS["8b"].vision
    if layers:
        text = text | {"num_hidden_layers": layers}
        vision = vision | {"depth": layers, "deepstack_visual_indexes": list(range(min(layers, 3)))}
    return tiny.make_config(processor.tokenizer, text_config=text, vision_config=vision), processor


def qwen3_vl_moe(processor, layers):
    """Qwen3-VL-30B-A3B."""
    values = qwen3_vl(processor, layers)[0].to_dict()
    for section in (values, values["text_config"], values["vision_config"]):
        del section["model_type"]
    text = {"hidden_size": 2048, "intermediate_size": 6144, "num_key_value_heads": 4}
    experts = {"num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768}
    values["text_config"] |= text | experts | {"num_hidden_layers": layers or 48}
    values["vision_config"]["out_hidden_size"] = 2048
    return hf.Qwen3VLMoeConfig(**values), processor


def qwen2_vl(processor, layers):
    """Qwen2-VL-7B."""
    text = {"hidden_size": 3584, "intermediate_size": 18944, "num_hidden_layers": layers or 28}
    text |= {"num_attention_heads": 28, "num_key_value_heads": 4, "vocab_size": 152_064}
    text["rope_parameters"] = {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [16, 24, 24]}
    like = tiny.make_config(processor.tokenizer).to_dict()
    tokens = {key: value for key, value in like.items() if key.endswith("_token_id")}
    config = hf.Qwen2VLConfig(text_config=text, vision_config={"depth": layers or 32}, **tokens)
    parts = hf.Qwen2VLImageProcessor(), processor.tokenizer, hf.Qwen2VLVideoProcessor()
    return config, hf.Qwen2VLProcessor(*parts, tiny.CHAT_TEMPLATE)


def internvl(processor, layers):
    """InternVL3.5-8B, whose decoder is Qwen3-8B."""
    processor = internvl_processor(processor.tokenizer, 448, 256)
    text = PRESETS["8b"].text | {"model_type": "qwen3", "num_hidden_layers": layers or 36}
    text["rope_parameters"] = {"rope_type": "default", "rope_theta": 1e6}
    vision = {"num_hidden_layers": layers or 24, "attention_bias": True}
    options = {"image_token_id": processor.image_token_id, "tie_word_embeddings": False}
    return hf.InternVLConfig(text_config=text, vision_config=vision, **options), processor


def qwen3_5(processor, layers):
    """Qwen3.5-9B, whose sizes are the defaults of transformers' configuration. The last layer attends."""
    count = layers or 32
    kinds = ["linear_attention" if (count - 1 - layer) % 4 else "full_attention" for layer in range(count)]
    rope = {"rope_type": "default", "rope_theta": 1e7, "partial_rotary_factor": 0.25}
    text = {"num_hidden_layers": count, "layer_types": kinds, "rope_parameters": rope}
    like = tiny.make_config(processor.tokenizer).to_dict()
    tokens = {key: value for key, value in like.items() if key.endswith("_token_id")}
    processor.chat_template = tiny.SWITCHED_TEMPLATE
    vision = {"depth": layers or 27, "out_hidden_size": 4096}
    return hf.Qwen3_5Config(text_config=text, vision_config=vision, **tokens), processor


ARCHITECTURES = {
    "qwen3_vl": qwen3_vl,
    "qwen3_vl_moe": qwen3_vl_moe,
    "qwen2_vl": qwen2_vl,
    "internvl": internvl,
    "qwen3_5": qwen3_5,
}
