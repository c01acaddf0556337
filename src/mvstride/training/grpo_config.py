"""The settings that only GRPO has."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from mvstride.settings import Listed, Settings, suggestion

# The keys that take a built-in name or a Python file, with their built-in names.
HOOKS = {"advantage_estimator": ("grpo", "rloo"), "loss_type": ("grpo", "dapo", "dr_grpo", "cispo")}


class GrpoConfig(Settings):
    """docs/rl.md describes each key."""

    rewards: Annotated[list[str], Listed] = Field(default=[])
    reward_weights: Annotated[list[float], Listed] = Field(default=[])

    num_generations: Annotated[int, Field(ge=2)] = 8
    max_completion_length: PositiveInt = 3072
    temperature: PositiveFloat = 1
    top_p: Annotated[float, Field(gt=0, le=1)] = 1
    dynamic_sampling: bool = False
    max_resample_times: PositiveInt = 3
    cache_gib: PositiveFloat | None = None
    speculative_decoding: bool = True

    advantage_estimator: str = "grpo"
    scale_rewards: Literal["group", "none"] = "group"

    loss_type: str = "grpo"
    beta: NonNegativeFloat = 0.04
    entropy_coef: float = 0
    epsilon: PositiveFloat = 0.2
    epsilon_high: PositiveFloat | None = None
    importance_sampling_level: Literal["token", "sequence"] = "token"
    mask_truncated_completions: bool = False
    num_iterations: PositiveInt = 1

    use_vllm: bool = False
    vllm_gpu_memory_utilization: Annotated[float, Field(gt=0, lt=1)] = 0.3
    vllm_importance_sampling_correction: bool = True
    vllm_importance_sampling_clip_max: Annotated[float, Field(ge=1)] = 3

    @model_validator(mode="after")
    def _grpo_keys_agree(self) -> Self:
        if not self.rewards:
            raise ValueError("rewards: GRPO needs at least one file")
        if self.reward_weights and len(self.reward_weights) != len(self.rewards):
            raise ValueError(f"reward_weights: give one for each of the {len(self.rewards)} rewards")
        for key, names in HOOKS.items():
            if (value := getattr(self, key)) not in names and not value.endswith(".py"):
                raise ValueError(f"{key}: '{value}' is not a .py file; {suggestion(value, names)}")
        if self.loss_type == "cispo" and self.epsilon_high and self.epsilon_high < 1:
            raise ValueError(
                "epsilon_high: cispo caps the ratio at this value, not at 1 plus it; give 1 or more"
            )
        if self.use_vllm and self.vllm_importance_sampling_correction and self.top_p < 1:
            raise ValueError(
                "top_p: vLLM's probabilities would be those within the likeliest tokens, which the trainer's "
                "cannot be compared with; set vllm_importance_sampling_correction: false, or use_vllm: false"
            )
        return self

    def hook_files(self) -> dict[str, Path]:
        """The user's advantage and loss files, by their key. A built-in name has no entry."""
        return {
            key: Path(value).expanduser() for key in HOOKS if (value := getattr(self, key)) not in HOOKS[key]
        }

    def user_files(self) -> list[Path]:
        """Every Python file that these settings name: the rewards, the advantage and the loss."""
        return [*map(Path, self.rewards), *self.hook_files().values()]

    def file_names(self) -> dict[str, Any]:
        """The keys that name files, without the folders: a run compares the files by their content."""
        rewards = [Path(path).resolve().name for path in self.rewards]
        return {"rewards": rewards} | {key: path.resolve().name for key, path in self.hook_files().items()}
