"""QLoRA's base: the decoder layers' linear weights in 4 bits (NF4), through bitsandbytes."""

import logging
import os
from typing import Any

import torch

from mvstride.errors import UserError

BLOCK = 64  # weights that share one fp32 scale
BYTES_PER_WEIGHT = 0.5 + 4 / BLOCK


def keep_hub_kernel_out() -> None:
    """On some CPUs, importing bitsandbytes downloads and runs a kernel. peft imports it for any LoRA."""
    repository, overrides = "kernels-community/quantization-bitsandbytes", os.environ.get("LOCAL_KERNELS", "")
    if repository not in overrides:
        os.environ["LOCAL_KERNELS"] = ":".join(filter(None, [overrides, f"{repository}={os.devnull}"]))
        logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)


def import_bitsandbytes() -> Any:
    keep_hub_kernel_out()
    try:
        import bitsandbytes
    except ImportError:
        raise UserError("4-bit weights need bitsandbytes: install mvstride's 'qlora' extra") from None
    return bitsandbytes


def quantizable(model: Any) -> dict[str, torch.nn.Linear]:
    """The linear layers within the decoder's layers, by their names in `model`, but for adapters."""
    within = set(model.get_decoder().layers.modules())
    return {
        name: module
        for name, module in model.named_modules()
        if module in within and isinstance(module, torch.nn.Linear) and ".lora_" not in name
    }


def _in_4_bits(weight: torch.Tensor, device: torch.device | str) -> Any:
    """By way of bf16, so that a run and its evaluation get the same 4 bits in any precision."""
    settings = {"blocksize": BLOCK, "quant_type": "nf4", "compress_statistics": False}
    values = weight.detach().bfloat16().to(weight.dtype)
    return import_bitsandbytes().nn.Params4bit(values, **settings).to(device)


def quantize(model: Any, device: torch.device | str) -> None:
    """Put those layers on the `device` in 4 bits, one at a time. The model may have adapters on them."""
    layers = quantizable(model)
    while layers:
        name, plain = layers.popitem()
        layer = import_bitsandbytes().nn.Linear4bit(
            plain.in_features, plain.out_features, compute_dtype=plain.weight.dtype, device="meta"
        )
        layer.weight, layer.bias = _in_4_bits(plain.weight, device), plain.bias
        # Or a CPU would repack the weight for a bf16 kernel that has no gradient, since we stay in eval mode.
        layer.support_avx512bf16_for_cpu = False
        model.set_submodule(name, layer.eval())


@torch.no_grad()
def round_to_4_bits(model: Any) -> None:
    """Give those layers the values that they have in 4 bits. They stay plain layers, and keep their dtype.

    This is the base that a QLoRA adapter was trained on. Rounding it again changes nothing.
    """
    for layer in quantizable(model).values():
        packed = _in_4_bits(layer.weight, "cuda" if torch.cuda.is_available() else "cpu")
        layer.weight.copy_(import_bitsandbytes().functional.dequantize_4bit(packed.data, packed.quant_state))
