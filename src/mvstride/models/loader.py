"""The one loader, for training, the reference model, evaluation and export."""

import logging
import sys
from pathlib import Path
from typing import Any, Literal

import torch
from safetensors import safe_open
from transformers import AutoModelForImageTextToText
from transformers.integrations import is_deepspeed_zero3_enabled
from transformers.utils.logging import disable_progress_bar

from mvstride.errors import UserError
from mvstride.models.quantization import keep_hub_kernel_out, round_to_4_bits
from mvstride.models.storage.adapter import (
    ADAPTER,
    ADAPTER_WEIGHTS,
    base_of,
    base_record,
    has_adapter,
    weight_files,
)
from mvstride.models.storage.weights import refuse_ambiguous_experts

Precision = Literal["bf16", "fp32"]
DTYPES = {"bf16": torch.bfloat16, "fp32": torch.float32}


def save_weights(model: Any, folder: Path) -> None:
    disable_progress_bar()
    # transformers imports DeepSpeed here, if it is installed, which announces a missing GPU as a warning.
    logging.disable(logging.WARNING)
    try:
        model.save_pretrained(folder)
    finally:
        logging.disable(logging.NOTSET)


def load_weights(folder: Path, dtype: torch.dtype) -> Any:
    """The stock model, on the CPU. Missing weights are refused, not made up."""
    disable_progress_bar()
    keep_hub_kernel_out()
    if has_adapter(folder) and not weight_files(folder):  # one that was made elsewhere
        return merge(load_adapted(folder, dtype)).requires_grad_(True)
    if not any(folder.glob("*.safetensors")):
        raise UserError(f"model: {folder} has no .safetensors weights")
    model, report = AutoModelForImageTextToText.from_pretrained(
        folder,
        dtype=dtype,
        use_safetensors=True,
        trust_remote_code=False,
        use_kernels=False,  # on a GPU, it would fetch code from the hub and run it
        output_loading_info=True,
    )
    if missing := sorted(report["missing_keys"]):
        raise UserError(f"model: {folder} lacks {len(missing)} weights, such as {missing[0]}")
    refuse_ambiguous_experts(folder, model.config)
    return model


def load_adapted(folder: Path, dtype: torch.dtype) -> Any:
    """A model that has an adapter as a peft model, whose small updates no merge has rounded away."""
    base = load_weights(base_of(folder), dtype)
    if base_record(folder).get("in_4_bits"):
        if is_deepspeed_zero3_enabled():
            raise UserError(f"deepspeed: {folder} has a 4-bit base, which ZeRO-3 cannot load; use zero2")
        round_to_4_bits(base)

    from peft import PeftModel

    try:
        return PeftModel.from_pretrained(
            base, str(folder / ADAPTER), is_trainable=True, autocast_adapter_dtype=False, torch_device="cpu"
        )
    except (RuntimeError, ValueError) as error:
        cause = " ".join(str(error).split())[:300]
        raise UserError(f"model: the adapter in {folder} does not fit its base: {cause}") from None


def _can_stay(name: str, layer: Any) -> bool:
    """Whether the policy runs this layer's adapter. It reads the others' weights directly."""
    return name != "lm_head" and isinstance(getattr(layer, "base_layer", None), torch.nn.Linear)


def beyond_lora(folder: Path, model: Any) -> list[str]:
    """The adapter's weights that are not LoRA on a linear layer, such as its `modules_to_save`."""
    layers = {name for name, layer in model.named_modules() if _can_stay(name, layer)}
    with safe_open(folder / ADAPTER / ADAPTER_WEIGHTS, "pt") as file:
        names = [key.removeprefix("base_model.model.") for key in file.keys()]  # noqa: SIM118
    return [name for name in names if name.partition(".lora_")[0] not in layers]


@torch.no_grad()
def merge(adapted: Any, *, keep_linear: bool = False) -> Any:
    """The stock model with the adapter merged in; with `keep_linear`, only where it cannot stay apart."""
    from peft.tuners.tuners_utils import BaseTunerLayer
    from peft.utils.integrations import gather_params_ctx
    from peft.utils.other import AuxiliaryTrainingWrapper

    model = adapted.get_base_model()
    head, embedding = model.lm_head, model.get_input_embeddings()
    if any(isinstance(layer, BaseTunerLayer) for layer in (head, embedding)):
        _untie(head, embedding)

    def visit(parent: torch.nn.Module, prefix: str) -> None:
        for name, layer in parent.named_children():
            if not isinstance(layer, BaseTunerLayer | AuxiliaryTrainingWrapper):
                visit(layer, f"{prefix}{name}.")
            elif not (keep_linear and _can_stay(prefix + name, layer)):
                with gather_params_ctx(list(layer.parameters())):
                    if hasattr(layer, "unload_and_optionally_merge_module"):
                        plain = layer.unload_and_optionally_merge_module(True, False, None)
                    else:
                        layer.merge()
                        plain = layer.get_base_layer()
                setattr(parent, name, plain)

    visit(model, "")
    return model


def _untie(*layers: Any) -> None:
    """An adapter on one of two tied layers must not be merged into both."""
    head, embedding = (getattr(layer, "base_layer", layer) for layer in layers)
    if head.weight is embedding.weight:
        if is_deepspeed_zero3_enabled():
            raise UserError("model: ZeRO-3 cannot merge an adapter on tied embeddings; `mvstride export` it")
        head.weight = torch.nn.Parameter(head.weight.clone())


def stored_dtype(folder: Path) -> torch.dtype:
    """fp32 if the model's weights are stored so, or else bf16. Only a header is read."""
    with safe_open((weight_files(folder) or weight_files(base_of(folder)))[0], "pt") as file:
        kinds = {file.get_slice(key).get_dtype() for key in file.keys()}  # noqa: SIM118
    return torch.bfloat16 if kinds & {"BF16", "F16"} else torch.float32


def load_for_inference(folder: Path, dtype: torch.dtype) -> Any:
    """An adapter is merged only in fp32, where that loses nothing."""
    exact = dtype == torch.float32
    if not has_adapter(folder) or (exact and stored_dtype(folder) == dtype):
        return load_weights(folder, dtype).requires_grad_(False)
    adapted = load_adapted(folder, dtype)
    if not exact and (merged := [n for n in beyond_lora(folder, adapted.get_base_model()) if ".lora_" in n]):
        print(
            f"warning: the adapter on {merged[0].partition('.lora_')[0]} can only run merged, and bf16 "
            "rounds its smallest updates away; `--precision fp32` keeps them",
            file=sys.stderr,
        )
    return merge(adapted, keep_linear=not exact).requires_grad_(False)
