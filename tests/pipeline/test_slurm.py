import json
import subprocess
from pathlib import Path

import pytest

from mvstride.errors import UserError
from mvstride.pipeline.file import load_plan
from mvstride.pipeline.slurm import describe_jobs, jobs_of, submit

PAPER = Path("recipes/pipeline.yaml")

pytestmark = pytest.mark.usefixtures("experiment")


def jobs(overrides=None, **arguments):
    return {job.step.name: job for job in jobs_of(load_plan(PAPER, overrides, **arguments))}


def test_each_job_gets_its_kind_of_options_with_a_stages_own_last():
    Path("scripts/cluster.sh").write_text(
        "ALL_JOBS=(--account='a b')\nTRAIN_JOBS=(--nodes=4)\nGRPO_JOB=(--nodes=2)\nEVAL_JOBS=(--exclusive)"
    )
    lines = {name: job.script.replace("#SBATCH ", "").splitlines()[4:-5] for name, job in jobs().items()}
    assert lines["sft"] == ["--account='a b'", "--nodes=4"]
    assert lines["grpo"] == ["--account='a b'", "--nodes=4", "--nodes=2"]
    assert lines["filter"] == lines["eval-base"] == ["--account='a b'", "--exclusive"]
    assert lines["report"] == ["--account='a b'"]


def test_jobs_of_two_runs_share_a_name_only_where_they_do_the_same_work():
    full, changed = jobs(), jobs({"stages": {"cold_start": {"seed": 1}}}, name="other")
    shared = [name for name in full if full[name].step.work == changed[name].step.work]
    assert shared == ["eval-base", "sft", "eval-sft", "filter"]


def test_awkward_paths_reach_the_stage_script_as_they_are(experiment):
    Path("scripts/stage.sbatch").write_text('printf "%s\\0" "$PWD" "$@"')
    script = jobs({"output_dir": "a'; touch injected; '\"$HOME"}, name="$(touch injected)")["sft"].script
    result = subprocess.run(["bash", "-c", script], cwd=experiment.parent, capture_output=True, text=True)
    folder, *_, stored, step = result.stdout.split("\0")[:-1]
    assert (Path(folder), step) == (experiment, "sft")
    assert Path(stored).parent == experiment / "a'; touch injected; '\"$HOME" / "store" / "files"


def test_text_from_settings_never_becomes_a_line_of_a_script():
    text = "x\ntouch injected\x1b[2J"
    plan = load_plan(PAPER, {"model": text, "stages": {"sft": {"system_prompt": text, "data": text}}})
    assert not any("touch injected\x1b" in job.script or "\ntouch" in job.script for job in jobs_of(plan))
    printed = describe_jobs(plan)
    assert "\ntouch" not in printed and "\x1b" not in printed and json.dumps("x\ntouch")[1:-1] in printed
    with pytest.raises(UserError, match="control character"):
        jobs({"output_dir": text})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("ALL_JOBS=(--nodes 4)", "--name=value, not as '4'"),
        ("ALL_JOBS=(--nodes=4", "not a valid bash file"),
        ("ALL_JOBS=(--nodes=4)\r\nCPU_JOBS=()\r\n", "Windows line ends"),
        ("TRAIN_JOB=(--nodes=4)", "TRAIN_JOB is not one of"),
    ],
)
def test_a_slip_in_the_cluster_file_is_named(content, message):
    Path("scripts/cluster.sh").write_bytes(content.encode())
    with pytest.raises(UserError, match=message):
        jobs()


def test_submitting_without_slurm_says_so_and_writes_nothing(monkeypatch):
    monkeypatch.setattr("shutil.which", lambda name: None)
    with pytest.raises(UserError, match="needs sbatch"):
        submit(load_plan(PAPER))
    assert not Path("runs").exists()
