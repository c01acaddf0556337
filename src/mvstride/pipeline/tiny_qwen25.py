"""A tiny Qwen2.5-VL, which stands in for another model family at demo size."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
import transformers as hf

from mvstride.files import staged
from mvstride.models import tiny
from mvstride.settings import merge

PATCH = 16


def write_tiny_qwen25(
    folder: Path, texts: Iterable[str] = (), *, vocabulary: int = 1024, seed: int = 0, **changes: Any
) -> Path:
    """Like `write_tiny_model`, with the same sizes and as many tokens for an image."""
    tokenizer = tiny.train_tokenizer(texts, vocabulary)
    like = tiny.make_config(tokenizer).to_dict()
    sizes = ("vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers", "rope_parameters")
    text = {key: like["text_config"][key] for key in (*sizes, "num_attention_heads", "num_key_value_heads")}
    vision = {key: like["vision_config"][key] for key in ("depth", "hidden_size", "intermediate_size")}
    vision |= {"num_heads": 2, "patch_size": PATCH, "window_size": 4 * PATCH, "fullatt_block_indexes": [0]}
    values = {key: value for key, value in like.items() if key.endswith("_token_id")}
    values |= {"text_config": text | {"bos_token_id": None, "eos_token_id": None}, "vision_config": vision}
    values = merge(values | {"tie_word_embeddings": False}, changes)
    values["vision_config"]["out_hidden_size"] = values["text_config"]["hidden_size"]
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(seed)
        model = hf.Qwen2_5_VLForConditionalGeneration(hf.Qwen2_5_VLConfig(**values))
        for parameter in model.parameters():
            if parameter.ndim > 1:
                parameter.normal_(std=0.08)
    model.generation_config.eos_token_id = tokenizer.eos_token_id
    model.generation_config.pad_token_id = tokenizer.pad_token_id
    patch = values["vision_config"]["patch_size"]
    images = tiny.make_processor(tokenizer, patch).image_processor
    videos = hf.Qwen2VLVideoProcessor(patch_size=patch)
    hf.utils.logging.disable_progress_bar()
    with staged(folder) as partial:
        model.save_pretrained(partial)
        hf.Qwen2_5_VLProcessor(images, tokenizer, videos, tiny.CHAT_TEMPLATE).save_pretrained(partial)
    return folder
