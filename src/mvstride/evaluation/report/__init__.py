"""One report on some runs: tables for the terminal, Markdown and CSV, and a page that needs no other file."""

import csv
import io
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
from mvstride.evaluation.report.runs import find_runs
from mvstride.evaluation.tables import INDENT, Table, markdown
from mvstride.files import staged
from mvstride.geoug.evaluation import gate_report as gates
from mvstride.geoug.evaluation.gate_plot import gate_plot
from mvstride.terminal import printable

MARKER = ".mvstride-report"
"""Says that the report files in a folder are ours to replace, and lists those that not every report has."""
_GATE_FILES = re.compile(r"gates\.csv|gate_curves\.csv|gate-\d+\.svg")


@dataclass(frozen=True)
class Report:
    tables: list[Table]
    page: Path


def _csv(header: list[str], rows: Iterator[list[Any]]) -> str:
    """A spreadsheet would run text that begins like a formula, so an apostrophe goes before it."""

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return round(value, 6) if isinstance(value, float) else value
        return "'" * printable(value).lstrip().startswith(("=", "+", "-", "@")) + printable(value)

    writer = csv.writer(text := io.StringIO(), lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([header, *(map(cell, row) for row in rows)])
    return text.getvalue()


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


def _samples(models: Sequence[Model], several_runs: bool) -> dict[str, list[dict[str, Any]]]:
    """test -> its sample questions, each with every model's reply. A stage that runs share replies once."""
    tests: dict[str, dict[Any, dict[str, Any]]] = {test: {} for test in compare.tests_of(models)}
    seen = set()
    for model in models:
        label = (
            f"{model.run.name}: {model.label}"
            if several_runs and model.label != model.run.name
            else model.label
        )
        for test, result in model.stage.results.items():
            if result.folder.resolve() in seen:
                continue
            seen.add(result.folder.resolve())
            for sample in result.samples:
                card = tests[test].setdefault(
                    (result.score["questions"], sample["id"]), sample | {"replies": []}
                )
                card["replies"].append({"model": label, "text": sample["response"], "right": sample["right"]})
    return {test: list(cards.values()) for test, cards in tests.items() if cards}


def _page(**contents: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    return environment.get_template("page.html").render(indent=INDENT, **contents)


def _gate_files(contests: Sequence[gates.GateComparison]) -> dict[str, str]:
    if not contests:
        return {}
    who = ["run", "stage", "benchmark", "depth", "measure"]
    return {
        "gates.csv": _csv([*who, "figure", "value", "low", "high", "count"], gates.figure_rows(contests)),
        "gate_curves.csv": _csv([*who, "threshold", "rate", "accuracy"], gates.curve_rows(contests)),
    } | {f"gate-{number}.svg": gate_plot(contest) for number, contest in enumerate(contests, 1)}


def _replace_files(out: Path, files: dict[str, str]) -> None:
    """Write `files`, and remove what only the report before had."""
    marker = out / MARKER
    listed = set(filter(_GATE_FILES.fullmatch, marker.read_text().split())) if marker.exists() else set()
    for name in files:
        is_ours = name in listed if _GATE_FILES.fullmatch(name) else marker.exists()
        if (out / name).exists() and not is_ours:
            raise UserError(f"{out / name} was not written by `mvstride report`; choose another --out")
    for name in listed - files.keys():
        (out / name).unlink(missing_ok=True)
    for name, text in {MARKER: "\n".join(filter(_GATE_FILES.fullmatch, files)), **files}.items():
        with staged(out / name) as partial:
            partial.write_text(text, encoding="utf-8", errors="replace")


def write_report(folders: Sequence[Path], out: Path | None = None) -> Report:
    """Write report.html, report.md, scores.csv and differences.csv, by default inside the first run."""
    runs = find_runs(folders)
    out = out or folders[0] / ("report" if len(runs) == 1 else "comparison")
    groups = compare.groups(runs)
    models = [model for group in groups.values() for model in group]
    by_stage, by_run = compare.stage_changes(runs[0]), compare.run_changes(runs)
    tables = [compare.accuracy_table(title, group) for title, group in groups.items()]
    if by_stage:
        tables.insert(1, compare.stage_change_table(f"What each stage changed: {runs[0].name}", by_stage))
    if by_run:
        tables.insert(1, compare.run_change_table(by_run))
    tables += filter(None, [unfinished_table(runs)])
    details = [
        compare.detail_table(test + title.removeprefix("Accuracy") * (len(groups) > 1), test, group)
        for title, group in groups.items()
        for test in compare.tests_of(group)
    ]
    contests = gates.contests(runs)
    gate_files = _gate_files(contests)
    plots = {f"gate-{number}.svg": gates.gate_table(contest) for number, contest in enumerate(contests, 1)}
    sections = [
        *map(markdown, tables),
        *(
            f"{markdown(table)}\n\n![Accuracy against generation rate]({name})"
            for name, table in plots.items()
        ),
    ]
    figures = ["low", "high", "count"]
    files = {
        "report.md": "\n\n".join(
            ["# Results", *sections, "## By category", *(markdown(t, 3) for t in details)]
        )
        + "\n",
        "scores.csv": _csv(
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
            _score_rows(models),
        ),
        "differences.csv": _csv(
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
            tables=tables,
            gates=[(table, as_uri(gate_files[name])) for name, table in plots.items()],
            details=details,
            curves=curves(runs),
            samples=_samples(models, len(runs) > 1),
        ),
    }
    _replace_files(out, files | gate_files)
    return Report([*tables, *plots.values()], out / "report.html")
