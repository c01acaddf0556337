"""Writes a trained model, such as `final/`: a Hugging Face model that loads wherever its base does."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from mvstride.errors import UserError
from mvstride.files import staged
from mvstride.models.inference_config import InferenceConfig
from mvstride.models.loader import DTYPES, beyond_lora, load_adapted, merge
from mvstride.models.quantization import round_to_4_bits
from mvstride.models.storage.adapter import (
    ADAPTER,
    BASE,
    CARD_START,
    base_record,
    has_adapter,
    public_name,
    refer_to_base,
)
from mvstride.models.storage.settings_files import copy_settings
from mvstride.models.storage.weights import write_like
from mvstride.provenance.users import note_uses
from mvstride.training.plugins import Plugin
from mvstride.training.recipe import SECTIONS
from mvstride.training.run.checkpoints import WRITE_ERRORS
from mvstride.training.run.origin import Origin
from mvstride.training.tuning import load_trainable


@contextmanager
def _writing(target: Path, start: Path) -> Iterator[Path]:
    try:
        with staged(target, durable=True) as partial, torch.no_grad():
            partial.mkdir()
            yield partial
            for module in filter(None, (section.module for section in SECTIONS.values())):
                if (start / module).is_dir() and not (partial / module).exists():  # not trained here
                    shutil.copytree(start / module, partial / module)
    except WRITE_ERRORS as error:
        raise UserError(
            f"cannot write {target}; is the disk full? The checkpoints are kept. {error}"
        ) from None


def export(origin: Origin, plugin: Plugin, weights: dict[str, torch.Tensor], target: Path) -> str:
    """Put the trained weights into a fresh copy of the starting model. Returns a warning, or nothing.

    That copy has been through neither ZeRO nor the forest's attention.
    """
    recipe, start = origin.recipe, origin.start
    model, adapted = load_trainable(recipe, origin.family, start)
    with _writing(target, start) as partial:
        plugin.save(recipe, start, weights, partial)
        for name, parameter in model.named_parameters():
            if parameter.requires_grad or name in weights:
                parameter.copy_(weights[name])
        if recipe.load_in_4bit:
            round_to_4_bits(model)
        if adapted:
            in_4_bits = recipe.load_in_4bit or base_record(start).get("in_4_bits", False)
            _keep_adapter(adapted, partial, target, in_4_bits)
        origin.inference_config.save(partial)
        copy_settings(start, partial, origin.processor)
        return _write_weights(model, adapted, partial, target)


def export_adapted(source: Path, dtype: torch.dtype, target: Path) -> str:
    """As `export`, for a located model that has an adapter."""
    adapted = load_adapted(source, dtype)
    model = adapted.get_base_model()
    with _writing(target, source) as partial:
        if not beyond_lora(source, model):
            _keep_adapter(adapted, partial, target, base_record(source).get("in_4_bits", False))
        if (config := InferenceConfig.load(source)) != InferenceConfig():
            config.save(partial)
        copy_settings(source, partial, {})
        return _write_weights(model, adapted, partial, target)


def _keep_adapter(adapted: Any, folder: Path, target: Path, in_4_bits: bool) -> None:
    base, settings = Path(adapted.get_base_model().name_or_path), adapted.active_peft_config
    settings.base_model_name_or_path, settings.revision = public_name(base)
    settings.lora_alpha = float(settings.lora_alpha)
    if isinstance(settings.target_modules, set):  # whose order would make equal models differ
        settings.target_modules = sorted(settings.target_modules)
    adapted.save_pretrained(folder / ADAPTER, save_embedding_layers=False)
    refer_to_base(folder, base, in_4_bits=in_4_bits)
    note_uses(target, [base])


def _rounding_error(model: Any) -> float:
    """By how much the merged weights will miss LoRA's update, as a share of that update's norm."""
    missed = whole = 0.0
    for layer in model.modules():
        if hasattr(layer, "lora_A") and isinstance(layer.base_layer, torch.nn.Linear):
            weight, update = layer.base_layer.weight, layer.get_delta_weight("default")
            kept = (weight + update).float() - weight.float()
            missed += (kept - update).square().sum().item()
            whole += update.float().square().sum().item()
    return (missed / whole) ** 0.5 if whole else 0.0


def _warning(share: float, folder: Path, shown: Path) -> str:
    """Completes a sentence about the weights in `folder`, which the user knows as `shown`."""
    text = f"merged into bf16, which misses the adapter's update by {share:.0%} of its size. "
    if not has_adapter(folder):
        return f"{text}To lose nothing, export with `--precision fp32`, and run the result in fp32."
    # peft alone would put a QLoRA adapter on the unrounded base.
    peft = "" if base_record(folder)["in_4_bits"] else f", and peft on {shown / ADAPTER},"
    return (
        f"{text}mvstride's own commands{peft} run the adapter unmerged and lose nothing. For a tool that "
        f"needs merged weights, `mvstride export {shown} --precision fp32 --out DIR`, and run that in fp32."
    )


def _write_weights(model: Any, adapted: Any, partial: Path, target: Path) -> str:
    warning = ""
    if adapted and model.dtype != DTYPES["fp32"]:
        share = _rounding_error(model)
        warning = f"The weights in {target} are {_warning(share, partial, target)}"
        copying = f"\nThe adapter needs the base that `{BASE}` links to. `cp -rL` copies both.\n"
        card = f"{CARD_START}{_warning(share, partial, Path('FOLDER'))}\n{copying * has_adapter(partial)}"
        (partial / "README.md").write_text(card)
    write_like(merge(adapted) if adapted else model, Path(model.name_or_path), partial)
    return warning
