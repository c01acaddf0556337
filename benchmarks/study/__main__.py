"""`python -m benchmarks.study --out DIR`, from the checkout's root. The same command resumes."""

import argparse
import re
from contextlib import ExitStack
from pathlib import Path

from benchmarks.study.plans import HELD_OUT_SEEDS, PRESETS, Trial, trials
from benchmarks.study.plots import write_plots
from benchmarks.study.results import read_results
from benchmarks.study.tables import tables
from mvstride.errors import plain_errors
from mvstride.files import staged
from mvstride.pipeline.runner import describe, run_here

PARTS = ("stages", "groups", "survey", "smolvlm")


def run(trial: Trial, *, memos: bool) -> None:
    from benchmarks.study import caching
    from benchmarks.study.probes import run_probes
    from benchmarks.study.progress import measure_progress

    with ExitStack() as stack:
        if memos and trial.part == "stages":
            stack.enter_context(caching.remembered_pixels())
        if memos and trial.part == "smolvlm":
            stack.enter_context(caching.remembered_patches())
        run_here(trial.plan)
    if trial.part == "groups":
        measure_progress(trial.plan)
    if trial.part == "survey":
        run_probes(trial.plan)


def with_tables(page: str, found: dict[str, str]) -> str:
    """`page` with the table after each `<!-- table: NAME -->` line replaced, if there is a new one."""

    def replaced(match: re.Match[str]) -> str:
        return f"{match[1]}{found[match[2]]}\n" if match[2] in found else match[0]

    return re.sub(r"(<!-- table: ([\w-]+) -->\n\n)(?:\|.*\n)*", replaced, page)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.study", description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="holds the runs, tables.md and the plots")
    parser.add_argument("--preset", choices=PRESETS, default="cpu")
    parser.add_argument("--split", choices=HELD_OUT_SEEDS, default="test", help="tune on validation")
    parser.add_argument("--parts", choices=PARTS, nargs="*", default=PARTS, help="none: only write tables")
    parser.add_argument("--page", type=Path, help="also update this page's tables, and the plots beside it")
    parser.add_argument("--dry-run", action="store_true", help="print each run's steps")
    options = parser.parse_args()

    planned = list(trials(options.preset, options.out, options.split))
    for trial in (trial for trial in planned if trial.part in options.parts):
        print(describe(trial.plan), end="\n\n", flush=True)
        if not options.dry_run:
            run(trial, memos=PRESETS[options.preset].memos)
    if options.dry_run:
        return

    results = read_results(planned)
    found = tables(results)
    folder = options.out / f"{options.preset}-{options.split}"
    with staged(folder / "tables.md") as partial:
        partial.write_text("".join(f"## {name}\n\n{table}\n\n" for name, table in found.items()), "utf-8")
    write_plots(results, folder)
    if options.page:
        with staged(options.page) as partial:
            partial.write_text(with_tables(options.page.read_text("utf-8"), found), "utf-8")
        write_plots(results, options.page.parent)
    print(f"Tables and plots: {folder}")


if __name__ == "__main__":
    with plain_errors():
        main()
