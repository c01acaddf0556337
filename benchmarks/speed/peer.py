"""The baselines: TRL's trainers and transformers' `generate`. Each prints its timings as one JSON line."""

import json
import random
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import torch
from huggingface_hub import is_offline_mode
from transformers import AutoModelForImageTextToText, AutoProcessor, TrainerCallback

from benchmarks.speed.reward import reward
from benchmarks.speed.timing import finish, now
from benchmarks.speed.workloads import ROLLOUTS
from mvstride.machine import cores
from mvstride.models.loader import DTYPES

GPU = torch.cuda.is_available()
HUB_KERNELS = {"use_kernels": False} if is_offline_mode() else {}  # transformers fetches them by default


def read_rows(path: str) -> list[dict[str, Any]]:
    rows = []
    for row in map(json.loads, Path(path).read_text().splitlines()):
        question, answer = (turn["content"].replace("<image>", "") for turn in row["messages"])
        content = [{"type": "image"}] * len(row["images"]) + [{"type": "text", "text": question}]
        rows.append(
            {
                "prompt": [{"role": "user", "content": content}],
                "completion": [{"role": "assistant", "content": [{"type": "text", "text": answer}]}],
                "images": row["images"],
            }
        )
    return rows


def load(settings: dict[str, Any]) -> tuple[Any, Any]:
    attention = "flash_attention_2" if GPU and find_spec("flash_attn") else "sdpa"
    model = AutoModelForImageTextToText.from_pretrained(
        settings["model"], dtype=DTYPES[settings["precision"]], attn_implementation=attention, **HUB_KERNELS
    )
    for name, parameter in model.model.visual.named_parameters():
        parameter.requires_grad_("merger" in name)
    return model.to("cuda" if GPU else "cpu"), AutoProcessor.from_pretrained(settings["model"])


class Clock(TrainerCallback):
    def __init__(self) -> None:
        self.times: list[float] = []

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self.times.append(now())


def train(settings: dict[str, Any]) -> float:
    """The mean seconds of a step, after the first. That one takes records which come again later."""
    import datasets
    import trl

    model, processor = load(settings)
    rows = read_rows(settings["data"])
    random.Random(0).shuffle(rows)
    data = datasets.Dataset.from_list(rows[: settings["global_batch_size"]] + rows)
    data = data.cast_column("images", datasets.List(datasets.Image()))
    grpo, micro_batch, clock = settings["stage"] == "grpo", settings["micro_batch"], Clock()
    sequences = settings["global_batch_size"] * (ROLLOUTS if grpo else 1)
    shared = {
        "output_dir": settings["output_dir"],
        "per_device_train_batch_size": micro_batch,
        "gradient_accumulation_steps": sequences // micro_batch,
        "max_steps": settings["max_steps"],
        "optim": "sgd",
        "learning_rate": settings["learning_rate"],
        "bf16": settings["precision"] == "bf16",
        "use_cpu": not GPU,
        "activation_checkpointing": False,
        "use_liger_kernel": GPU and find_spec("liger_kernel") is not None,
        "dataloader_num_workers": min(4, cores() - 1),
        "save_strategy": "no",
        "report_to": "none",
        "disable_tqdm": True,
    }
    if grpo:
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
    trainer.add_callback(clock)
    trainer.train()
    done = sequences // micro_batch * micro_batch / sequences  # a micro-batch need not divide the step
    return float(np.mean(np.diff(clock.times))) / done


def evaluate(settings: dict[str, Any]) -> float:
    """Seconds for all questions, after one batch to warm up."""
    model, processor = load(settings)
    rows, size = read_rows(settings["data"]), settings["micro_batch"]
    rows.sort(key=lambda row: len(row["images"]))  # so that little is padding

    def answer(batch: list[dict[str, Any]]) -> None:
        texts = processor.apply_chat_template([row["prompt"] for row in batch], add_generation_prompt=True)
        images = [[PIL.Image.open(path) for path in row["images"]] for row in batch]
        inputs = processor(text=texts, images=images, padding=True, padding_side="left", return_tensors="pt")
        model.generate(**inputs.to(model.device), max_new_tokens=settings["max_new_tokens"], do_sample=False)

    answer(rows[:size])
    began = time.perf_counter()
    for start in range(0, len(rows), size):
        answer(rows[start : start + size])
    return now() - began


if __name__ == "__main__":
    given = json.loads(sys.argv[1])
    finish(seconds=evaluate(given) if given["stage"] == "eval" else train(given))
