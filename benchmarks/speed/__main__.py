"""mvstride beside TRL at its best, on the same model and files. The last line printed is one JSON object."""

import argparse
import json
import math
import os
import platform
import re
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import torch

from benchmarks.speed.timing import now
from benchmarks.speed.workloads import (
    IMAGE_TOKENS,
    PRESETS,
    ROLLOUTS,
    Data,
    Preset,
    with_spread_lengths,
    write_model,
)
from mvstride.machine import cores, set_up_process

Shape = Callable[[Data], Iterator[dict[str, Any]]]
Result = dict[str, Any]
GPU = torch.cuda.is_available()
PACKAGES = {"mvstride", "torch", "transformers", "trl", "liger_kernel", "flash_attn"}


def measure(side: str, settings: dict[str, Any]) -> Result | None:
    """Run one side in a process of its own. None means that it ran out of memory."""
    command = [sys.executable, "-m", f"benchmarks.speed.{side}", json.dumps(settings)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode and side == "peer" and "out of memory" in done.stderr:
        return None
    if done.returncode:
        raise SystemExit(f"{side} failed:\n{done.stdout[-2000:]}\n{done.stderr[-6000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def peak_flops(dtype: torch.dtype, side: int) -> float:
    """What a large matrix product reaches on this machine."""
    matrix = torch.randn(side, side, dtype=dtype, device="cuda" if GPU else "cpu")
    return 2 * side**3 / min(timeit.repeat(lambda: matrix @ matrix, timer=now, number=1, repeat=10))


class Benchmark:
    def __init__(self, preset: Preset, folder: Path, steps: int) -> None:
        self.preset, self.folder, self.steps = preset, folder, steps
        self.model, self.data = folder / "model", Data(folder)
        write_model(self.model, preset, "cuda" if GPU else "cpu")
        self.peak = peak_flops(
            torch.bfloat16 if preset.precision == "bf16" else torch.float32,
            min(8192, 8 * preset.text["hidden_size"]),
        )
        torch.cuda.empty_cache()

    def compare(self, records: int, ours: Result, peer: dict[str, Any], batches: tuple[int, ...]) -> Result:
        tried = {size: measure("peer", peer | {"micro_batch": size}) for size in batches}
        fitting = {size: result for size, result in tried.items() if result}
        if not fitting:
            return ours | {"ratio": None, "peer": "out of memory"}
        best = min(fitting, key=lambda size: fitting[size]["seconds"])
        rates = {size: result and records / result["seconds"] for size, result in tried.items()}
        result = {
            "ratio": fitting[best]["seconds"] / ours["seconds"],
            "records_per_second": records / ours["seconds"],
        }
        if "flops" in ours:
            result["real_tokens_per_second"] = ours.pop("tokens") / ours["seconds"]
            result["mfu"] = ours.pop("flops") / ours["seconds"] / self.peak
        return result | ours | {"peer": fitting[best] | {"records_per_second_by_batch": rates}}

    def train(self, stage: str, shape: Shape, batch: int, batches: tuple[int, ...], **changes: Any) -> Result:
        """Supervised steps differ in what they share, so both sides time one pass of the same records."""
        steps = 3 * math.ceil(self.steps / 3) if shape is Data.paper_mix else self.steps  # keeps its 16%
        warm_up = 1 if stage == "grpo" else steps  # GRPO's prompts are all alike
        settings = {
            "stage": stage,
            "model": str(self.model),
            "data": str(self.data.write(shape, batch * steps)),
            "output_dir": tempfile.mkdtemp(dir=self.folder),
            "precision": self.preset.precision,
            "global_batch_size": batch,
            "learning_rate": 1e-6,
        } | changes
        # AdamW's state for 8B does not fit one GPU, so both sides use SGD without master weights.
        own = {
            "optim": "sgd",
            "master_weights": False,
            "group_size": 8,  # as in the recipes, whose steps are longer than these
            "row_tokens": self.preset.row_tokens,
            "warm_up": warm_up,
        }
        own |= {"max_steps": warm_up + steps, "max_image_tokens": IMAGE_TOKENS, "system_prompt": ""}
        ours = measure("product", settings | own)
        assert ours is not None
        # A GRPO step of TRL's takes over a minute at 8B, so it gets one to warm up and one to time.
        return self.compare(
            batch, ours, settings | {"max_steps": 2 if stage == "grpo" and GPU else 1 + steps}, batches
        )

    def sft(self, shape: Shape, stage: str = "sft") -> Result:
        return self.train(stage, shape, self.preset.batch, self.preset.micro_batches)

    def grpo(self, beta: float, spread: bool = False) -> Result:
        changes = {"beta": beta, "rewards": [str(Path(__file__).with_name("reward.py"))]}
        changes["max_completion_length"] = self.preset.reply * (3 if spread else 1)
        if spread:
            changes["model"] = str(with_spread_lengths(self.model, self.folder / "spread", self.preset))
        batches = (1,) if GPU and (beta or spread) else self.preset.micro_batches[: 1 if GPU else None]
        return self.train("grpo", Data.chains, self.preset.prompts, batches, **changes)

    def inference(self, stage: str, shape: Shape, records: int, tokens: int) -> dict[str, Any]:
        settings = {"stage": stage, "model": str(self.model), "precision": self.preset.precision}
        return settings | {"data": str(self.data.write(shape, records)), "max_new_tokens": tokens}

    def evaluation(self, shape: Shape) -> Result:
        settings = self.inference("eval", shape, self.preset.questions, 16)
        warm_up = [
            str(self.data.write(shape, self.preset.questions - 1 if GPU else 4))
        ]  # a GPU captures graphs
        ours = measure("product", settings | {"warm_up": warm_up})
        assert ours is not None
        return self.compare(self.preset.questions, ours, settings, (16, 48) if GPU else (4, 16))

    def decode(self) -> Result:
        results = {}
        for count in self.preset.sequences:
            ours = measure(
                "product", self.inference("decode", Data.chains, count // ROLLOUTS, self.preset.reply // 2)
            )
            assert ours is not None
            rates = {"step_ms": 1000 * ours["seconds"], "tokens_per_second": count / ours["seconds"]}
            results[f"{count}_sequences"] = rates | {"peak_gib": ours["peak_gib"]}
        return results


WORKLOADS: dict[str, Callable[[Benchmark], Result]] = {
    "grouped_sft": partial(Benchmark.sft, shape=Data.grouped),
    "unshared_sft": partial(Benchmark.sft, shape=Data.unshared),
    "paper_mix": partial(Benchmark.sft, shape=Data.paper_mix),
    "cold_start": partial(Benchmark.sft, shape=Data.chains, stage="cold_start"),
    "grpo": partial(Benchmark.grpo, beta=0.0),
    "grpo_kl": partial(Benchmark.grpo, beta=0.04),
    "grpo_spread": partial(Benchmark.grpo, beta=0.0, spread=True),
    "evaluation": partial(Benchmark.evaluation, shape=Data.grouped),
    "evaluation_unshared": partial(Benchmark.evaluation, shape=Data.unshared),
    "decode": Benchmark.decode,
}


def hardware() -> str:
    if GPU:
        return torch.cuda.get_device_name()
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{name[1] if name else platform.machine()}, {cores()} cores"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)}; all by default")
    parser.add_argument("--preset", choices=PRESETS, default="8b" if GPU else "small")
    parser.add_argument("--steps", type=int, default=3, help="timed steps of each training run")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"unknown workload {min(unknown)}")
    set_up_process()  # for both sides
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MVSTRIDE_CACHE"] = str(Path(folder) / "cache")
        benchmark = Benchmark(PRESETS[arguments.preset], Path(folder), arguments.steps)
        for name in arguments.workloads or WORKLOADS:
            results[name] = WORKLOADS[name](benchmark)
            print(name, json.dumps(results[name]), flush=True)
    versions = {d.name: d.version for d in distributions() if d.name.replace("-", "_") in PACKAGES}
    report = {"hardware": hardware(), "matmul_tflops": benchmark.peak / 1e12, "versions": versions}
    print(json.dumps(report | {"preset": arguments.preset, "workloads": results}))


if __name__ == "__main__":
    main()
