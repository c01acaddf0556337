"""One report on some runs: tables for the terminal, Markdown, CSV and LaTeX, and a self-contained page."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from mvstride.errors import UserError
from mvstride.evaluation.report import comparisons as compare
from mvstride.evaluation.report.comparisons import Change, Model
from mvstride.evaluation.report.curves import as_uri, curves
from mvstride.evaluation.report.differences import in_training, unfinished_table
from mvstride.evaluation.report.latex import latex
from mvstride.evaluation.report.methods import methods_csv, methods_of, methods_table
from mvstride.evaluation.report.replies import sample_cards
from mvstride.evaluation.report.runs import find_runs, labelled
from mvstride.evaluation.report.sections import extension_sections
from mvstride.evaluation.report.seeds import averaged
from mvstride.evaluation.tables import INDENT, Table, csv_text, markdown
from mvstride.files import staged

MARKER = ".mvstride-report"
"""Says that the report files in a folder are ours to replace, and lists those that not every report has."""
_SECTION_FILE = re.compile(r"[\w-]+\.(csv|svg|tex)")


@dataclass(frozen=True)
class Report:
    tables: list[Table]
    page: Path


def _score_rows(models: Sequence[Model]) -> Iterator[list[Any]]:
    for model in models:
        for row in compare.rows_of([model]):
            if figure := compare.figure_of(model, row):
                score = model.stage.results[row[0]].score
                shares = ["", ""] if row[1] else [score["unparsed"], score["cut_off"]]
                values = [figure["accuracy"], *figure["interval"], figure["count"], *shares]
                yield [model.run.name, model.stage.name, *row, score["mode"], *values, score["invalid"]]


def _change_rows(changes: Sequence[Change]) -> Iterator[list[Any]]:
    for change in changes:
        if estimate := change.estimate:
            sides = [
                name for side in (change.after, change.before) for name in (side.run.name, side.stage.name)
            ]
            figures = [estimate.value, estimate.low, estimate.high, estimate.count]
            runs = change.before.run, change.after.run
            trained = in_training(*runs) if runs[0] is not runs[1] else ()
            yield [*sides, *change.row, *figures, "; ".join([*trained, *change.asked_otherwise])]


def _page(**contents: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    return environment.get_template("page.html").render(indent=INDENT, **contents)


def _replace_files(out: Path, own: dict[str, str], added: dict[str, str]) -> None:
    """Write the files that every report has (`own`), and those `added`. Remove what only the last one had."""
    marker = out / MARKER
    listed = set(filter(_SECTION_FILE.fullmatch, marker.read_text().split())) if marker.exists() else set()
    for name in own | added:
        if (out / name).exists() and not (name in listed if name in added else marker.exists()):
            raise UserError(f"{out / name} was not written by `mvstride report`; choose another --out")
    for name in listed - added.keys():
        (out / name).unlink(missing_ok=True)
    for name, text in {MARKER: "\n".join(added), **own, **added}.items():
        with staged(out / name) as partial:
            partial.write_text(text, encoding="utf-8", errors="replace")


def write_report(folders: Sequence[Path], out: Path | None = None) -> Report:
    """Write the report's files, by default inside the first run. A folder may be given as `LABEL=FOLDER`."""
    runs = find_runs(folders)
    out = out or labelled(folders[0])[1] / ("report" if len(folders) == 1 else "comparison")
    means = list(map(averaged, runs))
    groups = compare.groups(means)
    every_seed = [Model(s.name, seed, s) for run in runs for seed in run.seeds for s in seed.evaluated]
    by_stage, by_run = compare.stage_changes(means[0]), compare.run_changes(means)
    tables = [compare.accuracy_table(title, group) for title, group in groups.items()]
    changed = (
        [compare.stage_change_table(f"What each stage changed: {runs[0].name}", by_stage)] if by_stage else []
    )
    changed += [compare.run_change_table(by_run)] if by_run else []
    summary = [methods_table(methods)] if (methods := methods_of(runs)) else []
    tables += changed
    tables += filter(None, [unfinished_table(runs)])
    details = [
        compare.detail_table(test + title.removeprefix("Accuracy") * (len(groups) > 1), test, group)
        for title, group in groups.items()
        for test in compare.tests_of(group)
    ]
    added = extension_sections(runs)
    added_files = {name: text for section in added for name, text in section.files().items()}
    if summary:
        added_files |= {"results.csv": methods_csv(methods), "results.tex": latex(summary[0])}
    sections = [
        *map(markdown, [*summary, *tables]),
        *(f"{markdown(section.table)}\n\n![{section.caption}]({section.name}.svg)" for section in added),
    ]
    figures = ["low", "high", "count"]
    files = {
        "report.md": "\n\n".join(
            ["# Results", *sections, "## By category", *(markdown(t, 3) for t in details)]
        )
        + "\n",
        "scores.csv": csv_text(
            [
                "run",
                "stage",
                "benchmark",
                "level",
                "mode",
                "accuracy",
                *figures,
                "unparsed",
                "cut_off",
                "invalid",
            ],
            _score_rows(every_seed),
        ),
        "differences.csv": csv_text(
            [
                "run",
                "stage",
                "from_run",
                "from_stage",
                "benchmark",
                "level",
                "difference",
                *figures,
                "differs_in",
            ],
            _change_rows([*by_stage, *by_run]),
        ),
        "report.html": _page(
            title=", ".join(run.name for run in runs),
            tables=[*summary, *tables],
            pairs=compare.pair_tables(means),
            added=[(section, as_uri(added_files[f"{section.name}.svg"])) for section in added],
            details=details,
            curves=curves(runs),
            samples=sample_cards(compare.named_in_full(runs)),
        ),
    }
    _replace_files(out, files, added_files)
    return Report([*tables, *(section.table for section in added), *summary], out / "report.html")
