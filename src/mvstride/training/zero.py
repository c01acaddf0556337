"""The engine under DeepSpeed ZeRO."""

import logging
import math
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from transformers.integrations import HfDeepSpeedConfig
from transformers.integrations.deepspeed import unset_hf_deepspeed_config

from mvstride.batching.rows import Row
from mvstride.errors import UserError
from mvstride.models.policy import Policy, Reader
from mvstride.training.engine import Engine
from mvstride.training.optimizers import make_optimizer
from mvstride.training.ranks import Ranks
from mvstride.training.recipe import Recipe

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
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    deepspeed.init_distributed(dist.get_backend())
    held = HfDeepSpeedConfig(config)  # transformers keeps only a weak reference
    try:
        yield
    finally:
        del held
        unset_hf_deepspeed_config()


class ZeroEngine(Engine):
    def __init__(self, policy: Policy, ranks: Ranks, recipe: Recipe, config: dict[str, Any]) -> None:
        super().__init__(policy, ranks)
        self.stage = config["zero_optimization"]["stage"]
        self.layout = f"ZeRO-{self.stage} on {ranks.count} ranks"
        optimizer = make_optimizer(recipe, policy.family, self.trainable)
        self.engine = deepspeed.initialize(model=policy, optimizer=optimizer, config=config)[0]
        self.optimizer = self.engine.optimizer

    def log_probs(self, row: Row, temperature: float = 1.0, also: Reader | None = None) -> Any:
        return self.engine(row, temperature, also)

    def _backward(self, loss: torch.Tensor, last: bool) -> None:
        self.engine.set_gradient_accumulation_boundary(last)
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
        hooks = {m: (m._forward_pre_hooks, m._forward_hooks) for m in self.policy.modules()}
        self.engine.empty_partition_cache()
        with deepspeed.zero.GatheredParameters(list(self.policy.parameters())):
            for module in hooks:
                module._forward_pre_hooks, module._forward_hooks = OrderedDict(), OrderedDict()
            try:
                yield
            finally:
                for module, saved in hooks.items():
                    module._forward_pre_hooks, module._forward_hooks = saved

    def trained_weights(self) -> dict[str, torch.Tensor]:
        weights = {}
        for name, parameter in self.trainable.items():
            with deepspeed.zero.GatheredParameters([parameter]):
                if self.ranks.is_main:
                    weights[name] = parameter.detach().to("cpu", copy=True)
        return weights

    def save(self, folder: Path) -> None:
        self.engine.save_checkpoint(folder, tag="zero", save_latest=False, exclude_frozen_parameters=True)

    def load(self, folder: Path) -> None:
        if self.engine.load_checkpoint(folder, tag="zero", load_module_strict=False)[0] is None:
            raise UserError(f"{folder} lacks this rank's state; every node must see the same output_dir")
