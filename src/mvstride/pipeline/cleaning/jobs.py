"""Whether a run is at work or queued. It may yet take any result of the store, linked or not."""

import fcntl
import os
import re
import subprocess
from collections.abc import Collection, Iterator
from pathlib import Path

from mvstride.pipeline.store import CLEANING


def _is_held(lock: Path) -> bool:
    """A killed process leaves its lock file, but not the lock."""
    if lock.suffix == ".lease":
        return True
    try:
        with lock.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except OSError:
        return True
    return False


def running(store: Path) -> Iterator[str]:
    for lock in sorted([*store.glob("locks/*"), *store.glob("*/.lock*"), *store.glob("*/*/.lock*")]):
        if lock.name.removesuffix(".lease") != CLEANING and _is_held(lock):
            yield f"a process holds {lock}"


def _queue(cluster: str) -> list[list[str]] | None:
    """Each job's id, working directory and script, or None if Slurm cannot be asked."""
    command = ["squeue", "--all", "--noheader", "--format=%i\x1f%Z\x1f%o", *[cluster] * bool(cluster)]
    unfiltered = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True, env=unfiltered)
    except (OSError, subprocess.SubprocessError):
        return None
    return [fields for line in done.stdout.split("\n") if len(fields := line.split("\x1f")) == 3]


def queued(runs: Collection[Path], experiments: Collection[Path]) -> Iterator[str]:
    """Slurm's jobs that belong to one of the `runs`, or were submitted from one of the `experiments`."""
    unfinished: dict[str, Path] = {}  # a run that was submitted after its last report, by its cluster
    for run in runs:
        report = run / "report" / "report.md"
        for script in run.glob("slurm/*.sbatch"):
            if not report.exists() or report.stat().st_mtime < script.stat().st_mtime:
                option = re.search(r"(?m)^#SBATCH (--clusters=[\w,.-]+)", script.read_text(errors="replace"))
                unfinished[option[1] if option else ""] = run
    for cluster in sorted({"", *unfinished}):
        if (jobs := _queue(cluster)) is None and cluster in unfinished:
            yield (
                f"{unfinished[cluster]} was submitted to Slurm and has not finished, and squeue does not "
                f"answer here; if its jobs have ended, delete {unfinished[cluster] / 'slurm'}"
            )
        for job, folder, command in jobs or ():
            ours = (
                Path(os.path.realpath(folder)) in experiments
                or Path(os.path.realpath(command)).parent.parent in runs
            )
            if ours and job != os.environ.get("SLURM_JOB_ID"):
                yield f"Slurm job {job} is running or queued"
