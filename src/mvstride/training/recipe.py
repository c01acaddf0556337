"""The recipe: every setting of one training stage."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from mvstride.errors import UserError
from mvstride.models.inference_config import GATED_PROMPT, REASONING_PROMPT, AnswerMode
from mvstride.settings import Settings, merge, read_yaml, validate
from mvstride.training.sections import Gate, Generation, Share

Stage = Literal["sft", "cold_start", "grpo"]


def _listed(value: Any) -> Any:
    """`--freeze vision,projector` and `freeze: vision` mean lists, and `none` an empty one."""
    if value is None or value in ("", "none"):
        return []
    if isinstance(value, str):
        return [item.strip() for item in value.split(",")]
    return value if isinstance(value, list | tuple) else [value]


Listed = BeforeValidator(_listed)


class Lora(Settings):
    """Adapters on every linear layer of the parts that are not frozen, the output head excepted."""

    r: PositiveInt = 32
    lora_alpha: PositiveFloat = 32


class Recipe(Settings):
    """docs/recipes.md describes each key."""

    stage: Stage
    model: str
    data: str
    output_dir: str

    eval_data: str | None = None
    image_root: str | None = None
    system_prompt: str = ""
    mode: AnswerMode | None = None
    skip_bad_records: bool = False
    allow_urls: bool = False
    max_image_tokens: PositiveInt | None = None
    max_total_image_tokens: PositiveInt | None = None
    max_video_tokens: PositiveInt | None = None
    max_video_frames: PositiveInt | None = None

    global_batch_size: PositiveInt = 256
    group_size: PositiveInt | Literal["auto"] = "auto"
    num_train_epochs: PositiveFloat = 1
    max_steps: PositiveInt | None = None
    max_text_tokens: PositiveInt | None = None
    seed: NonNegativeInt = 0

    freeze: Annotated[list[Literal["vision", "projector", "language"]], Listed] = Field(default=["vision"])
    lora: Lora | None = None
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    master_weights: bool = True
    optim: Literal["adamw_torch", "adamw_torch_fused", "sgd"] = "adamw_torch"
    learning_rate: NonNegativeFloat = 1e-5
    vision_learning_rate: NonNegativeFloat | None = None
    projector_learning_rate: NonNegativeFloat | None = None
    lr_scheduler_type: Literal["cosine", "linear", "constant"] = "cosine"
    warmup_ratio: Share = 0
    weight_decay: NonNegativeFloat = 0
    adam_beta1: Annotated[float, Field(ge=0, lt=1)] = 0.9
    adam_beta2: Annotated[float, Field(ge=0, lt=1)] = 0.999
    max_grad_norm: NonNegativeFloat = 1

    rewards: Annotated[list[str], Listed] = Field(default=[])
    reward_weights: Annotated[list[float], Listed] = Field(default=[])
    num_generations: Annotated[int, Field(ge=2)] = 8
    max_completion_length: PositiveInt = 3072
    temperature: PositiveFloat = 1
    beta: NonNegativeFloat = 0.04
    epsilon: PositiveFloat = 0.2
    epsilon_high: PositiveFloat | None = None
    loss_type: Literal["grpo", "dapo", "dr_grpo"] = "grpo"
    scale_rewards: Literal["group", "none"] = "group"
    importance_sampling_level: Literal["token", "sequence"] = "token"
    num_iterations: PositiveInt = 1
    use_vllm: bool = False
    vllm_gpu_memory_utilization: Annotated[float, Field(gt=0, lt=1)] = 0.3
    vllm_importance_sampling_correction: bool = True
    vllm_importance_sampling_clip_max: Annotated[float, Field(ge=1)] = 3

    generation: Generation | None = None
    gate: Gate | None = None

    deepspeed: str | None = "zero2"
    row_tokens: PositiveInt = 8192
    gradient_reduction: Literal["auto", "per_step", "per_row"] = "auto"
    gradient_checkpointing: bool | Literal["auto"] = "auto"
    torch_compile: bool = True
    attn_implementation: Literal["flex_attention", "sdpa"] = "flex_attention"
    self_check: bool | Literal["auto"] = "auto"
    cache_gib: PositiveFloat | None = None
    dataloader_num_workers: NonNegativeInt = 4
    logging_steps: PositiveInt = 1
    eval_steps: PositiveInt = 500
    eval_text_tokens: PositiveInt | None = None
    save_minutes: PositiveFloat | None = 30
    save_steps: PositiveInt | None = None
    save_total_limit: PositiveInt = 2
    report_to: Annotated[list[Literal["wandb"]], Listed] = Field(default=[])
    on_engine_change: Literal["refuse", "keep", "redo"] = "refuse"
    resume_with_new_code: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(set(self.freeze)) == 3:
            raise ValueError("freeze: every part is frozen, so nothing would be trained")
        for part in set(self.freeze) - {"language"}:
            if getattr(self, f"{part}_learning_rate"):
                raise ValueError(f"{part}_learning_rate is set, but freeze lists {part}")
        if (self.stage == "grpo") != bool(self.rewards):
            raise ValueError("rewards: GRPO needs at least one file, and the other stages take none")
        if self.use_vllm and self.stage != "grpo":
            raise ValueError("use_vllm: only GRPO samples rollouts")
        if self.reward_weights and len(self.reward_weights) != len(self.rewards):
            raise ValueError(f"reward_weights: give one for each of the {len(self.rewards)} rewards")
        if self.stage == "grpo" and self.max_completion_length >= self.row_tokens:
            raise ValueError("row_tokens must hold a prompt and max_completion_length tokens; raise it")
        return self

    @model_validator(mode="after")
    def _fits_the_stage(self) -> Self:
        for key in ("generation", "max_text_tokens", "eval_text_tokens"):
            if self.stage == "grpo" and getattr(self, key):
                raise ValueError(f"{key}: only the supervised stages take it")
        if self.eval_text_tokens and not self.eval_data:
            raise ValueError("eval_text_tokens needs eval_data")
        if self.gate and (self.stage != "grpo" or self.use_vllm):
            raise ValueError("gate: only GRPO on the built-in sampler takes it")
        if self.gate and self.gate.forced >= self.num_generations:
            raise ValueError("gate.forced must be less than num_generations, or no rollout would decide")
        return self

    def outcome(self) -> dict[str, Any]:
        """The settings that decide the trained weights."""
        return self.model_dump(mode="json", exclude=INCIDENTAL)


# Keys that change speed, memory or logs, or that name things which a run compares by their content.
INCIDENTAL = {
    *("model", "data", "image_root", "rewards", "allow_urls", "skip_bad_records", "eval_data", "output_dir"),
    *("deepspeed", "row_tokens", "gradient_checkpointing", "torch_compile", "cache_gib"),
    *("dataloader_num_workers", "logging_steps", "eval_steps", "save_steps", "save_total_limit", "report_to"),
    *("vllm_gpu_memory_utilization", "eval_text_tokens", "on_engine_change", "resume_with_new_code"),
    *("gradient_reduction", "attn_implementation", "self_check", "save_minutes"),
}


def load_recipe(path: Path, overrides: Mapping[str, Any] | None = None, stage: Stage | None = None) -> Recipe:
    """The recipe at `path`. `stage` is that of the entry point, and stands in where the file names none."""
    values = merge(read_yaml(path), overrides or {})
    values.setdefault("stage", stage or ("grpo" if values.get("rewards") else "sft"))
    if stage and (stage == "grpo") != (values["stage"] == "grpo"):
        raise UserError(f"{path} is a recipe for train/{values['stage']}.py, not for train/{stage}.py")
    gated = values.get("gate") is not None or values.get("mode") == "adaptive"
    reasoning = GATED_PROMPT if gated else REASONING_PROMPT
    values.setdefault("system_prompt", "" if values["stage"] == "sft" else reasoning)
    values["system_prompt"] = values["system_prompt"] or ""
    return validate(Recipe, values, path)
