"""A run is never lost, and never continued as another."""

import json
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys

import pytest
import torch

from mvstride.errors import UserError
from mvstride.training.engines.base import Engine, PlainEngine
from mvstride.training.objectives.sft import Supervised
from mvstride.training.run.folder import RunFolder
from mvstride.training.trainer import train
from tests.support import write_images
from tests.training.support import (
    grpo_settings,
    metrics,
    on_call,
    recipe,
    row,
    run,
    throw,
    update,
    weights,
    write_data,
    write_lines,
)


class PowerCut(BaseException):
    pass


def without_times(lines):
    return [{key: value for key, value in line.items() if "second" not in key} for line in lines]


@pytest.mark.parametrize("kind", ["sft", "bf16 lora", "grpo"])
def test_a_run_cut_in_epoch_two_ends_as_an_unbroken_one(model_folder, data, tmp_path, monkeypatch, kind):
    settings = {"max_steps": 7, "save_steps": 2} | {
        "sft": {},
        "bf16 lora": {"precision": "bf16", "lora": {"r": 2}},
        "grpo": grpo_settings(tmp_path),
    }[kind]
    unbroken = run(model_folder(), data, tmp_path / "unbroken", **settings)
    on_call(monkeypatch, Engine, "update", 6, throw(PowerCut))
    with pytest.raises(PowerCut):
        run(model_folder(), data, tmp_path / "cut", **settings)
    with (tmp_path / "cut/metrics.jsonl").open("a") as file:
        file.write('{"step": 6, "lo')
    (tmp_path / "cut/.checkpoint-6.partial").mkdir()

    resumed = run(model_folder(), data, tmp_path / "cut", **settings)
    torch.testing.assert_close(weights(resumed / "final"), weights(unbroken / "final"), rtol=0, atol=0)
    assert without_times(metrics(resumed)) == without_times(metrics(unbroken))
    assert [line["step"] for line in metrics(resumed)] == list(range(1, 8))
    assert sorted(path.name for path in resumed.glob("*checkpoint*")) == ["checkpoint-6", "checkpoint-7"]


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGTERM])
def test_a_signal_to_every_process_saves_and_stops(model_folder, data, tmp_path, monkeypatch, number):
    others = set(multiprocessing.active_children())

    def signal_all(_):
        processes = [os.getpid(), *(child.pid for child in set(multiprocessing.active_children()) - others)]
        assert len(processes) == 2
        subprocess.run(
            [sys.executable, "-c", f"import os\nfor p in {processes}: os.kill(p, {number})"], check=True
        )

    on_call(monkeypatch, Engine, "update", 2, signal_all)
    assert not train(recipe(model_folder(), data, tmp_path, max_steps=4, dataloader_num_workers=1))
    assert RunFolder(tmp_path).saved_steps() == [2]
    assert not (tmp_path / "final").exists()
    assert [line["step"] for line in metrics(run(model_folder(), data, tmp_path, max_steps=4))] == [
        1,
        2,
        3,
        4,
    ]


def test_a_used_folder_refuses_another_run_and_names_the_difference(model_folder, images, tmp_path):
    pictures = shutil.copytree(images[0].parent, tmp_path / "images")
    data = write_data(tmp_path / "data.jsonl", sorted(pictures.iterdir()))
    settings = grpo_settings(tmp_path) | {"max_steps": 1}
    folder = run(model_folder(), data, tmp_path / "run", **settings)
    saved = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    def refused(message, model=model_folder(), **changes):  # noqa: B008
        with pytest.raises(UserError, match=message):
            run(model, data, folder, **settings | changes)

    run(model_folder(), data, folder, **settings | {"save_steps": 7, "row_tokens": 300})  # the same run
    refused(r"learning_rate: 0\.001 then, 0\.002 now", learning_rate=2e-3)
    refused(r"model \(content\) differs: .*model\.safetensors", model=folder / "final")
    (tmp_path / "score.py").write_text("def reward(completions, **_):\n    return [1] * len(completions)\n")
    refused(r"score\.py \(code\) differs")
    shutil.copy(pictures / "1.png", pictures / "0.png")
    refused(r"data \(content\)")
    assert saved == {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_run_from_before_a_key_existed_had_its_default(model_folder, data, tmp_path):
    stored = json.loads((run(model_folder(), data, tmp_path) / "run.json").read_text())
    for key in ("mode", "max_text_tokens", "generation"):
        del stored["settings"][key]
    (tmp_path / "run.json").write_text(json.dumps(stored))
    run(model_folder(), data, tmp_path)
    with pytest.raises(UserError, match="max_text_tokens: None then, 5 now"):
        run(model_folder(), data, tmp_path, max_text_tokens=5)


def test_another_trainers_folder_is_left_alone(model_folder, data, tmp_path):
    (tmp_path / "checkpoint-5").mkdir()
    with pytest.raises(UserError, match="not made by mvstride"):
        run(model_folder(), data, tmp_path)


def test_two_launches_cannot_share_a_folder(model_folder, data, tmp_path, monkeypatch):
    claim = (
        "import sys; from mvstride.training.run.folder import RunFolder; RunFolder(sys.argv[1]).claim({}, {})"
    )
    errors = []

    def second_launch(_):
        errors.append(
            subprocess.run([sys.executable, "-c", claim, tmp_path], capture_output=True, text=True).stderr
        )

    on_call(monkeypatch, Engine, "update", 1, second_launch)
    run(model_folder(), data, tmp_path)
    assert "another process is training in" in errors[0]


@pytest.mark.parametrize("what", ["loss", "gradient's norm"])
def test_a_value_that_is_not_finite_names_the_records_and_harms_no_weight(
    model_folder, tmp_path, monkeypatch, what
):
    data = write_lines(tmp_path / "data.jsonl", [row(name, "is", "left") for name in ("first", "second")])
    held = []

    def poison(engine):
        held.extend([engine.trainable, {name: p.detach().clone() for name, p in engine.trainable.items()}])
        (engine._loss if what == "loss" else engine.trainable["lm_head.weight"].grad).fill_(torch.nan)

    on_call(monkeypatch, Engine, "update", 2, poison)
    with pytest.raises(UserError, match=f"step 2: the {what} is nan.*records: (first, second|second, first)"):
        run(model_folder(), data, tmp_path / "run")
    torch.testing.assert_close(*held, rtol=0, atol=0)
    assert not (tmp_path / "run/final").exists()


def test_a_full_disk_keeps_the_last_checkpoint(model_folder, data, tmp_path, monkeypatch):
    settings = {"max_steps": 3, "save_steps": 1, "save_total_limit": 1}
    on_call(
        monkeypatch, PlainEngine, "state", 2, lambda _, folder: (folder / "state.pt").symlink_to("/dev/full")
    )
    with pytest.raises(UserError, match="is the disk full"):
        run(model_folder(), data, tmp_path, **settings)
    assert [path.name for path in tmp_path.glob("*checkpoint*")] == ["checkpoint-1"]
    assert [line["step"] for line in metrics(run(model_folder(), data, tmp_path, **settings))] == [1, 2, 3]


def test_a_fault_in_validation_loses_no_step(model_folder, data, tmp_path, monkeypatch):
    held_out = write_data(tmp_path / "valid.jsonl", write_images(tmp_path / "other", seed=1), count=2, seed=1)
    on_call(monkeypatch, Supervised, "validate", 1, throw(PowerCut))
    with pytest.raises(PowerCut):
        run(
            model_folder(),
            data,
            tmp_path / "run",
            eval_data=held_out,
            max_steps=3,
            eval_steps=2,
            save_steps=2,
        )
    assert RunFolder(tmp_path / "run").saved_steps() == [2]
    assert [line["step"] for line in metrics(tmp_path / "run")] == [1, 2]


def test_a_failed_export_leaves_no_final_and_loses_no_step(model_folder, data, tmp_path, monkeypatch):
    from mvstride.models.inference_config import InferenceConfig

    on_call(monkeypatch, InferenceConfig, "save", 1, throw(OSError(28, "No space left on device")))
    with pytest.raises(UserError, match="No space left"):
        run(model_folder(), data, tmp_path)
    assert not list(tmp_path.glob("*final*"))
    on_call(monkeypatch, Engine, "update", 1, throw(AssertionError("trained again")))
    assert any(
        change.any() for change in update(run(model_folder(), data, tmp_path), model_folder()).values()
    )


def test_out_of_memory_names_the_setting_to_lower(model_folder, data, tmp_path, monkeypatch):
    on_call(monkeypatch, Engine, "add", 1, throw(torch.OutOfMemoryError("CUDA out of memory")))
    with pytest.raises(UserError, match=r"lower row_tokens \(now 200\)"):
        run(model_folder(), data, tmp_path)


def test_an_over_long_record_is_named_before_any_weight_loads_and_never_cut(model_folder, tmp_path, capsys):
    no_weights = shutil.copytree(
        model_folder(), tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors")
    )
    data = write_lines(
        tmp_path / "data.jsonl", [row("short", "is", "left"), row("long", "is", "left " * 300)]
    )
    with pytest.raises(UserError, match=r"data.jsonl:2 \(id 'long'\): \d+ tokens exceed row_tokens 200"):
        run(no_weights, data, tmp_path / "run")
    assert not (tmp_path / "run").exists()
    run(model_folder(), data, tmp_path / "run", skip_bad_records=True)
    assert "1 records (1 bad ones skipped)" in capsys.readouterr().out


def test_validation_images_in_the_training_data_are_refused(model_folder, data, images, tmp_path):
    held_out = write_lines(tmp_path / "valid.jsonl", [row(0, "is", "left", images[:1])])
    with pytest.raises(UserError, match="held-out data"):
        run(model_folder(), data, tmp_path / "run", eval_data=held_out)


def test_a_model_that_lacks_weights_is_refused(model_folder, data, tmp_path):
    from safetensors.torch import save_file

    folder = shutil.copytree(model_folder(), tmp_path / "model")
    save_file(
        {name: w for name, w in weights(folder).items() if "lm_head" not in name},
        folder / "model.safetensors",
    )
    with pytest.raises(UserError, match="lacks 1 weights, such as lm_head"):
        run(folder, data, tmp_path / "run")


def test_a_models_own_code_is_never_run(model_folder, data, tmp_path):
    folder = shutil.copytree(model_folder(), tmp_path / "model")
    (folder / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (folder / "config.json").write_text(
        json.dumps({"model_type": "custom", "auto_map": {"AutoConfig": "custom.C"}})
    )
    with pytest.raises(UserError, match="is a custom model"):
        run(folder, data, tmp_path / "run")
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_wandb_gets_the_metrics_and_no_file_gets_a_key(model_folder, data, tmp_path, monkeypatch):
    secret = "0123456789abcdef" * 2 + "01234567"
    settings = {
        "WANDB_MODE": "offline",
        "WANDB_ERROR_REPORTING": "false",
        "WANDB_API_KEY": secret,
        "HF_TOKEN": secret,
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    folder = run(model_folder(), data, tmp_path / "run", **grpo_settings(tmp_path), report_to="wandb")
    [history] = folder.glob("wandb/offline-run-*/*.wandb")
    assert b"rewards/score" in history.read_bytes()
    assert not [path for path in folder.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()]
