"""Gives values to the results of the stand-in GPU, whose kernels do nothing.

Every operator first runs its real CUDA host code, with its checks, choices and allocations. Its CPU twin then
computes the result in the same memory. Only small results are computed, which is enough for control flow,
unless STANDIN_EXACT is set. A CUDA graph keeps the twins that ran during its capture, and replays them on the
same addresses, as a real graph does.
"""

import os
from contextlib import suppress
from functools import cache, partial

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from tests.standin.counters import counters, cudnn_plans

aten, CPU = torch.ops.aten, torch.device("cpu")
COMPOSITE = torch.DispatchKey.CompositeImplicitAutograd
EXACT = "STANDIN_EXACT" in os.environ
SMALL_FLOATS, SMALL_INTEGERS = 2**18, 2**22  # the elements of a tensor whose values are computed
SMALL_IN_GRAPHS = 2**11

# Their host code reads values that their kernels should have computed, so they run on the CPU alone.
SIZED_BY_VALUES = {
    *(aten.nonzero.default, aten.repeat_interleave.Tensor, aten.unique_consecutive.default),
    *(aten.isin.Tensor_Tensor, aten.masked_select.default, aten.masked_scatter_backward.default),
}
INDEXING = {aten.index.Tensor, aten.index_put_.default, aten.index_put.default, aten._index_put_impl_.default}
# On a GPU these keep a bf16 input's mean and spread in fp32, which their CPU twins refuse.
WITH_FP32_STATISTICS = {aten.native_layer_norm.default, aten.native_layer_norm_backward.default}
WITH_FP32_OUTPUT = {
    aten.mm.dtype,
    aten.mm.dtype_out,
    aten.addmm.dtype,
    aten.addmm.dtype_out,
}  # on a GPU alone
WITHOUT_VALUES = ("empty", "new_empty", "set_", "_unsafe_view", "resize", "record_stream")

_recording = []  # the twins of the graph that is being captured


def tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def alias(tensor):
    """A CPU tensor on the same memory. It does not keep that memory allocated."""
    if not tensor.is_cuda:
        return tensor
    empty = torch.empty(0, dtype=tensor.dtype, device=CPU)
    if not tensor.numel():
        return empty.view(tensor.shape)
    storage = tensor.untyped_storage()
    memory = torch._C._construct_storage_from_data_pointer(storage.data_ptr(), CPU, storage.nbytes())
    return empty.set_(memory, tensor.storage_offset(), tensor.shape, tensor.stride())


def on_cpu(tree):
    return tree_map_only(torch.device, lambda _: CPU, tree_map_only(torch.Tensor, alias, tree))


def uploaded(tensor):
    result = torch.empty(tensor.shape, dtype=tensor.dtype, device="cuda")
    alias(result).copy_(tensor)
    return result


def _empty_like_on(device, tree):
    def like(tensor):
        return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=device)

    return tree_map_only(torch.Tensor, like, tree)


def _is_small(tensor):
    return EXACT or tensor.numel() <= (SMALL_FLOATS if tensor.is_floating_point() else SMALL_INTEGERS)


def _compute(operator, args, kwargs, outputs):
    if operator in WITH_FP32_STATISTICS:
        args = tree_map_only(torch.Tensor, torch.Tensor.float, args)
    if operator in WITH_FP32_OUTPUT:
        operator, args = operator.overloadpacket.default, [tensor.float() for tensor in tensors(args)]
        kwargs = {name: value for name, value in kwargs.items() if name != "out"}
    for output, result in zip(outputs, tensors(operator(*args, **kwargs)), strict=False):
        if output.data_ptr() != result.data_ptr() and output.shape == result.shape:
            output.copy_(result)


def _compute_roughly(operator, args, kwargs, outputs):
    """The inputs may hold anything, since large results were never computed."""
    with suppress(RuntimeError):  # a few CUDA operators have no CPU twin
        _compute(operator, args, kwargs, outputs)
    for output in outputs:
        if operator not in INDEXING and output.is_floating_point() and 0 not in output.stride():
            output.nan_to_num_(0, 0, 0).clamp_(-1e6, 1e6)


def _zero(outputs):
    for output in outputs:
        output.zero_()


def _steers_a_graph(operator, output):
    """A graph is replayed thousands of times, so it leaves out the model's states and keeps the counters."""
    if operator in INDEXING:
        return output.dtype != torch.bfloat16
    return output.numel() <= SMALL_IN_GRAPHS and not (output.is_floating_point() and output.ndim > 2)


def _twin(operator, args, kwargs, outputs):
    """A function that fills in the outputs, or None."""
    if EXACT:
        return partial(_compute, operator, *on_cpu((args, kwargs, outputs)))
    if counters.capturing and not all(_steers_a_graph(operator, output) for output in outputs):
        return None
    if all(map(_is_small, tensors((args, kwargs)) + outputs)) and "scaled_dot" not in operator.__name__:
        return partial(_compute_roughly, operator, *on_cpu((args, kwargs, outputs)))
    small = [alias(output) for output in outputs if output.numel() <= SMALL_FLOATS]
    return partial(_zero, small) if small and not counters.capturing else None


def _without_masks(indices):
    """Boolean indices as integer ones, at the cost of the host sync that finding them takes."""
    for index in indices:
        if index is not None and index.dtype == torch.bool and index.is_cuda:
            torch.cuda.current_stream().synchronize()
            yield from map(uploaded, alias(index).nonzero().T)
        else:
            yield index


@cache
def _is_composite(operator):
    has = partial(torch._C._dispatch_has_kernel_for_dispatch_key, operator.name())
    return operator.namespace == "aten" and has(COMPOSITE) and not has(torch.DispatchKey.CUDA)


class Shadow(TorchDispatchMode):
    supports_higher_order_operators = True

    @classmethod
    def ignore_compile_internals(cls):
        return True

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if types or not isinstance(operator, torch._ops.OpOverload):
            return operator(*args, **kwargs)
        if _is_composite(operator):  # within a custom operator, these arrive whole
            with self:
                return operator._op_dk(COMPOSITE, *args, **kwargs)
        if operator.namespace == "mvstride":  # written in Python, so the operators within need values too
            with self:
                return operator.redispatch(torch.DispatchKeySet(torch.DispatchKey.CPU), *args, **kwargs)
        if operator.namespace != "aten" or operator.is_view or not self._touches_gpu(args, kwargs):
            return operator(*args, **kwargs)
        return self._run(operator, args, kwargs)

    @staticmethod
    def _touches_gpu(args, kwargs):
        device = kwargs.get("device")
        return (device is not None and device.type == "cuda") or any(t.is_cuda for t in tensors(args))

    def _run(self, operator, args, kwargs):
        name = operator.__name__
        if operator in SIZED_BY_VALUES:
            torch.cuda.current_stream().synchronize()
            return tree_map_only(torch.Tensor, uploaded, operator(*on_cpu(args), **kwargs))
        if operator in INDEXING:
            args = (args[0], list(_without_masks(args[1])), *args[2:])
        if "cudnn_attention" in name:  # cuDNN itself cannot run here
            cudnn_plans.add((name, *(tuple(tensor.shape) for tensor in tensors(args))))
        if "cudnn" in name or name.startswith("convolution"):
            result = _empty_like_on("cuda", operator(*_empty_like_on("meta", args), **kwargs))
        else:
            result = operator(*args, **kwargs)
        outputs = tensors(result)
        in_place_on_lists = EXACT and name.startswith(("_foreach", "_fused"))
        has_values = not name.startswith(WITHOUT_VALUES) and torch.Tag.inplace_view not in operator.tags
        if (outputs or in_place_on_lists) and has_values and (twin := _twin(operator, args, kwargs, outputs)):
            if counters.capturing:
                _recording.append(twin)
            else:
                twin()
        return result


def _replay_values_with_graphs():
    graphs = torch.cuda.CUDAGraph
    end, replay = graphs.capture_end, graphs.replay

    def capture_end(graph):
        graph.twins = _recording.copy()
        _recording.clear()
        end(graph)

    def replay_with_values(graph):
        replay(graph)
        with _disable_current_modes():
            for twin in graph.twins:
                twin()

    graphs.capture_end, graphs.replay = capture_end, replay_with_values


def install():
    """From now on, this thread's operators have values."""
    _replay_values_with_graphs()
    if EXACT:
        from tests.standin.exact import replace_fused_kernels

        replace_fused_kernels()
    Shadow().__enter__()
