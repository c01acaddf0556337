"""Writes a model's weights in its base's layout: the same files, names and shapes."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save_file

from mvstride import private_apis
from mvstride.errors import UserError
from mvstride.models.storage.adapter import weight_files
from mvstride.models.storage.settings_files import describe_weights


def _shapes(path: Path) -> dict[str, list[int]]:
    with safe_open(path, "pt") as file:
        return {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118


def _shaped(name: str, weight: torch.Tensor, shape: list[int]) -> torch.Tensor:
    """Before version 5, transformers stored experts with their last two axes swapped."""
    if list(weight.shape) != shape and weight.ndim == 3:
        weight = weight.mT
    if list(weight.shape) != shape:
        raise UserError(f"cannot store {name}: it is {list(weight.shape)}, but {shape} in the base")
    return weight.contiguous()


def refuse_ambiguous_experts(folder: Path, config: Any) -> None:
    """transformers tells the two layouts of experts apart by their shapes, and so misreads a square one."""
    text = config.get_text_config()
    hidden, inner = text.hidden_size, getattr(text, "moe_intermediate_size", 0)
    if hidden in (inner, 2 * inner):
        swapped = {"gate_up_proj": [hidden, 2 * inner], "down_proj": [inner, hidden]}
        for name, shape in (item for path in weight_files(folder) for item in _shapes(path).items()):
            if shape[1:] == swapped.get(name.rpartition(".")[2]) and shape[1] != shape[2]:
                raise UserError(
                    f"model: {folder} has experts in the layout of transformers 4, and some are square, "
                    "which later versions misread; swap the last two axes of each gate_up_proj and down_proj"
                )


def write_like(model: Any, base: Path, folder: Path) -> None:
    """`model` was loaded from `base`, and `folder` has its config.json.

    Tensors that transformers does not load, such as a draft head's, are handed on as they are.
    """
    weights = private_apis.with_stored_names(model, model.state_dict())
    files = {path: _shapes(path) for path in weight_files(base)}
    stored = {name for shapes in files.values() for name in shapes}
    placed = {weights[name].data_ptr() for name in stored & weights.keys()}  # a tied head needs no place
    unplaced = [name for name in weights.keys() - stored if weights[name].data_ptr() not in placed]
    if strangers := [name for name in unplaced if not name.endswith("lm_head.weight")]:
        raise UserError(f"{base} has no place for {min(strangers)}; save it again with `save_pretrained`")
    files[max(files)] |= {name: list(weights[name].shape) for name in unplaced}
    size = 0
    for path, shapes in files.items():
        tensors, seen = {}, set()
        with safe_open(path, "pt") as file:
            for name, shape in shapes.items():
                tensor = _shaped(name, weights[name], shape) if name in weights else file.get_tensor(name)
                # safetensors refuses a tied pair that shares memory.
                tensors[name] = tensor.clone() if tensor.data_ptr() in seen else tensor
                seen.add(tensor.data_ptr())
        save_file(tensors, folder / path.name, {"format": "pt"})
        size += sum(tensor.nbytes for tensor in tensors.values())
    if not (folder / "model.safetensors").exists():
        places = {name: path.name for path, shapes in files.items() for name in shapes}
        index = {"metadata": {"total_size": size}, "weight_map": places}
        (folder / "model.safetensors.index.json").write_text(json.dumps(index, indent=2) + "\n")
    apart = model.lm_head.weight is not model.get_input_embeddings().weight
    describe_weights(folder, str(model.dtype).removeprefix("torch."), own_head=apart, new_head=bool(unplaced))
