"""The report's figures: each model on each test, and paired differences between models."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from mvstride.evaluation.intervals import Estimate, difference
from mvstride.evaluation.report.differences import carried_over, in_evaluation, in_training
from mvstride.evaluation.report.runs import Run, StageResults, StoredScore
from mvstride.evaluation.tables import INDENT, Table, figures, percent, points

Row = tuple[str, str]
"""A test, and one of its levels or ""."""

MANY = 0.05
"""The share of unread or cut-off replies from which the main table says so."""


@dataclass(frozen=True)
class Model:
    """A column of the report."""

    label: str
    run: Run
    stage: StageResults


@dataclass(frozen=True)
class Change:
    before: Model
    after: Model
    row: Row
    estimate: Estimate | None
    """None if the two were not asked the same questions, or a score is invalid."""

    @property
    def _results(self) -> tuple[StoredScore, StoredScore]:
        return self.before.stage.results[self.row[0]], self.after.stage.results[self.row[0]]

    @property
    def asked_otherwise(self) -> list[str]:
        return in_evaluation(*self._results)

    def __str__(self) -> str:
        if any(result.score["invalid"] for result in self._results):
            return "invalid"
        return points(self.estimate) if self.estimate else "other questions"


def groups(runs: Sequence[Run]) -> dict[str, list[Model]]:
    """The columns of each table by its title: a run's stages, or all runs if each is one model."""
    if all(len(run.stages) == 1 for run in runs):
        found = {"Accuracy": [Model(run.name, run, stage) for run in runs for stage in run.evaluated]}
    else:
        found = {f"Accuracy: {run.name}": [Model(s.name, run, s) for s in run.evaluated] for run in runs}
    return {title: models for title, models in found.items() if models}


def tests_of(models: Sequence[Model]) -> list[str]:
    return sorted(
        {test for model in models for test in model.stage.results}, key=lambda test: test.partition("@")
    )


def rows_of(models: Sequence[Model]) -> Iterator[Row]:
    for test in tests_of(models):
        scores = [model.stage.results[test].score for model in models if test in model.stage.results]
        levels = sorted({level for score in scores for level in score["breakdowns"].get("level", ())})
        yield from ((test, level) for level in ["", *(levels if len(levels) > 1 else ())])


def figure_of(model: Model, row: Row) -> Mapping[str, Any] | None:
    test, level = row
    if test not in model.stage.results:
        return None
    score = model.stage.results[test].score
    return score["breakdowns"].get("level", {}).get(level) if level else score


def _label(row: Row) -> str:
    return f"{INDENT}level {row[1]}" if row[1] else row[0]


def _cell(figure: Mapping[str, Any] | None) -> str:
    return percent(figure) if figure else "-"


def _remarks(test: str, results: Mapping[str, StoredScore]) -> Iterator[str]:
    """What a reader must know before comparing one row's figures."""
    scores = {label: result.score for label, result in results.items()}
    if len({score["questions"] for score in scores.values()}) > 1:
        yield f"{test}: these models were not all asked the same questions."
    for limit in sorted({score["limit"] for score in scores.values() if score["limit"]}):
        yield f"{test}: a sample of the benchmark (--limit {limit})."
    for note in dict.fromkeys(note for score in scores.values() for note in score["notes"]):
        yield f"{test}: {note}."
    for key, what in (("unparsed", "replies with no readable answer"), ("cut_off", "replies cut off")):
        if shares := [f"{label} {score[key]:.0%}" for label, score in scores.items() if score[key] >= MANY]:
            yield f"{test}: {what}: {', '.join(shares)}."


def accuracy_table(title: str, models: Sequence[Model]) -> Table:
    rows = [[_label(row), *(_cell(figure_of(model, row)) for model in models)] for row in rows_of(models)]
    notes = ["Percent, with 95% intervals."]
    if any("@" in test for test in tests_of(models)):
        notes[0] += " After @: asked with one image, with none, or with another scene's."
    for test in tests_of(models):
        notes += _remarks(test, {m.label: m.stage.results[test] for m in models if test in m.stage.results})
    for run in {model.run.name: model.run for model in models}.values():
        notes += [f"{stage} has not finished {lacks}." for stage, lacks in run.missing.items()]
        notes += carried_over(run)
    for model in models:
        invalid = [test for test, result in model.stage.controls.items() if result.score["invalid"]]
        notes += [
            f"{model.label}: {test} is invalid, and is left out of the comparison of modes."
            for test in invalid
        ]
    return Table(title, ["", *(model.label for model in models)], rows, notes)


def changes(before: Model, after: Model) -> Iterator[Change]:
    for row in rows_of([before, after]):
        test, level = row
        if not (figure_of(before, row) and figure_of(after, row)):
            continue
        old, new = before.stage.results[test], after.stage.results[test]
        outcomes = [outcome for outcome in new.outcomes if not level or outcome.tags.get("level") == level]
        is_paired = old.score["questions"] == new.score["questions"]
        is_paired &= not old.score["invalid"] and not new.score["invalid"]
        yield Change(before, after, row, difference(old.outcomes, outcomes) if is_paired else None)


def stage_changes(run: Run) -> list[Change]:
    models = [Model(stage.name, run, stage) for stage in run.evaluated]
    return [change for before, after in pairwise(models) for change in changes(before, after)]


def run_changes(runs: Sequence[Run]) -> list[Change]:
    """Each run's last evaluated stage against the first run's last, and against its stage of that name."""

    def model(run: Run, stage: StageResults) -> Model:
        return Model(run.name if stage.name == run.name else f"{run.name}: {stage.name}", run, stage)

    first, *others = runs
    found: list[Change] = []
    for run in others:
        for last in run.evaluated[-1:]:
            namesakes = [
                stage
                for stage in first.evaluated[:-1]
                if stage.name == last.name and not stage.folder.samefile(last.folder)
            ]
            for stage in (*first.evaluated[-1:], *namesakes):
                found += changes(model(first, stage), model(run, last))
    return found


_PAIRED = "Points, with paired 95% intervals; * marks one that excludes zero."


def _asking_notes(found: Sequence[Change]) -> list[str]:
    tests: dict[tuple[str, str, str], list[str]] = {}
    for change in found:
        if not change.row[1] and (lines := change.asked_otherwise):
            tests.setdefault((change.before.label, change.after.label, "; ".join(lines)), []).append(
                change.row[0]
            )
    return [
        f"From {before} to {after}, the asking of {', '.join(names)} differs too: {lines}."
        for (before, after, lines), names in tests.items()
    ]


def _run_notes(first: Run, other: Run) -> Iterator[str]:
    for run in (first, other):
        if run.missing:
            yield f"{run.name} has not finished, and is compared as far as it has come."
    yield from (f"From {first.name} to {other.name}, {line}." for line in in_training(first, other))


def stage_change_table(title: str, found: Sequence[Change]) -> Table:
    cells = {(change.row, change.after.label): str(change) for change in found}
    columns = {change.after.label: f"{change.after.label} - {change.before.label}" for change in found}
    rows = dict.fromkeys(row for row, _ in cells)
    lines = [[_label(row), *(cells.get((row, column), "-") for column in columns)] for row in rows]
    return Table(title, ["", *columns.values()], lines, [_PAIRED, *_asking_notes(found)])


def run_change_table(found: Sequence[Change]) -> Table:
    rows = []
    for index, change in enumerate(found):
        if not index or found[index - 1].after is not change.after:
            rows.append([change.after.run.name, change.before.stage.name, change.after.stage.name, ""])
        label = INDENT + change.row[0] + (f", level {change.row[1]}" if change.row[1] else "")
        sides = (_cell(figure_of(model, change.row)) for model in (change.before, change.after))
        rows.append([label, *sides, str(change)])
    note = f"{_PAIRED} They cover the choice of questions, not the luck of a training seed."
    title = "Differences from " + " and ".join(dict.fromkeys(change.before.label for change in found))
    pairs = {change.after.run.name: (change.before.run, change.after.run) for change in found}
    notes = dict.fromkeys([note, *(line for pair in pairs.values() for line in _run_notes(*pair))])
    return Table(title, ["", "first run", "this run", "difference"], rows, [*notes, *_asking_notes(found)])


def detail_table(title: str, test: str, models: Sequence[Model]) -> Table:
    scores = {model.label: model.stage.results[test].score for model in models if test in model.stage.results}
    columns = [figures(score) for score in scores.values()]
    labels = sorted(
        dict.fromkeys(label for column in columns for label in column),
        key=lambda label: label.startswith(INDENT),
    )
    rows = []
    for label in labels:
        counts = sorted({column[label]["count"] for column in columns if label in column})
        cells = [_cell(column.get(label)) for column in columns]
        rows.append([label, *cells, " / ".join(f"{count:,}" for count in counts)])
    rows.append(["mode", *(score["mode"] for score in scores.values()), ""])
    for key, label in (("unparsed", "no readable answer"), ("cut_off", "cut off")):
        rows.append([label, *(f"{100 * score[key]:.1f}" for score in scores.values()), ""])
    return Table(title, ["", *scores, "count"], rows)
