"""A recipe: the settings of one training stage. Each stage's class has only the keys that it uses."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self, TypeVar, get_args

from pydantic import PositiveInt, create_model, model_validator
from pydantic_core import to_jsonable_python

from mvstride import extensions
from mvstride.errors import UserError
from mvstride.models.inference_config import REASONING_PROMPT, TrainedMode
from mvstride.settings import merge, read_yaml, validate
from mvstride.training.config import DataConfig, EngineConfig, RecipeSection, RunConfig, Stage
from mvstride.training.grpo_config import GrpoConfig

STAGES: tuple[Stage, ...] = get_args(Stage)
SECTIONS: dict[str, type[RecipeSection]] = {
    name: extensions.load("recipe_sections", name) for name in extensions.names("recipe_sections")
}
S = TypeVar("S", bound=RecipeSection)

# Keys that change speed, memory or logs, or that name things which a run compares by their content.
INCIDENTAL = {
    *("model", "data", "image_root", "rewards", "allow_urls", "skip_bad_records", "eval_data", "output_dir"),
    *("deepspeed", "row_tokens", "gradient_checkpointing", "torch_compile", "cache_gib"),
    *("dataloader_num_workers", "logging_steps", "eval_steps", "save_steps", "save_total_limit", "report_to"),
    *("vllm_gpu_memory_utilization", "eval_text_tokens", "on_engine_change", "resume_with_new_code"),
    *("gradient_reduction", "attn_implementation", "self_check", "save_minutes", "objective"),
    *("metric_for_best_model", "greater_is_better", "load_best_model_at_end"),  # but see `outcome`
    "image_cache_gib",
    "speculative_decoding",
}


class Recipe(RunConfig, EngineConfig, DataConfig):
    """The keys that all stages have. `load_recipe` and `recipe_of` give an instance of the stage's class."""

    stage: Stage
    objective: str | None = None
    mode: TrainedMode | None = None

    @model_validator(mode="before")
    @classmethod
    def _refuse_other_stages_keys(cls, values: Any) -> Any:
        """Such a key may be null, which unsets one that `extends` brought."""
        if not isinstance(values, dict):
            return values
        foreign = [key for key in values if key not in cls.model_fields and stages_with(key)]
        for key in (key for key in foreign if values[key] is not None):
            takers = " and ".join(stages_with(key))
            raise ValueError(
                f"{key} is a key of {takers}, and does nothing in {values.get('stage')}; remove it"
            )
        return {key: value for key, value in values.items() if key not in foreign}

    @model_validator(mode="after")
    def _sections_fit(self) -> Self:
        if len(chosen := [*self.sections, *["objective"] * bool(self.objective)]) > 1:
            raise ValueError(f"{' and '.join(chosen)} each bring their own objective; set only one of them")
        for section in self.sections.values():
            section.check(self)
        return self

    @model_validator(mode="after")
    def _the_best_can_be_told(self) -> Self:
        if not self.best_metric:
            if self.greater_is_better is not None:
                raise ValueError("greater_is_better needs metric_for_best_model")
            return self
        if not self.eval_data:
            raise ValueError("metric_for_best_model and load_best_model_at_end need eval_data")
        known = ["loss"]
        if grpo := self.grpo:
            known = ["reward", *(f"rewards/{Path(path).stem}" for path in grpo.rewards)]
            known += ["completion_length", "truncated_share"]
        name = self.best_metric[0].removeprefix("eval_")
        if name not in known and not (self.sections or self.objective):
            raise ValueError(f"metric_for_best_model: validation gives {', '.join(known)}, and no {name}")
        return self

    @property
    def best_metric(self) -> tuple[str, int] | None:
        """The key in metrics.jsonl that decides the best checkpoint, and 1 if more is better or else -1."""
        if not (self.metric_for_best_model or self.load_best_model_at_end):
            return None
        name = (self.metric_for_best_model or ("reward" if self.grpo else "loss")).removeprefix("eval_")
        greater = not name.endswith("loss") if self.greater_is_better is None else self.greater_is_better
        return f"eval_{name}", 1 if greater else -1

    @property
    def grpo(self) -> GrpoConfig | None:
        """GRPO's settings, or None in a supervised stage."""
        return self if isinstance(self, GrpoConfig) else None

    @property
    def sections(self) -> dict[str, RecipeSection]:
        """The extensions' sections that are set, by their keys."""
        return {name: section for name in SECTIONS if (section := vars(self).get(name))}

    def section(self, kind: type[S]) -> S | None:
        """The section of the class `kind`, if it is set."""
        return next((section for section in self.sections.values() if isinstance(section, kind)), None)

    @property
    def answer_mode(self) -> TrainedMode | None:
        """How the trained model is asked, if `mode` or a section decides that."""
        return self.mode or next((section.mode for section in self.sections.values()), None)

    def module_learning_rates(self) -> dict[str, float]:
        rates = {section.module: section.module_learning_rate() for section in self.sections.values()}
        return {module: rate for module, rate in rates.items() if module and rate is not None}

    def code_files(self) -> list[Path]:
        """The user's Python files that the keys name."""
        own = [Path(self.objective).expanduser()] if self.objective else []
        return own + (self.grpo.user_files() if self.grpo else [])

    def outcome(self) -> dict[str, Any]:
        """The settings that decide the trained weights."""
        best = None
        if self.load_best_model_at_end:  # then it also matters at which steps the run validates
            best = {"metric": self.best_metric} | self.model_dump(include={"eval_steps", "eval_text_tokens"})
        values = self.model_dump(mode="json", exclude=INCIDENTAL)
        return values | ({"load_best_model_at_end": best} if best else {})


def _with_sections(cls: Any) -> Any:
    """Add a key for each registered section that belongs to the class's stages."""
    stages = set(get_args(cls.model_fields["stage"].annotation))
    keys: dict[str, Any] = {
        name: (section | None, None) for name, section in SECTIONS.items() if stages & set(section.stages)
    }
    return create_model(cls.__name__, __base__=cls, __module__=__name__, __doc__=cls.__doc__, **keys)


@_with_sections
class SupervisedRecipe(Recipe):
    """Stage 1 and the cold start."""

    stage: Literal["sft", "cold_start"]
    max_text_tokens: PositiveInt | None = None
    eval_text_tokens: PositiveInt | None = None

    @model_validator(mode="after")
    def _has_data_to_validate_on(self) -> Self:
        if self.eval_text_tokens and not self.eval_data:
            raise ValueError("eval_text_tokens needs eval_data")
        return self


@_with_sections
class GrpoRecipe(Recipe, GrpoConfig):
    """Stage 3."""

    stage: Literal["grpo"]

    @model_validator(mode="after")
    def _a_row_holds_a_rollout(self) -> Self:
        if self.max_completion_length >= self.row_tokens:
            raise ValueError("row_tokens must hold a prompt and max_completion_length tokens; raise it")
        return self

    @model_validator(mode="after")
    def _vllm_gets_whole_weights(self) -> Self:
        if self.use_vllm and self.load_in_4bit:
            raise ValueError(
                "use_vllm: vLLM cannot be given the weights of load_in_4bit; set use_vllm: false"
            )
        return self


def recipe_class(stage: object) -> type[Recipe]:
    if stage not in STAGES:
        raise UserError(f"stage: '{stage}' is not one of {', '.join(STAGES)}")
    return GrpoRecipe if stage == "grpo" else SupervisedRecipe


def stages_with(key: str) -> list[Stage]:
    """The stages whose recipes have `key`."""
    return [stage for stage in STAGES if key in recipe_class(stage).model_fields]


def keys_for(stage: object, values: Mapping[str, Any]) -> dict[str, Any]:
    """`values` without the keys that only other stages have."""
    return {key: value for key, value in values.items() if stage in stages_with(key) or not stages_with(key)}


def migrated(values: Mapping[str, Any]) -> dict[str, Any]:
    """Earlier releases stored a recipe with the keys of every stage. This leaves those of its own."""
    marks = {"stage", "max_text_tokens", "eval_text_tokens", "num_generations", "vllm_gpu_memory_utilization"}
    return keys_for(values["stage"], values) if marks <= values.keys() else dict(values)


def recipe_of(values: Mapping[str, Any], where: object = "recipe") -> Recipe:
    """The recipe of the stage that `values["stage"]` names. Errors begin with `where`."""
    return validate(recipe_class(values.get("stage")), dict(values), where)


def read_recipe(path: Path, overrides: Mapping[str, Any], stage: Stage | None = None) -> Recipe:
    """The recipe at `path`, for the script of `stage`, which also stands in where the file names no stage."""
    values = merge(migrated(read_yaml(path)), overrides)
    values.setdefault("stage", stage or ("grpo" if values.get("rewards") else "sft"))
    if stage and recipe_class(stage) is not recipe_class(values["stage"]):
        raise UserError(f"{path} is a recipe for train/{values['stage']}.py, not for train/{stage}.py")
    recipe = recipe_of(values | {"system_prompt": values.get("system_prompt") or ""}, path)
    if "system_prompt" not in values and recipe.stage != "sft":
        modes = [*(section.mode for section in recipe.sections.values()), recipe.mode]
        own = [mode for mode in extensions.names("trained_modes") if mode in modes]
        recipe.system_prompt = extensions.load("trained_modes", own[0]) if own else REASONING_PROMPT
    return recipe


def load_recipe(path: str | Path, overrides: Mapping[str, Any] | None = None, **keys: Any) -> Recipe:
    """Read and validate a recipe, without loading its data or its model.

    Args:
        path: The recipe's YAML file.
        overrides: Values that replace the file's. A dot reaches a nested key, as in `{"lora.r": 16}`.
        **keys: The same, as keywords: `learning_rate=1e-4, lora={"r": 16}`.

    Raises:
        UserError: If a key is unknown, belongs to another stage, or has a bad value.
    """
    changes: dict[str, Any] = {}
    for key, value in to_jsonable_python({**(overrides or {}), **keys}, fallback=str).items():
        for name in reversed(key.split(".")):
            value = {name: value}
        changes = merge(changes, value)
    return read_recipe(Path(path).expanduser(), changes)
