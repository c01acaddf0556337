"""The settings for inference that a run saves beside its model."""

from collections import Counter

from mvstride import extensions
from mvstride.models.inference_config import InferenceConfig
from mvstride.training.job import TrainingJob


def trained_inference_config(job: TrainingJob) -> InferenceConfig:
    """What the trained model remembers: how it was asked, and how long its replies could be."""
    lengths: dict[str, int | None]
    if grpo := job.recipe.grpo:
        lengths = {"max_completion_length": grpo.max_completion_length}
    else:
        lengths = {"max_completion_length": None, "longest_reply": int(job.records.text_tokens.max()) or None}
    return _with_prompts(job).model_copy(update=lengths)


def _with_prompts(job: TrainingJob) -> InferenceConfig:
    """The system prompts that most of the job's records had."""
    mode = job.recipe.answer_mode
    counts: Counter[str] = Counter()
    for source, count in job.records.counts.items():
        counts[job.records.system_prompts[source]] += count
    prompts = [prompt for prompt, _ in counts.most_common()]
    supervised = job.recipe.stage == "sft"
    if mode in extensions.names("trained_modes"):  # these have a prompt of their own
        direct = [prompt for prompt in prompts if supervised and "<think>" not in prompt]
        return job.family.inference_config.changed(mode=mode, direct_prompt=next(filter(None, direct), None))
    if supervised:  # pooled data has chains too
        reasoning = [prompt for prompt in prompts if "<think>" in prompt]
    else:  # a mixture may replay direct answers
        reasoning = [
            prompt for prompt in prompts if prompt != job.family.inference_config.direct_prompt
        ] or prompts
    direct = [prompt for prompt in prompts if prompt not in reasoning]
    return job.family.inference_config.changed(
        direct_prompt=next(iter(direct), None),
        reasoning_prompt=next(iter(reasoning), None),
        mode=mode or ("direct" if supervised and direct else "reasoning"),
    )
