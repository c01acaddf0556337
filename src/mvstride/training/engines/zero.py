"""The engine under DeepSpeed ZeRO."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from transformers.integrations import HfDeepSpeedConfig
from transformers.integrations.deepspeed import unset_hf_deepspeed_config

from mvstride import private_apis
from mvstride.batching.collator import PackedBatch
from mvstride.errors import UserError
from mvstride.inference.ranks import Ranks
from mvstride.models.policy import Policy, Reader
from mvstride.training.config import OptimizerConfig
from mvstride.training.engines.base import Engine
from mvstride.training.engines.conversion import TAG, zero_layout
from mvstride.training.engines.optimizers import detach_from_files

try:
    import deepspeed
except ImportError:
    raise UserError(
        "ZeRO needs DeepSpeed: install mvstride's 'deepspeed' extra, or set deepspeed: null"
    ) from None


@contextmanager
def sharded_loading(config: dict[str, Any]) -> Iterator[None]:
    """Under ZeRO-3, a model loaded within this is split over the ranks as it loads."""
    logging.getLogger("DeepSpeed").setLevel(logging.ERROR)
    # On a CPU, DeepSpeed would first spend a minute compiling its own all-reduce; gloo's serves as well.
    private_apis.skip_deepspeed_op("deepspeed_shm_comm")
    deepspeed.init_distributed(dist.get_backend())
    # DeepSpeed would make a second group of all ranks, with buffers of its own and a timeout of 10 minutes.
    private_apis.set_deepspeed_world_group(dist.group.WORLD)
    held = HfDeepSpeedConfig(config)  # transformers keeps only a weak reference
    try:
        with private_apis.seeing_through_shards():
            yield
    finally:
        del held
        unset_hf_deepspeed_config()


class _Collector:
    """Stands in for DeepSpeed's checkpoint engine: it keeps what it is to save, and maps what it loads."""

    def __init__(self) -> None:
        self.files: dict[Path, Any] = {}

    def save(self, state_dict: dict[str, Any], path: str) -> None:
        self.files[Path(path)] = state_dict

    def load(self, path: str, map_location: Any = None) -> Any:
        return torch.load(path, map_location, weights_only=False, mmap=True)


@contextmanager
def _waiting_on_the_gpu(optimizer: Any) -> Iterator[None]:
    """With `overlap_comm`, ZeRO-1 and 2 stall the host before each bucket, and at the end of each pass.

    All that they need there is that the current stream waits for the reductions, which leaves the host free.
    """
    if not (optimizer.overlap_comm and optimizer.contiguous_gradients and optimizer.reduction_stream):
        yield
        return
    accelerator = deepspeed.get_accelerator()
    accelerator.synchronize = lambda: torch.cuda.current_stream().wait_stream(optimizer.reduction_stream)
    try:
        yield
    finally:
        del accelerator.synchronize


class ZeroEngine(Engine):
    """With `per_step`, ZeRO-2 keeps whole gradients from row to row, and reduces them during the last."""

    def __init__(
        self,
        policy: Policy,
        ranks: Ranks,
        settings: OptimizerConfig,
        config: dict[str, Any],
        *,
        per_step: bool,
    ) -> None:
        super().__init__(policy, ranks)
        self.stage, self.per_step = config["zero_optimization"]["stage"], per_step
        self.layout = zero_layout(self.stage, ranks.count)
        self._make_optimizer(settings, self.trainable)
        self.engine = deepspeed.initialize(model=policy, optimizer=self.optimizer, config=config)[0]

    def log_probs(
        self, row: PackedBatch, temperature: float = 1.0, also: Reader | None = None, *, entropy: bool = False
    ) -> Any:
        return self.engine(row, temperature, also, entropy=entropy)

    def _backward(self, loss: torch.Tensor, last: bool) -> None:
        self.engine.set_gradient_accumulation_boundary(last)
        if self.stage == 2 and self.per_step:
            private_apis.defer_reduction(self.engine, not last)
        with _waiting_on_the_gpu(self.engine.optimizer) if self.stage < 3 else nullcontext():
            self.engine.backward(loss * self.ranks.count)  # DeepSpeed averages over ranks

    def _step(self) -> float:
        self.engine.step()  # it leaves the weights alone if the gradient is not finite
        return float(self.engine.get_global_grad_norm()) if self.engine.was_step_applied() else math.nan

    @contextmanager
    def whole_weights(self) -> Iterator[None]:
        if self.stage < 3:
            yield
            return
        # ZeRO-3's hooks would fetch and release weights together with the other ranks, at each call.
        self.engine.empty_partition_cache()
        with (
            deepspeed.zero.GatheredParameters(list(self.policy.parameters())),
            private_apis.without_forward_hooks(self.policy.modules()),
        ):
            yield

    def trained_weights(self) -> dict[str, torch.Tensor]:
        weights = {}
        for name, parameter in self.trainable.items():
            with deepspeed.zero.GatheredParameters([parameter]):
                if self.ranks.is_main:
                    weights[name] = parameter.detach().to("cpu", copy=True)
        return weights

    def state(self, folder: Path) -> dict[Path, Any]:
        """DeepSpeed's own files, less the bf16 weights, which follow from their fp32 masters."""
        (folder / TAG).mkdir(exist_ok=True)
        if self.engine.zero_nvme_offload_optimizer():  # its state is in files, which DeepSpeed copies
            self.engine.save_checkpoint(folder, TAG, save_latest=False, exclude_frozen_parameters=True)
            return {}
        with self._collecting() as files:
            private_apis.save_rank_files(self.engine, folder, TAG)
        for state in files.values():
            if "module" in state:
                state["module"] = {name: state["module"][name] for name in state["buffer_names"]}
        return files

    def files(self, folder: Path) -> list[Path]:
        return private_apis.rank_files(self.engine, folder, TAG)

    def load(self, folder: Path) -> None:
        with self._collecting():
            self.engine.load_checkpoint(folder, TAG, load_module_strict=False)
        detach_from_files(self.optimizer)
        if self.stage < 3:  # ZeRO-3 has done so itself
            self.engine.optimizer.update_lp_params()

    def load_universal(self, folder: Path) -> None:
        optimizer = self.engine.optimizer
        if self.stage == 3:
            optimizer.checkpoint_event_prologue()
        optimizer.load_state_dict(None, load_from_fp32_weights=True, checkpoint_folder=str(folder))
        if self.stage == 3:  # gathers the small weights, which it keeps whole
            optimizer.checkpoint_event_epilogue()
        else:
            optimizer.update_lp_params()

    @contextmanager
    def _collecting(self) -> Iterator[dict[Path, Any]]:
        own, self.engine.checkpoint_engine = self.engine.checkpoint_engine, _Collector()
        try:
            yield self.engine.checkpoint_engine.files
        finally:
            self.engine.checkpoint_engine = own
