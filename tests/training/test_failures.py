"""A failure costs one step at most."""

import multiprocessing
import os
import signal
import subprocess
import time

import pytest
import torch

from mvstride.errors import UserError
from mvstride.settings import write_yaml
from mvstride.training.engines.base import Engine, PlainEngine
from mvstride.training.planning import resources
from mvstride.training.run import checkpoints, watchdog
from mvstride.training.run.folder import RunFolder
from mvstride.training.run.stopping import STOPPED
from tests.training.support import (
    ON_CPU,
    ROOT,
    VARIED,
    grpo_settings,
    launch_command,
    metrics,
    on_call,
    recipe,
    run,
    throw,
    weights,
)


def saved(folder):
    return RunFolder(folder).saved_steps()


def assert_same_model(folder, unbroken):
    torch.testing.assert_close(weights(folder / "final"), weights(unbroken / "final"), rtol=0, atol=0)
    assert [line["loss"] for line in metrics(folder)] == [line["loss"] for line in metrics(unbroken)]


def failing(call, statement, rank=None):
    """A reward that runs `statement` on its given call."""
    condition = f"len(calls) == {call}" + ("" if rank is None else f" and os.environ['RANK'] == '{rank}'")
    return f"import os, sys, time\ncalls = []\n{VARIED}".replace(
        "    return", f"    calls.append(0)\n    if {condition}:\n        {statement}\n    return"
    )


@pytest.fixture(scope="module")
def unbroken(model_folder, data, tmp_path_factory):
    return run(model_folder(), data, tmp_path_factory.mktemp("unbroken"), max_steps=4)


@pytest.mark.parametrize("statement", ["1 / 0", "sys.exit()"])
def test_a_failed_reward_saves_the_step_before_and_resumes_once_mended(
    model_folder, data, tmp_path, statement
):
    with pytest.raises(UserError, match=r"score\.py"):
        run(
            model_folder(),
            data,
            tmp_path / "run",
            max_steps=4,
            **grpo_settings(tmp_path, failing(3, statement)),
        )
    assert saved(tmp_path / "run") == [2]
    mended = grpo_settings(tmp_path) | {"max_steps": 4}
    with pytest.raises(UserError, match="resume_with_new_code"):
        run(model_folder(), data, tmp_path / "run", **mended)
    resumed = run(model_folder(), data, tmp_path / "run", resume_with_new_code=True, **mended)
    assert_same_model(resumed, run(model_folder(), data, tmp_path / "unbroken", **mended))


@pytest.mark.parametrize(("during", "kept"), [("add", 2), ("_step", 3)])
def test_ctrl_c_saves_and_lets_an_update_end(
    model_folder, data, tmp_path, monkeypatch, unbroken, during, kept
):
    def press(engine, *_):
        signal.raise_signal(signal.SIGINT)

    on_call(monkeypatch, PlainEngine, during, 3, press)
    with pytest.raises(KeyboardInterrupt):
        run(model_folder(), data, tmp_path, max_steps=4, row_tokens=1000)
    assert saved(tmp_path) == [kept]
    assert len(metrics(run(model_folder(), data, tmp_path, max_steps=4))) == 4


def test_weights_that_are_half_updated_are_never_saved(model_folder, data, tmp_path, monkeypatch):
    on_call(monkeypatch, torch.optim.AdamW, "step", 3, throw(RuntimeError("halfway")))
    with pytest.raises(RuntimeError, match="halfway"):
        run(model_folder(), data, tmp_path / "sft", max_steps=4)
    on_call(monkeypatch, Engine, "update", 4, throw(RuntimeError("between two iterations")))
    with pytest.raises(RuntimeError, match="between"):
        run(model_folder(), data, tmp_path / "grpo", max_steps=4, num_iterations=2, **grpo_settings(tmp_path))
    assert saved(tmp_path / "sft") == saved(tmp_path / "grpo") == []


def test_a_dead_data_worker_loses_no_finished_step(model_folder, data, tmp_path, monkeypatch):
    others = set(multiprocessing.active_children())

    def kill_the_worker(*_):
        [worker] = set(multiprocessing.active_children()) - others
        worker.kill()
        time.sleep(0.2)

    on_call(monkeypatch, PlainEngine, "_step", 2, kill_the_worker)
    with pytest.raises((RuntimeError, OSError, EOFError)):
        run(model_folder(), data, tmp_path, max_steps=20, dataloader_num_workers=1)
    assert saved(tmp_path) == [len(metrics(tmp_path))] and len(metrics(tmp_path)) >= 2


def test_a_stalled_step_says_where_it_is_and_saves(
    model_folder, data, tmp_path, monkeypatch, capsys, unbroken
):
    def wait_for_the_checkpoint(*_):
        monkeypatch.setattr(watchdog, "STALL_SECONDS", 0)
        for _ in range(600):
            if saved(tmp_path) == [2]:
                return
            time.sleep(0.1)
        pytest.fail("nothing was saved")

    monkeypatch.setattr(watchdog, "STALL_FACTOR", 0)
    on_call(monkeypatch, Engine, "update", 3, wait_for_the_checkpoint)
    assert_same_model(run(model_folder(), data, tmp_path, max_steps=4), unbroken)
    assert "in wait_for_the_checkpoint" in capsys.readouterr().err


def test_checkpoints_follow_the_clock_by_default(model_folder, data, tmp_path, monkeypatch):
    now, clock = [0.0], time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: clock() + now[0])
    on_call(monkeypatch, Engine, "update", 3, lambda _: now.__setitem__(0, 31 * 60))
    assert saved(run(model_folder(), data, tmp_path, max_steps=6, save_total_limit=9)) == [3, 6]


def test_training_goes_on_while_a_checkpoint_is_written(model_folder, data, tmp_path, monkeypatch, unbroken):
    def wait_for_step_3(*_):
        for _ in range(600):
            if len(metrics(tmp_path)) > 2:
                return
            time.sleep(0.1)
        pytest.fail("the run waited for its checkpoint")

    on_call(monkeypatch, checkpoints.Checkpoints, "_write", 1, wait_for_step_3)
    on_call(monkeypatch, Engine, "update", 4, throw(ZeroDivisionError))
    with pytest.raises(ZeroDivisionError):
        run(model_folder(), data, tmp_path, max_steps=4, save_steps=2)
    (tmp_path / "checkpoint-3").rename(
        tmp_path / "aside"
    )  # the resume shows that 2 has the weights of step 2
    assert_same_model(run(model_folder(), data, tmp_path, max_steps=4), unbroken)


def test_with_little_ram_a_checkpoint_is_written_at_once(model_folder, data, tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr(resources, "memory_limit", lambda: 2**20)
    on_call(monkeypatch, Engine, "add", 2, lambda *_: seen.append(saved(tmp_path)))
    run(model_folder(), data, tmp_path, save_steps=1, row_tokens=1000)
    assert seen == [[1]]


def test_a_disk_too_small_for_the_checkpoints_is_refused_at_the_start(
    model_folder, data, tmp_path, monkeypatch
):
    folder = run(model_folder(), data, tmp_path / "whole", max_steps=3, save_steps=1, save_total_limit=3)
    three = sum(path.stat().st_size for path in folder.glob("checkpoint-*/*"))
    monkeypatch.setattr(resources, "free_bytes", lambda _: 0.9 * three)
    with pytest.raises(UserError, match=r"has room for .* 3 checkpoints of .* lower save_total_limit"):
        run(model_folder(), data, tmp_path / "run", max_steps=3, save_steps=1)
    assert not (tmp_path / "run/metrics.jsonl").exists()
    run(model_folder(), data, tmp_path / "run", max_steps=3, save_steps=1, save_total_limit=1)


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def zeroed(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 4096] = bytes(4096)
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("name", "damage"),
    [("state.pt", cut), ("state.pt", zeroed), ("state.pt", os.remove), ("checkpoint.json", cut)],
)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(
    model_folder, data, tmp_path, monkeypatch, capsys, unbroken, name, damage
):
    on_call(monkeypatch, Engine, "update", 4, throw(ZeroDivisionError))
    with pytest.raises(ZeroDivisionError):
        run(model_folder(), data, tmp_path, max_steps=4, save_steps=1)
    damage(tmp_path / "checkpoint-3" / name)
    lines = (tmp_path / "metrics.jsonl").read_bytes().splitlines(keepends=True)
    (tmp_path / "metrics.jsonl").write_bytes(b"".join([lines[0], bytes(40), b"\n", bytes(9), *lines[1:]]))
    assert_same_model(run(model_folder(), data, tmp_path, max_steps=4), unbroken)
    assert f"checkpoint-3/{name} is " in (printed := capsys.readouterr().out)
    assert "resumes after step 2" in printed and (tmp_path / "damaged-checkpoint-3").is_dir()


def test_a_run_with_no_whole_checkpoint_does_not_start_over_unasked(
    model_folder, data, tmp_path, monkeypatch
):
    on_call(monkeypatch, Engine, "update", 2, throw(ZeroDivisionError))
    with pytest.raises(ZeroDivisionError):
        run(model_folder(), data, tmp_path)
    cut(tmp_path / "checkpoint-1/state.pt")
    with pytest.raises(UserError, match=r"no whole checkpoint(.|\n)*state\.pt is cut short"):
        run(model_folder(), data, tmp_path)


def launched(model, data, folder, reward, ranks, **changes):
    settings = recipe(model, data, folder / "run", max_steps=4, **grpo_settings(folder, reward), **changes)
    write_yaml(folder / "recipe.yaml", settings.model_dump())
    command = [*(launch_command(2) if ranks == 2 else launch_command(1)[:1]), ROOT / "train/grpo.py"]
    return subprocess.Popen(
        [*command, folder / "recipe.yaml"], env=os.environ | ON_CPU, stderr=subprocess.PIPE, text=True
    )


@pytest.mark.slow
def test_a_hung_reward_answers_sigterm_with_a_checkpoint(model_folder, data, tmp_path):
    hang = "os.kill(os.getpid(), 15); time.sleep(600)"
    process = launched(model_folder(), data, tmp_path, failing(3, hang), 1)
    errors = process.communicate(timeout=300)[1]
    assert process.returncode == STOPPED and saved(tmp_path / "run") == [2]
    assert "step 3 has not ended in time" in errors and "score.py" in errors


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["zero2", "zero3"])
def test_one_ranks_error_saves_on_all_ranks_and_ends_them(model_folder, data, tmp_path, engine):
    process = launched(model_folder(), data, tmp_path, failing(3, "1 / 0", rank=1), 2, deepspeed=engine)
    assert "ZeroDivisionError" in process.communicate(timeout=300)[1]
    assert process.returncode != 0 and saved(tmp_path / "run") == [2]
    resumed = launched(model_folder(), data, tmp_path, VARIED, 2, deepspeed=engine, resume_with_new_code=True)
    resumed.communicate(timeout=300)
    assert resumed.returncode == 0
    alone = run(model_folder(), data, tmp_path / "alone", max_steps=4, **grpo_settings(tmp_path))
    for line, expected in zip(metrics(tmp_path / "run"), metrics(alone), strict=True):
        assert line["grad_norm"] == pytest.approx(expected["grad_norm"], rel=1e-2)
