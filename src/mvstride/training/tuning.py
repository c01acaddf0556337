"""Which weights train: whole parts, or LoRA adapters on them."""

from pathlib import Path
from typing import Any

import torch

from mvstride.errors import UserError
from mvstride.models.families import Family
from mvstride.models.loader import ADAPTER, DTYPES, has_adapter, load_adapted, load_weights
from mvstride.training.recipe import Recipe


def load_trainable(recipe: Recipe, family: Family, folder: Path) -> tuple[Any, Any]:
    """The model with `requires_grad` set, and the peft model around it, if the recipe has `lora`."""
    dtype, adapted = DTYPES[recipe.precision], None
    if recipe.lora is None:
        model = load_weights(folder, dtype)
    else:
        adapted = load_adapted(folder, dtype) if has_adapter(folder) else _new_adapter(recipe, family, folder)
        model, config = adapted.get_base_model(), adapted.active_peft_config
        if (config.r, config.lora_alpha) != (recipe.lora.r, recipe.lora.lora_alpha):
            raise UserError(
                f"lora: this stage continues {folder / ADAPTER}; set r to {config.r} and lora_alpha to "
                f"{config.lora_alpha:g}, as it has them"
            )
    trained = set()
    for name, parameter in model.named_parameters():
        parameter.requires_grad_(family.part(name) not in recipe.freeze and (not adapted or ".lora_" in name))
        if parameter.requires_grad:
            trained.add(family.part(name))
    if missing := {"vision", "projector", "language"} - trained - set(recipe.freeze):
        raise UserError(
            f"freeze: {folder / ADAPTER} has no adapter on {', '.join(sorted(missing))}; freeze it"
        )
    return model, adapted


def lora_targets(model: Any, family: Family, recipe: Recipe) -> list[str]:
    return [
        name
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.Linear)
        and name != "lm_head"
        and family.part(name) not in recipe.freeze
    ]


def _new_adapter(recipe: Recipe, family: Family, folder: Path) -> Any:
    from peft import LoraConfig, get_peft_model

    assert recipe.lora is not None
    model = load_weights(folder, DTYPES[recipe.precision])
    torch.manual_seed(recipe.seed)
    config = LoraConfig(target_modules=lora_targets(model, family, recipe), **recipe.lora.model_dump())
    return get_peft_model(model, config, autocast_adapter_dtype=False)
