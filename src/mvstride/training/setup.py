"""Loads the weights of a checked job, and puts them under an engine."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

from mvstride.inference.ranks import Ranks
from mvstride.models.image_cache import ImageCache
from mvstride.models.loader import DTYPES, load_weights
from mvstride.models.policy import Policy
from mvstride.models.quantization import quantize
from mvstride.training.engines.base import Engine, PlainEngine
from mvstride.training.engines.strategy import Strategy
from mvstride.training.job import TrainingJob
from mvstride.training.objectives.reference import Reference, adapter_reference, separate_reference
from mvstride.training.planning.estimate import trims_last_layer
from mvstride.training.tuning import load_trainable


def set_up(
    job: TrainingJob, folder: Path, ranks: Ranks, strategy: Strategy
) -> tuple[Engine, Reference | None]:
    recipe, config = job.recipe, strategy.zero_config

    def as_policy(model: Any) -> Policy:
        return Policy(model, job.family, ranks.device, flex=recipe.attn_implementation == "flex_attention")

    job.plugin.before_loading(job, folder, ranks)
    if config:
        from mvstride.training.engines import zero
    with zero.sharded_loading(config) if config else nullcontext():
        model, adapted = load_trainable(recipe, job.family, folder)
    if recipe.load_in_4bit:
        quantize(model, ranks.device)
    policy = as_policy(model)
    policy.trims_last_layer = trims_last_layer(recipe, strategy)
    _tune(policy, strategy)

    reference, policies = None, [policy]
    if recipe.grpo and recipe.grpo.beta and adapted:
        reference = adapter_reference(folder, policy, adapted)
    elif recipe.grpo and recipe.grpo.beta:
        start = as_policy(load_weights(folder, DTYPES[recipe.precision]))
        reference = separate_reference(start, policy, ranks)
        _tune(start, strategy)  # as the policy is, so that the two share their graphs
        policies.append(start)
    job.plugin.attach(job, folder, model)
    if cache := _image_cache(policy, recipe.image_cache_gib, strategy):
        for each in policies:  # a frozen tower is still the reference's
            each.use_image_cache(cache)
    if config:
        engine: Engine = zero.ZeroEngine(policy, ranks, recipe, config, per_step=strategy.whole_gradients)
    else:
        engine = PlainEngine(policy, ranks, recipe)
    engine.adapted = adapted
    return engine, reference


def _image_cache(policy: Policy, gib: float, strategy: Strategy) -> ImageCache | None:
    family, lockstep = policy.family, strategy.stage == 3
    trained = {family.part(name) for name, p in policy.model.named_parameters() if p.requires_grad}
    if "vision" in trained or not family.has_halves:
        return None
    return ImageCache(0 if lockstep else gib * 2**30, family.blank(), lockstep=lockstep)


def _tune(policy: Policy, strategy: Strategy) -> None:
    if strategy.recompute:
        policy.checkpoint_activations(strategy.recompute)
    if strategy.compiled:
        policy.compile_layers()
