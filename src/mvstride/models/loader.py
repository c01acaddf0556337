"""The one loader, for training, the reference model, evaluation and export."""

import logging
from pathlib import Path
from typing import Any, Literal

import torch
from transformers import AutoModelForImageTextToText
from transformers.utils.logging import disable_progress_bar

from mvstride.errors import UserError
from mvstride.models.quantization import keep_hub_kernel_out

Precision = Literal["bf16", "fp32"]
DTYPES = {"bf16": torch.bfloat16, "fp32": torch.float32}

# Beside its merged weights, a LoRA run's output keeps the adapter and the weights that it adapts.
ADAPTER, BASE = "adapter", "adapter/base"


def has_adapter(folder: Path) -> bool:
    return (folder / ADAPTER / "adapter_config.json").is_file()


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
    return model


def load_adapted(folder: Path, dtype: torch.dtype) -> Any:
    """A LoRA run's output as a peft model, whose small updates no merge has rounded away."""
    from peft import PeftModel

    base = load_weights(folder / BASE, dtype)
    return PeftModel.from_pretrained(
        base, str(folder / ADAPTER), is_trainable=True, autocast_adapter_dtype=False, torch_device="cpu"
    )


def load_for_inference(folder: Path, dtype: torch.dtype) -> Any:
    if not has_adapter(folder):
        return load_weights(folder, dtype).requires_grad_(False)
    adapted = load_adapted(folder, dtype)
    model = adapted.merge_and_unload() if dtype == torch.float32 else adapted.get_base_model()
    return model.requires_grad_(False)
