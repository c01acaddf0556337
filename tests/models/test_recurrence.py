"""Recurrent layers on deep forests and in the sampler. test_equality.py has them on whole records."""

import dataclasses
from itertools import pairwise

import numpy as np
import pytest
import torch
from torch._dynamo.utils import counters

from mvstride.batching.forest import build_forest
from mvstride.batching.segments import of_like_length, parents, segments_by_depth
from mvstride.batching.sequence import TokenSequence
from mvstride.inference.decoding.batch import DecodeBatch
from mvstride.inference.decoding.cache import KvCache, slot_bytes
from mvstride.inference.decoding.states import PrefillRecurrence, state_bytes
from mvstride.inference.sampler import Sampler
from mvstride.inference.self_check import MismatchError, SelfCheck
from mvstride.models import recurrence
from mvstride.models.loader import load_weights
from mvstride.training.engines.strategy import Hardware, Strategy
from mvstride.training.planning.estimate import count_parameters, sampling_memory
from tests.inference.test_speculation import Tool, assert_same, sample, spy
from tests.support import CPU, DEVICE, assert_same_tensors, gradients, load_policy, random_records
from tests.training.support import grpo_settings, recipe

devices = pytest.mark.parametrize(
    "device", [pytest.param(CPU, id="cpu"), pytest.param(DEVICE, marks=pytest.mark.gpu, id="gpu")]
)


@pytest.fixture(autouse=True)
def in_fp32(monkeypatch):
    """flash-linear-attention's kernels, if a GPU has them, round more than these tests allow."""
    monkeypatch.setattr(recurrence, "is_fused", lambda _: False)


def text(tokens):
    targets = np.arange(max(1, len(tokens) - 5), len(tokens))
    positions = np.tile(np.arange(len(tokens)), (3, 1))
    return TokenSequence(tokens, tokens, positions, (), targets, np.ones(len(targets), np.float32))


def deep_forest(seed, count=7):
    """Each sequence leaves an earlier one near its end, after runs of one token up to more than a piece."""
    random, grown = np.random.default_rng(seed), [np.arange(20, 90)]
    for length in random.permutation([2, 3, 9, 70, 70, 90, 270])[:count]:
        stem = grown[max(0, len(grown) - random.choice([1, 1, 2]))]
        kept = stem[: len(stem) - random.integers(0, 4)]
        grown.append(np.concatenate([kept, random.integers(20, 250, length)]))
    return list(map(text, [*grown, random.integers(20, 250, 2), random.integers(20, 250, 40)]))


def assert_equal_to_stock(policy, folder, sequences, tolerance=1e-4):
    stock, expected = load_weights(folder, torch.float32), []
    for sequence in sequences:
        tokens = torch.from_numpy(sequence.tokens)
        log_probs = stock(input_ids=tokens[None], use_cache=False).logits[0].log_softmax(-1)
        expected.append(log_probs[sequence.targets - 1, tokens[sequence.targets]])
    torch.cat(expected).mean().backward()
    policy.zero_grad()
    ours = policy(policy.collate(sequences).to(policy.device))
    ours.mean().backward()
    torch.testing.assert_close(ours.cpu(), torch.cat(expected), rtol=tolerance, atol=1e-5)
    found = {name: gradient.cpu() for name, gradient in gradients(policy.model).items()}
    assert_same_tensors(found, {n: g for n, g in gradients(stock).items() if n in found}, tolerance)


def depths_of(sequences):
    return segments_by_depth(parents(build_forest([s.inputs for s in sequences]).subtree_end))


@pytest.mark.parametrize(("seed", "recompute"), [(0, False), (1, True), (2, False)])
def test_deep_forests_equal_the_stock_model(model_folder, seed, recompute):
    policy, sequences = load_policy(model_folder("qwen3_5")), deep_forest(seed)
    if recompute:
        policy.checkpoint_activations()
    assert len(depths_of(sequences)) >= 3
    assert_equal_to_stock(policy, model_folder("qwen3_5"), sequences)


def test_the_comparison_notices_a_state_that_passes_no_gradient(model_folder, monkeypatch):
    run = recurrence._in_pieces
    monkeypatch.setattr(
        recurrence,
        "_in_pieces",
        lambda k, state, *inputs: run(k, state if state is None else state.detach(), *inputs),
    )
    with pytest.raises(AssertionError, match="differs by"):
        assert_equal_to_stock(load_policy(model_folder("qwen3_5")), model_folder("qwen3_5"), deep_forest(0))


def test_flash_linear_attention_gets_each_depth_in_one_packed_call(model_folder, monkeypatch):
    """Its kernel needs a GPU, so transformers' own stands in, under the contract in its docstring."""
    policy, sequences, calls = load_policy(model_folder("qwen3_5")), deep_forest(0), []

    def packed(kernel, state, *inputs, cu_seqlens, cu_seqlens_cpu, chunk_indices):
        spans = list(pairwise(cu_seqlens.tolist()))
        assert inputs[0].shape[:2] == (1, spans[-1][1]) and cu_seqlens_cpu.equal(cu_seqlens)
        assert state is None or len(state) == len(spans)
        chunks = [[n, (at - a) // 64] for n, (a, b) in enumerate(spans) for at in range(a, b, 64)]
        assert chunk_indices.tolist() == chunks
        calls.append(1)
        starts = [None] * len(spans) if state is None else state.split(1)
        each = [run(kernel, s, *(t[:, a:b] for t in inputs)) for s, (a, b) in zip(starts, spans, strict=True)]
        return torch.cat([output for output, _ in each], 1), torch.cat([final for _, final in each])

    run = recurrence.run_rule
    monkeypatch.setattr(recurrence, "run_rule", packed)
    monkeypatch.setattr(recurrence, "is_fused", lambda _: True)
    assert_equal_to_stock(policy, model_folder("qwen3_5"), sequences)
    assert len(calls) == sum(policy.recurrent) * len(depths_of(sequences))


def test_rollouts_that_part_one_by_one_add_no_depth_and_share_a_call():
    prompt, reply = np.arange(300), np.arange(1000, 1100)
    rollouts = [text(np.r_[prompt, reply[: 5 * n], n + np.zeros(100 - 5 * n, int)]) for n in range(8)]
    first, second = depths_of(rollouts)
    assert [segment.tokens.tolist() for segment in first] == [prompt.tolist()]
    assert [len(segment.tokens) for segment in second] == [99] * 8
    assert of_like_length([*first, *second], 64) == [first, second]


@pytest.fixture
def restless(model_folder, images):
    """Gives a policy whose replies end after very different numbers of tokens, and prompts for it."""

    def load(device=CPU):
        policy = load_policy(model_folder("qwen3_5"), device=device)
        policy.stop_tokens = [7, 107, 207, 307]
        return policy, [policy.encoder.prompt(record) for record in random_records(images, 1, count=5)]

    return load


def assert_trainer_agrees(policy, prompts, rollouts):
    """`policy` reads each whole reply anew, so a state that went astray in the sampler shows."""
    each = len(rollouts) // len(prompts)
    with torch.no_grad():
        expected = policy(
            policy.collate([prompts[n // each].completed(r.tokens) for n, r in enumerate(rollouts)])
        )
    np.testing.assert_allclose(np.hstack([rollout.log_probs for rollout in rollouts]), expected, atol=2e-4)


@devices
def test_states_count_in_the_budget_and_are_rebuilt_after_a_preemption(restless, monkeypatch, device):
    (cpu, prompts), (policy, _) = restless(), restless(device)
    expected = sample(Sampler(cpu), prompts, max_new_tokens=48)
    assert_trainer_agrees(cpu, prompts, expected)
    config = policy.model.config
    budget = 13 * state_bytes(config, policy.dtype) + 520 * slot_bytes(config, policy.dtype)
    counts = spy(monkeypatch, DecodeBatch, "advance", lambda b: (len(b.seats), len(b.preempted)))
    sizes = spy(monkeypatch, KvCache, "fit", lambda cache, *_: cache.block.untyped_storage().nbytes())
    assert_same(
        sample(Sampler(policy, row_tokens=100, cache_gib=budget / 2**30), prompts, max_new_tokens=48),
        expected,
    )
    running, preempted = np.max(counts, 0)
    assert running >= 2 and preempted >= 1
    assert 0.9 * budget < max(sizes) <= budget


@devices
def test_a_tool_writes_into_replies_and_no_draft_is_made(restless, device):
    (cpu, prompts), (policy, _) = restless(), restless(device)
    sampler, options = Sampler(policy), {"max_new_tokens": 24, "temperature": 1.0}
    earlier = sample(sampler, prompts[:2], **options)
    tool = Tool(int(np.bincount(np.hstack([rollout.tokens[2:12] for rollout in earlier])).argmax()))
    rollouts = sample(sampler, prompts[:2], tool_hook=tool, **options)
    assert not all(rollout.drawn.all() for rollout in rollouts)
    assert all(rollout.passes == len(rollout.tokens) for rollout in rollouts)
    assert_trainer_agrees(cpu, prompts[:2], rollouts)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=["fp32", "bf16"])
def test_the_self_check_catches_states_that_go_astray(model_folder, images, monkeypatch, dtype):
    check = SelfCheck(load_policy(model_folder("qwen3_5"), dtype=dtype), random_records(images, 0))
    with monkeypatch.context() as patch, pytest.raises(MismatchError, match="the sampler"):
        patch.setattr(PrefillRecurrence, "_keep", lambda _, layer, at_ends: layer.zero_())
        check.sampler(2, 1.0, cuda_graphs=False)
    monkeypatch.setattr(recurrence, "parents", lambda ends: np.arange(len(ends)) - 1)
    with pytest.raises(MismatchError, match="the forest"):
        check.forest()


@pytest.mark.parametrize("family", ["qwen3_5", "qwen3_5_moe"])
def test_check_foresees_the_cache_with_its_states(model_folder, data, tmp_path, monkeypatch, family):
    policy = load_policy(model_folder(family))
    settings = grpo_settings(tmp_path) | {"global_batch_size": 3, "cache_gib": 1.0}
    given = recipe(model_folder(family), data, tmp_path / "run", **settings)
    prompt, strategy = text(np.arange(20, 60)), Strategy.preferred(given, Hardware.h100s(1))
    sizes = spy(monkeypatch, KvCache, "fit", lambda cache, *_: cache.block.untyped_storage().nbytes())
    prompts = [dataclasses.replace(prompt, targets=prompt.targets[:0])] * 3
    options = {"rollouts": given.num_generations, "max_new_tokens": given.max_completion_length}
    sample(Sampler(policy, cache_gib=1.0), prompts, **options)
    foreseen = sampling_memory(given, count_parameters(given, policy.family), strategy, len(prompt))
    assert foreseen["cache"] == sizes[0] - slot_bytes(policy.model.config, policy.dtype), (
        "but for the spare slot"
    )


@pytest.mark.gpu
def test_no_forest_and_no_pass_compiles_again(model_folder, restless):
    torch._dynamo.reset()
    counters.clear()
    (cpu, prompts), (gpu, _) = restless(), restless(DEVICE)
    for name, parameter in gpu.model.named_parameters():
        parameter.requires_grad_(gpu.family.part(name) != "vision")
    gpu.checkpoint_activations()
    gpu.compile_layers(fullgraph=True)
    for sequences in (deep_forest(0), deep_forest(1, 3)):
        assert_equal_to_stock(gpu, model_folder("qwen3_5"), sequences, 1e-3)
    assert counters["stats"]["unique_graphs"] == 5, "a vision block, the last layer, two norms and the MLP"
    for rollouts in (4, 1):
        assert_same(*(sample(Sampler(p), prompts, rollouts=rollouts, max_new_tokens=12) for p in (gpu, cpu)))
    assert counters["stats"]["unique_graphs"] == 5 + 6, (
        "four of them without gradients, FlexAttention, the draw"
    )
