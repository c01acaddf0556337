"""Which weights train: whole parts, or LoRA adapters on them."""

from pathlib import Path
from typing import Any

import torch

from mvstride.errors import UserError
from mvstride.models.families import Family
from mvstride.models.loader import ADAPTER, DTYPES, has_adapter, load_adapted, load_weights
from mvstride.training.config import ModelConfig


def load_trainable(config: ModelConfig, family: Family, folder: Path) -> tuple[Any, Any]:
    """The model with `requires_grad` set, and the peft model around it, if `lora` is set."""
    dtype, adapted = DTYPES[config.precision], None
    if config.lora is None:
        model = load_weights(folder, dtype)
    else:
        adapted = load_adapted(folder, dtype) if has_adapter(folder) else _new_adapter(config, family, folder)
        model, settings = adapted.get_base_model(), adapted.active_peft_config
        if (settings.r, settings.lora_alpha) != (config.lora.r, config.lora.lora_alpha):
            raise UserError(
                f"lora: this stage continues {folder / ADAPTER}; set r to {settings.r} and lora_alpha to "
                f"{settings.lora_alpha:g}, as it has them"
            )
    trained = set()
    for name, parameter in model.named_parameters():
        parameter.requires_grad_(family.part(name) not in config.freeze and (not adapted or ".lora_" in name))
        if parameter.requires_grad:
            trained.add(family.part(name))
    if missing := {"vision", "projector", "language"} - trained - set(config.freeze):
        raise UserError(
            f"freeze: {folder / ADAPTER} has no adapter on {', '.join(sorted(missing))}; freeze it"
        )
    return model, adapted


def lora_targets(model: Any, family: Family, config: ModelConfig) -> list[str]:
    return [
        name
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.Linear)
        and name != "lm_head"
        and family.part(name) not in config.freeze
    ]


def _new_adapter(config: ModelConfig, family: Family, folder: Path) -> Any:
    from peft import LoraConfig, get_peft_model

    assert config.lora is not None
    model = load_weights(folder, DTYPES[config.precision])
    torch.manual_seed(config.seed)
    settings = LoraConfig(target_modules=lora_targets(model, family, config), **config.lora.model_dump())
    return get_peft_model(model, settings, autocast_adapter_dtype=False)
