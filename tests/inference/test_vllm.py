"""vLLM rollouts. The tests that take `real_vllm` skip where vLLM is not installed."""

import json
import math
import os
import shutil
from dataclasses import replace
from importlib.util import find_spec
from unittest import mock

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoProcessor

from mvstride.errors import UserError
from mvstride.inference import vllm_sampler
from mvstride.inference.ranks import Ranks
from mvstride.inference.sampler import Sampler
from mvstride.inference.vllm_sampler import collapsed, write_view
from mvstride.models.inference_config import InferenceConfig
from mvstride.models.tiny import write_tiny_model
from mvstride.records.media.loading import load_image
from mvstride.records.record import Image
from mvstride.training import job
from mvstride.training.engines.strategy import Strategy
from mvstride.training.objectives import rollouts
from mvstride.training.objectives.grpo import sampler_correction
from mvstride.training.objectives.rollouts import Rollouts
from mvstride.training.planning.resources import find_hardware
from mvstride.training.setup import set_up
from mvstride.training.trainer import train
from tests.support import WORDS, assert_same_tensors, chat, load_policy, write_video
from tests.training.support import grpo_settings, metrics, recipe, row, run, update, write_lines

SGD = {"optim": "sgd", "learning_rate": 1.0, "max_grad_norm": 0, "max_steps": 1}


@pytest.fixture
def as_if_installed(monkeypatch):
    monkeypatch.setattr(job, "find_spec", lambda name: True)


def three_prompts(images):
    a, b, c = (Image(str(path)) for path in images[:3])
    return [chat(0, "left"), chat(1, (a, "the chair")), chat(2, (b, b, "is", c, "behind <|image_pad|>"))]


def test_a_tokens_weight_is_the_capped_ratio_of_the_trainers_probability_to_vllms(tmp_path):
    settings = recipe("model", "data", "out", **grpo_settings(tmp_path), use_vllm=True)
    trainer, vllm = torch.tensor([0.5, 0.1, 0.6, 0.8, 0.5]), torch.tensor([0.5, 0.4, 0.3, 0.1, 0.0])
    assert sampler_correction(trainer.log(), vllm.log(), settings).tolist() == pytest.approx(
        [1, 0.25, 2, 3, 3]
    )


@pytest.mark.parametrize(
    ("settings", "factor"),
    [
        ({}, 2),
        ({"vllm_importance_sampling_clip_max": 1.5}, 1.5),
        ({"vllm_importance_sampling_correction": False}, 1),
    ],
)
def test_the_correction_scales_the_update(
    model_folder, data, tmp_path, monkeypatch, as_if_installed, settings, factor
):
    """In vLLM's place, a sampler that draws as the built-in one does but reports half of each probability."""

    class Halving(Sampler):
        def sample(self, *arguments, **options):
            for index, group in super().sample(*arguments, **options):
                yield index, [replace(r, log_probs=r.log_probs - math.log(2)) for r in group]

    monkeypatch.setattr(rollouts, "VllmSampler", lambda policy, ranks, **_: Halving(policy))
    start, common = model_folder(), grpo_settings(tmp_path) | SGD
    plain = update(run(start, data, tmp_path / "plain", **common), start)
    folder = run(start, data, tmp_path / "corrected", **common, use_vllm=True, **settings)
    assert_same_tensors(update(folder, start), {name: factor * move for name, move in plain.items()}, 1e-3)
    assert metrics(folder)[0]["sampler_gap"] == pytest.approx(math.log(2), abs=1e-4)


@pytest.mark.parametrize("family", ["qwen3_vl", "qwen2_5_vl", "smolvlm"])
def test_vllm_gets_one_placeholder_an_image_and_a_processor_with_the_runs_budget(
    model_folder, images, tmp_path, family
):
    policy = load_policy(model_folder(family), InferenceConfig(max_image_tokens=20), torch.bfloat16)
    write_view(policy, tmp_path)
    processor = AutoProcessor.from_pretrained(tmp_path)
    for record in [*three_prompts(images)[:2], chat(3, (*(Image(str(p)) for p in images), "is"))]:
        prompt = policy.encoder.prompt(record)
        content = [{"type": "image"}] * len(record.media) + [{"type": "text", "text": record.prompt[0].text}]
        text = processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True
        )
        assert collapsed(prompt, policy.encoder) == processor.tokenizer.encode(text)
        grown = processor(text=[text], images=[load_image(image) for image in record.media] or None)
        assert list(grown["input_ids"][0]) == prompt.tokens.tolist()
    assert AutoConfig.from_pretrained(tmp_path).dtype == torch.bfloat16
    assert (tmp_path / "model.safetensors").samefile(model_folder(family) / "model.safetensors")
    assert not (tmp_path / "generation_config.json").exists()


def test_a_missing_vllm_is_named_before_anything_loads(tmp_path, monkeypatch):
    monkeypatch.setattr(job, "find_spec", lambda name: name != "vllm")
    with pytest.raises(UserError, match="use_vllm needs vllm: install mvstride's 'vllm' extra"):
        job.prepare(recipe("model", "data", tmp_path, **grpo_settings(tmp_path), use_vllm=True))


def test_a_video_is_refused_even_if_the_data_passed_an_earlier_check(model_folder, tmp_path, as_if_installed):
    clip = row("clip", "<video>left", "right") | {"videos": [str(write_video(tmp_path / "clip.mp4"))]}
    data = write_lines(tmp_path / "data.jsonl", [row(0, "left", "right"), clip])
    settings = grpo_settings(tmp_path) | {"max_video_tokens": 24, "max_video_frames": 4}
    assert len(job.prepare(recipe(model_folder(), data, tmp_path, **settings)).records) == 2
    with pytest.raises(UserError, match=r"data.jsonl:2.*no video; set use_vllm: false"):
        job.prepare(recipe(model_folder(), data, tmp_path, **settings, use_vllm=True))


def test_a_mixture_of_experts_is_refused(model_folder, data, tmp_path, as_if_installed):
    settings = recipe(model_folder("qwen3_vl_moe"), data, tmp_path, **grpo_settings(tmp_path), use_vllm=True)
    with pytest.raises(UserError, match="mixture-of-experts models are not supported"):
        job.prepare(settings)


def test_supervised_stages_refuse_vllm():
    with pytest.raises(UserError, match="use_vllm"):
        recipe("model", "data", "out", use_vllm=True)


# vLLM computes in 16 bits and the trainer here in fp32, so they differ even with the same weights.
CLOSE, FAR = 0.02, 0.1


@pytest.fixture(scope="module")
def real_vllm(tmp_path_factory):
    """A model with heads wide enough for vLLM's kernels, whose checkpoint asks for greedy draws."""
    if not find_spec("vllm"):
        pytest.skip("vLLM is not installed")
    rope = {"mrope_section": [6, 5, 5], "mrope_interleaved": True}
    folder = write_tiny_model(
        tmp_path_factory.mktemp("vllm") / "model",
        WORDS * 9,
        vocabulary=400,
        text_config={"head_dim": 32, "rope_parameters": rope},
        vision_config={"hidden_size": 64},
    )
    path = folder / "generation_config.json"
    greedy = {"do_sample": True, "top_k": 1, "top_p": 0.01, "temperature": 0.1, "repetition_penalty": 2.0}
    path.write_text(
        json.dumps(json.loads(path.read_text()) | greedy | {"eos_token_id": [*range(20, 280, 20)]})
    )
    with mock.patch.dict(os.environ, vllm_sampler.ENVIRONMENT | {"VLLM_ENABLE_V1_MULTIPROCESSING": "0"}):
        yield folder
        from vllm.distributed import cleanup_dist_env_and_memory

        cleanup_dist_env_and_memory()


def vllm_recipe(model, data, folder, **changes):
    settings = grpo_settings(folder) | {
        "use_vllm": True,
        "deepspeed": None,
        "vllm_gpu_memory_utilization": 0.05,
    }
    settings |= {"freeze": [], "learning_rate": 5e-3, "lr_scheduler_type": "constant", "max_steps": 4}
    return recipe(model, data, folder / "run", **settings | changes)


def gaps(folder):
    return [line["sampler_gap"] for line in metrics(folder / "run")]


@pytest.mark.slow
def test_draws_follow_the_seeds_the_softmax_and_the_stop_tokens(
    real_vllm, data, images, tmp_path, monkeypatch
):
    checked = job.prepare(vllm_recipe(real_vllm, data, tmp_path, max_completion_length=100))
    engine, _ = set_up(
        checked, real_vllm, Ranks(), Strategy.preferred(checked.recipe, find_hardware(Ranks()))
    )
    policy, sampler = engine.policy, Rollouts(checked, engine).sampler
    prompts = [policy.encoder.prompt(record) for record in three_prompts(images)]

    def draw(indices, seed):
        chosen, seeds = [prompts[i] for i in indices], [(seed, i) for i in indices]
        return [g for _, g in sampler.sample(chosen, seeds, rollouts=8, max_new_tokens=16, temperature=0.7)]

    def tokens(group):
        return [tuple(rollout.tokens) for rollout in group]

    groups = draw([0, 1, 2], 0)
    assert all(len(set(tokens(group))) > 5 for group in groups)
    firsts = [[reply[0] for reply in tokens(g)] for g in (groups[2], *draw([2], 0), *draw([2], 1))]
    assert firsts[0] == firsts[1] != firsts[2]
    assert {rollout.finished for group in groups for rollout in group} == {True, False}
    for prompt, group in zip(prompts, groups, strict=True):
        for rollout in group:
            assert not np.isin(rollout.tokens[:-1], policy.stop_tokens).any()
            assert rollout.finished or len(rollout.tokens) == 16
        with torch.no_grad():
            ours = policy(policy.collate([prompt.completed(r.tokens) for r in group]).to(policy.device), 0.7)
        assert np.abs(ours.cpu().numpy() - np.concatenate([r.log_probs for r in group])).mean() < CLOSE

    monkeypatch.setattr(vllm_sampler, "collapsed", lambda prompt, encoder: prompt.tokens.tolist())
    with pytest.raises(UserError, match="differs from the trainer's"):
        draw([1], 0)


@pytest.mark.slow
def test_without_synchronisation_the_gap_shows(real_vllm, data, tmp_path, monkeypatch):
    monkeypatch.setattr("trl.generation.VLLMGeneration.sync_weights", lambda self: None)
    assert train(vllm_recipe(real_vllm, data, tmp_path))
    assert gaps(tmp_path)[0] < CLOSE < FAR < min(gaps(tmp_path)[1:])


@pytest.mark.slow
@pytest.mark.parametrize("lora", [None, {"r": 4}], ids=["full", "lora"])
def test_vllm_follows_updates_and_a_resume_and_loads_the_final_model(real_vllm, data, images, tmp_path, lora):
    from vllm import LLM, SamplingParams

    settings = vllm_recipe(real_vllm, data, tmp_path, lora=lora)
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "STOP").touch()
    assert not train(settings)
    assert train(settings)
    assert len(gaps(tmp_path)) == 4
    assert max(gaps(tmp_path)) < CLOSE

    final = shutil.move(tmp_path / "run" / "final", tmp_path / "any name")
    records, replies = three_prompts(images)[:2], {}
    for folder in (real_vllm, final):
        policy = load_policy(folder)
        prompts = [policy.encoder.prompt(record) for record in records]
        sampled = dict(
            Sampler(policy).sample(prompts, [(0,), (1,)], rollouts=1, max_new_tokens=8, temperature=0)
        )
        replies[folder] = [sampled[index][0].tokens.tolist() for index in range(2)]
    assert replies[final] != replies[real_vllm]
    llm = LLM(str(final), dtype="float32", max_model_len=200, gpu_memory_utilization=0.05, enforce_eager=True)
    requests = [{"prompt_token_ids": collapsed(prompt, policy.encoder)} for prompt in prompts]
    requests[1]["multi_modal_data"] = {"image": load_image(records[1].media[0])}
    results = llm.generate(requests, SamplingParams(temperature=0, max_tokens=8))
    assert [list(result.outputs[0].token_ids) for result in results] == replies[final]
