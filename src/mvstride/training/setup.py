"""Loads the weights of a checked job, and puts them under an engine."""

from contextlib import nullcontext
from pathlib import Path

from mvstride.models.loader import DTYPES
from mvstride.models.policy import Policy
from mvstride.training.engine import Engine, PlainEngine
from mvstride.training.job import Job
from mvstride.training.ranks import Ranks
from mvstride.training.reference import Reference, adapter_reference, separate_reference
from mvstride.training.tuning import load_trainable
from mvstride.training.zero_config import zero_config


def set_up(job: Job, folder: Path, ranks: Ranks) -> tuple[Engine, Reference | None]:
    recipe = job.recipe
    job.plugin.before_loading(job, folder, ranks)
    config = zero_config(recipe, ranks.count) if ranks.launched else None
    if config:
        from mvstride.training import zero  # DeepSpeed takes seconds to import
    with zero.sharded_loading(config) if config else nullcontext():
        model, adapted = load_trainable(recipe, job.family, folder)
    policy = Policy(model, job.family, ranks.device)
    if recipe.gradient_checkpointing:
        policy.checkpoint_activations()
    compiled = recipe.torch_compile and ranks.device.type == "cuda"
    if compiled and not (config and config["zero_optimization"]["stage"] == 3):
        policy.compile_layers()

    reference = None
    if recipe.stage == "grpo" and recipe.beta and adapted:
        reference = adapter_reference(folder, policy, adapted)
    elif recipe.stage == "grpo" and recipe.beta:
        reference = separate_reference(folder, job.family, DTYPES[recipe.precision], ranks.device, compiled)
    job.plugin.attach(job, folder, model)
    engine = zero.ZeroEngine(policy, ranks, recipe, config) if config else PlainEngine(policy, ranks, recipe)
    engine.adapted = adapted
    return engine, reference
