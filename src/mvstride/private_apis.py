"""Every use of another library's private parts. tests/test_private_apis.py fails when an upgrade moves one.

It imports no library until a function needs it.
"""

import inspect
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import MethodType, SimpleNamespace
from typing import Any

# torch


def mark_dynamic(tensor: Any, dims: list[int]) -> None:
    import torch

    torch._dynamo.maybe_mark_dynamic(tensor, dims)


def fail_past_recompile_limit(limit: int) -> None:
    import torch

    torch._dynamo.config.recompile_limit, torch._dynamo.config.fail_on_recompile_limit_hit = limit, True


def recompile_limit_error() -> type[Exception]:
    from torch._dynamo.exc import FailOnRecompileLimitHit

    return FailOnRecompileLimitHit


def fp32_norms(tensors: list[Any]) -> Any:
    """Each tensor's norm, in a few kernels and without an fp32 copy."""
    import torch

    return torch.stack(torch._foreach_norm(tensors, 2, dtype=torch.float32))


def onednn_linear(inputs: Any, weight: Any, bias: Any = None) -> Any:
    """`linear` by oneDNN, without a gradient. It is the operator that torch's compiler uses on a CPU."""
    import torch

    return torch.ops.mkldnn._linear_pointwise.default(inputs, weight, bias, "none", [], "")


def map_tensors(change: Callable[[Any], Any], tree: Any) -> Any:
    """A copy of nested lists and dicts, with each tensor changed."""
    import torch
    from torch.utils._pytree import tree_map_only

    return tree_map_only(torch.Tensor, change, tree)


def default_store() -> Any:
    """The key-value store through which the ranks found each other."""
    from torch.distributed.distributed_c10d import _get_default_store

    return _get_default_store()


@contextmanager
def without_forward_hooks(modules: Iterable[Any]) -> Iterator[None]:
    hooks = {module: (module._forward_pre_hooks, module._forward_hooks) for module in modules}
    for module in hooks:
        module._forward_pre_hooks, module._forward_hooks = OrderedDict(), OrderedDict()
    try:
        yield
    finally:
        for module, saved in hooks.items():
            module._forward_pre_hooks, module._forward_hooks = saved


# transformers

DEEPSTACK_METHOD = "_deepstack_process"
"""A method of Qwen3-VL's decoder: (hidden states, `visual_pos_masks`, features) -> hidden states."""
CHECKPOINT_FUNCTION = "_gradient_checkpointing_func"
"""A layer's attribute: the function that wraps its forward pass when `gradient_checkpointing` is set."""


def attention_implementation(config: Any) -> str:
    return config._attn_implementation


def set_attention_implementation(config: Any, name: str) -> None:
    """`set_attn_implementation` would try to load any name with "flash" in it as a package."""
    config._attn_implementation = name


def delta_rule_functions(modeling: Any) -> tuple[Callable[..., Any], ...]:
    """A model's convolution for a sequence and for one token, and then its gated delta rule for each."""
    return (
        modeling.causal_conv1d_fn,
        modeling.causal_conv1d_update,
        modeling.torch_chunk_gated_delta_rule,
        modeling.torch_recurrent_gated_delta_rule,
    )


def set_delta_rule_functions(modeling: Any, convolve: Callable[..., Any], scan: Callable[..., Any]) -> None:
    """Those for a sequence. A layer looks them up at each call, and passes on the decoder's own arguments."""
    modeling.causal_conv1d_fn, modeling.torch_chunk_gated_delta_rule = convolve, scan


def pytorch_fallback(function: Any) -> Callable[..., Any]:
    """The function that transformers runs where the package with its kernel is not installed."""
    if not inspect.isfunction(function):  # the `kernels` package has made a module of it
        function = inspect.getclosurevars(type(function).forward).nonlocals["func"]
    return inspect.unwrap(function)


def unwrap_hub_kernels(module: Any) -> None:
    """Take off the wrapper with which the `kernels` package routes a module's functions to the hub's."""
    if "_kernel_funcs" in vars(module):
        module.forward = MethodType(type(module).forward.__wrapped__, module)


def with_stored_names(model: Any, weights: dict[str, Any]) -> dict[str, Any]:
    """Undo the renaming and the fusing that `from_pretrained` did, as `save_pretrained` does."""
    from transformers.core_model_loading import revert_weight_conversion

    return revert_weight_conversion(model, weights)


def todays_names(model: Any) -> Callable[[str], str]:
    """From the name that an earlier transformers gave a weight of `model` to its present name."""
    from transformers.conversion_mapping import get_model_conversion_mapping
    from transformers.core_model_loading import WeightRenaming, rename_source_key

    renamings = [each for each in get_model_conversion_mapping(model) if isinstance(each, WeightRenaming)]
    return lambda name: rename_source_key(name, renamings, [])[0]


# DeepSpeed


def set_deepspeed_world_group(group: Any) -> None:
    from deepspeed.utils import groups

    groups._WORLD_GROUP = group


@contextmanager
def seeing_through_shards() -> Iterator[None]:
    """transformers takes ZeRO-3's empty placeholders for the weights, in two of its decisions as it loads.

    It would tie an output head to embeddings that differ from it, and transpose experts that already fit.
    """
    from unittest.mock import patch

    import torch
    from deepspeed import zero
    from transformers import PreTrainedModel
    from transformers.core_model_loading import Transpose

    tie, transpose = PreTrainedModel.tie_weights, Transpose.convert

    def tie_gathered(model: Any, missing_keys: set[str] | None = None, **options: Any) -> None:
        pairs = model.all_tied_weights_keys.items() if missing_keys is not None else ()
        with zero.GatheredParameters([model.get_parameter(name) for pair in pairs for name in pair]):
            tie(model, missing_keys, **options)

    def transpose_to_fit(operation: Any, *given: Any, model: Any, **options: Any) -> Any:
        def whole(name: str) -> Any:
            weight = model.get_parameter(name)
            return torch.empty(getattr(weight, "ds_shape", weight.shape), device="meta")

        return transpose(operation, *given, model=SimpleNamespace(get_parameter=whole), **options)

    with (
        patch.object(PreTrainedModel, "tie_weights", tie_gathered),
        patch.object(Transpose, "convert", transpose_to_fit),
    ):
        yield


def skip_deepspeed_op(name: str) -> None:
    import deepspeed

    deepspeed.ops.__compatible_ops__[name] = False


def defer_reduction(engine: Any, deferred: bool) -> None:
    """`coalesce_grad_reduction` sets these too, but reduces after the last backward pass, not during it."""
    engine.inside_no_sync_ctxt = engine.optimizer._coalesce_grad_reduction = deferred


def save_rank_files(engine: Any, folder: Path, tag: str) -> None:
    """The two halves of `save_checkpoint`, without its barriers."""
    engine._save_checkpoint(folder, tag, exclude_frozen_parameters=True)
    engine._save_zero_checkpoint(folder, tag)


def rank_files(engine: Any, folder: Path, tag: str) -> list[Path]:
    return [Path(engine._get_ckpt_name(folder, tag)), Path(engine._get_zero_ckpt_name(folder, tag))]


def universal_steps(shared: dict[str, Any], folder: Path, names: list[str]) -> dict[str, Any]:
    """Adam's count of steps for each weight. Where a universal checkpoint has it depends on the stage."""
    from deepspeed.checkpoint.universal_checkpoint import load_universal_optimizer_step

    return load_universal_optimizer_step(shared, str(folder), names)
