"""Runs on this machine. Each test works in a copy of one finished demo, so results must survive a move."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from mvstride.errors import UserError
from mvstride.pipeline.file import load_plan
from mvstride.pipeline.folder import begin
from mvstride.pipeline.steps import steps_of
from mvstride.settings import parse_overrides
from tests.pipeline.support import DEMO, layouts, logged_steps, mvstride, options

RUN, STORE = Path("runs/demo/pipeline"), Path("runs/demo/store")
STAGES = ("sft", "cold_start", "grpo")


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo") / "dé mo [1]"
    return folder, mvstride("demo", "--out", folder, *options())


@pytest.fixture(autouse=True)
def copy(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(demo[0], tmp_path / "copy", symlinks=True))


def run(changes=None, *arguments):
    return mvstride("run", DEMO, *options(changes), *arguments)


def folders(path=RUN):
    return {stage: (path / stage / "final").resolve().parent.name for stage in STAGES}


def recipe(stage, path=RUN):
    return yaml.safe_load((path / stage / "recipe.yaml").read_text())


def edit(path, old, new):
    assert old in Path(path).read_text()
    Path(path).write_text(Path(path).read_text().replace(old, new, 1))


def test_the_demo_chains_the_stages_and_shows_each_beside_its_control(demo):
    folder, printed = demo
    starts = [Path(recipe(stage)["model"]) for stage in STAGES]
    assert starts == [
        (folder / RUN / name).resolve() for name in ("inputs/tiny", "sft/final", "cold_start/final")
    ]
    for stage in STAGES:
        table = printed.partition(f"Held-out accuracy after {stage}")[2].partition("\n\n")[0]
        assert "another scene's images" in table and "level 3" in table
    assert printed.splitlines()[-1] == f"Report: {folder / RUN}/report/report.html"
    assert "grpo - cold_start" in (RUN / "report/report.md").read_text()


def test_a_rerun_reuses_everything_whatever_happens_to_speed_and_logging():
    before = sorted(STORE.glob("*-*"))
    printed = run({"all_stages.row_tokens": 4000, "all_stages.save_steps": 7})
    assert printed.count(": reusing ") == 6 and "answering" not in printed
    assert sorted(STORE.glob("*-*")) == before


def test_an_ablation_shares_the_stages_before_it_and_is_compared_with_the_full_run():
    printed, ablated = run(None, "--skip", "cold_start"), RUN.with_name("pipeline-no-cold_start")
    assert folders(ablated)["sft"] == folders()["sft"] and folders(ablated)["grpo"] != folders()["grpo"]
    assert Path(recipe("grpo", ablated)["model"]) == (RUN / "sft/final").resolve()
    assert "Differences from pipeline: grpo" in printed


def change_a_number():
    return {"stages.cold_start.weight_decay": 0.125}


def change_the_data():
    edit(RUN / "inputs/generated/stage3.jsonl", "?", "??")


def change_a_reward():
    edit("rewards/format.py", "def reward", "SEEN = 1\ndef reward")


def change_the_starting_models_template():
    edit(RUN / "cold_start/final/chat_template.jinja", "{% for", " {% for")


@pytest.mark.parametrize(
    ("change", "kept"),
    [
        (change_a_number, 1),
        (change_the_data, 2),
        (change_a_reward, 2),
        (change_the_starting_models_template, 2),
    ],
)
def test_a_changed_stage_is_trained_anew_with_those_after_it_and_the_old_result_stays(change, kept):
    before = folders()
    printed = run({"evaluate": "null"} | (change() or {}))
    assert [folders()[stage] == before[stage] for stage in STAGES] == [True] * kept + [False] * (3 - kept)
    assert all((STORE / name / "final/config.json").exists() for name in before.values())
    assert not list(RUN.glob("*/eval"))
    assert change is not change_a_number or "weight_decay: 0.0 then, 0.125 now" in printed


def test_a_stopped_stage_resumes_and_the_run_shows_nothing_stale_meanwhile(monkeypatch):
    from mvstride.training.run.log import Log

    changes = {"stages.cold_start.max_steps": 4, "stages.grpo.max_steps": 1}
    with monkeypatch.context() as patch:
        log = Log.metrics
        patch.setattr(Log, "metrics", lambda *a: (log(*a), (RUN / "cold_start/training/STOP").touch()))
        with pytest.raises(AssertionError, match="stopped after step 1"):
            run(changes)
    assert [(RUN / stage / "final").exists() for stage in STAGES] == [True, False, False]
    assert [(RUN / stage / "eval").exists() for stage in STAGES] == [True, False, False]
    assert "resuming after step 1" in run(changes)
    assert logged_steps(RUN / "cold_start") == [1, 2, 3, 4]


def test_other_evaluation_settings_give_new_scores_without_training():
    printed = run({"evaluate.limit": 5, "evaluate.after": "[base, grpo]", "evaluate.views": "[all]"})
    assert "training in" not in printed and "Held-out accuracy before training" in printed
    scores = {path.parts[-4]: json.loads(path.read_text()) for path in RUN.glob("*/eval/*/score.json")}
    assert {stage: score["count"] for stage, score in scores.items()} == {"base": 5, "grpo": 5}


def test_bad_data_of_the_last_stage_stops_the_run_before_the_first():
    Path("bad.jsonl").write_text('{"messages": [{"role": "user", "content": "No solution?"}]}\n')
    with pytest.raises(UserError, match=r"(?s)^grpo: .*bad\.jsonl:1"):
        run({"stages.sft.seed": 1, "stages.grpo.data": "bad.jsonl"})
    assert len(list(STORE.glob("sft-*"))) == 1


def test_a_benchmark_that_shows_training_scenes_is_refused():
    with pytest.raises(UserError, match=r"^cold_start: .* a scene of the benchmark records"):
        run({"evaluate.benchmarks": "[records=runs/demo/pipeline/inputs/generated/stage2.jsonl]"})


def test_grpo_trains_on_what_the_judge_sometimes_gets_right(monkeypatch):
    from mvstride.endpoint import Completion
    from mvstride.inference.backends import LocalBackend

    judges = []

    def respond(self, records, **_):
        judges.append(Path(self.name))
        for index in range(len(records)):  # right once in two wherever the solution is A or B
            yield index, [Completion(letter, True) for letter in "AB"]

    monkeypatch.setattr(LocalBackend, "respond", respond)
    printed = run({"filter.samples": 2, "evaluate": "null", "stages.grpo.data": "${generated}/stage3.jsonl"})
    rows = map(json.loads, (RUN / "inputs/generated/stage3.jsonl").read_text().splitlines())
    solutions = [row["solution"] for row in rows]
    expected = sum(solution in "AB" for solution in solutions)
    assert 0 < expected < len(solutions)
    assert f"grpo: {expected} records, 2 steps" in printed.partition("filter: kept")[2]
    assert judges == [(RUN / "sft/final").resolve()]
    with pytest.raises(UserError, match="must be one whole file"):
        run({"filter.samples": 2, "stages.grpo.data": "[{path: '${generated}/stage3.jsonl', count: 3}]"})


def test_questions_in_a_folder_of_the_users_are_never_replaced():
    changes = {"inputs.generated.out": "mine", "skip": "sft,cold_start,grpo", "evaluate.after": "base"}
    run(changes)
    before = Path("mine/stage1.jsonl").read_bytes()
    with pytest.raises(UserError, match=r"(?s)mine already holds a different dataset.*delete it"):
        run(changes | {"inputs.generated.changes.seed": 5})
    assert Path("mine/stage1.jsonl").read_bytes() == before
    Path("mine/stage1.jsonl").write_bytes(before[: before.index(b"\n") + 1])
    with pytest.raises(UserError, match="mine already holds a different dataset"):
        run(changes)


def test_a_stage_trained_by_hand_in_the_runs_folder_is_left_alone():
    (mine := RUN.with_name("mine") / "sft/final").mkdir(parents=True)
    with pytest.raises(UserError, match="was not made by `mvstride run`"):
        run(None, "--name", "mine")
    assert list(mine.parents[1].rglob("*")) == [mine.parent, mine]


def test_a_queued_step_refuses_a_run_that_was_restarted_with_other_settings():
    queued = (RUN / "plan.yaml").resolve()
    begin(changed := load_plan(Path(DEMO), parse_overrides(options({"all_stages.seed": 1}))))
    command = [sys.executable, "-m", "mvstride.pipeline", queued, list(steps_of(changed))[-1]]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1 and "started with other settings" in result.stderr


@pytest.mark.slow
def test_two_local_processes_share_training_and_evaluation(capfd):
    changes = {"processes": 2, "stages.sft": "{seed: 1, save_steps: 1, optim: adamw_torch, deepspeed: zero2}"}
    printed = run(changes, "--skip", "cold_start", "grpo")
    assert layouts("runs/demo/pipeline-no-cold_start-no-grpo/sft") == {"ZeRO-2 on 2 ranks"}
    assert "on rank 1 of 2" in capfd.readouterr().err
    assert "Held-out accuracy after sft" in printed
