"""Where every value must be right, kernels that have no CPU twin give way to their definitions."""

import torch
import torch.nn.attention.flex_attention as flex


def _visible_blocks(counts, indices):
    """(query blocks, key blocks), from one of a block mask's lists."""
    listed = torch.arange(indices.shape[-1], device=indices.device) < counts[0, 0, :, None]
    return torch.zeros_like(listed).scatter(1, indices[0, 0].long(), listed)


def flex_attention(query, key, value, *, block_mask, scale, enable_gqa, kernel_options):
    """As the kernel does, it trusts the lists of blocks, and asks the predicate in the partial ones alone."""
    size, place = block_mask.BLOCK_SIZE[0], torch.arange(query.shape[2], device=query.device)
    partial = _visible_blocks(block_mask.kv_num_blocks, block_mask.kv_indices)
    full = _visible_blocks(block_mask.full_kv_num_blocks, block_mask.full_kv_indices)
    blocks = place[:, None] // size, place[None] // size
    sees = full[blocks] | (partial[blocks] & block_mask.mask_mod(0, 0, place[:, None], place[None]))
    return torch.nn.functional.scaled_dot_product_attention(
        query, key, value, sees, scale=scale, enable_gqa=enable_gqa
    )


def replace_fused_kernels():
    """Triton's kernels cannot run, so compiled code runs as the graph that torch has traced."""
    compile_with = torch.compile

    def trace_only(function, *, options=None, backend="eager", **others):
        return compile_with(function, backend=backend, **others)

    torch.compile, flex.flex_attention = trace_only, flex_attention
    for switch in ("flash", "mem_efficient", "cudnn"):
        getattr(torch.backends.cuda, f"enable_{switch}_sdp")(False)
    # Code that switches them on again, for a while, gets the plain kernel all the same.
    torch._C._set_sdp_use_flash = torch._C._set_sdp_use_mem_efficient = lambda enabled: None
    torch._C._set_sdp_use_cudnn = lambda enabled: None
