"""The benchmark's model and data, made on the spot: random weights, JPEG files and random words."""

import itertools
import json
import random
import string
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

IMAGE_SIZE, IMAGE_TOKENS = (1024, 768), 768
# VSI-Bench's shape
FRAME_SIZE, FRAMES, VIDEO_TOKENS, QUESTIONS_A_VIDEO = (640, 480), 32, 4800, 18
WORDS = [
    first + second for first, second in itertools.product(string.ascii_lowercase, repeat=2)
]  # a token each
ROLLOUTS = 8


@dataclass(frozen=True)
class Preset:
    text: dict[str, Any]
    vision: dict[str, Any]
    precision: str
    batch: int  # records in a supervised step
    prompts: int  # in a GRPO step
    reply: int  # tokens of a rollout
    row_tokens: int
    micro_batches: tuple[int, ...]  # a peer runs with each, and its best counts
    questions: int  # in an evaluation
    videos: int  # in an evaluation
    sequences: tuple[int, ...]  # in a decode step


def _text(width: int, layers: int, heads: int, key_heads: int, vocabulary: int) -> dict[str, Any]:
    head = width // heads
    sections = [head * 3 // 16, head * 5 // 32, head * 5 // 32]
    return {
        "hidden_size": width,
        "intermediate_size": 3 * width,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": key_heads,
        "head_dim": head,
        "vocab_size": vocabulary,
        "rope_parameters": {"rope_type": "default", "rope_theta": 5e6, "mrope_section": sections},
    }


def _vision(width: int, inner: int, depth: int, heads: int, deepstack: list[int]) -> dict[str, Any]:
    sizes = {"hidden_size": width, "intermediate_size": inner, "depth": depth, "num_heads": heads}
    return sizes | {"deepstack_visual_indexes": deepstack, "num_position_embeddings": 2304}


PRESETS = {
    "8b": Preset(
        _text(4096, 36, 32, 8, 151_936),
        _vision(1152, 4304, 27, 16, [8, 16, 24]),
        precision="bf16",
        batch=64,
        prompts=8,
        reply=512,
        row_tokens=6144,
        micro_batches=(2, 3, 1),
        questions=512,
        videos=4,
        sequences=(64, 256),
    ),
    "small": Preset(
        _text(256, 4, 4, 1, 8192),
        _vision(64, 256, 1, 1, [0]),
        precision="fp32",
        batch=16,
        prompts=2,
        reply=128,
        row_tokens=4096,
        micro_batches=(1,),  # 2 and 4 are slower on a CPU
        questions=48,
        videos=1,
        sequences=(16, 64),
    ),
    # Too small to time. It lets the stand-in GPU run every command with exact values.
    "tiny": Preset(
        _text(64, 1, 2, 1, 2304),
        _vision(16, 32, 1, 1, [0]),
        precision="bf16",
        batch=2,
        prompts=1,
        reply=4,
        row_tokens=4096,
        micro_batches=(1,),
        questions=4,
        videos=1,
        sequences=(8,),
    ),
}


def _as_qwen3_5(preset: Preset) -> dict[str, Any]:
    """The preset's widths in Qwen3.5-9B's proportions: attention in every fourth layer, with wider heads."""
    text, heads, head = preset.text, preset.text["num_attention_heads"], preset.text["head_dim"]
    sections = [head // 4 - 2 * (head // 12), head // 12, head // 12]
    changes = {
        "num_hidden_layers": max(4, text["num_hidden_layers"] // 8 * 8),
        "num_attention_heads": heads // 2,
        "num_key_value_heads": max(1, heads // 8),
        "head_dim": 2 * head,
        "linear_num_key_heads": heads // 2,
        "linear_num_value_heads": heads,
        "linear_key_head_dim": head,
        "linear_value_head_dim": head,
        "rope_parameters": text["rope_parameters"]
        | {"partial_rotary_factor": 0.25, "mrope_section": sections},
    }
    vision = {key: value for key, value in preset.vision.items() if key != "deepstack_visual_indexes"}
    return {"text_config": text | changes, "vision_config": vision}


def write_model(folder: Path, preset: Preset, device: str, family: str = "qwen3_vl") -> None:
    import torch
    from transformers import AutoModelForImageTextToText

    from mvstride.models import tiny
    from mvstride.models.loader import DTYPES, save_weights

    tokenizer = tiny.train_tokenizer([" ".join(WORDS), *WORDS] * 3, 2048)
    if family == "qwen3_5":
        config, processor = tiny.qwen3_5_parts(tokenizer, **_as_qwen3_5(preset))
    else:
        config = tiny.make_config(tokenizer, text_config=preset.text, vision_config=preset.vision)
        processor = tiny.make_processor(tokenizer)
    torch.manual_seed(0)
    with torch.device(device):
        model = AutoModelForImageTextToText.from_config(config, dtype=DTYPES[preset.precision])
    model.generation_config.eos_token_id = tokenizer.eos_token_id
    model.generation_config.pad_token_id = tokenizer.pad_token_id
    save_weights(model, folder)
    processor.save_pretrained(folder)


def with_spread_lengths(model: Path, folder: Path, preset: Preset) -> Path:
    """The same model with many stop tokens, so that replies end at random, after about `reply` tokens."""
    folder.mkdir()
    for file in model.iterdir():
        if file.name != "generation_config.json":
            (folder / file.name).symlink_to(file)
    config, vocabulary = json.loads((model / "generation_config.json").read_text()), preset.text["vocab_size"]
    config["eos_token_id"] = [
        config["eos_token_id"],
        *range(vocabulary - vocabulary // preset.reply, vocabulary),
    ]
    (folder / "generation_config.json").write_text(json.dumps(config))
    return folder


class Data:
    """Endless records of each shape. No image file is used by two groups."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.random, self.images = folder, random.Random(0), itertools.count()

    def image(self, size: tuple[int, int] = IMAGE_SIZE) -> str:
        number = next(self.images)
        blotches = np.random.default_rng(number).integers(0, 256, (96, 128, 3), np.uint8)
        path = self.folder / f"{number}.jpg"
        PIL.Image.fromarray(blotches).resize(size, PIL.Image.Resampling.BILINEAR).save(path, quality=90)
        return str(path)

    def record(self, images: list[str], question: tuple[int, int], answer: tuple[int, int]) -> dict[str, Any]:
        asked, answered = (
            " ".join(self.random.choices(WORDS, k=self.random.randint(*n))) for n in (question, answer)
        )
        turns = [("user", "<image>" * len(images) + asked), ("assistant", answered)]
        return {
            "messages": [{"role": r, "content": text} for r, text in turns],
            "images": images,
            "solution": "A",
        }

    def grouped(self) -> Iterator[dict[str, Any]]:
        """Per pair of views: five questions on both, two on the first and one on the second."""
        while True:
            first, second = self.image(), self.image()
            for images in [[first, second]] * 5 + [[first]] * 2 + [[second]]:
                yield self.record(images, (35, 85), (4, 20))

    def unshared(self) -> Iterator[dict[str, Any]]:
        for count in itertools.cycle([1, 2]):
            yield self.record([self.image() for _ in range(count)], (35, 85), (4, 20))

    def paper_mix(self) -> Iterator[dict[str, Any]]:
        """16% grouped records and 84% unshared ones."""
        grouped, unshared = self.grouped(), self.unshared()
        while True:
            yield from itertools.islice(grouped, 8)
            yield from itertools.islice(unshared, 42)

    def chains(self) -> Iterator[dict[str, Any]]:
        while True:
            yield self.record([self.image(), self.image()], (100, 100), (500, 700))

    def videos(self) -> Iterator[dict[str, Any]]:
        while True:
            frames = [self.image(FRAME_SIZE) for _ in range(FRAMES)]
            for _ in range(QUESTIONS_A_VIDEO):
                question, answer = self.record([], (35, 85), (4, 20))["messages"]
                question["content"] = "<video>" + question["content"]
                yield {"messages": [question, answer], "videos": [frames]}

    def from_demo(self, demo: Path) -> tuple[Path, Path]:
        """The demo's model after its cold start, and its RL questions under its reasoning instruction."""
        from mvstride.models.inference_config import REASONING_PROMPT

        [model] = demo.absolute().glob("**/pipeline/cold_start/final")
        generated, path = model.parents[1] / "inputs/generated", self.folder / "demo.jsonl"
        with path.open("w") as file:
            for row in map(json.loads, (generated / "stage3.jsonl").read_text().splitlines()):
                turns = [
                    ("system", REASONING_PROMPT),
                    ("user", row["messages"][0]["content"]),
                    ("assistant", "A"),
                ]
                messages = [{"role": role, "content": text} for role, text in turns]
                images = [str((generated / image).resolve()) for image in row["images"]]
                print(json.dumps({"messages": messages, "images": images, "solution": "A"}), file=file)
        return model, path

    def write(self, shape: Callable[["Data"], Iterator[dict[str, Any]]], count: int) -> Path:
        path = self.folder / f"{shape.__name__}-{count}.jsonl"
        if not path.exists():
            path.write_text("".join(json.dumps(row) + "\n" for row in itertools.islice(shape(self), count)))
        return path
