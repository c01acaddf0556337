"""What a worker changes in mvstride, to fit many small runs into little time. No result depends on it."""

import hashlib
from collections.abc import Callable, Hashable
from functools import cache, partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch.nn.functional import scaled_dot_product_attention

from mvstride.batching.collator import BLOCK, Collator, PackedBatch, padded
from mvstride.batching.encoder import Encoder
from mvstride.batching.sequence import Pixels
from mvstride.models.attention import Attend, additive, sees, without_cudnn
from mvstride.models.families.smolvlm import SmolVLM
from mvstride.models.policy import Policy
from mvstride.provenance import digest


def batched_attention(subtree_end: torch.Tensor) -> Attend:
    """SDPA on all of a row's blocks in one call, with each block's keys padded to one number.

    A tiny model on a GPU would otherwise spend its time on launching a kernel for each block.
    """
    queries = torch.arange(len(subtree_end), device=subtree_end.device).view(-1, BLOCK)
    seen = (queries.flatten() <= queries[:, -1:]) & (subtree_end > queries[:, :1])
    most = padded(int(seen.sum(1).max()), 16)
    keys = seen.int().argsort(dim=1, descending=True, stable=True)[:, :most]
    mask = cache(partial(additive, sees(queries[:, None, :, None], keys[:, None, None], subtree_end)))

    def attend(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float) -> torch.Tensor:
        query, key, value = (states.squeeze(0).transpose(0, 1) for states in (query, key, value))
        blocks = query, key.index_select(0, keys.flatten()), value.index_select(0, keys.flatten())
        q, k, v = (states.unflatten(0, (len(keys), -1)).transpose(1, 2) for states in blocks)
        with without_cudnn():
            output = scaled_dot_product_attention(
                q, k, v, mask(q.dtype), scale=scale, enable_gqa=q.shape[1] != k.shape[1]
            )
        return output.transpose(1, 2).flatten(0, 1).transpose(0, 1)[None]

    return attend


def _once_each(method: Callable[[Any, Any], Any], key: Callable[[Any], Hashable]) -> Any:
    """`method` of an object with a `format`, remembered across the runs whose models read records alike."""
    known: dict[Hashable, Any] = {}
    readers: WeakKeyDictionary[Any, str] = WeakKeyDictionary()

    def remembering(owner: Any, argument: Any) -> Any:
        if (family := owner.format) not in readers:
            parts = family.processor.tokenizer.get_vocab(), family.processor.to_json_string()
            readers[family] = digest([*parts, family.inference_config.max_image_tokens])
        if (name := (readers[family], getattr(owner, "dtype", None), key(argument))) not in known:
            known[name] = method(owner, argument)
        return known[name]

    return remembering


def speed_up() -> None:
    """Tokenising and decoding would take a third of a tiny model's step, in every run."""
    usual_attention, encode = Policy.forest_attention, SmolVLM.encode
    states: dict[bytes, torch.Tensor] = {}

    def forest_attention(policy: Policy, row: PackedBatch, *more: Any) -> Attend:
        if policy.device.type == "cuda" and not policy.flex:
            return batched_attention(row.subtree_end)
        return usual_attention(policy, row, *more)

    def remembered(family: SmolVLM, model: Any, pixels: Pixels) -> list[torch.Tensor]:
        """The study leaves this tower frozen, so all its runs and evaluations can share a tile's states."""
        keys = [hashlib.sha256(tile.float().cpu().numpy().tobytes()).digest() for tile in pixels["tiles"]]
        for key, tile in zip(keys, pixels["tiles"], strict=True):
            if key not in states:
                with torch.inference_mode(False), torch.no_grad():
                    [states[key]] = encode(family, model, {"tiles": tile[None].clone()})
        return [torch.cat([states[key] for key in keys])]

    Encoder.conversation = _once_each(Encoder.conversation, lambda record: record.messages)  # type: ignore[method-assign]
    Collator.load = _once_each(Collator.load, lambda visual: visual.key)  # type: ignore[method-assign]
    Policy.forest_attention = forest_attention  # type: ignore[method-assign, assignment]
    SmolVLM.encode = remembered  # type: ignore[method-assign, assignment]
    torch.set_float32_matmul_precision("high" if torch.cuda.is_available() else "highest")
