"""What TRL and ms-swift are both given, and how they are timed. Each builds on transformers' `Trainer`."""

import json
import random
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from transformers import TrainerCallback

from benchmarks.speed.timing import Stopwatch, Timed
from benchmarks.speed.workloads import ROLLOUTS

GPU = torch.cuda.is_available()
FLASH = GPU and find_spec("flash_attn") is not None
WARM_UP = 8 if GPU else 2  # micro-batches


def read_rows(path: str) -> list[dict[str, Any]]:
    return list(map(json.loads, Path(path).read_text().splitlines()))


def training_rows(settings: dict[str, Any]) -> list[dict[str, Any]]:
    """Shuffled and repeated, so that the timed part is one pass wherever it starts, and loading goes on."""
    rows = read_rows(settings["data"])
    random.Random(0).shuffle(rows)
    return rows * (2 + WARM_UP * settings["micro_batch"] // len(rows) + 1)


def sequences(settings: dict[str, Any]) -> int:
    return settings["global_batch_size"] * (ROLLOUTS if settings["stage"] == "grpo" else 1)


def trainer_arguments(settings: dict[str, Any]) -> dict[str, Any]:
    return {
        "output_dir": settings["output_dir"],
        "per_device_train_batch_size": settings["micro_batch"],
        "gradient_accumulation_steps": sequences(settings) // settings["micro_batch"],
        "max_steps": 1000,
        "optim": "sgd",
        "learning_rate": settings["learning_rate"],
        "bf16": settings["precision"] == "bf16",
        "use_cpu": not GPU,
        "use_liger_kernel": GPU and find_spec("liger_kernel") is not None,
        "dataloader_num_workers": settings["workers"],
        "save_strategy": "no",
        "disable_tqdm": True,
    }


class _Ticks(TrainerCallback):
    def __init__(self, watch: Stopwatch) -> None:
        self.watch = watch

    def on_substep_end(self, *_: Any, **__: Any) -> None:
        self.watch.tick()

    on_step_end = on_substep_end  # the last micro-batch of a step


def seconds_a_step(trainer: Any, settings: dict[str, Any]) -> float:
    """Timed from a micro-batch to the same one some steps later, which holds each part of a step as often."""
    accumulated = trainer.args.gradient_accumulation_steps
    watch = Stopwatch(WARM_UP, settings["steps"] * accumulated)
    trainer.add_callback(_Ticks(watch))
    with suppress(Timed):
        trainer.train()
    assert watch.seconds, "the run ended before its timed part"
    done = accumulated * settings["micro_batch"] / sequences(settings)  # a micro-batch need not divide a step
    return watch.seconds / settings["steps"] / done
