"""Dependent Slurm jobs, for a plan's steps or for three recipes. Each job runs scripts/stage.sbatch."""

import codecs
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mvstride.errors import UserError
from mvstride.files import write_text
from mvstride.pipeline.experiment import own_or_shipped
from mvstride.pipeline.folder import begin, plan_file
from mvstride.pipeline.plan import Plan
from mvstride.pipeline.runner import step_arguments
from mvstride.pipeline.steps import PipelineStep, steps_of
from mvstride.pipeline.store import in_use
from mvstride.settings import parse_overrides
from mvstride.terminal import printable
from mvstride.training.config import Stage
from mvstride.training.recipe import STAGES, keys_for, read_recipe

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


def read_cluster(path: Path) -> dict[str, list[str]]:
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


def _options(lists: dict[str, list[str]], kind: str, job: str) -> list[str]:
    """From the most general list to the most specific, each replacing the options that it names."""
    options: list[str] = []
    for name in (f"{kind}_DEFAULTS", "ALL_JOBS", f"{kind}_JOBS", f"{job.upper()}_JOB"):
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
    lists, jobs = read_cluster(cluster), []
    shared = [line for line in stage_script.read_text("utf-8-sig").splitlines() if line.startswith("#SBATCH")]
    for step in steps_of(plan).values():
        log = str((plan.run / "slurm").absolute()).replace("%", "%%") + f"/{step.name}-%j.log"
        kind = "TRAIN" if step.action == "train" else "EVAL" if step.uses_model else "CPU"
        options = [*_options(lists, kind, step.plain_name), f"--job-name={step.work}", f"--output={log}"]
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


def _dependency(earlier: Sequence[str], *others: str) -> list[str]:
    """Without --kill-on-invalid-dep, what follows a failed job would stay in the queue for ever."""
    conditions = [f"afterok:{':'.join(earlier)}"] * bool(earlier) + list(others)
    return [f"--dependency={','.join(conditions)}", "--kill-on-invalid-dep=yes"] if conditions else []


def _arguments(job: SlurmJob, ids: dict[str, str]) -> list[str]:
    """`singleton` makes a job wait for one of the same name, which does the same work for another run."""
    return [*_dependency([ids[name] for name in job.step.after], "singleton"), str(job.path.absolute())]


def describe_jobs(plan: Plan) -> str:
    jobs = jobs_of(plan)
    names = {job.step.name: job.step.name.upper().replace("-", "_") for job in jobs}
    parts = [
        f"# {names[job.step.name]}: {printable(job.step.description)}\n"
        f"# {printable(shlex.join(['sbatch', '--parsable', *_arguments(job, names)]))}\n{job.script}"
        for job in jobs
    ]
    return printable("\n".join(parts), keep="\n")


def _require_sbatch() -> None:
    if not shutil.which("sbatch"):
        raise UserError("submitting needs sbatch, which is not on the PATH")


def _queue(jobs: Mapping[str, Callable[[dict[str, str]], list[str]]], cluster_file: Path) -> dict[str, str]:
    """Queue all of the jobs or none, and return their ids by name.

    Each of `jobs` gives its arguments for sbatch, from the ids of the jobs before it.
    """
    sbatch, cluster, ids = ["bash", str(own_or_shipped(SUBMIT_SCRIPT))], list[str](), dict[str, str]()
    try:
        for name, arguments in jobs.items():
            command = [*sbatch, *cluster, "--parsable", *arguments(ids)]
            result = subprocess.run(command, capture_output=True, text=True)
            if result.returncode:
                raise UserError(
                    f"Slurm refused {name}, so no job is left queued; check {cluster_file}:\n"
                    + result.stderr.strip()
                )
            ids[name], _, chosen = result.stdout.split()[-1].partition(";")
            cluster = [f"--clusters={chosen}"] if chosen else cluster  # an id holds only on its own cluster
    except BaseException:
        if ids:
            subprocess.run(["scancel", *cluster, *ids.values()])
        raise
    return ids


def submit(plan: Plan) -> dict[str, str]:
    """Queue the plan's steps, and return the jobs' ids by step."""
    jobs = jobs_of(plan)
    _require_sbatch()
    with in_use(plan.store):
        begin(plan)
        for job in jobs:
            write_text(job.path, job.script)
        return _queue({job.step.name: partial(_arguments, job) for job in jobs}, plan.cluster)


def submit_recipes(folder: Path, overrides: Sequence[Sequence[str]], cluster: Path) -> dict[str, str]:
    """Queue the three stages' scripts with no pipeline, each after the one before, and return the jobs' ids.

    Args:
        folder: Holds stage1.yaml, stage2.yaml and stage3.yaml.
        overrides: The words of each `--key value`. Each goes to the stages that have its key.
        cluster: The file with the options for sbatch.
    """
    lists = read_cluster(cluster)
    recipes = {stage: folder / f"stage{number}.yaml" for number, stage in enumerate(STAGES, 1)}
    commands = {}
    for stage, recipe in recipes.items():
        words = [word for pair in overrides if keys_for(stage, parse_overrides(pair)) for word in pair]
        read_recipe(recipe, parse_overrides(words), stage)  # so that a slip does not wait in the queue
        commands[stage] = [str(STAGE_SCRIPT), f"train/{stage}.py", str(recipe), *words]

    def arguments(stage: Stage, ids: dict[str, str]) -> list[str]:
        options = [f"--job-name={stage}", *_options(lists, "TRAIN", stage)]
        return [*options, *_dependency([*ids.values()][-1:]), *commands[stage]]

    _require_sbatch()
    return _queue({stage: partial(arguments, stage) for stage in STAGES}, cluster)
