"""The settings for inference that a run saves beside its model."""

from collections import Counter

from mvstride import extensions
from mvstride.models.families import Family
from mvstride.models.inference_config import InferenceConfig
from mvstride.records import RecordTable
from mvstride.training.recipe import Recipe


def trained_inference_config(recipe: Recipe, family: Family, records: RecordTable | None) -> InferenceConfig:
    """What the trained model remembers: how it was asked, and how long its replies could be."""
    lengths: dict[str, int | None]
    if grpo := recipe.grpo:
        lengths = {"max_completion_length": grpo.max_completion_length}
    else:
        longest = int(records.text_tokens.max()) if records else 0
        lengths = {"max_completion_length": None, "longest_reply": longest or None}
    prompts = _prompts(records) if records else [recipe.system_prompt]
    return _with_prompts(recipe, family.inference_config, prompts).model_copy(update=lengths)


def _prompts(records: RecordTable) -> list[str]:
    """The system prompts, from the one that most records have."""
    counts: Counter[str] = Counter()
    for source, count in records.counts.items():
        counts[records.system_prompts[source]] += count
    return [prompt for prompt, _ in counts.most_common()]


def _with_prompts(recipe: Recipe, config: InferenceConfig, prompts: list[str]) -> InferenceConfig:
    mode = recipe.answer_mode
    supervised = recipe.stage == "sft"
    if mode in extensions.names("trained_modes"):  # these have a prompt of their own
        direct = [prompt for prompt in prompts if supervised and "<think>" not in prompt]
        return config.changed(mode=mode, direct_prompt=next(filter(None, direct), None))
    if supervised:  # pooled data has chains too
        reasoning = [prompt for prompt in prompts if "<think>" in prompt]
    else:  # a mixture may replay direct answers
        reasoning = [prompt for prompt in prompts if prompt != config.direct_prompt] or prompts
    direct = [prompt for prompt in prompts if prompt not in reasoning]
    return config.changed(
        direct_prompt=next(iter(direct), None),
        reasoning_prompt=next(iter(reasoning), None),
        mode=mode or ("direct" if supervised and direct else "reasoning"),
    )
