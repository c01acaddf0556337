"""Keeping the best checkpoint, and TensorBoard's view of a run."""

import math

import pytest
import torch

import mvstride
from mvstride.errors import UserError
from mvstride.training.objectives.sft import Supervised
from mvstride.training.run.folder import RunFolder
from tests.support import write_images
from tests.training.support import grpo_settings, metrics, recipe, run, stopped, weights, write_data

SCORES = [math.nan, 1.0, 3.0, 1.0]


@pytest.fixture(scope="module")
def usual(model_folder, data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("valid")
    held_out = write_data(folder / "valid.jsonl", write_images(folder, seed=1), count=2, seed=1)
    return {"model": model_folder(), "data": data, "eval_data": held_out, "eval_steps": 1, "max_steps": 4}


@pytest.fixture
def scripted(monkeypatch):
    """Validation gives `SCORES` in turn."""
    scores = iter(SCORES)
    monkeypatch.setattr(Supervised, "validate", lambda *_: {"eval_loss": next(scores)})


@pytest.mark.parametrize(("greater", "best"), [(None, 2), (True, 3)])
def test_the_best_checkpoint_is_kept_beside_the_newest(usual, scripted, tmp_path, greater, best):
    run(
        **usual,
        output_dir=tmp_path,
        metric_for_best_model="loss",
        greater_is_better=greater,
        save_total_limit=1,
    )
    assert RunFolder(tmp_path).saved_steps() == [best, 4]
    assert (tmp_path / "best-checkpoint").resolve() == tmp_path / f"checkpoint-{best}"
    last = mvstride.export(tmp_path / "checkpoint-4", tmp_path / "last")
    torch.testing.assert_close(weights(tmp_path / "final"), weights(last), rtol=0, atol=0)


def test_final_is_the_best_although_the_run_stopped_before_each_validation(usual, scripted, tmp_path):
    settings = usual | {"load_best_model_at_end": True, "save_total_limit": 1}
    for _ in range(3):
        stopped(**settings, output_dir=tmp_path / "run")
    with pytest.raises(UserError, match="eval_steps: 1 then, 2 now"):
        run(**settings | {"eval_steps": 2}, output_dir=tmp_path / "run")
    folder = run(**settings, output_dir=tmp_path / "run")
    assert [line["eval_loss"] for line in metrics(folder)][1:] == SCORES[1:]
    assert all("loss" in line for line in metrics(folder))
    second = mvstride.export(folder / "checkpoint-2", tmp_path / "second")
    torch.testing.assert_close(weights(folder / "final"), weights(second), rtol=0, atol=0)


def test_resuming_without_the_metric_leaves_the_best(usual, tmp_path):
    settings = usual | {"output_dir": tmp_path, "save_total_limit": 1, "max_steps": 3}
    for _ in range(2):
        stopped(**settings, metric_for_best_model="loss")
    run(**settings)
    assert RunFolder(tmp_path).saved_steps() == [1, 3]
    assert (tmp_path / "best-checkpoint").resolve() == tmp_path / "checkpoint-1"


def test_a_metric_that_validation_cannot_give_is_refused_at_once(usual, tmp_path):
    grpo = usual | grpo_settings(tmp_path) | {"output_dir": tmp_path}
    assert recipe(**grpo, load_best_model_at_end=True).best_metric == ("eval_reward", 1)
    assert recipe(**grpo, metric_for_best_model="eval_rewards/score").best_metric == ("eval_rewards/score", 1)
    with pytest.raises(UserError, match=r"gives reward, rewards/score.*no loss"):
        recipe(**grpo, metric_for_best_model="eval_loss")
    with pytest.raises(UserError, match="need eval_data"):
        recipe(**grpo | {"eval_data": None}, load_best_model_at_end=True)


def test_tensorboard_shows_each_step_once_after_a_resume(usual, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    settings = usual | grpo_settings(tmp_path) | {"max_steps": 2, "global_batch_size": 2}
    settings |= {"report_to": "tensorboard", "output_dir": tmp_path / "run", "save_steps": 1}
    folder = RunFolder(run(**settings))
    for result in (folder.final, folder.checkpoint(2)):
        result.rename(tmp_path / result.name)
    run(**settings)
    events = EventAccumulator(str(folder.path / "tensorboard")).Reload()
    for tag, key in (
        ("train/reward", "reward"),
        ("eval/reward", "eval_reward"),
        ("train/seconds", "seconds"),
    ):
        expected = [(line["step"], pytest.approx(line[key])) for line in metrics(folder.path)]
        assert [(event.step, event.value) for event in events.Scalars(tag)] == expected
    text = events.Tensors("completions/text_summary")[0].tensor_proto.string_val[0].decode()
    assert "completion: " in text and all(
        line.startswith("    ") for line in text.splitlines() if line.strip()
    )
