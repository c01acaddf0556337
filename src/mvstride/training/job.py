"""A training job: all that a run needs, built from its parts and checked before any weights load."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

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
from mvstride.training.algorithms import Algorithm, load_algorithm
from mvstride.training.config import ModelConfig
from mvstride.training.engines.zero_config import zero_config
from mvstride.training.length_check import LengthCheck
from mvstride.training.plugins import ObjectiveFactory, Plugin, load_objective, load_plugin
from mvstride.training.recipe import GrpoRecipe, Recipe, SupervisedRecipe
from mvstride.training.rewards import Reward, load_rewards

UNLIKE_GROUPS = "unlike_groups"
"""The note in the provenance of a run whose groups hold no two like questions."""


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
    objective: ObjectiveFactory | None = None
    algorithm: Algorithm | None = None  # in GRPO
    code: dict[Path, bytes] = field(default_factory=dict)
    """The source of the script, the recipe's Python files and the local modules that they import."""

    @property
    def grpo(self) -> GrpoRecipe:
        """The recipe, for code that runs in GRPO alone."""
        assert isinstance(self.recipe, GrpoRecipe)
        return self.recipe

    @cached_property
    def text_tokens(self) -> list[int]:
        """How many text tokens have carried loss after 0 steps, after 1, and so on."""
        return [0, *islice(self.order.running_totals(self.records.text_tokens), self.steps)]

    def cautions(self) -> list[str]:
        """What is allowed, but may make the model worse."""
        size, batch = self.order.group_size, self.order.batch_size
        first, found = self.records.image_keys[0], []
        if size > default_group_size(batch) and len(np.unique(first[first > 0])) < np.count_nonzero(first):
            found.append(
                f"group_size {size} is faster than a shuffle, but can cost accuracy in steps of {batch} "
                f"records; `group_size: auto` would be {default_group_size(batch)}"
            )
        if self.order.order is not None and self.steps < self.order.steps_per_epoch:
            found.append(
                f"order_by sorts an epoch of {self.order.steps_per_epoch:,} steps, but the run has "
                f"{self.steps:,}, and never reaches the last records; take fewer with `count`"
            )
        return found

    def resuming(self, saved: Provenance | None) -> "TrainingJob":
        """The job with the groups that the run which `saved` describes was begun with."""
        if not saved or saved.notes.get(UNLIKE_GROUPS):
            return self
        old = self.order
        order = BatchSampler(old.image_keys, old.batch_size, old.group_size, old.seed)
        return replace(self, order=order, steps=_steps(self.recipe, self.records, order))

    def validates_after(self, step: int) -> bool:
        if isinstance(self.recipe, SupervisedRecipe) and (every := self.recipe.eval_text_tokens):
            return step == self.steps or self.text_tokens[step] // every > self.text_tokens[step - 1] // every
        return step == self.steps or step % self.recipe.eval_steps == 0

    def identity(self, model_folder: Path) -> Provenance:
        """All that decides what this job makes of the model in `model_folder`."""
        recipe = self.recipe
        names = recipe.grpo.file_names() if recipe.grpo else {}
        names |= {"objective": Path(recipe.objective).resolve().name} if recipe.objective else {}
        content = {"model": model_digests(model_folder), "data": self.records.fingerprint}
        content |= {"eval_data": self.eval_records.fingerprint} if self.eval_records else {}
        modules = "mvstride.training.trainer", type(self.plugin).__module__
        return Provenance(
            "stage",
            recipe.outcome() | names,
            content | self.plugin.content(self, model_folder),
            code_digests(self.code),
            engine_code(*modules, scripts=self.code.items()),
            notes={UNLIKE_GROUPS: True},
            defaults=dict.fromkeys(("objective", "load_best_model_at_end"))
            | type(recipe).model_construct().outcome(),
        )

    def inputs(self) -> list[str | None]:
        """The paths of its model and data, and of a picture of each source."""
        starts = np.cumsum([0, *(shard.length for shard in self.records.shards)])
        firsts = self.records.take(np.unique(starts[starts < len(self.records)]))
        pictures = [part.source for record in firsts for part in record.media if isinstance(part.source, str)]
        return [self.recipe.model, self.recipe.data, self.recipe.eval_data, *pictures]

    def eval_order(self, records: RecordTable) -> BatchSampler:
        """Validation needs no shuffle, so it shares all that it can."""
        return BatchSampler(records.image_keys, self.recipe.global_batch_size, len(records), self.recipe.seed)


JobBuilder = Callable[[Recipe], TrainingJob]
"""A script's `build_job`."""


def load_model_family(config: ModelConfig) -> Family:
    """The processor and architecture of `config.model`, set to its image budgets. No weights are loaded."""
    folder = locate(config.model, weights=False)
    budgets = config.model_dump(include=set(BUDGETS))
    return load_family(folder, InferenceConfig.load(folder).changed(**budgets))


def load_data(recipe: Recipe, family: Family) -> tuple[RecordTable, RecordTable | None]:
    """The records of `recipe.data` and of `recipe.eval_data`, each checked against the model of `family`."""
    grpo = recipe.grpo
    limits = (
        recipe.row_tokens,
        grpo.max_completion_length if grpo else 0,
        bool(grpo and grpo.use_vllm),
        any(section.learns_targets for section in recipe.sections.values()),
    )
    counting = code_version("mvstride.training.length_check", "mvstride.models.families")
    processor = model_digests(locate(recipe.model, weights=False), weights=False)
    key = digest([counting, transformers.__version__, processor, _budgets(family), limits])
    check = LengthCheck(Encoder(family.processor, family), key, *limits)

    def load(data: str, held_out: bool) -> RecordTable:
        return load_records(
            data,
            purpose="eval" if held_out else "grpo" if grpo else "sft",
            image_root=recipe.image_root,
            system_prompt=recipe.system_prompt,
            seed=recipe.seed,
            skip_bad=recipe.skip_bad_records,
            allow_urls=recipe.allow_urls,
            check=check,
        )

    return load(recipe.data, False), load(recipe.eval_data, True) if recipe.eval_data else None


def make_job(
    recipe: Recipe,
    family: Family,
    records: RecordTable,
    eval_records: RecordTable | None = None,
    *,
    rewards: Sequence[Reward] = (),
    algorithm: Algorithm | None = None,
    objective: ObjectiveFactory | None = None,
) -> TrainingJob:
    """Put a stage's parts together, and work out the order of its records and the number of its steps.

    Args:
        recipe: The settings. The job holds a copy with the image budgets and `group_size` filled in.
        family: The model, from `load_model_family`.
        records: What to train on, from `load_data`.
        eval_records: What to validate on. It may share no scene or image with `records`.
        rewards: GRPO's rewards, from `load_rewards`.
        algorithm: GRPO's advantage and loss. By default, those that the recipe names.
        objective: Makes the objective once the weights are loaded. None stands for the stage's usual one.
    """
    if (grpo := recipe.grpo) and (not rewards or len(grpo.reward_weights) not in (0, len(rewards))):
        raise UserError(
            f"make_job was given {len(rewards)} rewards; GRPO needs at least one, and as many as it has "
            "reward_weights"
        )
    if eval_records:
        refuse_leaks(records, eval_records)
    size = default_group_size(recipe.global_batch_size) if recipe.group_size == "auto" else recipe.group_size
    recipe = recipe.model_copy(update=_budgets(family) | {"group_size": size})
    order = BatchSampler(
        records.image_keys, recipe.global_batch_size, size, recipe.seed, records.task_keys, records.order
    )
    steps, plugin = _steps(recipe, records, order), load_plugin(recipe)
    algorithm = algorithm or (load_algorithm(recipe.grpo) if recipe.grpo else None)
    return TrainingJob(
        recipe, family, records, eval_records, list(rewards), order, steps, plugin, objective, algorithm
    )


def default_job(recipe: Recipe) -> TrainingJob:
    """The job that the recipe describes by itself, with no script."""
    rewards, objective = load_rewards(recipe.grpo.rewards if recipe.grpo else []), load_objective(recipe)
    family = load_model_family(recipe)
    return make_job(recipe, family, *load_data(recipe, family), rewards=rewards, objective=objective)


def prepare(recipe: Recipe, build_job: JobBuilder | None = None, *, assume_gpu: bool = False) -> TrainingJob:
    """Build the job and check all of it. Raises a `UserError` that lists what is wrong.

    Args:
        recipe: The settings.
        build_job: A script's wiring. By default, `default_job`.
        assume_gpu: Resolve `precision: auto` as a machine with a GPU would.
    """
    if recipe.precision == "auto":  # most CPUs only emulate bf16, many times slower than fp32
        gpu = assume_gpu or torch.cuda.is_available()
        recipe = recipe.model_copy(update={"precision": "bf16" if gpu else "fp32"})
    zero_config(recipe)
    for tracker in (tracker for tracker in recipe.report_to if not find_spec(tracker)):
        raise UserError(f"report_to: {tracker} needs mvstride's '{tracker}' extra")
    if recipe.grpo and recipe.grpo.use_vllm:
        _check_vllm(recipe)
    files = list(filter(None, [running_script(), _file_of(build_job), *recipe.code_files()]))
    with fresh_imports(files):
        code, job = local_sources(files), (build_job or default_job)(recipe)
    if not isinstance(job, TrainingJob):
        raise UserError(f"build_job must return what make_job gives, not {type(job).__name__}")
    job = replace(job, code=local_sources(job.recipe.code_files()) | code)
    job.plugin.check(job, locate(job.recipe.model, weights=False))
    return job


def _file_of(function: object) -> Path | None:
    file = getattr(getattr(function, "__code__", None), "co_filename", None)
    return Path(file) if file else None


def _check_vllm(config: ModelConfig) -> None:
    if missing := [name for name in ("vllm", "trl") if not find_spec(name)]:
        raise UserError(
            f"use_vllm needs {' and '.join(missing)}: install mvstride's 'vllm' extra, or set use_vllm: false"
        )
    if load_model_family(config).config.model_type.endswith("_moe"):
        # vLLM expects the experts' weights in another layout than transformers may give them.
        raise UserError("use_vllm: mixture-of-experts models are not supported; set use_vllm: false")


def _budgets(family: Family) -> dict[str, Any]:
    return family.inference_config.model_dump(include=set(BUDGETS))


def _steps(recipe: Recipe, records: RecordTable, order: BatchSampler) -> int:
    if not isinstance(recipe, SupervisedRecipe) or not recipe.max_text_tokens:
        return recipe.max_steps or math.ceil(recipe.num_train_epochs * order.steps_per_epoch)
    if not records.text_tokens.any():
        raise UserError(f"max_text_tokens: no record of {recipe.data} has text to learn")
    totals = enumerate(order.running_totals(records.text_tokens), 1)
    return next(step for step, total in totals if total >= recipe.max_text_tokens or step == recipe.max_steps)
