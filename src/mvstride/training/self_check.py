"""Runs the self-check on a run's own records, before its first step."""

import torch

from mvstride.errors import UserError
from mvstride.inference.self_check import MismatchError, SelfCheck
from mvstride.training.engines.base import Engine
from mvstride.training.engines.strategy import Strategy
from mvstride.training.job import TrainingJob
from mvstride.training.planning.estimate import Sizes


def check_engine(job: TrainingJob, engine: Engine, sizes: Sizes, strategy: Strategy) -> None:
    """Every rank checks its own GPU, which also compiles the layers on all of them at once."""
    recipe, ranks, gpu_bytes = job.recipe, engine.ranks, strategy.hardware.gpu_bytes
    unproven = gpu_bytes is not None or not job.family.is_built_in
    if not (unproven if recipe.self_check == "auto" else recipe.self_check):
        return
    if strategy.stage == 3 and gpu_bytes and sizes.total * engine.policy.dtype.itemsize > gpu_bytes / 2:
        ranks.say("self-check: left out, since the whole weights would not fit one GPU")
        return
    check, failure = SelfCheck(engine.policy, job.records.take(job.order.records(1))), None
    with engine.whole_weights():
        try:
            check.forest()
            if (grpo := recipe.grpo) and not grpo.use_vllm:
                check.sampler(
                    grpo.num_generations,
                    grpo.temperature,
                    cuda_graphs=recipe.torch_compile,
                    speculative_decoding=grpo.speculative_decoding,
                )
        except MismatchError as error:
            failure = error.message(lambda key, value: f"{key}: {value}")
    if failure := next(filter(None, ranks.gather(failure)), None):
        raise UserError(failure)
    if ranks.device.type == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    ranks.say(check.report())
