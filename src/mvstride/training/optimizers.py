"""Optimizers and the learning-rate schedule."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from transformers import get_scheduler

from mvstride.models.families import Family
from mvstride.training.recipe import Recipe


def make_optimizers(
    recipe: Recipe, family: Family, parameters: Mapping[str, torch.Tensor]
) -> list[torch.optim.Optimizer]:
    """One optimizer, or Muon for the hidden matrices and AdamW for the rest. Groups keep their `peak_lr`."""
    rates = {"vision": recipe.vision_learning_rate, "projector": recipe.projector_learning_rate}
    groups: dict[tuple[bool, float, float], list[torch.Tensor]] = {}
    for name, parameter in parameters.items():
        rate = rates.get(family.part(name))
        dimensions = len(getattr(parameter, "ds_shape", parameter.shape))  # ZeRO-3 empties the tensor itself
        muon = recipe.optim == "muon" and dimensions == 2 and "embed" not in name and "lm_head" not in name
        decay = recipe.weight_decay if dimensions > 1 else 0.0
        groups.setdefault((muon, recipe.learning_rate if rate is None else rate, decay), []).append(parameter)

    def chosen(for_muon: bool) -> list[dict[str, Any]]:
        return [
            {"params": members, "lr": rate, "peak_lr": rate, "weight_decay": decay}
            for (muon, rate, decay), members in groups.items()
            if muon == for_muon
        ]

    if recipe.optim == "sgd":
        return [torch.optim.SGD(chosen(False))]
    optimizers: list[torch.optim.Optimizer] = []
    if chosen(False):
        betas = (recipe.adam_beta1, recipe.adam_beta2)
        optimizers.append(torch.optim.AdamW(chosen(False), betas=betas, fused=True))
    if chosen(True):
        optimizers.append(torch.optim.Muon(chosen(True), adjust_lr_fn="match_rms_adamw"))
    return optimizers


def schedule(recipe: Recipe, steps: int) -> Callable[[int], float]:
    """The share of the peak rate at a step, counted from 1.

    It is transformers' schedule, begun one step in, so that no step runs at a rate of zero.
    """
    kind = recipe.lr_scheduler_type.replace("constant", "constant_with_warmup")
    warmup = max(1, math.ceil(recipe.warmup_ratio * steps))
    return get_scheduler(kind, torch.optim.SGD([torch.zeros(1)]), warmup, steps + 1).lr_lambdas[0]
