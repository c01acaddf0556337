import json
import shutil
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from transformers import TopPLogitsWarper

from mvstride.batching.collator import Collator
from mvstride.inference import generator as generator_module
from mvstride.inference import sampler as sampler_module
from mvstride.inference.decoding.cache import KvCache, slot_bytes
from mvstride.inference.decoding.draws import DRAWN, choose
from mvstride.inference.generator import Generator
from mvstride.inference.sampler import Sampler
from mvstride.models.loader import load_weights
from mvstride.records import Image
from tests.support import WRITERS, chat, load_policy, random_records, stock_inputs, write_images


def sample(policy, prompts, seeds=None, sampler=None, **options):
    options = {"rollouts": 4, "max_new_tokens": 12, "temperature": 1.0} | options
    seeds = seeds or [(0, index) for index in range(len(prompts))]
    results = dict((sampler or Sampler(policy)).sample(prompts, seeds, **options))
    return [results[index] for index in range(len(prompts))]


def tokens(groups):
    return [[rollout.tokens.tolist() for rollout in group] for group in groups]


@pytest.fixture
def restless(model_folder, images):
    """A policy whose replies end after very different numbers of tokens, and prompts for it."""
    policy = load_policy(model_folder())
    policy.stop_tokens = list(range(0, 400, 7))
    return policy, [policy.encoder.prompt(record) for record in random_records(images, 1, count=12)]


@pytest.mark.parametrize("family", WRITERS)
def test_greedy_sampling_equals_generate(model_folder, images, family):
    policy, stock = load_policy(model_folder(family)), load_weights(model_folder(family), torch.float32)
    records = random_records(images, 0, count=5)
    groups = sample(policy, [policy.encoder.prompt(record) for record in records], rollouts=2, temperature=0)
    for record, group in zip(records, tokens(groups), strict=True):
        inputs = stock_inputs(policy.family, record.prompt, open_reply=True)
        expected = stock.generate(**inputs, max_new_tokens=12, do_sample=False, pad_token_id=0)
        assert group == [expected[0, inputs["input_ids"].shape[1] :].tolist()] * 2


@pytest.mark.parametrize("top_p", [0.01, 0.5, 0.9])
def test_top_p_draws_from_the_distribution_that_transformers_keeps(top_p):
    logits, draws = 2 * torch.randn(1, 30, generator=torch.manual_seed(0)), 4000
    uniform, free = (torch.arange(draws)[:, None] + 0.5) / draws, torch.full((draws, 1), DRAWN)
    drawn, log_probs = choose(logits.expand(draws, -1), uniform, free, torch.tensor(0.7), torch.tensor(top_p))
    expected = TopPLogitsWarper(top_p)(None, logits / 0.7).softmax(-1)[0]
    torch.testing.assert_close(drawn[:, 0].bincount(minlength=30) / draws, expected, atol=1 / draws, rtol=0)
    torch.testing.assert_close(log_probs, (logits[0] / 0.7).log_softmax(-1)[drawn])


@pytest.mark.parametrize("vocabulary", [5, 256, 1000])
def test_a_draw_inverts_the_distribution_function_and_never_gives_an_impossible_token(vocabulary):
    logits = 3 * torch.randn(1, vocabulary, generator=torch.manual_seed(0))
    logits[0, [0, -1]] = -torch.inf
    uniform = torch.rand(300, 1, generator=torch.manual_seed(1))
    uniform[:2, 0] = torch.tensor([0, 1 - 2**-24])
    drawn, log_probs = choose(logits.expand(300, -1), uniform, torch.tensor(DRAWN), torch.tensor(1.0))
    expected = torch.searchsorted(logits[0].double().softmax(-1).cumsum(-1), uniform.double(), right=True)
    assert drawn[2:].equal(expected[2:]) and log_probs.isfinite().all()


def test_prompts_with_the_same_images_start_together():
    prompts = [SimpleNamespace(visuals=[SimpleNamespace(key=key)]) for key in "aaabbbc"]
    assert [sampler_module._entering(prompts, room, idle=False) for room in range(1, 9)] == [
        0,
        0,
        3,
        3,
        3,
        6,
        7,
        7,
    ]
    assert sampler_module._entering(prompts, 2, idle=True) == 2


def test_the_smallest_top_p_is_greedy(restless):
    assert tokens(sample(*restless, top_p=1e-6)) == tokens(sample(*restless, temperature=0))


def test_sampler_and_trainer_agree_on_log_probs(restless):
    policy, prompts = restless
    groups = sample(policy, prompts, temperature=0.7)
    assert len({len(rollout.tokens) for group in groups for rollout in group}) > 5
    pairs = [(prompt, rollout) for prompt, group in zip(prompts, groups, strict=True) for rollout in group]
    log_probs = policy(policy.collate([prompt.completed(rollout.tokens) for prompt, rollout in pairs]), 0.7)
    drawn_with = np.concatenate([rollout.log_probs for _, rollout in pairs])
    np.testing.assert_allclose(log_probs.detach(), drawn_with, atol=1e-4)


def test_replies_end_at_their_first_stop_token_or_at_the_limit(restless):
    policy, prompts = restless
    rollouts = [rollout for group in sample(policy, prompts) for rollout in group]
    assert {rollout.finished for rollout in rollouts} == {True, False}
    for rollout in rollouts:
        stops = np.isin(rollout.tokens, policy.stop_tokens)
        assert not stops[:-1].any()
        assert stops[-1] == rollout.finished
        assert rollout.finished or len(rollout.tokens) == 12


def test_a_small_cache_keeps_its_budget_and_changes_no_draw(restless, monkeypatch):
    policy, prompts = restless
    budget = 3.5 * (max(map(len, prompts)) + 4 * 12 + 63) * slot_bytes(policy.model.config, policy.dtype)
    sizes, caches, open_cache = [], weakref.WeakSet(), KvCache.__init__

    def measured(cache, *arguments):
        open_cache(cache, *arguments)
        sizes.append(cache.block.nbytes)
        caches.add(cache.block)

    monkeypatch.setattr(KvCache, "__init__", measured)
    sampler = Sampler(policy, row_tokens=64, cache_gib=budget / 2**30)
    in_waves = sample(policy, prompts, sampler=sampler)
    assert budget / 2 < max(sizes) <= budget
    assert not caches, "the cache is freed after each call"
    assert tokens(in_waves) == tokens(sample(policy, prompts))


def test_draws_depend_on_the_seed_and_not_on_the_neighbours(restless):
    policy, prompts = restless
    together = tokens(sample(policy, prompts))
    assert tokens(sample(policy, prompts[5:6], [(0, 5)])) == together[5:6]
    assert tokens(sample(policy, prompts[5:6], [(1, 5)])) != together[5:6]


def test_a_greedy_generation_config_does_not_leak_into_rollouts(model_folder, tmp_path):
    folder = shutil.copytree(model_folder(), tmp_path / "model")
    greedy = {"do_sample": True, "top_k": 1, "top_p": 0.01, "temperature": 0.01}
    (folder / "generation_config.json").write_text(json.dumps(greedy))
    policy, stock = load_policy(folder), load_weights(folder, torch.float32)
    policy.model.lm_head.weight.data *= 4
    record = chat(0, "left")
    logits = stock(**stock_inputs(policy.family, record.prompt, open_reply=True)).logits[0, -1]
    expected = (4 * logits).softmax(-1).detach().numpy()
    [group] = sample(policy, [policy.encoder.prompt(record)], rollouts=20_000, max_new_tokens=1)
    seen = np.bincount([rollout.tokens[0] for rollout in group], minlength=len(expected)) / len(group)
    assert expected.max() < 0.5
    assert np.abs(seen - expected).sum() / 2 < 0.05


def test_the_generator_answers_every_record_the_same_in_any_order(model_folder, images):
    generator, records = Generator(model_folder(), max_image_tokens=24), random_records(images, 2)
    forward = dict(generator.respond(records, max_new_tokens=5, temperature=1.0, samples=2))
    backward = dict(generator.respond(records[::-1], max_new_tokens=5, temperature=1.0, samples=2))
    assert [forward[index] for index in range(10)] == [backward[9 - index] for index in range(10)]
    assert len({reply.text for replies in forward.values() for reply in replies}) > 10


def test_only_a_few_prompts_pixels_are_held_at_a_time(model_folder, tmp_path, monkeypatch):
    answering, held, most = Generator(model_folder(), max_image_tokens=24), weakref.WeakSet(), []
    records = [chat(i, (Image(str(path)), "is")) for i, path in enumerate(write_images(tmp_path, 60))]
    expected = dict(answering.respond(records, max_new_tokens=3))
    load = Collator.load

    def counted(*arguments):
        pixels = load(*arguments)
        held.add(pixels["grids"])
        most.append(len(held))
        return pixels

    monkeypatch.setattr(Collator, "load", counted)
    monkeypatch.setattr(generator_module, "AHEAD", 40)
    answering.sampler = Sampler(answering.policy, row_tokens=30)
    assert dict(answering.respond(records, max_new_tokens=3)) == expected
    assert len(most) == 60 and max(most) < 30


def test_prefill_batches_are_cut_between_prompts_that_share_no_image():
    shown = ["ab", "a", "bc", "d", "", "de", "df", "dg", "dg", "h"]
    prompts = [
        SimpleNamespace(visuals=[SimpleNamespace(key=key, slots=range(10)) for key in keys]) for keys in shown
    ]
    batches = sampler_module._batches(((index, {}) for index in range(len(shown))), prompts, 10, 30)
    assert [[shown[index] for index, _ in batch] for batch in batches] == [
        ["ab", "a", "bc"],
        ["d", "", "de", "df"],
        ["dg", "dg"],
        ["h"],
    ]
