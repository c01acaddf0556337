"""Advantages and losses from the user's files, RLOO, dynamic sampling and the weights of sources."""

import numpy as np
import pytest
import torch
import yaml

from mvstride.errors import UserError
from mvstride.settings import validate
from mvstride.training.engines.base import Engine
from mvstride.training.grpo_config import GrpoConfig
from mvstride.training.objectives.grpo import Grpo
from tests.support import assert_same_tensors
from tests.training.support import (
    grpo_settings,
    metrics,
    on_call,
    row,
    run,
    throw,
    update,
    weights,
    write_lines,
)
from tests.training.test_grpo import SGD, spy_on_groups


@pytest.fixture
def questions(tmp_path, images):
    rows = [row(n, "the chair " * (n + 1), "left", [images[n % 4]]) | {"hard": n % 2} for n in range(8)]
    return write_lines(tmp_path / "questions.jsonl", rows)


def hook(folder, name, code):
    (folder / name).write_text(code)
    return str(folder / name)


def test_hooks_that_restate_grpo_give_its_update(model_folder, questions, tmp_path, monkeypatch):
    """The advantage is per token, padded, and from a sibling module. The loss has its own weights."""
    spy_on_groups(monkeypatch)
    hook(tmp_path, "baselines.py", "def centre(rewards):\n    return rewards - rewards.mean(1)[:, None]\n")
    advantage = """import numpy as np
from baselines import centre
def advantages(rewards, scores, lengths, **context):
    assert (scores["score"] == rewards).all()
    return np.where(np.arange(8) < lengths[..., None], centre(rewards)[..., None], np.nan)
"""
    loss = """def loss(log_probs, advantages, entropies, **context):
    return -advantages * log_probs - 0.5 * entropies
def token_weights(lengths, **context):
    return 0 * lengths + 1 / lengths.sum()
"""
    settings = grpo_settings(tmp_path) | SGD | {"beta": 0}
    own = {
        "advantage_estimator": hook(tmp_path, "a.py", advantage),
        "loss_type": hook(tmp_path, "l.py", loss),
    }
    built_in = {"scale_rewards": "none", "loss_type": "dapo", "entropy_coef": 0.5}
    runs = [
        run(model_folder(), questions, tmp_path / f"{n}", **settings | s)
        for n, s in enumerate([own, built_in])
    ]
    assert_same_tensors(*(update(folder, model_folder()) for folder in runs), 1e-4)

    hook(tmp_path, "baselines.py", "def centre(rewards):\n    return rewards\n")
    with pytest.raises(UserError, match=r"baselines\.py"):
        run(model_folder(), questions, runs[0], **settings | own)


def test_a_users_loss_sees_rollouts_that_have_no_advantage(model_folder, questions, tmp_path):
    settings = grpo_settings(tmp_path, "def reward(completions, **_):\n    return [1] * len(completions)\n")
    loss = hook(tmp_path, "imitate.py", "def loss(log_probs, **context):\n    return -log_probs\n")
    (line,) = metrics(
        run(model_folder(), questions, tmp_path / "run", **settings, loss_type=loss, beta=0, max_steps=1)
    )
    assert line["loss"] == pytest.approx(line["entropy"], rel=0.02)


@pytest.mark.parametrize(
    ("key", "code", "message"),
    [
        ("advantage_estimator", "def advantages(rewards): ...", r"must define advantages\(rewards, \*\*"),
        ("advantage_estimator", "def advantages(rewards, **_): return rewards[0]", r"shape \(2, 4\)"),
        ("advantage_estimator", "def advantages(rewards, **_): return rewards[..., None]", "each token"),
        ("advantage_estimator", "def advantages(rewards, **_): return rewards + 1e999", "finite"),
        ("advantage_estimator", "def advantages(rewards, **c):\n c['gone']", "raised KeyError at line 2"),
        ("loss_type", "def loss(log_probs, **_): return log_probs.mean()", "a loss for each token"),
        ("loss_type", "def loss(log_probs, **_): return log_probs.detach()", "with a gradient"),
        ("loss_type", "def loss(p, **_): ...\ndef token_weights(n, **_): return -n", "weights from 0"),
        ("rewards", "def reward(images, **_):\n return [i[0].gone for i in images]", "raised Attr.* line 2"),
    ],
)
def test_check_tries_each_hook(mvstride, model_folder, questions, tmp_path, key, code, message):
    values = {"model": str(model_folder()), "data": questions, "output_dir": str(tmp_path / "run")}
    values |= grpo_settings(tmp_path) | {key: hook(tmp_path, "mine.py", code)}
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(values))
    with pytest.raises(UserError, match=rf"mine\.py.*{message}"):
        mvstride("check", tmp_path / "recipe.yaml")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"advantage_estimator": "rlo"}, "did you mean 'rloo'"),
        ({"loss_type": "cispo", "epsilon_high": 0.28}, "caps the ratio at this value"),
        ({"top_p": 0.9, "use_vllm": True}, "vllm_importance_sampling_correction: false"),
    ],
)
def test_settings_that_cannot_be_meant(values, message):
    with pytest.raises(UserError, match=message):
        validate(GrpoConfig, {"rewards": "a.py"} | values, "recipe")


def test_rloo_updates_as_trls_rloo_trainer(model_folder, tmp_path, monkeypatch):
    """TRL sums each rollout's tokens, where dr_grpo divides that sum by the limit of 8."""
    from datasets import Dataset
    from trl import RLOOConfig, RLOOTrainer

    from mvstride.models.families import load_family
    from mvstride.models.loader import load_weights
    from tests.support import INFERENCE_CONFIG

    data = write_lines(tmp_path / "data.jsonl", [row(n, "the chair " * (n + 1), "") for n in range(3)])
    steps = spy_on_groups(monkeypatch)
    ours = grpo_settings(tmp_path) | SGD | {"learning_rate": 8 * SGD["learning_rate"], "beta": 0}
    ours |= {"advantage_estimator": "rloo", "loss_type": "dr_grpo", "max_steps": 1}
    folder = run(model_folder(), data, tmp_path / "ours", **ours)
    ((records, groups),) = steps

    class Replay(RLOOTrainer):
        def _generate_single_turn(self, *arguments, **options):
            return [rollout.tokens.tolist() for group in groups for rollout in group.rollouts]

    config = RLOOConfig(
        output_dir=tmp_path / "trl",
        per_device_train_batch_size=12,
        max_steps=1,
        num_generations=4,
        beta=0,
        shuffle_dataset=False,
        save_strategy="no",
        use_cpu=True,
        bf16=False,
        disable_tqdm=True,
        model_init_kwargs={"dtype": torch.float32},
        **SGD,
    )
    trainer = Replay(
        str(model_folder()),
        lambda completion_ids, **_: [sum(ids) % 5 for ids in completion_ids],
        config,
        Dataset.from_list([{"prompt": [{"role": "user", "content": r.prompt[0].text}]} for r in records]),
        processing_class=load_family(model_folder(), INFERENCE_CONFIG).processor,
    )
    trainer.train()
    start = load_weights(model_folder(), torch.float32).state_dict()
    expected = {name: w.detach().double() - start[name] for name, w in trainer.model.named_parameters()}
    assert_same_tensors(update(folder, model_folder()), expected, 2e-4)


HALF = """def reward(completion_ids, hard, trainer_state, **columns):
    bonus = 1000 * trainer_state.global_step / trainer_state.max_steps
    return [bonus + sum(ids) % 97 * counts for ids, counts in zip(completion_ids, hard)]
"""


def test_dynamic_sampling_trains_on_groups_that_differ_and_resumes_exactly(
    model_folder, questions, tmp_path, monkeypatch
):
    settings = grpo_settings(tmp_path, HALF) | {"global_batch_size": 4, "max_steps": 4, "save_steps": 2}
    settings |= {"dynamic_sampling": True, "max_resample_times": 9}
    trained = []

    def learn(self, prompts, groups, original=Grpo.learn):
        trained.append([record.columns["hard"] for record in prompts.records])
        assert [np.ptp(group.rewards) > 0 for group in groups] == [True] * 4
        return original(self, prompts, groups)

    monkeypatch.setattr(Grpo, "learn", learn)
    unbroken = run(model_folder(), questions, tmp_path / "unbroken", **settings)
    assert trained == [[1] * 4] * 4
    lines = metrics(unbroken)
    assert np.mean([line["all_equal_share"] for line in lines]) == 0.5
    assert [line["reward"] // 250 for line in lines] == [0, 1, 2, 3], "rewards must see the trainer's state"
    assert all(line["sampler_gap"] < 1e-4 for line in lines), "each group must stay with its own prompt"
    assert any(line["resampled_batches"] for line in lines[2:])

    on_call(monkeypatch, Engine, "update", 3, throw(KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        run(model_folder(), questions, tmp_path / "cut", **settings)
    resumed = run(model_folder(), questions, tmp_path / "cut", **settings)
    torch.testing.assert_close(weights(resumed / "final"), weights(unbroken / "final"), rtol=0, atol=0)


def test_a_step_with_nothing_to_learn_still_ends(model_folder, questions, tmp_path, monkeypatch):
    """Every group is equal however often it is drawn again, and every rollout is cut off and masked."""
    settings = grpo_settings(tmp_path, "def reward(completions, **_):\n    return [1] * len(completions)\n")
    settings |= {"dynamic_sampling": True, "mask_truncated_completions": True, "max_completion_length": 1}
    (line,) = metrics(run(model_folder(), questions, tmp_path / "run", **settings, max_steps=1))
    assert (line["resampled_batches"], line["trained_all_equal_share"], line["grad_norm"]) == (3, 1, 0)


@pytest.mark.parametrize("stage", ["sft", "grpo"])
def test_a_sources_weight_scales_its_share_of_the_update(model_folder, tmp_path, stage):
    """The two sources have replies of one length, so weights 3 and 1 give them 3/4 and 1/4 of the step."""
    for name, question in (("a", "the chair"), ("b", "the the chair is")):
        write_lines(tmp_path / f"{name}.jsonl", [row(name, question, "left")])
    settings = SGD | {"max_steps": 1} | (grpo_settings(tmp_path) if stage == "grpo" else {})

    def moved(a, b):
        sources = [{"path": "a.jsonl", "loss_weight": a}, {"path": "b.jsonl", "loss_weight": b}]
        (mixture := tmp_path / f"{a}{b}.yaml").write_text(yaml.safe_dump({"sources": sources}))
        return update(run(model_folder(), mixture, tmp_path / f"{a}{b}", **settings), model_folder())

    first, second = moved(1, 0), moved(0, 1)
    assert not torch.allclose(first["lm_head.weight"], second["lm_head.weight"])
    assert_same_tensors(moved(3, 1), {name: 0.75 * first[name] + 0.25 * second[name] for name in first}, 1e-3)
