"""Which weights train: whole parts, or LoRA adapters on them."""

import re
from pathlib import Path
from typing import Any

import torch

from mvstride.errors import UserError
from mvstride.models.families import Family
from mvstride.models.loader import DTYPES, beyond_lora, load_adapted, load_weights
from mvstride.models.storage.adapter import ADAPTER, has_adapter
from mvstride.training.config import ModelConfig


def load_trainable(config: ModelConfig, family: Family, folder: Path) -> tuple[Any, Any]:
    """The model with `requires_grad` set, and the peft model around it, if `lora` is set."""
    dtype, adapted = DTYPES[config.precision], None
    if config.lora is None:
        model = load_weights(folder, dtype)
    else:
        adapted = load_adapted(folder, dtype) if has_adapter(folder) else _new_adapter(config, family, folder)
        model, settings = adapted.get_base_model(), adapted.active_peft_config
        if has_adapter(folder) and (others := beyond_lora(folder, model)):
            raise UserError(
                f"lora: the adapter of {config.model} also changes {others[0]}, so it cannot be continued. "
                f"Start from the model that `mvstride export {config.model} --out DIR` makes of it"
            )
        if (settings.r, settings.lora_alpha) != (config.lora.r, config.lora.lora_alpha):
            raise UserError(
                f"lora: this stage continues {folder / ADAPTER}; set r to {settings.r} and lora_alpha to "
                f"{settings.lora_alpha:g}, as it has them"
            )
    for name, parameter in model.named_parameters():
        parameter.requires_grad_(family.part(name) not in config.freeze and (not adapted or ".lora_" in name))
    if adapted:
        _refuse_other_layers(model, family, config, folder / ADAPTER)
    return model, adapted


def lora_targets(model: Any, family: Family, config: ModelConfig) -> list[str]:
    """The layers that get an adapter. `model` may already have adapters."""
    assert config.lora is not None
    linear = (name for name, module in model.named_modules() if isinstance(module, torch.nn.Linear))
    layers = [
        name.removesuffix(".base_layer")
        for name in linear
        if name != "lm_head" and ".lora_" not in name and family.part(name) not in config.freeze
    ]
    endings = tuple(f".{ending}" for ending in config.lora.target_modules)
    for ending in endings:
        if not any(f".{name}".endswith(ending) for name in layers):
            known = sorted({re.sub(r".*\.(?=\D)", "", name) for name in layers})
            raise UserError(
                f"lora.target_modules: outside the frozen parts, no linear layer's name ends in "
                f"'{ending[1:]}'; the model has {', '.join(known)}"
            )
    return [name for name in layers if not endings or f".{name}".endswith(endings)]


def _refuse_other_layers(model: Any, family: Family, config: ModelConfig, adapter: Path) -> None:
    """A continued adapter must lie on the layers that the recipe would train."""
    assert config.lora is not None
    trained = {name.partition(".lora_")[0] for name, p in model.named_parameters() if p.requires_grad}
    if not config.lora.target_modules:
        if missing := {"vision", "projector", "language"} - {*map(family.part, trained), *config.freeze}:
            raise UserError(f"freeze: {adapter} has no adapter on {', '.join(sorted(missing))}; freeze it")
    elif odd := trained ^ set(lora_targets(model, family, config)):
        raise UserError(
            f"lora.target_modules: this stage continues {adapter}, which has "
            f"{'an' if min(odd) in trained else 'no'} adapter on {min(odd)}; name the layers that it has"
        )


def _new_adapter(config: ModelConfig, family: Family, folder: Path) -> Any:
    from peft import LoraConfig, get_peft_model

    assert config.lora is not None
    model = load_weights(folder, DTYPES[config.precision])
    torch.manual_seed(config.seed)
    settings = LoraConfig(
        **config.lora.model_dump() | {"target_modules": lora_targets(model, family, config)}
    )
    return get_peft_model(model, settings, autocast_adapter_dtype=False)
