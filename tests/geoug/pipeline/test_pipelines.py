"""GeoUG's pipelines."""

import csv
from pathlib import Path

import pytest

from mvstride.errors import UserError
from mvstride.geoug.pipeline.compare import comparison_plans
from mvstride.pipeline.file import load_plan
from mvstride.pipeline.steps import steps_of
from tests.pipeline.support import mvstride
from tests.training.support import metrics

SPLITS = "{test: 0.25, stage1: 0.4, stage2: 0.25, stage3: 0.25}"
SMALL = [
    *("--inputs.rooms.count=16", "--all_stages.dataloader_num_workers=0", "--all_stages.global_batch_size=8"),
    *(f"--inputs.{name}.changes.splits={SPLITS}" for name in ("geoug", "balanced")),
    *("--all_stages.logging_steps=1", "--evaluate.limit=6"),
]


@pytest.mark.parametrize("name", ["pipeline", "demo"])
def test_traces_come_between_co_training_and_the_cold_start(experiment, name):
    steps = steps_of(load_plan(Path(f"recipes/geoug/{name}.yaml")))
    assert [steps[step].after for step in ("traces", "cold_start", "grpo")] == [
        ("sft",),
        ("traces",),
        ("cold_start",),
    ]
    assert "traces" not in steps_of(load_plan(Path(f"recipes/geoug/{name}.yaml"), skip=["cold_start"]))
    jobs = mvstride("run", f"recipes/geoug/{name}.yaml", "--slurm", "--dry-run")
    assert "afterok:TRACES" in jobs


@pytest.mark.parametrize("name", ["compare", "demo/compare"])
def test_a_comparison_has_one_run_for_each_task_and_refuses_equal_steps(experiment, name):
    path, tasks = Path(f"recipes/geoug/{name}.yaml"), ["depth", "view", "ego"]
    plans = comparison_plans(path, tasks, {})
    sources = [[source["name"] for source in plan.stages["sft"].sources] for plan in plans]
    assert sources == [["questions"], *(["questions", task] for task in tasks)]
    assert [plan.baseline for plan in plans] == [None, *[plans[0].run] * 3]
    assert [plan.stages["sft"] for plan in comparison_plans(path, ["view"], {})] == [
        plans[i].stages["sft"] for i in (0, 2)
    ]
    with pytest.raises(UserError, match="would learn from less text"):
        comparison_plans(path, tasks, {"stages": {"sft": {"max_steps": 5}}})
    with pytest.raises(UserError, match="sources named deep"):
        comparison_plans(path, ["deep"], {})


@pytest.mark.slow
def test_a_comparison_trains_on_equal_text_tokens_and_reports_each_difference(experiment):
    limits = ["--stages.sft.max_text_tokens=1000", "--evaluate.max_new_tokens=4"]
    mvstride("geoug", "compare", "recipes/geoug/demo/compare.yaml", *SMALL, *limits)
    runs = {task: Path(f"runs/geoug-demo/compare-{task}") for task in ("none", "depth", "view", "ego")}
    for task, run in runs.items():
        *_, before, last = lines = metrics(run / "sft")
        assert before["text_tokens"] < 1000 <= last["text_tokens"]
        assert any("generation_loss" in line for line in lines) == (task != "none")
    report = (runs["none"] / "comparison/report.md").read_text()
    for task in ("depth", "view", "ego"):
        assert f"From compare-none to compare-{task}, sft\\: generation\\: None then" in report


@pytest.mark.slow
def test_the_demo_runs_to_its_report_on_depth_that_the_model_generates(experiment):
    steps = ["--stages.sft.max_steps=150", "--stages.cold_start.max_steps=150", "--stages.grpo.max_steps=2"]
    small_head = "--all_stages.generation={size: 8, patch: 2, channels: [16]}"
    heads = [small_head.replace("all_stages", f"stages.{stage}") for stage in ("sft", "cold_start")]
    mvstride("run", "recipes/geoug/demo.yaml", *SMALL, *steps, *heads)
    run = Path("runs/geoug-demo/demo")
    assert all("failed_call_share" in line for line in metrics(run / "grpo"))  # so calls were run
    with (run / "report/gates.csv").open() as file:
        assert {row["stage"] for row in csv.DictReader(file)} == {"grpo"}
    assert "training in" not in mvstride("run", "recipes/geoug/demo.yaml", *SMALL, *steps, *heads)
