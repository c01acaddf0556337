"""Runs under transformers 4.57, and imports nothing of ours. Its arguments are a task and some folders."""

import json
import sys
from pathlib import Path

import numpy as np
import PIL.Image
import torch
import transformers as hf

TEXT = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2}
TEXT |= {"num_attention_heads": 4, "num_key_value_heads": 2}
ROPE = {"rope_type": "default", "mrope_section": [4, 2, 2]}
VISION = {"depth": 1, "hidden_size": 32, "intermediate_size": 64, "num_heads": 2, "out_hidden_size": 64}


def logits(folder):
    """Of one question about one picture, with the folder's own processor."""
    processor = hf.AutoProcessor.from_pretrained(folder)
    model, report = hf.AutoModelForImageTextToText.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()), report
    picture = PIL.Image.fromarray(np.random.default_rng(0).integers(0, 256, (448, 448, 3), np.uint8))
    turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "is the chair left"}]}
    text = processor.apply_chat_template([turn], add_generation_prompt=True)
    inputs = processor(text=[text], images=[picture], return_tensors="pt")
    with torch.no_grad():
        return model(**inputs).logits[0]


def write_bases(folder):
    tokenizer = hf.Qwen2TokenizerFast(tokenizer_file=str(folder / "tokenizer.json"), eos_token="<|im_end|>")
    names = {
        "image": "image_pad",
        "video": "video_pad",
        "vision_start": "vision_start",
        "vision_end": "vision_end",
    }
    ids = {f"{key}_token_id": tokenizer.convert_tokens_to_ids(f"<|{name}|>") for key, name in names.items()}
    template, text = (folder / "chat_template.jinja").read_text(), TEXT | {"vocab_size": len(tokenizer)}
    third = text | {"head_dim": 16, "rope_scaling": ROPE | {"mrope_interleaved": True}}
    tower = VISION | {"num_position_embeddings": 64, "deepstack_visual_indexes": [0]}
    experts = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 24}
    configs = {
        "dense": hf.Qwen3VLConfig(third, tower, **ids),
        "moe": hf.Qwen3VLMoeConfig(third | experts, tower, **ids),
        "tied": hf.Qwen2_5_VLConfig(
            vision_config=VISION | {"fullatt_block_indexes": [0]},
            rope_scaling=ROPE,
            tie_word_embeddings=True,
            **text | ids,
        ),
    }
    for name, config in configs.items():
        torch.manual_seed(0)
        model = hf.AutoModelForImageTextToText.from_config(config)
        for parameter in model.parameters():
            if parameter.ndim > 1:
                parameter.data.normal_(std=0.08)
        model.save_pretrained(folder / name, max_shard_size="300KB")
        if name == "tied":
            parts = hf.Qwen2VLImageProcessor(), tokenizer, hf.Qwen2VLVideoProcessor()
            hf.Qwen2_5_VLProcessor(*parts, template).save_pretrained(folder / name)
        else:
            parts = hf.Qwen2VLImageProcessorFast(patch_size=16), tokenizer, hf.Qwen3VLVideoProcessor()
            hf.Qwen3VLProcessor(*parts, template).save_pretrained(folder / name)


if __name__ == "__main__":
    assert hf.__version__.startswith("4.57."), hf.__version__
    if sys.argv[1] == "bases":
        write_bases(Path(sys.argv[2]))
    else:
        for folder in map(Path, sys.argv[2:]):
            folder.with_name("logits.json").write_text(json.dumps(logits(folder).tolist()))
