"""Against the two-node cluster that `.ci/slurm` starts, and never against one that happens to be there."""

import json
import os
import pty
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.pipeline.support import DEMO, layouts, logged_steps, mvstride, options

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not os.environ.get("MVSTRIDE_TEST_CLUSTER"), reason="run it under .ci/slurm"),
]

CLUSTER = """
TRAIN_JOBS=(--nodes=2 --ntasks-per-node=1 --time=60)
EVAL_JOBS=(--nodes=1 --ntasks-per-node=1 --time=60)
CPU_JOBS=(--nodes=1 --ntasks=1 --time=60)
set_up() { export MASTER_ADDR=127.0.0.1 GLOO_SOCKET_IFNAME=lo OMP_NUM_THREADS=1 CUDA_VISIBLE_DEVICES=; }
"""

# Stands in for a stage: it waits for a signal, takes a while to save, and finishes when run again.
RANK = """
import os, pathlib, signal, sys, time
saved = pathlib.Path(f"saved-{os.environ['RANK']}-of-{os.environ['WORLD_SIZE']}")
if not saved.exists():
    signals = {signal.SIGUSR1, signal.SIGTERM}
    signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    pathlib.Path(f"waiting-{os.environ['RANK']}").touch()
    saved.write_text(signal.Signals(signal.sigwait(signals)).name)
    time.sleep(1)
    sys.exit(75)
"""


@pytest.fixture(autouse=True)
def cluster(experiment, monkeypatch):
    Path("scripts/cluster.sh").write_text(CLUSTER)
    Path("rank.py").write_text(RANK)
    monkeypatch.setenv("PYTHON", sys.executable)
    yield
    slurm("scancel", "--me")
    for log in [*Path().glob("slurm-*.out"), *Path().glob("runs/**/slurm/*.log")]:
        print(f"--- {log}\n{log.read_text()[-3000:]}")


def slurm(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def field(job, name):
    return slurm("squeue", "--noheader", "--states=all", f"--job={job}", f"--Format={name}")


def until(condition, seconds=900):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def ended(job):
    return field(job, "State") in ("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "NODE_FAIL")


def outcome(job):
    until(lambda: ended(job))
    return field(job, "State")


def restart(job):
    """Slurm would hold a requeued job for two minutes. A few seconds let its nodes forget the last try."""
    until(lambda: field(job, "State") == "PENDING" or ended(job), 120)
    assert field(job, "State") == "PENDING"
    slurm("scontrol", "update", f"JobId={job}", "StartTime=now+5")


def pre_empt():
    slurm("sbatch", "--partition=urgent", "--nodes=2", "--exclusive", "--output=/dev/null", "--wrap=true")


def waiting_ranks(*extra):
    job = slurm("sbatch", "--parsable", "--nodes=2", *extra, "scripts/stage.sbatch", "rank.py")
    until(lambda: len(list(Path().glob("waiting-*"))) == 2, 120)
    return job


def signals_heard():
    return {path.name: path.read_text() for path in Path().glob("saved-*")}


def submit(changes):
    printed = mvstride("run", DEMO, "--slurm", *options(changes))
    return {step: job for job, step in re.findall(r"^ *(\d+)  (\S+)$", printed, re.MULTILINE)}


def test_two_seeds_train_side_by_side_and_end_in_one_table():
    Path("scripts/cluster.sh").write_text(CLUSTER + "SFT_JOB=(--nodes=1)")
    jobs = submit({"seeds": "0,1", "skip": "cold_start,grpo"})
    assert list(jobs) == ["prepare", "sft", "eval-sft", "sft-seed1", "eval-sft-seed1", "report"]
    assert {step: outcome(job) for step, job in jobs.items()} == dict.fromkeys(jobs, "COMPLETED")
    run = Path("runs/demo/pipeline-no-cold_start-no-grpo")
    assert (run / "sft/final").resolve() != (run / "seed-1/sft/final").resolve()
    assert re.search(r"^\| sft \|.*\| 2 \|$", (run / "report/report.md").read_text(), re.MULTILINE)


def test_three_stages_under_zero_survive_the_time_limit_and_pre_emption_and_end_with_the_report():
    steps = 40
    jobs = submit(
        {
            "all_stages.optim": "adamw_torch",
            "all_stages.dataloader_num_workers": 1,
            "stages.sft": f"{{deepspeed: zero3, max_steps: {steps}}}",
            "stages.cold_start": f"{{deepspeed: zero2, max_steps: {steps}}}",
            "stages.grpo.deepspeed": "zero3",
            "stages.grpo.save_steps": 1,
            "evaluate.after": "[sft, grpo]",
        }
    )
    run = Path("runs/demo/pipeline")
    interruptions = {"sft": lambda: slurm("scancel", "-b", "-s", "USR1", jobs["sft"]), "cold_start": pre_empt}
    for stage, interrupt in interruptions.items():
        until(lambda stage=stage: logged_steps(run / stage) or ended(jobs[stage]))
        interrupt()
        restart(jobs[stage])
    assert {step: outcome(job) for step, job in jobs.items()} == dict.fromkeys(jobs, "COMPLETED")

    logs = {step: (run / f"slurm/{step}-{job}.log").read_text() for step, job in jobs.items()}
    for stage in interruptions:
        stopped = int(re.search(r"stopped after step (\d+)", logs[stage])[1])
        assert 0 < stopped < steps
        assert f"resuming after step {stopped}" in logs[stage]
        assert logged_steps(run / stage) == list(range(1, steps + 1))
    for stage, zero in (("sft", 3), ("cold_start", 2), ("grpo", 3)):
        assert field(jobs[stage], "NodeList") == "n[1-2]"
        assert layouts(run / stage) == {f"ZeRO-{zero} on 2 ranks"}
    assert json.loads((run / "grpo/eval/records/score.json").read_text())["count"] == 12
    assert "grpo - sft" in (run / "report/report.md").read_text()


def test_a_failed_step_cancels_all_that_follows():
    jobs = submit({"inputs.generated.scenes": "no-such-scenes"})
    assert [outcome(job) for job in jobs.values()] == ["FAILED", *["CANCELLED"] * 7]


def test_a_job_that_slurm_refuses_leaves_none_queued():
    Path("scripts/cluster.sh").write_text(CLUSTER + "ALL_JOBS=(--hold)\nGRPO_JOB=(--partition=none)")
    with pytest.raises(Exception, match=r"(?s)Slurm refused grpo.*partition"):
        submit({})
    assert subprocess.run(["scripts/chain.sh"]).returncode
    assert slurm("squeue", "--noheader", "--states=PENDING") == ""


def test_slurms_own_warning_of_the_time_limit_reaches_every_rank():
    job = waiting_ranks("--time=15")  # the script asks for the signal 15 minutes before the end
    restart(job)
    assert outcome(job) == "COMPLETED"
    assert signals_heard() == {"saved-0-of-2": "SIGUSR1", "saved-1-of-2": "SIGUSR1"}


def test_a_pre_empted_job_gets_time_to_save_and_runs_again():
    job = waiting_ranks("--time=60")
    pre_empt()
    restart(job)
    assert outcome(job) == "COMPLETED"
    assert signals_heard() == {"saved-0-of-2": "SIGTERM", "saved-1-of-2": "SIGTERM"}


def test_a_cancelled_job_stays_cancelled():
    job = waiting_ranks("--time=60")
    slurm("scancel", job)
    assert outcome(job) == "CANCELLED"
    assert field(job, "RestartCnt") == "0"


def test_the_plain_chain_runs_the_stages_in_order_and_stops_at_a_failure():
    for stage in ("sft", "cold_start", "grpo"):
        record = "import sys; print(sys.argv, file=open('calls', 'a'), flush=True)"
        Path(f"train/{stage}.py").write_text(f"{record}; sys.exit({int(stage == 'cold_start')})")
    printed = slurm("scripts/chain.sh", "recipes/lora", "--system_prompt", "it's $(touch injected)")
    assert [outcome(line.split()[0]) for line in printed.splitlines()] == ["COMPLETED", "FAILED", "CANCELLED"]
    first = ["train/sft.py", "recipes/lora/stage1.yaml", "--system_prompt", "it's $(touch injected)"]
    assert Path("calls").read_text().splitlines()[:2] == [str(first)] * 2


def typed_in_an_interactive_job(command):
    """Only task 0 of `srun --pty` has the terminal, and so only it runs what is typed."""
    terminal, own = pty.openpty()
    shell = ["srun", "--nodes=2", "--ntasks=2", "--pty", "bash", "--norc"]
    with subprocess.Popen(shell, stdin=own, stdout=own, stderr=own) as job:
        until(lambda: os.read(terminal, 4096).endswith((b"# ", b"$ ")), 60)
        os.write(terminal, f"{command}; exit\n".encode())
        assert job.wait(120) == 0
    os.close(terminal)
    os.close(own)


def test_a_command_typed_in_an_interactive_job_is_alone_unless_srun_starts_it():
    Path("who.py").write_text(
        "import sys\nfrom mvstride.inference.ranks import Ranks\nrank = Ranks.of_this_process()\n"
        "open(f'{sys.argv[1]}-{rank.index}-of-{rank.count}.rank', 'w')"
    )
    typed_in_an_interactive_job("$PYTHON who.py alone && srun --overlap $PYTHON who.py srun")
    names = {path.stem for path in Path().glob("*.rank")}
    assert names == {"alone-0-of-1", "srun-0-of-2", "srun-1-of-2"}


def test_jobs_submitted_from_an_interactive_job_get_their_own_resources():
    Path("scripts/cluster.sh").write_text(CLUSTER + "TRAIN_JOBS=(--nodes=1 --time=60)")
    for stage in ("sft", "cold_start", "grpo"):
        Path(f"train/{stage}.py").write_text(
            "import os; print(os.environ['WORLD_SIZE'], file=open('sizes', 'a'))"
        )
    typed_in_an_interactive_job(
        "SLURM_MEM_PER_CPU=9999 SLURM_CPU_BIND=mask_cpu:0xF000 scripts/chain.sh >jobs"
    )
    assert [outcome(line.split()[0]) for line in Path("jobs").read_text().splitlines()] == ["COMPLETED"] * 3
    assert Path("sizes").read_text().split() == ["1"] * 3
