"""All that a run needs, checked before any weights load."""

import math
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

import numpy as np
import torch
import transformers

from mvstride.batching.batch_sampler import BatchSampler, default_group_size
from mvstride.batching.encoder import Encoder
from mvstride.errors import UserError
from mvstride.models.families import Family, load_family
from mvstride.models.inference_config import BUDGETS, InferenceConfig
from mvstride.models.location import locate, model_digests
from mvstride.provenance import Provenance, digest
from mvstride.provenance.engine import engine_code
from mvstride.provenance.user_code import code_digests, fresh_imports, local_sources, running_script
from mvstride.records import RecordTable, load_records, refuse_leaks
from mvstride.records.cache_folder import code_version
from mvstride.training.engines.zero_config import zero_config
from mvstride.training.length_check import LengthCheck
from mvstride.training.plugins import Plugin, load_plugin
from mvstride.training.recipe import Recipe
from mvstride.training.rewards import Reward, load_rewards


@dataclass(frozen=True)
class TrainingJob:
    recipe: Recipe
    family: Family
    records: RecordTable
    eval_records: RecordTable | None
    rewards: list[Reward]
    order: BatchSampler
    steps: int
    plugin: Plugin
    code: dict[Path, bytes]
    """The source of the script, the rewards and the local modules that they import."""

    @cached_property
    def text_tokens(self) -> list[int]:
        """How many text tokens have carried loss after 0 steps, after 1, and so on."""
        return [0, *islice(self.order.running_totals(self.records.text_tokens), self.steps)]

    def cautions(self) -> list[str]:
        """What is allowed, but may make the model worse."""
        size, batch = self.order.group_size, self.order.batch_size
        first = self.records.image_keys[0]
        if size <= default_group_size(batch) or len(np.unique(first[first > 0])) == np.count_nonzero(first):
            return []
        return [
            f"group_size {size} is faster than a shuffle, but can cost accuracy in steps of {batch} records; "
            f"`group_size: auto` would be {default_group_size(batch)}"
        ]

    def validates_after(self, step: int) -> bool:
        if every := self.recipe.eval_text_tokens:
            return step == self.steps or self.text_tokens[step] // every > self.text_tokens[step - 1] // every
        return step == self.steps or step % self.recipe.eval_steps == 0

    def identity(self, model_folder: Path) -> Provenance:
        """All that decides what this job makes of the model in `model_folder`."""
        rewards = [Path(path).resolve().name for path in self.recipe.rewards]
        content = {"model": model_digests(model_folder), "data": self.records.fingerprint}
        content |= {"eval_data": self.eval_records.fingerprint} if self.eval_records else {}
        modules = "mvstride.training.trainer", type(self.plugin).__module__
        return Provenance(
            "stage",
            self.recipe.outcome() | {"rewards": rewards},
            content | self.plugin.content(self, model_folder),
            code_digests(self.code),
            engine_code(*modules, scripts=self.code.items()),
            defaults=Recipe.model_construct().outcome(),
        )

    def eval_order(self, records: RecordTable) -> BatchSampler:
        """Validation needs no shuffle, so it shares all that it can."""
        return BatchSampler(records.image_keys, self.recipe.global_batch_size, len(records), self.recipe.seed)


def prepare(recipe: Recipe, *, assume_gpu: bool = False, script: Path | None = None) -> TrainingJob:
    """Resolve the recipe and check every record. Raises a `UserError` that lists what is wrong.

    `script` is the one that will run the job, if it is not the one that is running.
    """
    if recipe.precision == "auto":  # most CPUs only emulate bf16, many times slower than fp32
        gpu = assume_gpu or torch.cuda.is_available()
        recipe = recipe.model_copy(update={"precision": "bf16" if gpu else "fp32"})
    zero_config(recipe)
    if recipe.use_vllm and (missing := [name for name in ("vllm", "trl") if not find_spec(name)]):
        raise UserError(
            f"use_vllm needs {' and '.join(missing)}: install mvstride's 'vllm' extra, or set use_vllm: false"
        )
    files = list(filter(None, [script or running_script(), *map(Path, recipe.rewards)]))
    with fresh_imports(files):
        code, rewards = local_sources(files), load_rewards(recipe.rewards)
    folder = locate(recipe.model, weights=False)
    inference_config = InferenceConfig.load(folder).changed(**recipe.model_dump(include=set(BUDGETS)))
    budgets = inference_config.model_dump(include=set(BUDGETS))
    recipe = recipe.model_copy(update=budgets)
    family = load_family(folder, inference_config)
    if recipe.use_vllm and family.config.model_type.endswith("_moe"):
        # vLLM expects the experts' weights in another layout than transformers may give them.
        raise UserError("use_vllm: mixture-of-experts models are not supported; set use_vllm: false")

    reply_tokens = recipe.max_completion_length if recipe.stage == "grpo" else 0
    limits = (recipe.row_tokens, reply_tokens, recipe.use_vllm, recipe.generation is not None)
    counting = code_version("mvstride.training.length_check", "mvstride.models.families")
    key = digest([counting, transformers.__version__, model_digests(folder, weights=False), budgets, limits])
    check = LengthCheck(Encoder(family.processor, family), key, *limits)

    def load(data: str, held_out: bool) -> RecordTable:
        return load_records(
            data,
            purpose="eval" if held_out else "grpo" if reply_tokens else "sft",
            image_root=recipe.image_root,
            system_prompt=recipe.system_prompt,
            seed=recipe.seed,
            skip_bad=recipe.skip_bad_records,
            allow_urls=recipe.allow_urls,
            check=check,
        )

    records, eval_records = load(recipe.data, False), None
    if recipe.eval_data:
        eval_records = load(recipe.eval_data, True)
        refuse_leaks(records, eval_records)
    size = default_group_size(recipe.global_batch_size) if recipe.group_size == "auto" else recipe.group_size
    recipe = recipe.model_copy(update={"group_size": size})
    order = BatchSampler(records.image_keys, recipe.global_batch_size, size, recipe.seed)
    steps = _steps(recipe, records, order)
    job = TrainingJob(recipe, family, records, eval_records, rewards, order, steps, load_plugin(recipe), code)
    job.plugin.check(job, folder)
    return job


def _steps(recipe: Recipe, records: RecordTable, order: BatchSampler) -> int:
    if not recipe.max_text_tokens:
        return recipe.max_steps or math.ceil(recipe.num_train_epochs * order.steps_per_epoch)
    if not records.text_tokens.any():
        raise UserError(f"max_text_tokens: no record of {recipe.data} has text to learn")
    totals = enumerate(order.running_totals(records.text_tokens), 1)
    return next(step for step, total in totals if total >= recipe.max_text_tokens or step == recipe.max_steps)
