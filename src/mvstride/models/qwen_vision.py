"""Runs Qwen's vision towers and DeepStack without making the host wait for a GPU."""

from functools import lru_cache, partial
from typing import Any

import torch
from transformers import vision_utils

from mvstride import private_apis
from mvstride.batching.collator import upload
from mvstride.models.cpu.products import linear
from mvstride.models.vision_attention import use_packed_vision_attention
from mvstride.models.wrapping import replaced


def _patches_as_product(convolution: torch.nn.Conv3d, patches: torch.Tensor) -> torch.Tensor:
    """The kernel covers a whole patch, so this equals the convolution, which can be 20 times slower."""
    return linear(patches.flatten(1), convolution.weight.flatten(1), convolution.bias)


def _add_at_slots(hidden: torch.Tensor, slots: torch.Tensor, features: torch.Tensor) -> torch.Tensor:
    """DeepStack's addition, given the features' places. The stock one must find them in a mask each time."""
    return hidden.index_add(1, slots, features[None])


def tune(tower: Any, decoder: Any) -> None:
    convolution = tower.patch_embed.proj
    convolution.forward = partial(_patches_as_product, convolution)
    use_packed_vision_attention(tower)
    if hasattr(tower, "deepstack_merger_list"):
        setattr(decoder, private_apis.DEEPSTACK_METHOD, _add_at_slots)


def _mergers(tower: Any) -> list[str]:
    """In the order of the tower's outputs."""
    depths = getattr(tower, "deepstack_visual_indexes", [])
    reached = [depths.index(depth) for depth in range(len(tower.blocks)) if depth in depths]
    return ["merger", *(f"deepstack_merger_list.{index}" for index in reached)]


def project(tower: Any, states: list[torch.Tensor]) -> list[torch.Tensor]:
    mergers = map(tower.get_submodule, _mergers(tower))
    return [merger(state.flatten(0, 1)) for merger, state in zip(mergers, states, strict=True)]


@lru_cache(maxsize=64)
def _indices(merge: int, table: tuple[int, str, bool] | None, *grid: int) -> dict[str, torch.Tensor]:
    """Those of one medium. `table` has the side, the mode and `align_corners` of learned positions."""
    grids = torch.tensor([grid])
    indices = {"position_ids": vision_utils.get_vision_position_ids(grids, merge)}
    if table:
        found = vision_utils.get_vision_interpolation_indices_and_weights(grids, *table, merge)
        indices["interp_indices"], indices["interp_weights"] = found
    return indices


def encode(tower: Any, patches: torch.Tensor, grids: torch.Tensor) -> list[torch.Tensor]:
    """What each merger takes, (tokens, patches of a token, width).

    `grids` is on the host, and so the tower's indices are worked out there.
    """
    merge = tower.spatial_merge_size
    table = None
    if hasattr(tower, "pos_embed"):
        table = (tower.num_grid_per_side, tower.interpolation_mode, tower.interpolation_align_corners)
    each = [_indices(merge, table, *grid) for grid in grids.tolist()]
    indices = {name: torch.cat([own[name] for own in each]) for name in each[0]}
    bounds: dict[str, Any] = {"max_seqlen": 0}  # our attention reads the lengths from the bounds themselves
    if hasattr(tower, "window_size"):
        indices["window_index"], bounds["cu_window_seqlens"] = vision_utils.get_vision_window_index(
            grids, merge, tower.window_size, tower.patch_size
        )
        bounds["max_window_seqlen"] = 0
    on_device = {name: upload(tensor, patches.device) for name, tensor in indices.items()}
    with replaced(tower, _mergers(tower), lambda _: torch.nn.Unflatten(0, (-1, merge**2))):
        output = tower(patches, grid_thw=grids, **on_device, **bounds)
    return [output.pooler_output, *output.get("deepstack_features", ())]
