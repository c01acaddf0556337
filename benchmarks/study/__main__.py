"""`python -m benchmarks.study --out DIR`, from the checkout's root. The same command resumes."""

import argparse
import os
import re
import sys
from pathlib import Path

from benchmarks.study.plans import HELD_OUT_SEEDS, load_preset, trials
from benchmarks.study.results import Results, write_results
from benchmarks.study.scheduler import run_tasks
from benchmarks.study.tables import tables
from benchmarks.study.tasks import set_up_worker, tasks_of
from mvstride.errors import UserError, plain_errors
from mvstride.files import write_text
from mvstride.machine import cores
from mvstride.pipeline.folder import begin
from mvstride.settings import parse_overrides


def with_tables(page: str, found: dict[str, str]) -> str:
    """`page` with the table after each `<!-- table: NAME -->` line replaced, if there is a new one."""

    def replaced(match: re.Match[str]) -> str:
        return f"{match[1]}{found[match[2]]}\n\n" if match[2] in found else match[0]

    return re.sub(r"(<!-- table: ([\w-]+) -->\n\n)(?:\|.*\n)*\n?", replaced, page)


def run(options: argparse.Namespace, results: Path) -> int:
    """Write `results`, and return how many tasks are left."""
    preset = load_preset(options.preset, parse_overrides([f"--{change}" for change in options.set]))
    planned = list(trials(preset, options.out, options.split))
    tasks = tasks_of(planned)
    for trial in planned:
        begin(trial.plan)
    os.environ["OMP_NUM_THREADS"] = str(options.threads or max(1, cores() // options.jobs))
    timetable = run_tasks(tasks, options.jobs, options.out / "logs", set_up_worker, options.seconds)
    write_results(
        planned, timetable, {"split": options.split, "preset": preset.model_dump(mode="json")}, results
    )
    print(
        f"{len(timetable.done)} of {len(tasks)} tasks are done, and {len(timetable.failed)} failed: {results}"
    )
    return len(tasks) - len(timetable.done)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.study", description=__doc__)
    parser.add_argument("--out", type=Path, help="holds the runs and their logs; without it, nothing is run")
    parser.add_argument("--preset", default="tiny", help="a name in benchmarks/study/presets, or a file")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="such as seeds=1")
    parser.add_argument("--split", choices=HELD_OUT_SEEDS, default="test", help="tune on validation")
    parser.add_argument("--jobs", type=int, default=1, help="tasks at a time; they share one GPU, if any")
    parser.add_argument("--threads", type=int, help="for each job; by default, its share of the cores")
    parser.add_argument("--seconds", type=float, help="stop after this long, and write what has finished")
    parser.add_argument("--results", type=Path, help="the file of results; by default OUT/results.json.gz")
    parser.add_argument("--page", type=Path, help="update this page's tables, and the plot beside it")
    options = parser.parse_args()
    if not (options.out or options.results) or options.jobs < 1:
        raise UserError("give --out to run the study with one job or more, or --results to show its tables")

    path = options.results or options.out / "results.json.gz"
    left = run(options, path) if options.out else 0
    found = tables(results := Results.read(path))
    print("".join(f"\n{table}\n" for table in found.values()))
    if options.page:
        from benchmarks.study.plots import write_plots

        write_text(options.page, with_tables(options.page.read_text("utf-8"), found))
        write_plots(results, options.page.parent)
    sys.exit(bool(left))


if __name__ == "__main__":
    with plain_errors():
        main()
