"""A plan as dependent Slurm jobs. Each is a short script that hands one step to scripts/stage.sbatch."""

import codecs
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from mvstride.errors import UserError
from mvstride.files import staged
from mvstride.pipeline.experiment import own_or_shipped
from mvstride.pipeline.folder import begin, plan_file
from mvstride.pipeline.plan import Plan
from mvstride.pipeline.runner import step_arguments
from mvstride.pipeline.steps import PipelineStep, steps_of
from mvstride.terminal import printable
from mvstride.training.recipe import STAGES

STAGE_SCRIPT = Path("scripts/stage.sbatch")
SUBMIT_SCRIPT = Path("scripts/submit.sh")
_KINDS = ("TRAIN", "EVAL", "CPU")
_LISTS = (
    *(f"{kind}_DEFAULTS" for kind in _KINDS),
    *(f"{kind}_JOBS" for kind in ("ALL", *_KINDS)),
    *(f"{stage.upper()}_JOB" for stage in STAGES),
)


@dataclass(frozen=True)
class SlurmJob:
    step: PipelineStep
    path: Path
    script: str

    def dependency(self, ids: dict[str, str]) -> str:
        """`singleton` makes it wait for a job of its name, which does the same work for another run."""
        earlier = ":".join(ids[name] for name in self.step.after)
        return f"afterok:{earlier},singleton" if earlier else "singleton"


def _read_cluster(path: Path) -> dict[str, list[str]]:
    """The lists of sbatch options. The file is shell, so that plain `sbatch` jobs can read it too."""
    if not path.is_file():
        raise UserError(f"cluster: {path} does not exist; `mvstride init .` writes scripts/cluster.sh")
    text = path.read_bytes()
    if b"\r" in text or text.startswith(codecs.BOM_UTF8):
        raise UserError(f"bash cannot read {path}: save it without Windows line ends or a byte-order mark")
    for name in re.findall(r"^\s*(\w+_(?:JOBS?|DEFAULTS))\+?=", text.decode(errors="replace"), re.MULTILINE):
        if name not in _LISTS:
            raise UserError(f"{path}: {name} is not one of {', '.join(_LISTS)}")
    prints = "".join(f'; printf "%s\\0" "${{{name}[@]}}" "\x1e"' for name in _LISTS)
    result = subprocess.run(
        ["bash", "-ec", f'source "$0" >&2{prints}', str(path.absolute())], capture_output=True, text=True
    )
    if result.returncode:
        raise UserError(f"{path} is not a valid bash file:\n{printable(result.stderr.strip(), chr(10))}")
    parts = (part.split("\0")[:-1] for part in result.stdout.split("\x1e\0"))
    lists = dict(zip(_LISTS, parts, strict=False))
    for name, options in lists.items():
        if wrong := [option for option in options if not option.startswith("--")]:
            raise UserError(f"{path}: write each option of {name} as --name=value, not as {wrong[0]!r}")
    if idle := set.intersection(*(set(map(_name, lists[f"{kind}_JOBS"])) for kind in ("ALL", *_KINDS))):
        raise UserError(
            f"{path}: {min(idle)} in ALL_JOBS would have no effect, since TRAIN_JOBS, EVAL_JOBS and CPU_JOBS "
            "all replace it; remove it from those"
        )
    return lists


def _name(option: str) -> str:
    return option.partition("=")[0]


def _options(lists: dict[str, list[str]], step: PipelineStep) -> list[str]:
    """From the most general list to the most specific, each replacing the options that it names."""
    kind = "TRAIN" if step.action == "train" else "EVAL" if step.uses_model else "CPU"
    options: list[str] = []
    for name in (f"{kind}_DEFAULTS", "ALL_JOBS", f"{kind}_JOBS", f"{step.name.upper()}_JOB"):
        own = lists.get(name, [])
        options = [option for option in options if _name(option) not in map(_name, own)] + own
    return options


def _directive(option: str) -> str:
    """A line break would end the comment, and the rest would run as a command."""
    if not option.isprintable() or "\\" in option:
        raise UserError(f"Slurm cannot be given {option!r}: it holds a control character or a backslash")
    name, equals, value = option.partition("=")
    return f"#SBATCH {shlex.quote(name)}{equals}{shlex.quote(value) if equals else ''}"


def jobs_of(plan: Plan) -> list[SlurmJob]:
    cluster, stage_script = own_or_shipped(plan.cluster), own_or_shipped(STAGE_SCRIPT)
    lists, jobs = _read_cluster(cluster), []
    shared = [line for line in stage_script.read_text("utf-8-sig").splitlines() if line.startswith("#SBATCH")]
    for step in steps_of(plan).values():
        log = str((plan.run / "slurm").absolute()).replace("%", "%%") + f"/{step.name}-%j.log"
        options = [*_options(lists, step), f"--job-name={step.work}", f"--output={log}"]
        command = ["bash", str(stage_script), *step_arguments(plan_file(plan), step)]
        lines = [
            "#!/bin/bash",
            *shared,
            *map(_directive, options),
            f"cd {shlex.quote(str(Path.cwd()))} || exit",
            f"export PYTHON={shlex.quote(sys.executable)} CLUSTER={shlex.quote(str(cluster))}",
            f"exec {shlex.join(command)}",
        ]
        jobs.append(SlurmJob(step, plan.run / "slurm" / f"{step.name}.sbatch", "\n".join(lines) + "\n"))
    return jobs


def _arguments(job: SlurmJob, ids: dict[str, str]) -> list[str]:
    """Without --kill-on-invalid-dep, what follows a failed job would stay in the queue for ever."""
    options = ["--parsable", f"--dependency={job.dependency(ids)}", "--kill-on-invalid-dep=yes"]
    return [*options, str(job.path.absolute())]


def describe_jobs(plan: Plan) -> str:
    jobs = jobs_of(plan)
    names = {job.step.name: job.step.name.upper().replace("-", "_") for job in jobs}
    parts = [
        f"# {names[job.step.name]}: {printable(job.step.description)}\n"
        f"# {printable(shlex.join(['sbatch', *_arguments(job, names)]))}\n{job.script}"
        for job in jobs
    ]
    return printable("\n".join(parts), keep="\n")


def submit(plan: Plan) -> dict[str, str]:
    """Queue every step, or none, and return the jobs' ids by step."""
    jobs, ids = jobs_of(plan), dict[str, str]()
    if not shutil.which("sbatch"):
        raise UserError("--slurm needs sbatch, which is not on the PATH; --dry-run shows the jobs without it")
    begin(plan)
    sbatch, cluster = ["bash", str(own_or_shipped(SUBMIT_SCRIPT))], list[str]()
    try:
        for job in jobs:
            with staged(job.path) as partial:
                partial.write_text(job.script, encoding="utf-8")
            result = subprocess.run(
                [*sbatch, *cluster, *_arguments(job, ids)], capture_output=True, text=True
            )
            if result.returncode:
                raise UserError(
                    f"Slurm refused {job.step.name}, so no job is left queued; check {plan.cluster}:\n"
                    + result.stderr.strip()
                )
            ids[job.step.name], _, chosen = result.stdout.split()[-1].partition(";")
            cluster = [f"--clusters={chosen}"] if chosen else cluster  # an id holds only on its own cluster
    except BaseException:
        if ids:
            subprocess.run(["scancel", *cluster, *ids.values()])
        raise
    return ids
