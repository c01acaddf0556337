"""An edit to a script in train/, or an `objective` file, changes the run."""

import json
import sys
from pathlib import Path

import pytest

from mvstride.errors import UserError
from mvstride.pipeline import stages
from mvstride.pipeline.file import load_plan
from mvstride.pipeline.folder import begin
from mvstride.provenance.user_code import run_script
from mvstride.training import job
from mvstride.training.launch import wiring_of
from mvstride.training.recipe import load_recipe
from mvstride.training.trainer import train
from tests.provenance.support import edit, write
from tests.training.support import ROOT, SETTINGS, grpo_settings, metrics, recipe
from tests.tutorials.support import blocks

USUAL = "    return Supervised(job, engine, steps)\n"
TRIPLED = """
    class Tripled(Supervised):
        def losses(self, item):
            return 3 * super().losses(item)[0], 0.0

    return Tripled(job, engine, steps)
"""
OLD_SCRIPT = 'from mvstride.training.launch import main\n\nif __name__ == "__main__":\n    main("sft")\n'


@pytest.fixture(autouse=True)
def experiment(mvstride, model_folder, data, tmp_path, monkeypatch):
    mvstride("init", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    write("mine.yaml", SETTINGS | {"model": str(model_folder()), "data": data, "max_steps": 1})
    write("pipeline.yaml", {"stages": {"sft": {"recipe": "mine.yaml"}}})


def by_hand(name):
    run_script(Path("train/sft.py"), "mine.yaml", "--output_dir", name)
    return metrics(Path(name))[0]["loss"]


def in_a_pipeline():
    begin(plan := load_plan(Path("pipeline.yaml")))
    stages.train(plan, "sft")
    return metrics(plan.run / "sft")[0]["loss"]


def test_an_edited_objective_changes_the_loss_by_hand_and_in_a_pipeline():
    usual = by_hand("usual")
    edit("train/sft.py", USUAL, TRIPLED)
    assert [by_hand("edited"), in_a_pipeline()] == pytest.approx([3 * usual] * 2)
    write("train/sft.py", OLD_SCRIPT)
    assert [by_hand("old"), in_a_pipeline()] == [usual] * 2


def test_a_pipelines_stage_loads_its_data_once_and_writes_no_recipe_for_its_script(monkeypatch):
    calls, load_data = [], job.load_data
    monkeypatch.setattr(job, "load_data", lambda *given: calls.append(given) or load_data(*given))
    in_a_pipeline()
    assert len(calls) == 1
    assert [path.name.partition("-")[0] for path in Path("runs/store/files").iterdir()] == ["plan"]


def test_check_sees_the_data_that_the_script_loads(mvstride, data):
    write("few.jsonl", "".join(Path(data).read_text().splitlines(keepends=True)[:3]))
    edit("train/sft.py", "load_data(recipe,", 'load_data(recipe.model_copy(update={"data": "few.jsonl"}),')
    assert "Data: 3 records" in mvstride("check", "mine.yaml", "--output_dir", "out")


@pytest.mark.parametrize(
    ("script", "message"),
    [("", "ended without calling main"), (OLD_SCRIPT.replace("sft", "grpo"), "cannot train sft")],
)
def test_a_pipeline_refuses_a_script_that_does_not_train_its_stage(script, message):
    write("train/sft.py", script)
    with pytest.raises(UserError, match=message):
        in_a_pipeline()


@pytest.mark.parametrize("stage", ["sft", "cold_start", "grpo"])
def test_a_shipped_script_builds_the_job_that_the_recipe_alone_gives(stage, model_folder, data, tmp_path):
    keys = grpo_settings(tmp_path) if stage == "grpo" else {"stage": stage}
    settings = recipe(model_folder(), data, "out", **keys)
    wired, plain = job.prepare(settings, wiring_of(ROOT / f"train/{stage}.py")), job.prepare(settings)
    assert wired.objective and not plain.objective
    assert wired.identity(model_folder()).changed_inputs(plain.identity(model_folder())) == {}


def test_the_documented_objective_file_trains_and_counts_in_provenance():
    [source] = [block for block in blocks("../api.md") if "def objective" in block]
    write("method/focal.py", source.replace("GAMMA = 2", "from constants import GAMMA"))

    def loss(name, gamma):
        write("method/constants.py", f"GAMMA = {gamma}\n")
        return train(load_recipe("mine.yaml", objective="method/focal.py", output_dir=name)).metrics[0][
            "loss"
        ]

    usual = by_hand("usual")
    assert loss("plain", 0) == pytest.approx(usual) and 0 < loss("focal", 200) < 0.9 * usual
    saved = json.loads(Path("focal/run.json").read_text())
    assert saved["settings"]["objective"] == "focal.py" and "method/focal.py" in saved["code"]
    with pytest.raises(UserError, match=r"method/constants\.py \(code\) differs"):
        loss("focal", 3)
    write("method/focal.py", "objective = 1\n")
    with pytest.raises(UserError, match="must define objective"):
        loss("broken", 0)


def test_a_reward_that_a_script_adds_is_used_and_needs_its_weight(model_folder, data, tmp_path):
    edit(
        "train/grpo.py",
        "load_rewards(recipe.rewards)",
        'load_rewards([*recipe.rewards, "rewards/format.py"])',
    )
    settings = recipe(model_folder(), data, "out", **grpo_settings(tmp_path))
    built = job.prepare(settings, build_job := wiring_of(Path("train/grpo.py")))
    assert [reward.name for reward in built.rewards] == ["score", "format"]
    assert "rewards/format.py" in built.identity(model_folder()).code
    with pytest.raises(UserError, match="given 2 rewards"):
        job.prepare(settings.model_copy(update={"reward_weights": [1.0]}), build_job)
