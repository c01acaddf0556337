"""The loop, traces and RL, on a real tiny model."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from mvstride.errors import UserError
from mvstride.geoug.gate.controller import DepthToolController, gate_tokens, reason
from mvstride.geoug.gate.trace_data import Traces, write_traces
from mvstride.geoug.providers import StoredDepth
from mvstride.inference.generator import Generator
from mvstride.inference.sampler import Sampler
from mvstride.records import load_records
from mvstride.training.job import prepare
from tests.geoug.training_support import HEAD, depth_rows, question, train_gated_model
from tests.support import assert_same_tensors, load_policy
from tests.training.support import (
    ROOT,
    metrics,
    recipe,
    row,
    run,
    run_on_two_ranks,
    update,
    weights,
    write_lines,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("gated")


@pytest.fixture(scope="module")
def model(folder):
    return train_gated_model(folder)


@pytest.fixture(scope="module")
def questions(folder, model):
    return write_lines(folder / "questions.jsonl", [question(folder / "pictures", nearer) for nearer in "AB"])


@pytest.fixture(scope="module")
def records(questions):
    return list(load_records(questions, purpose="grpo"))


@pytest.fixture(scope="module")
def generator(model):
    return Generator(model)


class Counting(StoredDepth):
    asked = 0

    def depths(self, records):
        self.asked += len(records)
        return super().depths(records)


def attempts(generator, records, gate, provider=None, **sampling):
    found = dict(reason(generator, records, provider or StoredDepth(), gate, max_new_tokens=140, **sampling))
    return [attempt for index in range(len(records)) for attempt in found[index]]


def test_always_measures_and_revises_while_never_keeps_the_draft(generator, records):
    provider = Counting()
    never = attempts(generator, records, "never", provider)
    assert provider.asked == 0 and all(a.text.endswith("no</think><answer>A</answer>") for a in never)
    always = attempts(generator, records, "always")
    assert [a.result.values for a in always] == [{"A": 1, "B": 4}, {"A": 4, "B": 1}]
    assert always[1].text.endswith(' Result? {"A":4.00,"B":1.00,"order":"B<A"} B<A</think><answer>B</answer>')
    assert [(a.draft, a.generated, a.forced, a.finished) for a in always] == [("A", True, True, True)] * 2
    assert [a.probability for a in always] == pytest.approx([a.probability for a in never], abs=0.02)


def test_adaptive_rollouts_generate_as_often_as_their_probability_says(generator, records):
    provider = Counting()
    found = attempts(generator, records, "adaptive", provider, temperature=1.0, samples=60)
    rate = np.mean([attempt.generated for attempt in found])
    assert rate == pytest.approx(np.mean([a.probability for a in found if a.probability]), abs=0.15)
    assert (
        0 < provider.asked == sum(attempt.result is not None for attempt in found) <= rate * len(found) + 1e-6
    )


def test_steered_replies_have_the_log_probabilities_of_a_plain_forward_pass(generator, records):
    policy = generator.policy
    keeper = DepthToolController(policy.encoder, records * 3, StoredDepth(), ["always", "adaptive", "never"])
    prompts = [policy.encoder.prompt(record) for record in records * 3]
    sampler = Sampler(policy, cache_gib=1e-3)  # two rows, so prompts wait and rows move
    sampling = {"rollouts": 3, "max_new_tokens": 140, "temperature": 1.0, "tool_hook": keeper}
    for index, rollouts in sampler.sample(prompts, [(seed,) for seed in range(6)], **sampling):
        for number, rollout in enumerate(rollouts):
            scored = policy(policy.collate([prompts[index].completed(rollout.tokens)]))
            torch.testing.assert_close(scored, torch.from_numpy(rollout.log_probs), atol=1e-4, rtol=0)
            attempt = keeper.read(index, number, rollout)
            inserted = [" yes", "", " no"][number] + (f" {attempt.result.text}" if attempt.result else "")
            assert policy.encoder.decode(rollout.tokens[~rollout.drawn]) == inserted
            assert policy.encoder.decode(rollout.tokens[attempt.draft_at : attempt.gate_at]).startswith(
                " Draft:"
            )


def test_a_malformed_call_gets_an_error_to_read_and_a_limit_cuts_a_result_short(generator, records):
    encoder = generator.policy.encoder
    keeper = DepthToolController(encoder, records, StoredDepth(), ["adaptive"])
    [answer] = keeper([(0, 0, np.array(encoder.encode("Draft: A. Measure? yes {depth Result?")))])
    assert encoder.decode(answer) == ' {"error":"not JSON"}'
    whole = attempts(generator, records[:1], "always")[0].text
    limit = len(encoder.encode(whole.partition("1.00")[0]))
    [(_, [cut])] = reason(generator, records[:1], StoredDepth(), "always", max_new_tokens=limit)
    assert cut.text == whole.partition("1.00")[0] and not cut.finished


def test_qwen_s_tokenizer_has_the_gate_and_one_without_is_refused(model_folder, real_processor_model):
    assert len(set(gate_tokens(load_policy(real_processor_model).encoder))) == 3
    with pytest.raises(UserError, match="one token each"):
        gate_tokens(load_policy(model_folder()).encoder)


@pytest.mark.parametrize("drafts", [True, False])
def test_traces_learn_the_gate_only_where_the_draft_decides_it(model, questions, generator, tmp_path, drafts):
    out, encoder = tmp_path / "elsewhere/traces.jsonl", generator.policy.encoder
    tally = write_traces(model, Path(questions), out, Traces(boxes=False, drafts=drafts))
    assert (tally.skips, tally.confirmations, tally.corrections) == (1, 1, 1)
    masked_spans = {}
    for record in load_records(out, purpose="sft"):
        sequence = encoder.conversation(record)
        reply = np.arange(sequence.targets[0], len(sequence))
        masked_spans[record.id] = encoder.decode(sequence.tokens[np.setdiff1d(reply, sequence.targets)])
        assert record.messages[-1].text.endswith(f"<answer>{record.solution}</answer>")
    draft = " A" * drafts
    assert masked_spans == {
        "A/skip": draft,
        "A/confirm": draft + ' yes {"A":1.00,"B":4.00,"order":"A<B"}',
        "B/correct": draft + ' {"A":4.00,"B":1.00,"order":"B<A"}',
    }


def test_no_trace_teaches_an_answer_against_its_measurement(model, folder, tmp_path):
    rows = [question(folder / "pictures", nearer) for nearer in "AB"]
    rows[1]["meta"]["depth"] = "A.npy"
    data, out = tmp_path / "questions.jsonl", tmp_path / "traces.jsonl"
    write_lines(data, rows)
    assert write_traces(model, data, out, Traces()).mismeasured == 1
    assert {json.loads(line)["solution"] for line in out.read_text().splitlines()} == {"A"}
    with pytest.raises(UserError, match="not what this command would write now"):
        write_traces(model, data, out, Traces(drafts=False))


def rl_settings(cost=0.1, **changes):
    return {
        "stage": "grpo",
        "rewards": [str(ROOT / "rewards/correctness.py")],
        "gate": {"cost": cost, "forced": 2, "depth": "stored"},
        "num_generations": 8,
        "max_completion_length": 140,
        "row_tokens": 2000,
        "beta": 0,
        "importance_sampling_level": "sequence",
    } | changes


@pytest.mark.slow
@pytest.mark.parametrize(("cost", "generates"), [(0.05, [1, 1]), (1.5, [0, 0])])
def test_rl_measures_more_where_it_is_cheap_and_less_where_it_is_dear(
    model, questions, records, tmp_path, cost, generates
):
    folder = run(model, questions, tmp_path, **rl_settings(cost, max_steps=25, learning_rate=2e-4, freeze=[]))
    assert max(line["sampler_gap"] for line in metrics(folder)) < 1e-3
    found = attempts(Generator(folder / "final"), records, "adaptive")
    assert [attempt.probability for attempt in found] == pytest.approx(generates, abs=0.25)


def test_depth_that_is_missing_stops_rl_before_its_first_step(model, questions, tmp_path):
    with pytest.raises(UserError, match="has no generation head"):
        prepare(recipe(model, questions, tmp_path, **rl_settings(gate={})))


@pytest.mark.slow
def test_two_ranks_make_the_update_of_one_process(model, questions, folder, tmp_path):
    sgd = {"optim": "sgd", "learning_rate": 0.05, "generation": HEAD | {"learning_rate": 0.3}, "freeze": []}
    pictures = depth_rows(folder / "pictures")
    # One rank has a generation record and no text to learn; the other, the reverse.
    uneven = write_lines(tmp_path / "uneven.jsonl", [pictures[0], row(0, "is", "left chair")])
    headed = run(model, uneven, tmp_path / "headed", **sgd | {"learning_rate": 0}) / "final"
    cases = {
        "full": {"model": model, "data": uneven, **sgd},
        "lora": {"model": headed, "data": uneven, "lora": {"r": 2}, **sgd},
        "rl": {"model": headed, "data": questions, "optim": "sgd", "learning_rate": 0.05}
        | rl_settings(gate={"forced": 2}),
    }
    zero3 = {
        "zero_optimization": {
            "stage": 3,
            "stage3_param_persistence_threshold": 0,
            "reduce_bucket_size": 10**5,
        }
    }
    engines = {"zero1": "zero1", "zero2": "zero2", "zero3": write_lines(tmp_path / "zero3.json", [zero3])}
    runs = [(case, engine) for case in cases for engine in engines if case == "full" or engine != "zero1"]
    jobs = [
        recipe(**cases[c], output_dir=tmp_path / f"{c}-{e}", deepspeed=engines[e]).model_dump()
        for c, e in runs
    ]
    run_on_two_ranks([jobs[2] | {"stop": True}, *jobs], tmp_path)
    alone = {case: run(**settings, output_dir=tmp_path / case) for case, settings in cases.items()}
    for case, engine in runs:
        ours, start = tmp_path / f"{case}-{engine}", cases[case]["model"]
        assert_same_tensors(update(ours, start), update(alone[case], start), 2e-3)
        assert_same_tensors(weights(ours / "final/generation"), weights(alone[case] / "final/generation"))
