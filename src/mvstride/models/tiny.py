"""A small Qwen-VL with random weights and a tokenizer of its own, for the demo, tests and benchmarks."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import torch
from transformers import (
    AutoModelForImageTextToText,
    Qwen2_5_VLConfig,
    Qwen2_5_VLProcessor,
    Qwen2Tokenizer,
    Qwen2VLImageProcessor,
    Qwen2VLVideoProcessor,
    Qwen3_5Config,
    Qwen3VLConfig,
    Qwen3VLProcessor,
    Qwen3VLVideoProcessor,
)

from mvstride.files import staged
from mvstride.models.inference_config import REASONING_PROMPT
from mvstride.models.loader import save_weights
from mvstride.settings import merge

_CONTENT = (
    "{% for part in ([{'type': 'text', 'text': turn.content}] if turn.content is string else turn.content) %}"
    "{{ part.text if part.type == 'text' else '<|vision_start|><|' + part.type + '_pad|><|vision_end|>' }}"
    "{% endfor %}{{ '<|im_end|>\\n' }}"
)
CHAT_TEMPLATE = (
    "{% for turn in messages %}<|im_start|>{{ turn.role + '\\n' }}"
    + _CONTENT
    + "{% endfor %}{{ '<|im_start|>assistant\\n' if add_generation_prompt else '' }}"
)
# Like Qwen3.5's, it gives only the last reply a think block, and a prompt leaves that open or closes it.
SWITCHED_TEMPLATE = (
    "{% for turn in messages %}<|im_start|>{{ turn.role + '\\n' }}"
    "{% if turn.role == 'assistant' and loop.last %}"
    "{{ '<think>\\n' + turn.reasoning_content | default('') | trim + '\\n</think>\\n\\n' }}{% endif %}"
    + _CONTENT
    + "{% endfor %}{% if add_generation_prompt %}"
    "{{ '<|im_start|>assistant\\n<think>\\n' + ('' if enable_thinking else '\\n</think>\\n\\n') }}{% endif %}"
)
SPECIAL = [
    "<|im_start|>",
    "<|im_end|>",
    "<|vision_start|>",
    "<|vision_end|>",
    "<|image_pad|>",
    "<|video_pad|>",
]


def train_tokenizer(texts: Iterable[str], vocabulary: int) -> Any:
    """Qwen's byte-level BPE, learned from `texts`. It can still spell any other text."""
    empty = Qwen2Tokenizer(extra_special_tokens=SPECIAL)
    corpus = [*texts, *["system\nuser\nassistant\n", REASONING_PROMPT] * 1000]
    tokenizer = empty.train_new_from_iterator(corpus, vocabulary, show_progress=False)
    tokenizer.eos_token = "<|im_end|>"
    tokenizer.add_tokens(["<think>", "</think>", "<answer>", "</answer>"])
    return tokenizer


def make_processor(tokenizer: Any, patch_size: int = 16) -> Any:
    pixels = {"patch_size": patch_size, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    size = {"shortest_edge": (2 * patch_size) ** 2, "longest_edge": 2**24}
    return Qwen3VLProcessor(
        Qwen2VLImageProcessor(size=size, **pixels),
        tokenizer,
        Qwen3VLVideoProcessor(size=size, **pixels),
        chat_template=CHAT_TEMPLATE,
    )


def make_config(tokenizer: Any, **changes: Any) -> Any:
    """The tiny architecture; `changes` are laid over its `text_config` and `vision_config`."""
    text = {
        "vocab_size": len(tokenizer),
        "hidden_size": 64,
        "intermediate_size": 128,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 16,
        "rope_parameters": {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [4, 2, 2]},
    }
    vision = {
        "depth": 1,
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_heads": 2,
        "num_position_embeddings": 64,
        "deepstack_visual_indexes": [0],
    }
    values = merge({"text_config": text, "vision_config": vision, "tie_word_embeddings": False}, changes)
    values["vision_config"]["out_hidden_size"] = values["text_config"]["hidden_size"]
    for name in ("image_pad", "video_pad", "vision_start", "vision_end"):
        values[f"{name.removesuffix('_pad')}_token_id"] = tokenizer.convert_tokens_to_ids(f"<|{name}|>")
    return Qwen3VLConfig(**values)


def _qwen3(tokenizer: Any, **changes: Any) -> tuple[Any, Any]:
    config = make_config(tokenizer, **changes)
    return config, make_processor(tokenizer, config.vision_config.patch_size)


def _qwen25(tokenizer: Any, **changes: Any) -> tuple[Any, Any]:
    """The configuration and processor of a Qwen2.5-VL with the tiny Qwen3-VL's sizes."""
    like = make_config(tokenizer).to_dict()
    sizes = ("vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers", "rope_parameters")
    text = {key: like["text_config"][key] for key in (*sizes, "num_attention_heads", "num_key_value_heads")}
    vision = {key: like["vision_config"][key] for key in ("depth", "hidden_size", "intermediate_size")}
    vision |= {"num_heads": 2, "patch_size": 16, "window_size": 64, "fullatt_block_indexes": [0]}
    values = {key: value for key, value in like.items() if key.endswith("_token_id")}
    values |= {"text_config": text | {"bos_token_id": None, "eos_token_id": None}, "vision_config": vision}
    values = merge(values | {"tie_word_embeddings": False}, changes)
    values["vision_config"]["out_hidden_size"] = values["text_config"]["hidden_size"]
    patch_size = values["vision_config"]["patch_size"]
    images = make_processor(tokenizer, patch_size).image_processor
    videos = Qwen2VLVideoProcessor(patch_size=patch_size)
    return Qwen2_5_VLConfig(**values), Qwen2_5_VLProcessor(images, tokenizer, videos, CHAT_TEMPLATE)


def qwen3_5_parts(tokenizer: Any, **changes: Any) -> tuple[Any, Any]:
    """The configuration and processor of a Qwen3.5, of which `changes` may give any size."""
    like = make_config(tokenizer).to_dict()
    heads = ("num_attention_heads", "num_key_value_heads", "head_dim")
    text = {
        key: like["text_config"][key] for key in ("vocab_size", "hidden_size", "intermediate_size", *heads)
    }
    text |= {"num_hidden_layers": 4, "linear_num_key_heads": 2, "linear_num_value_heads": 4}
    text |= {"linear_key_head_dim": 16, "linear_value_head_dim": 8}
    text["rope_parameters"] = like["text_config"]["rope_parameters"] | {
        "partial_rotary_factor": 0.5,
        "mrope_section": [2, 1, 1],
    }
    sizes = ("depth", "hidden_size", "intermediate_size", "num_heads", "num_position_embeddings")
    values = {key: value for key, value in like.items() if key.endswith("_token_id")}
    values |= {"text_config": text, "vision_config": {key: like["vision_config"][key] for key in sizes}}
    values = merge(values | {"tie_word_embeddings": False}, changes)
    values["vision_config"]["out_hidden_size"] = values["text_config"]["hidden_size"]
    config = Qwen3_5Config(**values)
    processor = make_processor(tokenizer, config.vision_config.patch_size)
    processor.chat_template = SWITCHED_TEMPLATE
    return config, processor


def lengthen_memory(model: Any) -> None:
    """As transformers initialises it, a recurrent layer would forget an image within a few tokens."""
    for name, parameter in model.named_parameters():
        if name.endswith(".A_log"):
            parameter.data.copy_(torch.linspace(-6, -1, len(parameter)))
        elif name.endswith(".conv1d.weight"):  # it sums only a few inputs
            parameter.data.normal_(std=0.5)


def write_tiny_model(
    folder: Path,
    texts: Iterable[str] = (),
    *,
    family: Literal["qwen3_vl", "qwen2_5_vl", "qwen3_5"] = "qwen3_vl",
    vocabulary: int = 1024,
    whole_phrases: Iterable[str] = (),
    seed: int = 0,
    scale: float = 0.08,
    position_scale: float = 0.5,
    **changes: Any,
) -> Path:
    """Write the model and its processor to `folder`. The tokenizer is learned from `texts`.

    Each of `whole_phrases` is one token, whereas a learned token never spans two words.
    `scale` is the weights' standard deviation. At transformers' usual 0.02, so narrow a model learns slowly.
    `position_scale` is that of the patches' position embeddings, which tell the model where things are.
    """
    tokenizer = train_tokenizer(texts, vocabulary)
    tokenizer.add_tokens(list(whole_phrases))
    parts = {"qwen3_vl": _qwen3, "qwen2_5_vl": _qwen25, "qwen3_5": qwen3_5_parts}[family]
    config, processor = parts(tokenizer, **changes)
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(seed)
        model = AutoModelForImageTextToText.from_config(config)
        for name, parameter in model.named_parameters():
            if parameter.ndim > 1:
                parameter.normal_(std=position_scale if "pos_embed" in name else scale)
        lengthen_memory(model)
    model.generation_config.eos_token_id = tokenizer.eos_token_id
    model.generation_config.pad_token_id = tokenizer.pad_token_id
    with staged(Path(folder)) as partial:
        save_weights(model, partial)
        processor.save_pretrained(partial)
    return Path(folder)
