"""The optimizer and the learning-rate schedule."""

import math
from collections.abc import Callable, Mapping

import torch
from transformers import get_scheduler

from mvstride.models.families import Family
from mvstride.training.config import OptimizerConfig
from mvstride.training.engines.muon import Muon, is_inner_matrix


def make_optimizer(
    settings: OptimizerConfig, family: Family, parameters: Mapping[str, torch.Tensor]
) -> torch.optim.Optimizer:
    """Each group keeps its `peak_lr`. Biases and norms do not decay."""
    rates = {"vision": settings.vision_learning_rate, "projector": settings.projector_learning_rate}
    members: dict[tuple[float, float, bool], list[torch.Tensor]] = {}
    for name, parameter in parameters.items():
        rate = settings.module_learning_rates().get(name.partition(".")[0], rates.get(family.part(name)))
        shape = getattr(parameter, "ds_shape", parameter.shape)  # ZeRO-3 empties the tensor itself
        key = (
            settings.learning_rate if rate is None else rate,
            settings.weight_decay if len(shape) > 1 else 0.0,
            settings.optim == "muon" and is_inner_matrix(name, parameter),
        )
        members.setdefault(key, []).append(parameter)
    groups = [
        {"params": tensors, "lr": rate, "peak_lr": rate, "weight_decay": decay, "muon": muon}
        for (rate, decay, muon), tensors in members.items()
    ]
    if settings.optim == "sgd":
        return torch.optim.SGD(groups)
    kind = Muon if settings.optim == "muon" else torch.optim.AdamW
    return kind(groups, betas=(settings.adam_beta1, settings.adam_beta2), fused=True)


def allocate_state(optimizer: torch.optim.Optimizer) -> None:
    """AdamW would do this in its first step, and so move the sampler's cache and shrink its budget."""
    if isinstance(optimizer, torch.optim.AdamW) and not optimizer.state:
        for weight in (weight for group in optimizer.param_groups for weight in group["params"]):
            moments = {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
            optimizer.state[weight] = {"step": torch.zeros((), device=weight.device), **moments}


def detach_from_files(optimizer: torch.optim.Optimizer) -> None:
    """After a memory-mapped load. State on the CPU still lies in the checkpoint, which will be deleted."""
    for state in optimizer.state.values():
        state.update({k: v.clone() for k, v in state.items() if torch.is_tensor(v) and not v.is_cuda})


def schedule(settings: OptimizerConfig, steps: int) -> Callable[[int], float]:
    """The share of the peak rate at a step, counted from 1.

    It is transformers' schedule, begun one step in, so that no step runs at a rate of zero.
    """
    kind = settings.lr_scheduler_type.replace("constant", "constant_with_warmup")
    warmup = max(1, math.ceil(settings.warmup_ratio * steps))
    return get_scheduler(kind, torch.optim.SGD([torch.zeros(1)]), warmup, steps + 1).lr_lambdas[0]
