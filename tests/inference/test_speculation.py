"""Speculation and the cache's shape change how many passes a reply takes, and none of its tokens."""

import json
import shutil

import numpy as np
import pytest

from mvstride.inference.decoding import speculation
from mvstride.inference.decoding.batch import DecodeBatch
from mvstride.inference.decoding.cache import FREE, PROMPT, CacheShapes, slot_bytes
from mvstride.inference.decoding.cuda_graphs import DecodeGraphs
from mvstride.inference.decoding.decoder import Decoder
from mvstride.inference.decoding.ngrams import CONTEXT, NgramTable
from mvstride.inference.decoding.replies import RECENT_TOKENS, RecentReplies, Rollout, tokens_per_pass
from mvstride.inference.generator import Generator
from mvstride.inference.sampler import Sampler, cache_shapes, default_budget
from tests.support import CPU, DEVICE, chat, load_policy, random_records
from tests.training.support import grpo_settings, metrics, run


class Tool:
    """Inserts tokens that depend on the reply so far, and notes each question."""

    def __init__(self, pause):
        self.pause, self.asked = pause, []

    def __call__(self, paused):
        self.asked += [(prompt, rollout, tuple(tokens)) for prompt, rollout, tokens in paused]
        return [[self.pause, *range(50, 50 + len(tokens) % 5)][: len(tokens) % 6] for *_, tokens in paused]


def repetitive(folder, device=CPU):
    """Its softmax is sharp, so that its replies repeat themselves, as a trained model's do."""
    policy = load_policy(folder, device=device)
    policy.model.lm_head.weight.data *= 12
    policy.stop_tokens = list(range(0, 400, 37))
    return policy


def sample(sampler, prompts, seed=0, **options):
    options = {"rollouts": 4, "max_new_tokens": 40, "temperature": 1.0} | options
    groups = dict(sampler.sample(prompts, [(seed, index) for index in range(len(prompts))], **options))
    return [rollout for index in range(len(prompts)) for rollout in groups[index]]


def assert_same(ours, expected):
    for name in ("tokens", "drawn"):
        assert [getattr(r, name).tolist() for r in ours] == [getattr(r, name).tolist() for r in expected]
    assert [r.finished for r in ours] == [r.finished for r in expected]
    np.testing.assert_allclose(*(np.hstack([r.log_probs for r in rs]) for rs in (ours, expected)), atol=2e-3)


def gib(policy, slots):
    return slots * slot_bytes(policy.model.config, policy.dtype) / 2**30


def spy(monkeypatch, owner, name, note):
    original, notes = getattr(owner, name), []
    monkeypatch.setattr(owner, name, lambda *given: notes.append(note(*given)) or original(*given))
    return notes


def assert_speculation_is_exact(reference, policy, images, seed):
    random = np.random.default_rng(seed)
    prompts = [policy.encoder.prompt(record) for record in random_records(images, seed, 2 + seed % 5)]
    options = {
        "rollouts": [4, 1, 8][seed % 3],
        "max_new_tokens": int(random.integers(20, 50)),
        "temperature": [1.0, 0.6, 1.0, 0.0][seed % 4],
        "top_p": float(random.choice([1.0, 0.9])),
    }
    plain = Sampler(reference, speculative_decoding=False)
    fast = Sampler(policy, cache_gib=gib(policy, 600) if seed % 2 else None)
    # These replies differ from the later ones wherever the tool writes, so drafts both hit and miss.
    earlier = sample(fast, prompts, **options)
    pause = int(np.bincount(np.hstack([rollout.tokens[:-1] for rollout in earlier])).argsort()[-3])
    tools = Tool(pause), Tool(pause)
    expected = sample(plain, prompts, tool_hook=tools[0], **options)
    ours = sample(fast, prompts, tool_hook=tools[1], **options)
    assert_same(ours, expected)
    assert sorted(tools[0].asked) == sorted(tools[1].asked) != []
    assert all(rollout.passes == len(rollout.tokens) for rollout in expected)
    assert sum(rollout.passes for rollout in ours) < 0.9 * sum(len(rollout.tokens) for rollout in ours)
    assert_same(earlier, sample(plain, prompts, **options))


@pytest.mark.parametrize("seed", range(6))
def test_rollouts_are_the_same_with_and_without_speculation(model_folder, images, seed):
    policy = repetitive(model_folder())
    assert_speculation_is_exact(policy, policy, images, seed)


@pytest.mark.gpu
@pytest.mark.parametrize(("seed", "compiled"), [(0, True), (1, True), (3, False), (5, False)])
def test_speculation_in_graphs_draws_as_the_cpu_does_without_it(
    model_folder, images, monkeypatch, seed, compiled
):
    cpu, gpu = repetitive(model_folder()), repetitive(model_folder(), DEVICE)
    if compiled:
        gpu.compile_layers()
    shapes = spy(monkeypatch, DecodeGraphs, "decode", lambda _, cache, stride, width, given: width)
    assert_speculation_is_exact(cpu, gpu, images, seed)
    assert max(shapes) >= 2 * min(shapes), "both the plain graph and the one for drafts ran"


@pytest.mark.parametrize(
    "device", [pytest.param(CPU, id="cpu"), pytest.param(DEVICE, marks=pytest.mark.gpu, id="gpu")]
)
def test_prompts_that_outgrow_the_cache_wait_and_go_on_where_they_were(
    model_folder, images, monkeypatch, device
):
    cpu, policy = load_policy(model_folder()), load_policy(model_folder(), device=device)
    cpu.stop_tokens = policy.stop_tokens = [7, 107, 207, 307]
    prompts = [policy.encoder.prompt(record) for record in random_records(images, 1, count=5)]
    expected = sample(Sampler(cpu, speculative_decoding=False), prompts, max_new_tokens=64)
    counts = spy(monkeypatch, DecodeBatch, "advance", lambda b: (len(b.seats), len(b.preempted)))
    worst = max(map(len, prompts)) + 4 * 64
    sampler = Sampler(policy, row_tokens=100, cache_gib=gib(policy, 1.9 * worst))
    assert_same(sample(sampler, prompts, max_new_tokens=64), expected)
    running, preempted = np.max(counts, 0)
    assert running >= 2 and preempted >= 1, "only one prompt's worst case fits"


def test_a_pass_reads_only_the_prompts_and_the_unfinished_replies(model_folder, monkeypatch):
    policy = load_policy(model_folder())
    policy.stop_tokens = list(range(0, 400, 67))
    prompt = policy.encoder.prompt(chat(0, "left"))
    passes = spy(monkeypatch, Decoder, "decode", lambda *given: given[-1].labels.clone())
    rollouts = sample(Sampler(policy, speculative_decoding=False), [prompt], rollouts=16, max_new_tokens=300)
    lengths = np.array([len(rollout.tokens) for rollout in rollouts])
    assert len(passes) == lengths.max() - 1
    for step, labels in enumerate(passes, 1):
        assert (labels == PROMPT).sum() == len(prompt)
        assert (labels != FREE).sum() == len(prompt) + step * (lengths > step).sum()
    assert passes[-1].numel() <= 2 * (len(prompt) + lengths.max()) < 16 * lengths.max() / 4


def test_lora_s_stage_3_has_room_for_32_prompts_on_an_80_gb_gpu():
    slots = default_budget(61 * 2**30) / (2 * 36 * 8 * 128 * 2)
    shapes, recent = cache_shapes(slots, 64, 4750, 8, 3072, graphed=True), RecentReplies()
    assert shapes.rows_of(4750 + 8 * recent.expected_slots(3072)) == 32
    lengths = np.random.default_rng(0).geometric(1 / 700, 90).clip(max=3072)
    recent.add(np.zeros(lengths.sum(), np.int32), np.zeros(lengths.sum(), np.float32), lengths)
    assert shapes.rows_of(4750 + 8 * recent.expected_slots(3072)) == 32


@pytest.mark.parametrize("graphed", [False, True])
def test_every_shape_of_cache_holds_what_was_asked_within_the_capacity(graphed):
    shapes, seen = CacheShapes.within(50_000, 37, 900, 8, 1000, graphed=graphed), set()
    for slots in range(1, shapes.most_slots + 1, 61):
        for rows in range(1, shapes.rows_of(slots) + 1):
            seen.add(shape := shapes.holding(rows, slots))
            assert shape[0] >= rows and shape[1] >= slots and shape[0] * shape[1] <= 50_000
    assert not graphed or len(seen) < 30


def test_when_every_draft_misses_few_are_tried(model_folder, monkeypatch):
    policy = load_policy(model_folder())
    policy.stop_tokens, prompts = [], [policy.encoder.prompt(chat(0, "left"))]
    read = spy(monkeypatch, Decoder, "decode", lambda *given: len(given[-1].uniforms))
    looks = spy(monkeypatch, speculation.Speculator, "learn", lambda _: 1)
    sample(Sampler(policy), prompts, rollouts=8, max_new_tokens=200, temperature=5.0)
    assert sum(read) < 1.03 * 8 * 199 and len(looks) < 20


def test_the_random_number_foretells_a_choice_between_wordings():
    table, random = NgramTable(1000, np.arange(20)), np.random.default_rng(0)
    contexts, prompts = np.ones((40, CONTEXT), np.int64), np.zeros(40, np.int64)
    for uniforms in random.random((20, 40)):
        table.learn(contexts, uniforms, prompts, 10 + (4 * uniforms).astype(int))
    tokens, chances = table.predict(contexts[:4], np.array([0.1, 0.3, 0.6, 0.9]), prompts[:4])
    assert tokens.tolist() == [10, 11, 12, 13] and chances.min() > 0.8
    assert table.predict(2 * contexts[:1], np.array([0.1]), prompts[:1])[1] == [0]


def test_the_words_after_a_number_are_foreseen_whatever_its_digits(model_folder):
    policy = load_policy(model_folder())
    table, zero = NgramTable(1000, speculation.token_classes(policy)), np.zeros(1, np.int64)

    def context(text):
        return np.array([[-1] * CONTEXT + list(policy.encoder.encode(text))])[:, -CONTEXT:]

    for text, token in [("left 1.2", 100), ("right 3.4", 200), ("left 5.6", 100), ("right 1.2", 200)]:
        table.learn(context(text), zero, zero, np.array([token]))
    assert [table.predict(context(text), zero, zero)[0][0] for text in ("left 9.8", "right 7.0")] == [
        100,
        200,
    ]


def test_recent_replies_keep_the_newest_whole_ones():
    recent, size = RecentReplies(), RECENT_TOKENS // 2 - 1
    for number in range(5):
        recent.add(np.full(size, number), np.full(size, number / 8, np.float32), np.array([size]))
    assert recent.lengths.tolist() == [size] * 3
    assert recent.tokens.tolist() == np.repeat([2, 3, 4], size).tolist() == (8 * recent.uniforms).tolist()


def test_tokens_per_pass_is_that_of_the_rollout_with_most_passes():
    rollouts = [Rollout(np.zeros(n), np.zeros(n), True, np.ones(n, bool), p) for n, p in ((90, 9), (30, 12))]
    assert tokens_per_pass(rollouts) == 2.5


def test_evaluation_speculates_unless_told_not_to(model_folder, monkeypatch):
    assert Generator(model_folder()).sampler.speculative_decoding
    monkeypatch.setenv("MVSTRIDE_SPECULATIVE_DECODING", "false")
    assert not Generator(model_folder()).sampler.speculative_decoding


def test_a_resumed_run_makes_the_same_passes(model_folder, data, tmp_path, monkeypatch):
    """In bf16 the shape of a pass decides its rounding. Validation, which a stop skips, must not count."""
    seen = spy(monkeypatch, Decoder, "decode", lambda d, *given: (d.settings, given[-1].tokens.tolist()))
    held_out, question = tmp_path / "eval.jsonl", [{"role": "user", "content": "is the lamp left"}]
    held_out.write_text(json.dumps({"messages": question, "solution": "A"}))
    settings = grpo_settings(tmp_path) | {"max_steps": 2, "save_steps": 1, "save_total_limit": 2}
    settings |= {"temperature": 0.02, "max_completion_length": 32, "learning_rate": 1e-5}
    settings |= {"eval_data": str(held_out), "eval_steps": 1}
    settings |= {"global_batch_size": 16, "num_generations": 2}  # all records, so that replies recur
    folder = tmp_path / "run"

    def passes(**changes):
        """Of training, from the first checkpoint on if there is one."""
        for name in ("final", "checkpoint-2"):
            shutil.rmtree(folder / name, ignore_errors=True)
        seen.clear()
        run(model_folder(), data, folder, **settings | changes)
        return [tokens for decoding, tokens in seen if decoding.temperature]

    whole, line = passes(), metrics(folder)[1]
    resumed = passes()
    assert 0 < len(resumed) < len(whole) and resumed == whole[-len(resumed) :]
    assert metrics(folder)[1]["tokens_per_pass"] == line["tokens_per_pass"] > 1

    (folder / "checkpoint-1/recent_replies_0.pt").unlink()
    assert passes() != resumed
    assert len(passes(speculative_decoding=False)) == 31
    assert (metrics(folder)[1]["tokens_per_pass"], metrics(folder)[1]["reward"]) == (1, line["reward"])
