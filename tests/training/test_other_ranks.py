"""A run that is stopped under one layout of ranks, and resumed under another, ends as an unbroken one."""

import shutil
from types import SimpleNamespace

import pytest
import torch

import mvstride
from mvstride.errors import UserError
from mvstride.training.engines import base
from mvstride.training.run import checkpoints
from tests.models.test_peft_adapters import write_adapter
from tests.support import assert_same_tensors
from tests.training.support import (
    grpo_settings,
    metrics,
    recipe,
    run,
    run_on_two_ranks,
    stopped,
    update,
    weights,
    write_lines,
)

pytestmark = pytest.mark.slow

# "plain" is one process without DeepSpeed. Otherwise, a ZeRO stage and its number of ranks.
MOVES = [
    *((case, f"zero{stage}x2", "plain") for stage in (1, 2, 3) for case in ("frozen", "lora")),
    *((case, "plain", f"zero{stage}x2") for stage in (1, 2, 3) for case in ("frozen", "lora")),
    *(("frozen", f"zero{stage}x2", f"zero{stage}x1") for stage in (1, 2, 3)),
    *(("frozen", f"zero{stage}x1", f"zero{stage}x2") for stage in (1, 2, 3)),
    ("tied", "zero2x2", "zero3x2"),
    ("tied", "zero3x2", "zero2x1"),
    ("tied", "zero3x2", "plain"),
    ("adapter", "zero3x2", "plain"),
    ("grpo", "zero2x2", "plain"),
    ("bf16", "zero2x2", "plain"),
]
TOLERANCE = 2e-3  # of how far a weight moved; as between two ranks and one in an unbroken run with AdamW


@pytest.fixture(scope="module")
def cases(tmp_path_factory, model_folder, data):
    usual = {"model": model_folder(), "data": data, "max_steps": 3, "weight_decay": 0.5}
    usual["resume_with_new_code"] = True  # the ranks' script is not pytest
    sgd = {"optim": "sgd", "learning_rate": 0.3}
    write_adapter(model_folder(), adapter := tmp_path_factory.mktemp("adapter"), "saved")
    return {
        "adapter": usual | sgd | {"model": adapter},
        "frozen": usual | {"projector_learning_rate": 3e-3},
        "lora": usual | {"lora": {"r": 3}, "freeze": []},
        "tied": usual | sgd | {"model": model_folder("qwen2_5_vl")},
        "grpo": usual | sgd | grpo_settings(tmp_path_factory.mktemp("reward")) | {"global_batch_size": 2},
        "bf16": usual | {"precision": "bf16"},
    }


@pytest.fixture(scope="module")
def moved(tmp_path_factory, cases):
    """The folder of all the runs, named after their moves. Those that end in "plain" are still stopped."""
    folder = tmp_path_factory.mktemp("moved")
    settings = {"stage": 3, "stage3_param_persistence_threshold": 40, "reduce_bucket_size": 10**5}
    zero3 = write_lines(folder / "zero3.json", [{"zero_optimization": settings}])

    def job(case, name, layout, **more):
        engine = layout.partition("x")[0].replace("zero3", zero3)
        return recipe(**cases[case], output_dir=folder / name, deepspeed=engine).model_dump() | more

    def stopping(ranks):
        return [job(m[0], "-".join(m), m[1], stop=True) for m in MOVES if m[1].endswith(f"x{ranks}")]

    def resuming(ranks):
        return [job(m[0], "-".join(m), m[2]) for m in MOVES if m[2].endswith(f"x{ranks}")]

    for move in (move for move in MOVES if move[1] == "plain"):
        stopped(**cases[move[0]], output_dir=folder / "-".join(move))
    path = stopped(**cases["frozen"], output_dir=folder / "forgetful") / "checkpoint-1/state.pt"
    state = torch.load(path)
    state["optimizer"]["state"] = {}
    torch.save(state, path)

    run_on_two_ranks(stopping(1), folder, ranks=1)
    run_on_two_ranks([*stopping(2), *resuming(2), job("frozen", "forgetful", "zero2x2")], folder)
    run_on_two_ranks(resuming(1), folder, ranks=1)
    assert not [path.read_text() for path in folder.glob("*/error-*")]
    return folder


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory, cases):
    folder = tmp_path_factory.mktemp("unbroken")
    return {
        case: run(**values, output_dir=folder / case, save_steps=1, save_total_limit=3)
        for case, values in cases.items()
    }


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def copy(moved, name, tmp_path):
    return shutil.copytree(moved / name, tmp_path / name, symlinks=True)


def assert_ends_alike(ours, expected, start):
    assert_same_tensors(update(ours, start), update(expected, start), TOLERANCE)
    losses = [[line["loss"] for line in metrics(folder)] for folder in (ours, expected)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("move", [move for move in MOVES if move[0] != "bf16"], ids="-".join)
def test_the_resumed_run_ends_within_rounding_of_an_unbroken_one(moved, unbroken, cases, tmp_path, move):
    case, folder = cases[move[0]], moved / "-".join(move)
    assert (folder / "checkpoint-1/zero").is_dir() == (move[1] != "plain")
    if move[2] == "plain":
        before = files((folder := copy(moved, folder.name, tmp_path)) / "checkpoint-1")
        run(**case, output_dir=folder)
        assert files(folder / "checkpoint-1") == before
    assert (folder / "checkpoint-3/zero").is_dir() == (move[2] != "plain")
    start = mvstride.export(case["model"], tmp_path / "start") if move[0] == "adapter" else case["model"]
    assert_ends_alike(folder, unbroken[move[0]], start)
    assert not list(folder.glob(".*partial"))


def test_in_bf16_the_master_weights_are_carried_over(moved, cases, tmp_path):
    folder = copy(moved, "bf16-zero2x2-plain", tmp_path)
    masters = checkpoints.read_weights(folder / "checkpoint-1")
    assert any((weight != weight.bfloat16()).any() for weight in masters.values())
    seen = {}

    def step(engine):
        seen.update(engine.masters)
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(base.PlainEngine, "_step", step)
        run(**cases["bf16"], output_dir=folder)
    torch.testing.assert_close(seen, masters, rtol=0, atol=0)


@pytest.mark.parametrize("lost", ["exp_avg", "exp_avg_sq", "step"])
def test_the_comparison_fails_if_a_part_of_adams_state_is_lost(
    moved, unbroken, cases, tmp_path, monkeypatch, lost
):
    def forgetting(*arguments, read=base.read_universal):
        return {name: own | {lost: torch.zeros_like(own[lost])} for name, own in read(*arguments).items()}

    monkeypatch.setattr(base, "read_universal", forgetting)
    folder = run(**cases["frozen"], output_dir=copy(moved, "frozen-zero2x2-plain", tmp_path))
    with pytest.raises(AssertionError):
        assert_ends_alike(folder, unbroken["frozen"], cases["frozen"]["model"])


def test_the_comparison_fails_if_zero_gets_no_moments(moved, unbroken, cases):
    assert len(metrics(moved / "forgetful")) == 3
    with pytest.raises(AssertionError):
        assert_ends_alike(moved / "forgetful", unbroken["frozen"], cases["frozen"]["model"])


@pytest.mark.parametrize("fault", ["full", "small", "missing"])
def test_a_conversion_that_fails_leaves_the_checkpoint_as_it_was(moved, cases, tmp_path, monkeypatch, fault):
    folder, save = copy(moved, "frozen-zero3x2-plain", tmp_path), torch.save

    def fill_the_disk(value, path):
        save(value, path)
        raise OSError(28, "No space left on device")

    if fault == "full":
        monkeypatch.setattr(torch, "save", fill_the_disk)
    elif fault == "small":
        monkeypatch.setattr(
            checkpoints, "shutil", SimpleNamespace(disk_usage=lambda _: SimpleNamespace(free=9))
        )
    else:
        (folder / "checkpoint-1/zero/zero_pp_rank_1_mp_rank_00_optim_states.pt").unlink()
    before = files(folder / "checkpoint-1")
    message = "rank_1.* is missing" if fault == "missing" else "still resumes with ZeRO-3 on 2 ranks"
    with pytest.raises(UserError, match=message):
        run(**cases["frozen"], output_dir=folder)
    assert files(folder / "checkpoint-1") == before and not list(folder.glob(".*partial"))


@pytest.mark.parametrize("move", [move for move in MOVES if move[2] == "plain"][:7], ids="-".join)
def test_a_zero_checkpoint_exports_as_one_process_would(moved, unbroken, cases, tmp_path, move):
    for name, folder in (("ours", moved / "-".join(move)), ("expected", unbroken[move[0]])):
        mvstride.export(folder / "checkpoint-1", tmp_path / name / "final")
    start = cases[move[0]]["model"]
    assert_same_tensors(update(tmp_path / "ours", start), update(tmp_path / "expected", start), TOLERANCE)


def test_the_last_zero_checkpoint_exports_to_the_bits_of_final(moved, tmp_path):
    for folder in moved.glob("*-plain-zero*"):
        exported = mvstride.export(folder / "checkpoint-3", tmp_path / folder.name)
        torch.testing.assert_close(weights(exported), weights(folder / "final"), rtol=0, atol=0)


def test_a_checkpoint_that_would_run_other_code_is_not_read(moved, tmp_path):
    folder = copy(moved, "frozen-zero2x2-plain", tmp_path) / "checkpoint-1"
    torch.save({"module": SimpleNamespace()}, folder / "zero/mp_rank_00_model_states.pt")
    with pytest.raises(UserError, match=r"would load types\.SimpleNamespace"):
        mvstride.export(folder, tmp_path / "out")
