"""The workloads: what each side is given, and the processes that run them."""

import json
import math
import os
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch

from benchmarks.speed.rounds import Comparison, Peer, Result
from benchmarks.speed.timing import RESULT, now
from benchmarks.speed.workloads import (
    FRAMES,
    IMAGE_TOKENS,
    QUESTIONS_A_VIDEO,
    ROLLOUTS,
    VIDEO_TOKENS,
    Data,
    Preset,
    with_spread_lengths,
    write_model,
)
from mvstride.machine import cores
from mvstride.models.cpu.products import product
from mvstride.models.loader import DTYPES

Shape = Callable[[Data], Iterator[dict[str, Any]]]
GPU = torch.cuda.is_available()
ROOT = Path(__file__).parents[2]
SHORT_SPIN = {"OMP_WAIT_POLICY": "PASSIVE", "GOMP_SPINCOUNT": "10000"}


def measure(python: Path, side: str, settings: dict[str, Any], **environment: str) -> Result | None:
    """Run one side in a process of its own. None means that a peer ran out of memory."""
    command = [python, "-m", f"benchmarks.speed.{side}", json.dumps(settings)]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode and side != "product" and "out of memory" in done.stderr:
        return None
    if done.returncode:
        raise SystemExit(f"{side} failed:\n{done.stdout[-2000:]}\n{done.stderr[-6000:]}")
    return json.loads(done.stdout.rpartition(RESULT)[2].splitlines()[0])


class Suite:
    """`pythons` has each peer's interpreter, and `demo` is a folder in which `mvstride demo` has run."""

    def __init__(
        self, preset: Preset, folder: Path, steps: int, pythons: dict[str, Path], demo: Path | None = None
    ) -> None:
        self.preset, self.folder, self.steps, self.pythons, self.demo = preset, folder, steps, pythons, demo
        self.data = Data(folder)
        self.searches: dict[str, Comparison] = {}

    def model_of(self, family: str) -> Path:
        if not (folder := self.folder / family).exists():
            write_model(folder, self.preset, "cuda" if GPU else "cpu", family)
            torch.cuda.empty_cache()
        return folder

    @property
    def model(self) -> Path:
        return self.model_of("qwen3_vl")

    @cached_property
    def peak_flops(self) -> float:
        """What a large matrix product reaches on this machine."""
        side = min(8192, 8 * self.preset.text["hidden_size"])
        matrix = torch.randn(side, side, dtype=DTYPES[self.preset.precision], device="cuda" if GPU else "cpu")
        ways = [partial(way, matrix, matrix) for way in (torch.matmul, *(() if GPU else (product,)))]
        return 2 * side**3 / min(min(timeit.repeat(way, timer=now, number=1, repeat=10)) for way in ways)

    def compare(
        self,
        records: int,
        shared: dict[str, Any],
        own: dict[str, Any],
        peers: Sequence[Peer],
        search: str = "",
    ) -> Comparison:
        """Workloads with one `search` are alike to a peer, so its best settings are looked for only once."""

        def run(peer: Peer | None) -> Result | None:
            settings = shared | {"output_dir": tempfile.mkdtemp(dir=self.folder)}
            if peer is None:
                return measure(Path(sys.executable), "product", settings | own)
            spin = {} if peer.spin else SHORT_SPIN
            return measure(self.pythons[peer.name], f"peer_{peer.name}", settings | peer._asdict(), **spin)

        peers = self.searches[search].best_settings() if search in self.searches else peers
        comparison = Comparison(run, [peer for peer in peers if peer.name in self.pythons], records)
        if search:
            self.searches.setdefault(search, comparison)
        return comparison

    def _training(self, stage: str, data: Path, batch: int, steps: int) -> dict[str, Any]:
        return {
            "stage": stage,
            "data": str(data),
            "precision": self.preset.precision,
            "global_batch_size": batch,
            "learning_rate": 1e-6,
            "steps": steps,
        }

    def _own(self, warm_up: int) -> dict[str, Any]:
        # AdamW's state for 8B does not fit one GPU, so all sides use SGD without master weights.
        return {
            "optim": "sgd",
            "master_weights": False,
            "row_tokens": self.preset.row_tokens,
            "max_image_tokens": IMAGE_TOKENS,
            "system_prompt": "",
            "self_check": False,  # it comes before the first step
            "image_cache_gib": 0,  # or the timed pass would reuse the warm-up's images
            "warm_up": warm_up,
        }

    def sft(self, shape: Shape, stage: str = "sft", family: str = "qwen3_vl") -> Comparison:
        """Supervised steps differ in what they share, so all sides time one pass of the same records."""
        batch = self.preset.batch
        steps = 3 * math.ceil(self.steps / 3) if shape is Data.paper_mix else self.steps  # keeps its 16%
        shared = self._training(stage, self.data.write(shape, batch * steps), batch, steps)
        workers = min(4, cores() - 1)
        loading = [(workers, True)] if GPU else [(0, True), (workers, True), (workers, False)]
        peers = [
            Peer(name, size, *how)
            for name in self.pythons
            for size in self.preset.micro_batches
            for how in loading
        ]
        own = self._own(warm_up=steps) | {"group_size": 8}
        shared["model"] = str(self.model_of(family))
        return self.compare(batch, shared, own, peers, "" if GPU else f"sft of {family}")

    def _grpo(self, data: Path, prompts: int, steps: int, sizes: Sequence[int], **changes: Any) -> Comparison:
        shared = self._training("grpo", data, prompts, steps) | changes
        own = self._own(warm_up=1) | {"rewards": [str(Path(__file__).with_name("reward.py"))]}
        return self.compare(
            prompts, shared, own, [Peer(name, size) for name in self.pythons for size in sizes]
        )

    def grpo(self, beta: float, spread: bool = False) -> Comparison:
        """No prompt comes twice. Steps are all alike and a peer's is long, so half as many are timed."""
        model, steps, prompts = self.model, math.ceil(self.steps / 2), self.preset.prompts
        if spread:
            model = with_spread_lengths(model, self.folder / "spread", self.preset)
        return self._grpo(
            self.data.write(Data.chains, prompts * (steps + 2)),
            prompts,
            steps,
            (1,) if beta or spread else self.preset.micro_batches[:1],
            model=str(model),
            beta=beta,
            max_completion_length=self.preset.reply * (3 if spread else 1),
        )

    def grpo_chains(self) -> Comparison:
        """The demo's cold start on the demo's questions: replies that a draft can predict."""
        if self.demo is None:
            raise SystemExit("grpo_chains needs --demo, a folder in which `mvstride demo` has run")
        model, data = self.data.from_demo(self.demo)
        settings = {"model": str(model), "precision": "fp32", "beta": 0.0, "max_completion_length": 256}
        return self._grpo(data, 8, 2 * self.steps, (16, 64), **settings)

    def _inference(self, stage: str, shape: Shape, records: int, tokens: int) -> dict[str, Any]:
        settings = {"stage": stage, "model": str(self.model), "precision": self.preset.precision}
        return settings | {"data": str(self.data.write(shape, records)), "max_new_tokens": tokens}

    def evaluation(self, shape: Shape) -> Comparison:
        count, sizes, own = self.preset.questions, (16, 48) if GPU else (4, 16), {}
        if shape is Data.videos:
            count, sizes = self.preset.videos * QUESTIONS_A_VIDEO, (9,) if GPU else (1, 3)
            own = {"max_video_frames": FRAMES, "max_video_tokens": VIDEO_TOKENS}
        warm_up = self.data.write(
            shape, count - 1 if GPU else 2
        )  # a GPU captures graphs for the batch's size
        shared, own = self._inference("eval", shape, count, 16), {"warm_up": str(warm_up), "budgets": own}
        return self.compare(count, shared, own, [Peer("trl", size) for size in sizes])

    def decode(self, sequences: int) -> Comparison:
        """`sequences` is an index into the preset's. A record is then one token of one sequence."""
        count = self.preset.sequences[sequences]
        shared = self._inference("decode", Data.chains, count // ROLLOUTS, self.preset.reply // 2)
        return self.compare(count, shared, {}, [])


WORKLOADS: dict[str, Callable[[Suite], Comparison]] = {
    "grouped_sft": partial(Suite.sft, shape=Data.grouped),
    "grouped_sft_qwen3_5": partial(Suite.sft, shape=Data.grouped, family="qwen3_5"),
    "unshared_sft": partial(Suite.sft, shape=Data.unshared),
    "paper_mix": partial(Suite.sft, shape=Data.paper_mix),
    "cold_start": partial(Suite.sft, shape=Data.chains, stage="cold_start"),
    "grpo": partial(Suite.grpo, beta=0.0),
    "grpo_kl": partial(Suite.grpo, beta=0.04),
    "grpo_spread": partial(Suite.grpo, beta=0.0, spread=True),
    "grpo_chains": Suite.grpo_chains,
    "evaluation": partial(Suite.evaluation, shape=Data.grouped),
    "evaluation_unshared": partial(Suite.evaluation, shape=Data.unshared),
    "evaluation_video": partial(Suite.evaluation, shape=Data.videos),
    "decode": partial(Suite.decode, sequences=0),
    "decode_large": partial(Suite.decode, sequences=-1),
}
