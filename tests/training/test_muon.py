import pytest
import torch

from mvstride import train
from mvstride.errors import UserError
from mvstride.training.engines.muon import Muon
from tests.support import assert_same_tensors
from tests.training.support import recipe, run, update, weights

MUON = {"optim": "muon", "deepspeed": None, "freeze": [], "learning_rate": 0.01}


def test_steps_equal_torchs_muon_for_matrices_and_its_adamw_for_the_rest():
    torch.manual_seed(0)
    start = [torch.randn(shape) for shape in [(12, 40), (12, 40), (40, 12), (12,)]]
    ours, theirs = ([weight.clone() for weight in start] for _ in range(2))
    settings = {"lr": 0.1, "weight_decay": 0.2}
    optimizers = [
        Muon([{"params": ours[:3], "muon": True}, {"params": ours[3:], "muon": False}], **settings),
        torch.optim.Muon(theirs[:3], adjust_lr_fn="match_rms_adamw", **settings),
        torch.optim.AdamW(theirs[3:], **settings),
    ]
    for _ in range(4):
        for own, other in zip(ours, theirs, strict=True):
            own.grad = torch.randn_like(own)
            other.grad = own.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    for own, other, before in zip(ours, theirs, start, strict=True):
        assert (own - other).norm() < 0.02 * (other - before).norm()  # torch's is in bf16


def test_inner_matrices_get_orthogonal_updates_and_tables_get_adamws(model_folder, data, tmp_path):
    one = {"max_steps": 1, "lr_scheduler_type": "constant"}
    muon, adamw = (
        update(run(model_folder(), data, tmp_path / optim, **MUON | one | {"optim": optim}), model_folder())
        for optim in ("muon", "adamw_torch")
    )
    same = {name for name in muon if torch.equal(muon[name], adamw[name])}
    assert same == {n for n in muon if muon[n].ndim == 1 or any(t in n for t in ("_tokens", "head", "pos_"))}
    step = next(moved for name, moved in muon.items() if name.endswith("layers.0.mlp.up_proj.weight"))
    values = torch.linalg.svdvals(step)[:8] / (0.01 * 0.2 * max(step.shape) ** 0.5)
    assert 0.65 < values.min() <= values.max() < 1.25


def test_a_stopped_run_resumes_to_the_same_weights(model_folder, data, tmp_path):
    unbroken = run(model_folder(), data, tmp_path / "unbroken", **MUON, max_steps=3)
    (stopped := tmp_path / "stopped").mkdir()
    (stopped / "STOP").touch()
    assert not train(recipe(model_folder(), data, stopped, **MUON, max_steps=3))
    run(model_folder(), data, stopped, **MUON, max_steps=3)
    assert_same_tensors(weights(stopped / "final"), weights(unbroken / "final"))


def test_zero_is_refused(tmp_path):
    with pytest.raises(UserError, match="set deepspeed: null"):
        recipe("model", "data", tmp_path, optim="muon", deepspeed="zero2")
