"""TRL's trainers, and for evaluation, transformers' batched `generate`."""

import json
import sys
from functools import lru_cache
from typing import Any

import numpy as np
import PIL.Image
from huggingface_hub import is_offline_mode
from transformers import AutoModelForImageTextToText, AutoProcessor

from benchmarks.speed.peer_training import (
    FLASH,
    GPU,
    read_rows,
    seconds_a_step,
    trainer_arguments,
    training_rows,
)
from benchmarks.speed.reward import reward
from benchmarks.speed.timing import finish, now
from benchmarks.speed.workloads import ROLLOUTS
from mvstride.models.loader import DTYPES

HUB_KERNELS = {"use_kernels": False} if is_offline_mode() else {}  # transformers fetches them by default


def conversation(row: dict[str, Any]) -> dict[str, Any]:
    """A record in TRL's layout."""
    turns = [
        {"role": turn["role"], "content": [{"type": "text", "text": turn["content"]}]}
        for turn in row["messages"]
    ]
    question = turns[-2]["content"]
    question[0]["text"] = question[0]["text"].replace("<image>", "").replace("<video>", "")
    media = {kind: row[f"{kind}s"] for kind in ("image", "video") if f"{kind}s" in row}
    question[:0] = [{"type": kind} for kind, items in media.items() for _ in items]
    return {"prompt": turns[:-1], "completion": turns[-1:]} | {f"{k}s": items for k, items in media.items()}


def load(settings: dict[str, Any]) -> tuple[Any, Any]:
    model = AutoModelForImageTextToText.from_pretrained(
        settings["model"],
        dtype=DTYPES[settings["precision"]],
        attn_implementation="flash_attention_2" if FLASH else "sdpa",
        **HUB_KERNELS,
    )
    for name, parameter in model.model.visual.named_parameters():
        parameter.requires_grad_("merger" in name)
    return model.to("cuda" if GPU else "cpu"), AutoProcessor.from_pretrained(settings["model"])


def train(settings: dict[str, Any]) -> float:
    import datasets
    import trl

    model, processor = load(settings)
    data = datasets.Dataset.from_list(list(map(conversation, training_rows(settings))))
    data = data.cast_column("images", datasets.List(datasets.Image()))
    shared = trainer_arguments(settings) | {"activation_checkpointing": False, "report_to": "none"}
    if settings["stage"] == "grpo":
        config = trl.GRPOConfig(
            num_generations=ROLLOUTS,
            max_completion_length=settings["max_completion_length"],
            beta=settings["beta"],
            loss_type="grpo",
            use_bias_correction_kl=False,
            model_init_kwargs={"dtype": model.dtype, **HUB_KERNELS},  # for the reference model
            generation_kwargs={"suppress_tokens": [model.config.image_token_id, model.config.video_token_id]},
            **shared,
        )
        trainer = trl.GRPOTrainer(
            model, reward, config, data.remove_columns("completion"), processing_class=processor
        )
    else:
        config = trl.SFTConfig(max_length=None, train_sampling_strategy="sequential", **shared)
        trainer = trl.SFTTrainer(model, config, train_dataset=data, processing_class=processor)
    return seconds_a_step(trainer, settings)


@lru_cache(2)
def frames(paths: tuple[str, ...]) -> np.ndarray:
    """Decoded once for all of a video's questions."""
    return np.stack([PIL.Image.open(path) for path in paths])


def evaluate(settings: dict[str, Any]) -> float:
    """Seconds for all questions, after one batch to warm up."""
    model, processor = load(settings)
    rows, size = list(map(conversation, read_rows(settings["data"]))), settings["micro_batch"]
    rows.sort(key=lambda row: len(row.get("images", ())))  # so that little is padding

    def answer(batch: list[dict[str, Any]]) -> None:
        texts = processor.apply_chat_template([row["prompt"] for row in batch], add_generation_prompt=True)
        if "videos" in batch[0]:
            media = {"videos": [frames(tuple(row["videos"][0])) for row in batch], "do_sample_frames": False}
        else:
            media = {"images": [[PIL.Image.open(path) for path in row["images"]] for row in batch]}
        inputs = processor(text=texts, **media, padding=True, padding_side="left", return_tensors="pt")
        model.generate(**inputs.to(model.device), max_new_tokens=settings["max_new_tokens"], do_sample=False)

    answer(rows[:size])
    frames.cache_clear()
    began = now()
    for start in range(0, len(rows), size):
        answer(rows[start : start + size])
    return now() - began


if __name__ == "__main__":
    given = json.loads(sys.argv[1])
    finish(seconds=evaluate(given) if given["stage"] == "eval" else train(given))
