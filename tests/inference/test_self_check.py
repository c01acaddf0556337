"""The self-check passes right code, and catches planted faults. With a GPU, those of its fast paths too."""

import dataclasses

import pytest
import torch

from mvstride.batching.collator import Collator
from mvstride.errors import UserError
from mvstride.inference.decoding import decoder
from mvstride.inference.decoding.batch import DecodeBatch
from mvstride.inference.decoding.cuda_graphs import DecodeGraphs
from mvstride.inference.generator import Generator
from mvstride.inference.self_check import MismatchError, SelfCheck
from mvstride.models import attention
from mvstride.models import policy as policy_module
from tests.support import DEVICE, WRITERS, load_policy, random_records
from tests.training.support import grpo_settings, run

on_a_gpu = pytest.mark.gpu
both_precisions = pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=["fp32", "bf16"])


def checked(folder, images, dtype=torch.float32, *, compiled=False):
    policy = load_policy(folder, dtype=dtype, device=DEVICE)
    if compiled:
        policy.compile_layers()
    return SelfCheck(policy, random_records(images, 0))


def failure(work):
    with pytest.raises(MismatchError) as caught:
        work()
    return caught.value.message(lambda key, value: f"{key}: {value}")


def plant_in_rows(monkeypatch, change):
    collate = Collator.__call__

    def faulty(*arguments):
        row = collate(*arguments)
        return dataclasses.replace(row, **change(row))

    monkeypatch.setattr(Collator, "__call__", faulty)


def wrong_mask(row):
    """Plain causal attention, in which a record sees those before it."""
    return {"subtree_end": torch.full_like(row.subtree_end, len(row.tokens))}


def wrong_positions(row):
    """Counted along the row, as for text alone."""
    return {"positions": torch.arange(len(row.tokens)).repeat(3, 1)}


@both_precisions
@pytest.mark.parametrize("family", WRITERS)
def test_right_code_passes_and_leaves_the_model_as_it_was(model_folder, images, family, dtype):
    check = checked(model_folder(family), images, dtype)
    row = check.policy.collate([p.completed(p.tokens[:3]) for p in check.prompts]).to(DEVICE)
    before = check.policy(row)
    check.forest()
    check.sampler(4, 1.0, cuda_graphs=True)
    assert all(prompt.visuals for prompt in check.prompts)
    assert len(check.findings) == 3, "the forest's log-probabilities and gradients, and the sampler's"
    assert all(parameter.grad is None for parameter in check.policy.parameters())
    torch.testing.assert_close(check.policy(row), before)


@both_precisions
@pytest.mark.parametrize("fault", [wrong_mask, wrong_positions])
def test_a_fault_in_the_forest_is_caught(model_folder, images, monkeypatch, fault, dtype):
    check = checked(model_folder(), images, dtype)
    plant_in_rows(monkeypatch, fault)
    assert "in the forest's mask, positions or images" in failure(check.forest)


def test_a_wrong_gradient_behind_right_log_probabilities_is_caught(model_folder, images, monkeypatch):
    check, decode = checked(model_folder(), images), policy_module.Policy.decode

    def halved(*arguments, **options):
        hidden = decode(*arguments, **options)
        return (hidden + hidden.detach()) / 2

    monkeypatch.setattr(policy_module.Policy, "decode", halved)
    assert "gradients differ by 0.5" in failure(check.forest)


@both_precisions
def test_rollouts_that_see_each_other_are_caught(model_folder, images, monkeypatch, dtype):
    check = checked(model_folder(), images, dtype)
    monkeypatch.setattr(decoder, "additive", lambda mask, dtype: torch.zeros_like(mask, dtype=dtype))
    assert "in the sampler's cache, mask or positions" in failure(
        lambda: check.sampler(4, 1.0, cuda_graphs=True)
    )


def test_a_fault_in_drafts_is_caught_and_the_setting_that_avoids_it_named(model_folder, images, monkeypatch):
    """Every token of a draft gets the position of the first."""
    check, run_pass = checked(model_folder(), images), DecodeBatch._run

    def faulty(batch, inputs, uniforms, turn, *others):
        _, positions, _, labels, *_ = inputs
        for token in range(1, len(labels)):
            if not turn[token] and labels[token] == labels[token - 1] + 1:
                positions[token] = positions[token - 1]
        return run_pass(batch, inputs, uniforms, turn, *others)

    monkeypatch.setattr(DecodeBatch, "_run", faulty)
    assert "Set speculative_decoding: false" in failure(lambda: check.sampler(4, 1.0, cuda_graphs=True))
    check.sampler(4, 1.0, cuda_graphs=True, speculative_decoding=False)


@on_a_gpu
@both_precisions
def test_a_stale_graph_is_caught_and_the_setting_that_avoids_it_named(
    model_folder, images, monkeypatch, dtype
):
    check, drop_stale = checked(model_folder(), images, dtype), DecodeGraphs.drop_stale
    monkeypatch.setattr(
        DecodeGraphs, "drop_stale", lambda graphs, cache: graphs.graphs or drop_stale(graphs, cache)
    )
    message = failure(lambda: check.sampler(4, 1.0, cuda_graphs=True))
    assert "in the sampler's CUDA graphs" in message and "Set torch_compile: false" in message
    check.sampler(4, 1.0, cuda_graphs=False)


@on_a_gpu
def test_a_graph_that_does_nothing_is_caught_and_does_not_hang(model_folder, images, monkeypatch):
    check = checked(model_folder(), images)
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: None)
    assert "in the sampler's CUDA graphs" in failure(lambda: check.sampler(4, 1.0, cuda_graphs=True))


@on_a_gpu
def test_a_fault_in_the_compiled_layers_is_told_from_one_in_flex_attention(model_folder, images, monkeypatch):
    check = checked(model_folder(), images, compiled=True)
    check.forest()
    layer = check.policy.decoder.layers[1]
    layer.forward = lambda hidden, **_: hidden
    assert "in the compiled layers" in (message := failure(check.forest))
    assert "Set torch_compile: false" in message

    flex = attention.FlexAttention
    monkeypatch.setattr(policy_module, "FlexAttention", lambda ends: flex(torch.full_like(ends, len(ends))))
    assert "Set attn_implementation: sdpa" in failure(check.forest)


def test_a_mismatch_stops_a_run_before_its_first_step(model_folder, data, tmp_path, monkeypatch, capsys):
    settings = grpo_settings(tmp_path) | {"self_check": True, "max_steps": 1}
    run(model_folder(), data, tmp_path / "right", **settings)
    assert "self-check passed: the forest's log-probabilities differ by" in capsys.readouterr().out
    plant_in_rows(monkeypatch, wrong_mask)
    with pytest.raises(UserError, match=r"self-check failed in the forest.*self_check: false"):
        run(model_folder(), data, tmp_path / "wrong", **settings)
    assert not (tmp_path / "wrong/metrics.jsonl").exists()


@on_a_gpu
def test_on_a_gpu_training_and_evaluation_check_by_default(model_folder, data, images, tmp_path, monkeypatch):
    plant_in_rows(monkeypatch, wrong_positions)
    with pytest.raises(UserError, match="self-check failed"):
        run(model_folder(), data, tmp_path)

    def answer():
        return list(Generator(model_folder()).respond(random_records(images, 0), max_new_tokens=2))

    with pytest.raises(UserError, match="MVSTRIDE_SELF_CHECK=false"):
        answer()
    monkeypatch.setenv("MVSTRIDE_SELF_CHECK", "false")
    assert len(answer()) == 10
