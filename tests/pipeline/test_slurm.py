import json
import os
import subprocess
from pathlib import Path

import pytest

from mvstride.errors import UserError
from mvstride.pipeline.cluster.slurm import describe_jobs, jobs_of, submit
from mvstride.pipeline.file import load_plan
from tests.pipeline.support import mvstride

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
    assert lines["grpo"] == ["--account='a b'", "--nodes=2"]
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
        ("\n".join(f"{kind}_JOBS=(--time=9)" for kind in ("ALL", "TRAIN", "EVAL", "CPU")), "no effect"),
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


def limit_all_jobs():
    cluster = Path("scripts/cluster.sh")
    cluster.write_text(cluster.read_text().replace("ALL_JOBS=()", "ALL_JOBS=(--time=03:00:00)"))


def test_an_option_for_all_jobs_replaces_the_shipped_one():
    limit_all_jobs()
    for job in jobs().values():
        assert [line for line in job.script.splitlines() if "--time" in line] == ["#SBATCH --time=03:00:00"]
    assert "#SBATCH --nodes=4" in jobs()["sft"].script


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    """Stands in for Slurm's commands, and returns their calls. sbatch refuses the third job."""
    (programs := tmp_path / "bin").mkdir()
    note = f'#!/bin/bash\nenv >{tmp_path}/env\necho "$(basename "$0") $*" >>{tmp_path}/calls\n'
    count = f'n=$(wc -l <{tmp_path}/calls); ((n < 3)) && echo "$n;far"'
    for name, rest in {"sbatch": count, "scancel": "", "srun": ""}.items():
        (programs / name).write_text(note + rest)
        (programs / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{programs}{os.pathsep}{os.environ['PATH']}")
    return lambda name="calls": (tmp_path / name).read_text().splitlines()


@pytest.mark.parametrize("by_chain", [False, True])
def test_jobs_stay_on_the_cluster_that_took_the_first_and_are_cancelled_there(slurm, by_chain):
    limit_all_jobs()
    if by_chain:
        assert subprocess.run(["scripts/chain.sh"]).returncode
        assert [word for word in slurm()[0].split() if "--time" in word][-1] == "--time=03:00:00"
    else:
        with pytest.raises(UserError, match="Slurm refused"):
            submit(load_plan(PAPER))
    assert ["--clusters=far" in call for call in slurm()[:3]] == [False, True, True]
    assert slurm()[3:] == ["scancel --clusters=far 1 2"]


def test_the_chain_gives_each_stage_the_overrides_that_it_has_and_queues_no_slip(slurm, tmp_path):
    with pytest.raises(UserError, match="did you mean 'seed'"):
        mvstride("chain", "--sead", "0")
    assert not (tmp_path / "calls").exists()
    with pytest.raises(UserError, match="Slurm refused grpo"):
        mvstride("chain", "recipes/lora", "--beta", "0", "--seed=3")
    first, second, third = slurm()[:3]
    assert first.endswith("stage.sbatch train/sft.py recipes/lora/stage1.yaml --seed=3")
    assert third.endswith("train/grpo.py recipes/lora/stage3.yaml --beta 0 --seed=3")
    assert "--dependency" not in first and "--dependency=afterok:1 " in second and "afterok:2 " in third


def test_a_job_inherits_nothing_of_the_job_that_submits_it(slurm):
    inherited = dict.fromkeys(("SLURM_JOB_ID", "SLURM_MEM_PER_CPU", "SLURM_CPU_BIND", "SLURM_NTASKS"), "4")
    subprocess.run(["scripts/submit.sh"], env=os.environ | inherited | {"SLURM_CONF": "mine"}, check=True)
    assert [line for line in slurm("env") if line.startswith("SLURM_")] == ["SLURM_CONF=mine"]


def test_ranks_see_all_gpus_of_their_node_when_the_job_asks_for_gpus_by_task(slurm):
    job = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "8", "MASTER_ADDR": "127.0.0.1"}
    for asked in ({}, {"SLURM_GPUS_PER_TASK": "1"}):
        subprocess.run(["bash", "scripts/stage.sbatch", "x.py"], env=os.environ | job | asked, check=True)
    assert ["--gpu-bind=none" in call for call in slurm()] == [False, True]


def test_seeds_wait_only_for_their_own_stages_and_share_the_rest():
    Path("scripts/cluster.sh").write_text("GRPO_JOB=(--nodes=2)")
    found = jobs({"seeds": "0,7"})
    after = {name: job.step.after for name, job in found.items()}
    assert [name for name in found if not name.endswith("-seed7")] == list(jobs())
    assert "eval-base-seed7" not in found and after["sft-seed7"] == ("prepare",)
    assert after["grpo-seed7"] == ("cold_start-seed7", "filter-seed7")
    assert {"eval-grpo", "eval-grpo-seed7", "eval-base"} <= set(after["report"])
    assert "#SBATCH --nodes=2" in found["grpo-seed7"].script
    alone = jobs({"all_stages": {"seed": 7}}, name="other")
    assert found["sft"].step.work == jobs()["sft"].step.work != found["sft-seed7"].step.work
    assert found["grpo-seed7"].step.work == alone["grpo"].step.work
