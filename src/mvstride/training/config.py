"""The groups of keys that a recipe is made of. docs/recipes.md describes each key.

A function takes the group that it needs, and a recipe is an instance of them all.
"""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from mvstride.models.inference_config import TrainedMode
from mvstride.settings import Listed, Settings

Stage = Literal["sft", "cold_start", "grpo"]
Share = Annotated[float, Field(ge=0, le=1)]


class Lora(Settings):
    """Adapters on the linear layers of the parts that are not frozen, the output head excepted."""

    r: PositiveInt = 32
    lora_alpha: PositiveFloat = 32
    # Left out of what is stored while it is empty, so that a run from before it existed is the same run.
    target_modules: Annotated[list[str], Listed] = Field(default=[], exclude_if=lambda names: not names)
    """The ends of the layers' names, as in peft. Empty: every layer."""

    @field_validator("target_modules")
    @classmethod
    def _in_one_form(cls, names: list[str]) -> list[str]:
        return [] if "all-linear" in names else sorted(set(names))


class ModelConfig(Settings):
    """The starting model, how many tokens it spends on images, and which of its weights train."""

    model: str
    max_image_tokens: PositiveInt | None = None
    max_total_image_tokens: PositiveInt | None = None
    max_video_tokens: PositiveInt | None = None
    max_video_frames: PositiveInt | None = None
    freeze: Annotated[list[Literal["vision", "projector", "language"]], Listed] = Field(default=["vision"])
    lora: Lora | None = None
    load_in_4bit: bool = False
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    seed: NonNegativeInt = 0

    @model_validator(mode="after")
    def _something_trains(self) -> Self:
        if len(set(self.freeze)) == 3:
            raise ValueError("freeze: every part is frozen, so nothing would be trained")
        if self.load_in_4bit and not self.lora:
            raise ValueError("load_in_4bit: 4-bit weights cannot be trained; set lora too, such as {r: 32}")
        return self


class DataConfig(Settings):
    """The records, and how many of them make a step and a run."""

    data: str
    eval_data: str | None = None
    image_root: str | None = None
    system_prompt: str = ""
    skip_bad_records: bool = False
    allow_urls: bool = False
    global_batch_size: PositiveInt = 256
    group_size: PositiveInt | Literal["auto"] = "auto"
    num_train_epochs: PositiveFloat = 1
    max_steps: PositiveInt | None = None


class OptimizerConfig(Settings):
    master_weights: bool = True
    optim: Literal["adamw_torch", "adamw_torch_fused", "muon", "sgd"] = "adamw_torch"
    learning_rate: NonNegativeFloat = 1e-5
    vision_learning_rate: NonNegativeFloat | None = None
    projector_learning_rate: NonNegativeFloat | None = None
    lr_scheduler_type: Literal["cosine", "linear", "constant"] = "cosine"
    warmup_ratio: Share = 0
    weight_decay: NonNegativeFloat = 0
    adam_beta1: Annotated[float, Field(ge=0, lt=1)] = 0.9
    adam_beta2: Annotated[float, Field(ge=0, lt=1)] = 0.999
    max_grad_norm: NonNegativeFloat = 1

    def module_learning_rates(self) -> dict[str, float]:
        """The peak rates of the modules that plugins add to the model, by each module's name."""
        return {}


class EngineConfig(OptimizerConfig, ModelConfig):
    """A model and its optimizer, and the keys that trade speed against memory without changing the result."""

    deepspeed: str | None = "zero2"
    row_tokens: PositiveInt = 8192
    gradient_reduction: Literal["auto", "per_step", "per_row"] = "auto"
    gradient_checkpointing: bool | Literal["auto"] = "auto"
    torch_compile: bool = True
    attn_implementation: Literal["flex_attention", "sdpa"] = "flex_attention"
    self_check: bool | Literal["auto"] = "auto"
    dataloader_num_workers: NonNegativeInt = 4
    image_cache_gib: NonNegativeFloat = 2

    @model_validator(mode="after")
    def _frozen_parts_have_no_rate(self) -> Self:
        for part in set(self.freeze) - {"language"}:
            if getattr(self, f"{part}_learning_rate"):
                raise ValueError(f"{part}_learning_rate is set, but freeze lists {part}")
        return self

    @model_validator(mode="after")
    def _muon_gets_whole_matrices(self) -> Self:
        if self.optim == "muon" and self.deepspeed:
            raise ValueError("optim: muon needs whole matrices, which ZeRO splits; set deepspeed: null")
        return self


class RunConfig(Settings):
    """The run's folder: its logs, its checkpoints, and when it may be resumed."""

    output_dir: str
    logging_steps: PositiveInt = 1
    eval_steps: PositiveInt = 500
    save_minutes: PositiveFloat | None = 30
    save_steps: PositiveInt | None = None
    save_total_limit: PositiveInt = 2
    metric_for_best_model: str | None = None
    greater_is_better: bool | None = None
    load_best_model_at_end: bool = False
    report_to: Annotated[list[Literal["wandb", "tensorboard"]], Listed] = Field(default=[])
    on_engine_change: Literal["refuse", "keep", "redo"] = "refuse"
    resume_with_new_code: bool = False


class RecipeSection(Settings):
    """The base of an extension's section of a recipe. Setting the section turns on the plugin of its name."""

    stages: ClassVar[tuple[Stage, ...]]
    """The stages whose recipes have the section."""
    mode: ClassVar[TrainedMode | None] = None
    """How the trained model is asked, unless the recipe sets `mode`."""
    learns_targets: ClassVar[bool] = False
    """Whether the plugin trains on records that have a picture or a depth map as their target."""
    module: ClassVar[str | None] = None
    """The name of the module that the plugin adds to the model, and of its folder in `final/`.

    A later stage without the section copies that folder unchanged.
    """

    def module_learning_rate(self) -> float | None:
        """The peak rate of `module`, or None for the recipe's."""
        return None

    def check(self, recipe: Any) -> None:
        """Raise a ValueError if the section does not fit the other keys of `recipe`."""

    def before_earlier_stages(self, earlier: Sequence["RecipeSection"]) -> Self:
        """The section with which a pipeline checks this stage, when only the starting model exists.

        Args:
            earlier: The sections of the stages that will run before this one.
        """
        return self
