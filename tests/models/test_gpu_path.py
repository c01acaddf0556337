"""The CUDA branches against the CPU's. They run on a GPU, or on the stand-in with exact values."""

import math
from functools import partial

import numpy as np
import pytest
import torch
from torch._dynamo.utils import counters
from torch.nn.attention.flex_attention import create_block_mask
from transformers import AutoConfig, AutoModelForImageTextToText

from mvstride.batching.collator import BLOCK
from mvstride.batching.forest import build_forest
from mvstride.batching.sequence import Keep
from mvstride.inference.decoding.cuda_graphs import DecodeGraphs
from mvstride.inference.sampler import Sampler
from mvstride.models.attention import FlexAttention, sees
from mvstride.models.image_cache import ImageCache
from tests.support import DEVICE, assert_same_tensors, gradients, load_policy, random_records


@pytest.mark.parametrize("seed", range(5))
def test_the_block_mask_is_the_one_that_torch_derives_from_the_predicate(seed):
    random = np.random.default_rng(seed)
    keys = [np.repeat(random.integers(0, 2, 4), [300, 270, 40, random.integers(1, 200)]) for _ in range(9)]
    ends = torch.from_numpy(build_forest(keys).subtree_end)
    ends = torch.cat([ends, torch.arange(len(ends), len(ends) + -len(ends) % BLOCK) + 1])
    ours = FlexAttention(ends).block_mask()
    expected = create_block_mask(lambda b, h, q, k: sees(q, k, ends), None, None, len(ends), len(ends), "cpu")
    assert ours.full_kv_num_blocks.sum() > 0
    for name in ("kv", "full_kv", "q", "full_q"):
        assert torch.equal(getattr(ours, f"{name}_num_blocks"), getattr(expected, f"{name}_num_blocks"))
        assert torch.equal(getattr(ours, f"{name}_indices"), getattr(expected, f"{name}_indices"))
    assert torch.equal(ours.to_dense(), expected.to_dense())


def backward(policy, images):
    """On rows of three lengths, and on an idle rank's."""
    for seed, count in enumerate([6, 18, 30, 0]):
        records = random_records(images, seed, count)
        row = policy.collate([policy.encoder.conversation(record) for record in records]).to(policy.device)
        (policy(row) * row.target_weights).mean().backward()
    return {name: gradient.cpu() for name, gradient in gradients(policy.model).items()}


def draws(sampler, images, count=7, rollouts=4, temperature=1.0):
    prompts = [sampler.policy.encoder.prompt(record) for record in random_records(images, 0, count)]
    options = {"rollouts": rollouts, "max_new_tokens": 20, "temperature": temperature}
    groups = dict(sampler.sample(prompts, [(index,) for index in range(count)], **options))
    return [[rollout.tokens.tolist() for rollout in groups[index]] for index in range(count)]


@pytest.fixture
def pair(model_folder):
    """Gives a model on the CPU and on the GPU, with its vision tower frozen and replies of many lengths."""

    def load(family="qwen3_vl"):
        policies = load_policy(model_folder(family)), load_policy(model_folder(family), device=DEVICE)
        for policy in policies:
            policy.stop_tokens = list(range(0, 400, 11))
            for name, parameter in policy.model.named_parameters():
                parameter.requires_grad_(policy.family.part(name) != "vision")
        return policies

    torch._dynamo.reset()
    counters.clear()
    return load


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("family", "recompute"),
    [("qwen3_vl", False), ("qwen3_vl", True), ("qwen2_5_vl", False), ("smolvlm", False)],
)
def test_layers_compile_whole_and_once_and_give_the_cpus_gradient(pair, images, family, recompute):
    cpu, gpu = pair(family)
    if recompute:
        gpu.checkpoint_activations()
    gpu.compile_layers(fullgraph=True)
    assert_same_tensors(backward(gpu, images), backward(cpu, images), 1e-3)
    assert counters["stats"]["unique_graphs"] == 2 + bool(gpu.family.vision_blocks(gpu.model)), (
        "the last layer has its own"
    )


@pytest.mark.gpu
def test_recomputing_some_layers_adds_one_graph_and_none_for_scoring(pair, model_folder, images):
    config = AutoConfig.from_pretrained(model_folder())
    config.text_config.num_hidden_layers = 3
    gpu = load_policy(model_folder(), model=AutoModelForImageTextToText.from_config(config), device=DEVICE)
    gpu.model.model.visual.requires_grad_(False)
    gpu.trims_last_layer = False  # as in GRPO
    gpu.checkpoint_activations(1 / 3)
    gpu.compile_layers(fullgraph=True, backend="eager")
    row = gpu.collate(list(map(gpu.encoder.conversation, random_records(images, 0, 6)))).to(DEVICE)
    with torch.no_grad():
        scored = gpu(row)
    assert counters["stats"]["unique_graphs"] == 3, "a vision block, a layer and FlexAttention"
    torch.testing.assert_close(gpu(row), scored, atol=1e-3, rtol=0)
    assert counters["stats"]["unique_graphs"] == 3 + 2, "a recomputed layer, and one that is kept"


@pytest.mark.gpu
def test_the_image_cache_gives_the_towers_states_and_counts_pinned_memory(pair, images):
    cpu, gpu = pair()
    gpu.use_image_cache(cache := ImageCache(2**30, gpu.family.blank()))
    sequences = [cpu.encoder.conversation(r).keeping(Keep.RUN) for r in random_records(images, 0, 6)]
    rows, states = [], []
    for _ in range(2):  # with no host sync between the copies to the host and those back
        rows.append(gpu.collate(sequences).to(DEVICE))
        states.append(cache.states(rows[-1], partial(gpu.family.encode, gpu.model)))
    assert not any(visual.spans for visual in rows[1].visuals), "the second row has no pixels"
    assert all(map(torch.equal, *states))
    expected = cpu.family.encode(cpu.model, cpu.collate(sequences).pixels)
    torch.testing.assert_close([state.cpu() for state in states[1]], expected, atol=1e-3, rtol=1e-3)
    sizes = [visual.features * state[0].nbytes for visual in rows[0].visuals for state in expected]
    assert cache.budget - cache.room == sum(2 ** math.ceil(math.log2(size)) for size in sizes) > sum(sizes)


@pytest.mark.gpu
@pytest.mark.parametrize("flex", [True, False], ids=["flex_attention", "sdpa"])
def test_uncompiled_layers_give_the_cpus_gradient_and_draws(pair, images, flex):
    cpu, gpu = pair()
    gpu.flex = flex
    assert_same_tensors(backward(gpu, images), backward(cpu, images), 1e-3)
    assert draws(Sampler(gpu, cuda_graphs=False), images) == draws(Sampler(cpu), images)


@pytest.mark.gpu
def test_graphs_draw_as_the_cpu_does_and_no_shape_compiles_again(pair, images):
    cpu, gpu = pair()
    gpu.compile_layers(fullgraph=True)
    for count, rollouts, cache_gib in [(7, 4, None), (7, 8, 4e-4), (1, 1, None), (12, 1, None)]:
        ours = draws(Sampler(gpu, cache_gib=cache_gib), images, count, rollouts)
        assert ours == draws(Sampler(cpu), images, count, rollouts)
    assert counters["stats"]["unique_graphs"] == 4, "a vision block, a layer, FlexAttention and the draw"
    assert draws(Sampler(gpu), images, temperature=0) == draws(Sampler(cpu), images, temperature=0)


@pytest.mark.gpu
def test_graphs_last_while_weights_change_in_place_and_go_when_one_moves(pair, images, monkeypatch):
    (cpu, gpu), captures, capture = pair(), [], DecodeGraphs._capture
    monkeypatch.setattr(DecodeGraphs, "_capture", lambda *given: captures.append(1) or capture(*given))
    sampler = Sampler(gpu)
    draws(sampler, images), draws(sampler, images)  # the first call leaves the allocator as it will stay
    for moves in (False, True):
        captures.clear()
        for weight in (policy.decoder.layers[0].mlp.down_proj.weight for policy in (cpu, gpu)):
            weight.data = weight.data * -1 if moves else weight.data.mul_(-1)
        assert draws(sampler, images, 7) == draws(Sampler(cpu), images, 7)
        assert bool(captures) == moves
