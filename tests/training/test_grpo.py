import numpy as np
import pytest
import torch

from mvstride.errors import UserError
from mvstride.models.families import load_family
from mvstride.models.loader import load_weights
from mvstride.records import read_records
from mvstride.records.media.loading import load_image
from mvstride.training.engines.base import Engine
from mvstride.training.objectives.rollouts import Rollouts
from tests.support import INFERENCE_CONFIG, assert_same_tensors, write_images
from tests.training.support import grpo_settings, metrics, row, run, update, write_data, write_lines

SGD = {"optim": "sgd", "learning_rate": 0.05, "max_grad_norm": 0, "lr_scheduler_type": "constant"}


def spy_on_groups(monkeypatch, change=lambda group: group, stops=None):
    seen, stops = [], [] if stops is None else stops

    def groups(self, prompts, *arguments, original=Rollouts.groups):
        self.engine.policy.stop_tokens = [
            *self.engine.policy.stop_tokens,
            *range(20, 400, 9),
        ]  # uneven lengths
        stops[:] = self.engine.policy.stop_tokens
        seen.append((prompts.records, [change(group) for group in original(self, prompts, *arguments)]))
        return seen[-1][1]

    monkeypatch.setattr(Rollouts, "groups", groups)
    return seen


def train_with_trl(folder, steps, output_dir, settings, stops):
    """TRL's trainer on given rollouts and rewards. Everything after the sampling is TRL's own."""
    from datasets import Dataset
    from trl import GRPOConfig, GRPOTrainer

    rows, replies, rewards = [], [], {}
    for records, groups in steps:
        for record, group in zip(records, groups, strict=True):
            content = [{"type": "image"}] * len(record.media) + [
                {"type": "text", "text": record.prompt[0].text}
            ]
            images = [load_image(image) for image in record.media]
            rows.append({"prompt": [{"role": "user", "content": content}], "images": images})
            for rollout, reward in zip(group.rollouts, group.rewards, strict=True):
                replies.append(rollout.tokens.tolist())
                rewards[tuple(replies[-1])] = float(reward)
    waiting = iter(replies)

    class Replay(GRPOTrainer):
        def _generate_single_turn(self, prompt_ids, *arguments, **options):
            return [next(waiting) for _ in prompt_ids], None, None

    iterations = settings.get("num_iterations", 1)
    config = GRPOConfig(
        output_dir=output_dir,
        per_device_train_batch_size=len(replies) // len(steps),
        max_steps=len(steps) * iterations,
        num_generations=4,
        max_completion_length=8,
        use_bias_correction_kl=False,
        shuffle_dataset=False,
        logging_steps=1,
        save_strategy="no",
        use_cpu=True,
        bf16=False,
        activation_checkpointing=False,
        disable_tqdm=True,
        model_init_kwargs={"dtype": torch.float32},
        **SGD | settings,
    )
    trainer = Replay(
        str(folder),
        lambda completion_ids, **_: [rewards[tuple(ids)] for ids in completion_ids],
        config,
        Dataset.from_list(rows),
        processing_class=load_family(folder, INFERENCE_CONFIG).processor,
    )
    trainer.eos_token_ids = stops
    trainer.train()
    logged = [line for line in trainer.state.log_history if "grad_norm" in line]
    means = {
        key: np.reshape([line[key] for line in logged], (-1, iterations)).mean(1)
        for key in ("loss", "grad_norm")
    }
    return trainer.model, means, logged


@pytest.mark.parametrize(
    "settings",
    [
        {"loss_type": "grpo", "beta": 0.04},
        {"loss_type": "dapo", "beta": 0.0, "num_iterations": 2, "epsilon": 0.02, "epsilon_high": 0.03},
        {"loss_type": "dr_grpo", "beta": 0.5, "scale_rewards": "none", "temperature": 0.8},
        {
            "loss_type": "grpo",
            "beta": 0.1,
            "num_iterations": 2,
            "importance_sampling_level": "sequence",
            "epsilon": 0.01,
        },
        {"loss_type": "cispo", "beta": 0.0, "num_iterations": 2, "epsilon_high": 1.01},
        {"loss_type": "grpo", "beta": 0.0, "entropy_coef": 5.0, "temperature": 0.3, "top_p": 0.9},
        {"loss_type": "dapo", "beta": 0.1, "mask_truncated_completions": True, "entropy_coef": 0.3},
        {"loss_type": "grpo", "beta": 0.0, "mask_truncated_completions": True},
    ],
    ids=["grpo", "dapo", "dr_grpo", "gspo", "cispo", "entropy-top_p", "masked-dapo", "masked-grpo"],
)
def test_loss_and_updates_equal_trl_on_the_same_rollouts(
    model_folder, images, tmp_path, monkeypatch, settings
):
    questions = [row(n, "the chair " * (n + 1), "", images[n // 2 : n // 2 + 1 + n % 2]) for n in range(6)]
    data = write_lines(tmp_path / "data.jsonl", [r | {"messages": r["messages"][:1]} for r in questions])
    # The prompt with one "chair" earns the same whatever the reply, so that its group is skipped at beta 0.
    reward = (
        "def reward(prompts, completion_ids, **columns):\n"
        "    counted = [prompt[0]['content'].count('chair') > 1 for prompt in prompts]\n"
        "    return [sum(ids) % 5 * counts for counts, ids in zip(counted, completion_ids)]\n"
    )
    steps = spy_on_groups(monkeypatch, stops=(stops := []))
    ours = (
        grpo_settings(tmp_path, reward)
        | SGD
        | settings
        | {"global_batch_size": 3, "freeze": [], "row_tokens": 90}
    )
    folder = run(model_folder(), data, tmp_path / "ours", **ours)
    assert len({len(rollout.tokens) for _, groups in steps for g in groups for rollout in g.rollouts}) > 3

    model, means, logged = train_with_trl(model_folder(), steps, tmp_path / "trl", settings, stops)
    start = load_weights(model_folder(), torch.float32).state_dict()
    expected = {name: weight.detach().double() - start[name] for name, weight in model.named_parameters()}
    assert_same_tensors(update(folder, model_folder()), expected, 2e-4)
    for key, values in means.items():
        assert [line[key] for line in metrics(folder)] == pytest.approx(values, rel=1e-4, abs=1e-6)
    assert all(0 < line["truncated_share"] < 1 for line in metrics(folder))
    if "num_iterations" in settings:
        key = "cispo_clip_ratio" if settings["loss_type"] == "cispo" else "clip_ratio/region_mean"
        assert max(line[key] for line in logged) > 0, "nothing was clipped"


def test_grpo_raises_a_reward_that_can_be_learned(model_folder, images, tmp_path):
    """One picture pays for a token numbered below 128, and the other for one of the next 128."""
    data = write_lines(
        tmp_path / "data.jsonl", [row(n, "is", "-", [images[n]]) | {"half": n} for n in (0, 1)]
    )
    reward = "def reward(completion_ids, half, **_):\n"
    reward += "    return [i[0] // 128 == h for i, h in zip(completion_ids, half)]"
    settings = grpo_settings(tmp_path, reward) | {"num_generations": 16, "max_completion_length": 1}
    lines = metrics(run(model_folder(), data, tmp_path / "run", **settings, max_steps=60, learning_rate=3e-3))
    assert np.mean([line["reward"] for line in lines[:3]]) < 0.55
    assert np.mean([line["reward"] for line in lines[-5:]]) > 0.85
    assert max(line["sampler_gap"] for line in lines) < 1e-4, "the sampler must run on the live weights"
    assert lines[0]["kl"] == 0 < lines[-1]["kl"]
    assert lines[0]["entropy"] > lines[-1]["entropy"]
    assert {"rewards/score", "completion_length", "all_equal_share"} < lines[0].keys()
    assert metrics(tmp_path / "run", "completions.jsonl")[0].keys() == {
        "step",
        "id",
        "prompt",
        "solution",
        "completion",
        "reward",
        "rewards/score",
    }


def test_without_kl_equal_rewards_cost_no_update_work(model_folder, data, tmp_path, monkeypatch):
    sizes = []

    def log_probs(engine, row, temperature, original=Engine.log_probs, **options):
        sizes.append(len(row.tokens))
        return original(engine, row, temperature, **options)

    monkeypatch.setattr(Engine, "log_probs", log_probs)
    settings = grpo_settings(tmp_path, "def reward(completions, **_):\n    return [0.1] * len(completions)\n")
    folder = run(model_folder(), data, tmp_path / "run", **settings, beta=0)
    assert sizes == [1, 1]
    assert [line["all_equal_share"] for line in metrics(folder)] == [1, 1]
    assert not any(change.any() for change in update(folder, model_folder()).values())


@pytest.mark.parametrize("token", ["<|image_pad|>", "<|video_pad|>", "<|vision_start|>"])
def test_a_sampled_placeholder_does_not_end_the_run(model_folder, data, tmp_path, monkeypatch, token):
    from mvstride.inference.decoding import draws

    placeholder = load_family(model_folder(), INFERENCE_CONFIG).processor.tokenizer.convert_tokens_to_ids(
        token
    )
    choose, bias = draws.choose, torch.tensor([placeholder])
    monkeypatch.setattr(
        draws, "choose", lambda logits, *rest: choose(logits.index_fill(-1, bias, 6.0), *rest)
    )
    steps = spy_on_groups(monkeypatch)
    folder = run(model_folder(), data, tmp_path / "run", **grpo_settings(tmp_path))
    assert sum(placeholder in rollout.tokens for group in steps[0][1] for rollout in group.rollouts) > 12
    assert all(line["grad_norm"] > 0 for line in metrics(folder))


def test_a_fresh_adapters_reference_is_the_adapter_switched_off(model_folder, data, tmp_path):
    settings = grpo_settings(tmp_path) | {"lora": {"r": 2}, "learning_rate": 1e-2, "max_steps": 3}
    lines = metrics(run(model_folder(), data, tmp_path / "run", **settings))
    assert lines[0]["kl"] == 0 < lines[1]["kl"]
    assert all(line["grad_norm"] > 0 for line in lines)


def test_reward_weights_and_validation(model_folder, data, tmp_path):
    (tmp_path / "two.py").write_text("def reward(completions, **_):\n    return [2] * len(completions)\n")
    settings = grpo_settings(tmp_path)
    settings["rewards"].append(str(tmp_path / "two.py"))
    questions = {record.id: record.prompt[0].text for record in read_records(data)}
    held_out = write_data(tmp_path / "valid.jsonl", write_images(tmp_path / "other", seed=1), count=7, seed=1)
    line = metrics(
        run(model_folder(), data, tmp_path / "run", **settings, reward_weights=[1, 5], eval_data=held_out)
    )[-1]
    assert line["reward"] == pytest.approx(line["rewards/score"] + 10)
    for shown in metrics(tmp_path / "run", "completions.jsonl"):
        assert (shown["reward"], shown["rewards/two"]) == (shown["rewards/score"] + 10, 2)
        assert shown["prompt"] == f"user: {questions[shown['id']]}"
    assert line["eval_reward"] == pytest.approx(line["eval_rewards/score"] + 10)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def score(completions): ...", "must define `reward`"),
        ("def reward(completions, solution): ...", "must define reward"),
        ("def reward(**columns): return [1.0]", "must return 24 finite numbers"),
        (
            "def reward(completions, **_): return [float('nan')] * len(completions)",
            "must return 24 finite numbers",
        ),
    ],
)
def test_a_faulty_reward_is_named(model_folder, data, tmp_path, code, message):
    with pytest.raises(UserError, match=f"score.py {message}"):
        run(model_folder(), data, tmp_path / "run", **grpo_settings(tmp_path, code))
