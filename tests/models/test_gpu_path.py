"""What can be checked of the GPU path on a CPU, and the path itself where there is a GPU."""

import sys

import numpy as np
import pytest
import torch
from torch.nn.attention.flex_attention import create_block_mask

from mvstride.batching.forest import build_forest
from mvstride.batching.rows import BLOCK, Collator
from mvstride.models import attention, decoding
from mvstride.models import policy as policy_module
from mvstride.models.attention import FlexAttention, sees
from mvstride.models.families import load_family
from mvstride.models.loader import load_weights
from mvstride.models.policy import Policy
from mvstride.models.sampler import Sampler
from mvstride.models.tiny import write_tiny_model
from tests.support import HABITS, WORDS, assert_same_tensors, gradients, load_policy, random_records


@pytest.mark.parametrize("seed", range(5))
def test_the_block_mask_is_the_one_that_torch_derives_from_the_predicate(seed):
    random = np.random.default_rng(seed)
    keys = [np.repeat(random.integers(0, 2, 4), [300, 270, 40, random.integers(1, 200)]) for _ in range(9)]
    ends = torch.from_numpy(build_forest(keys).subtree_end)
    ends = torch.cat([ends, torch.arange(len(ends), len(ends) + -len(ends) % BLOCK) + 1])
    ours = FlexAttention(ends).mask
    expected = create_block_mask(lambda b, h, q, k: sees(q, k, ends), None, None, len(ends), len(ends), "cpu")
    assert ours.full_kv_num_blocks.sum() > 0
    for name in ("kv", "full_kv", "q", "full_q"):
        assert torch.equal(getattr(ours, f"{name}_num_blocks"), getattr(expected, f"{name}_num_blocks"))
    assert torch.equal(ours.to_dense(), expected.to_dense())


def forest_rows(policy, images, seeds):
    return [
        policy.collate([policy.encoder.conversation(r) for r in random_records(images, s, 6 + 12 * s)])
        for s in seeds
    ]


def greedy(policy, images, limit=20):
    prompts = [policy.encoder.prompt(record) for record in random_records(images, 0, 5)]
    replies = dict(
        Sampler(policy).sample(prompts, [(0,)] * 5, rollouts=2, max_new_tokens=limit, temperature=0)
    )
    return [replies[index][1].tokens.tolist() for index in range(5)]


@pytest.mark.slow
def test_layers_with_flex_attention_trace_whole_and_once_for_all_depths(tmp_path, images, monkeypatch):
    model = write_tiny_model(tmp_path / "model", WORDS * 9, text_config={"num_hidden_layers": 8})
    policy = load_policy(model).requires_grad_(False)
    expected, expected_replies = (
        [policy(row) for row in forest_rows(policy, images, range(3))],
        greedy(policy, images),
    )

    for module in (policy_module, decoding):
        monkeypatch.setattr(module, "forest_attention", lambda ends, dtype: attention.FlexAttention(ends))
    policy.collate = Collator(policy.family, multiple=BLOCK)
    graphs = []
    policy.compile_layers(fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph.forward)
    rows = forest_rows(policy, images, range(3))
    assert len({len(row.tokens) for row in rows}) == 3
    for row, log_probs in zip(rows, expected, strict=True):
        torch.testing.assert_close(policy(row), log_probs)
    assert len(graphs) <= 3, "the first call, the first length, and any length"
    assert greedy(policy, images) == expected_replies
    greedy(policy, images, 60)
    compiled = len(graphs)
    greedy(policy, images, 100)
    assert len(graphs) == compiled < 12, "another size of cache must not compile again"


@pytest.mark.slow
def test_checkpointed_layers_with_flex_attention_trace_whole_and_keep_the_gradient(
    model_folder, images, monkeypatch
):
    plain, traced = load_policy(model_folder()), load_policy(model_folder())
    plain(forest_rows(plain, images, [0])[0]).mean().backward()
    # torch refuses FlexAttention's backward pass on a CPU, though its reference implementation can run it.
    monkeypatch.setattr(sys.modules["torch.nn.attention.flex_attention"], "_validate_device", lambda *_: None)
    monkeypatch.setattr(policy_module, "forest_attention", lambda ends, dtype: FlexAttention(ends))
    traced.collate = Collator(traced.family, multiple=BLOCK)
    traced.checkpoint_activations()
    traced.compile_layers(fullgraph=True, backend="aot_eager")
    traced(forest_rows(traced, images, [0])[0]).mean().backward()
    assert_same_tensors(gradients(traced.model), gradients(plain.model))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("recompute", [False, True])
def test_compiled_layers_and_cuda_graphs_equal_the_cpu(model_folder, images, recompute):
    cpu, device = load_policy(model_folder()), torch.device("cuda")
    gpu = Policy(load_weights(model_folder(), torch.float32), load_family(model_folder(), HABITS), device).to(
        device
    )
    if recompute:
        gpu.checkpoint_activations()
    gpu.compile_layers(fullgraph=True)
    for policy in (cpu, gpu):
        for row in forest_rows(policy, images, range(3)):
            policy(row.to(policy.device)).mean().backward()
    assert_same_tensors(
        {name: g.cpu() for name, g in gradients(gpu.model).items()}, gradients(cpu.model), 1e-3
    )
    assert greedy(gpu, images) == greedy(cpu, images)
