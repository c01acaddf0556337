"""The report's figures: each model on each test, and paired differences between models."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import Any

from mvstride.evaluation.intervals import Estimate, difference, with_seed_spread
from mvstride.evaluation.report.differences import carried_over, in_evaluation, in_training
from mvstride.evaluation.report.runs import Run, StageResults, StoredScore
from mvstride.evaluation.tables import INDENT, Table, highest, percent, points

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


def named_in_full(runs: Sequence[Run]) -> list[Model]:
    """Each evaluated stage, under a name that tells it from those of the other runs."""
    return [
        Model(
            stage.name if len(runs) == 1 or stage.name == run.name else f"{run.name}: {stage.name}",
            run,
            stage,
        )
        for run in runs
        for stage in run.evaluated
    ]


def tests_of(models: Sequence[Model]) -> list[str]:
    return sorted(
        {test for model in models for test in model.stage.results}, key=lambda test: test.partition("@")
    )


def rows_of(models: Sequence[Model]) -> Iterator[Row]:
    for test in tests_of(models):
        scores = [model.stage.results[test].score for model in models if test in model.stage.results]
        levels = sorted({level for score in scores for level in score["breakdowns"].get("level", ())})
        yield from ((test, level) for level in ["", *(levels if len(levels) > 1 else ())])


def _at_level(result: StoredScore, level: str) -> Any:
    return result.score["breakdowns"].get("level", {}).get(level) if level else result.score


def figure_of(model: Model, row: Row) -> Mapping[str, Any] | None:
    test, level = row
    return _at_level(model.stage.results[test], level) if test in model.stage.results else None


def _label(row: Row) -> str:
    return f"{INDENT}level {row[1]}" if row[1] else row[0]


def _cell(figure: Mapping[str, Any] | None) -> str:
    return percent(figure) if figure else "-"


def _scored(label: str, row: Sequence[Mapping[str, Any] | None]) -> list[str]:
    """A row's label, its figures, and its chance level."""
    known = {f"{100 * figure['chance']:.1f}" for figure in row if figure and figure.get("chance") is not None}
    return [label, *map(_cell, row), " / ".join(sorted(known)) or "-"]


def _best(row: Sequence[Mapping[str, Any] | None]) -> list[int]:
    """Its columns, counted after the label."""
    return highest(
        {at: figure["accuracy"] for at, figure in enumerate(row, 1) if figure and not figure["invalid"]}
    )


def _same_questions(test: str, models: Sequence[Model]) -> bool:
    return len({m.stage.results[test].score["questions"] for m in models if test in m.stage.results}) == 1


def _seeds_note(models: Sequence[Model]) -> list[str]:
    counts = {m.label: sorted({len(result.seeds) for result in m.stage.results.values()}) for m in models}
    means = [f"{label} ({' or '.join(map(str, found))})" for label, found in counts.items() if found != [1]]
    return [f"Means over seeds, whose spread the intervals cover too: {', '.join(means)}."] * bool(means)


def _sides(found: Sequence[Change]) -> list[Model]:
    return [model for change in found for model in (change.before, change.after)]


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
    keys = list(rows_of(models))
    found = [[figure_of(model, row) for model in models] for row in keys]
    rows = [_scored(_label(key), row) for key, row in zip(keys, found, strict=True)]
    best = frozenset(
        (index, column)
        for index, (test, _) in enumerate(keys)
        if "@" not in test and _same_questions(test, models)
        for column in _best(found[index])
    )
    notes = ["Percent, with 95% intervals." + " The best of each row is in bold." * bool(best)]
    notes += _seeds_note(models)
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
    header = ["", *(model.label for model in models), "chance"]
    if all(row[-1] == "-" for row in rows):
        header, rows = header[:-1], [row[:-1] for row in rows]
    return Table(title, header, rows, notes, best)


def _difference(old: StoredScore, new: StoredScore, level: str) -> Estimate:
    """Equally many seeds are paired too, since a stage goes on from the same seed of the one before."""
    outcomes = [outcome for outcome in new.outcomes if not level or outcome.tags.get("level") == level]
    seeds = [[_at_level(seed, level)["accuracy"] for seed in side.seeds] for side in (old, new)]
    if len(old.seeds) == len(new.seeds):
        seeds = [[after - before for before, after in zip(*seeds, strict=True)]]
    estimate = difference(old.outcomes, outcomes)
    return with_seed_spread(estimate, seeds, (min(-1.0, estimate.low), max(1.0, estimate.high)))


def changes(before: Model, after: Model) -> Iterator[Change]:
    for row in rows_of([before, after]):
        test, level = row
        if not (figure_of(before, row) and figure_of(after, row)):
            continue
        old, new = before.stage.results[test], after.stage.results[test]
        is_paired = old.score["questions"] == new.score["questions"]
        is_paired &= not old.score["invalid"] and not new.score["invalid"]
        yield Change(before, after, row, _difference(old, new, level) if is_paired else None)


def stage_changes(run: Run) -> list[Change]:
    models = [Model(stage.name, run, stage) for stage in run.evaluated]
    return [change for before, after in pairwise(models) for change in changes(before, after)]


def run_changes(runs: Sequence[Run]) -> list[Change]:
    """Each run's last evaluated stage against the first run's last, and against its stage of that name."""

    models = {(model.run.name, model.stage.name): model for model in named_in_full(runs)}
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
                found += changes(models[first.name, stage.name], models[run.name, last.name])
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
    return Table(
        title,
        ["", *columns.values()],
        lines,
        [_PAIRED, *_seeds_note(_sides(found)), *_asking_notes(found)],
    )


def pair_tables(runs: Sequence[Run]) -> list[Table]:
    """A table for any two stages of one run, and for any stage beside any of the first run's."""
    distinct: dict[Any, Model] = {}
    own: dict[str, list[Model]] = {run.name: [] for run in runs}
    for model in named_in_full(runs):
        own[model.run.name].append(distinct.setdefault(model.stage.result_folders, model))
    pairs = {
        frozenset((before.label, after.label)): (before, after)
        for models in own.values()
        for before, after in combinations({m.label: m for m in (*own[runs[0].name], *models)}.values(), 2)
    }
    trained = {run.name: list(_run_notes(runs[0], run)) for run in runs[1:]}
    tables = []
    for before, after in pairs.values():
        if found := list(changes(before, after)):
            rows = [
                [_label(c.row), str(c), _cell(figure_of(before, c.row)), _cell(figure_of(after, c.row))]
                for c in found
            ]
            notes = [_PAIRED, *_seeds_note([before, after]), *_asking_notes(found)]
            notes += trained.get(after.run.name, []) if before.run is runs[0] else []
            header = ["", "difference", before.label, after.label]
            tables.append(Table(f"From {before.label} to {after.label}", header, rows, notes))
    return tables


def run_change_table(found: Sequence[Change]) -> Table:
    rows: list[list[str]] = []
    headings = set()
    for index, change in enumerate(found):
        if (
            not index
            or found[index - 1].before is not change.before
            or found[index - 1].after is not change.after
        ):
            headings.add(len(rows))
            rows.append([change.after.run.name, change.before.stage.name, change.after.stage.name, ""])
        label = INDENT + change.row[0] + (f", level {change.row[1]}" if change.row[1] else "")
        sides = (_cell(figure_of(model, change.row)) for model in (change.before, change.after))
        rows.append([label, *sides, str(change)])
    seeds = _seeds_note(_sides(found))
    note = _PAIRED + " They cover the choice of questions, not the luck of a training seed." * (not seeds)
    title = "Differences from " + " and ".join(dict.fromkeys(change.before.label for change in found))
    pairs = {change.after.run.name: (change.before.run, change.after.run) for change in found}
    notes = dict.fromkeys([note, *(line for pair in pairs.values() for line in _run_notes(*pair))])
    header = ["", "first run", "this run", "difference"]
    return Table(title, header, rows, [*notes, *seeds, *_asking_notes(found)], headings=frozenset(headings))


def detail_table(title: str, test: str, models: Sequence[Model]) -> Table:
    """The score and each kind of category under a heading of its own, apart from what is no accuracy."""
    scores = {model.label: model.stage.results[test].score for model in models if test in model.stage.results}
    metric = next((score["metric"] for score in scores.values() if "metric" in score), "accuracy")
    sections: dict[str, dict[str, dict[str, Any]]] = {"Score": {metric: dict(scores)}}
    for label, score in scores.items():
        parts = {
            f"Accuracy by {facet}": names for facet, names in score["breakdowns"].items() if len(names) > 1
        }
        for heading, names in (parts | {"Other measures": score["measures"]}).items():
            for name, figure in names.items():
                sections.setdefault(heading, {}).setdefault(name, {})[label] = figure
    blank, comparable = [""] * (len(scores) + 2), "@" not in test and _same_questions(test, models)
    rows: list[list[str]] = []
    best, headings = set(), set()
    for heading, names in sections.items():
        headings.add(len(rows))
        rows.append([heading, *blank])
        for name, by_model in names.items():
            row = [by_model.get(label) for label in scores]
            if comparable and heading != "Other measures":  # Of those, the highest need not be the best.
                best |= {(len(rows), column) for column in _best(row)}
            counts = sorted({figure["count"] for figure in by_model.values()})
            rows.append([*_scored(INDENT + name, row), " / ".join(f"{count:,}" for count in counts)])
    headings.add(len(rows))
    rows += [["Replies", *blank], [f"{INDENT}mode", *(score["mode"] for score in scores.values()), "", ""]]
    for key, label in (("unparsed", "no readable answer, %"), ("cut_off", "cut off, %")):
        rows.append([INDENT + label, *(f"{100 * score[key]:.1f}" for score in scores.values()), "", ""])
    header = ["", *scores, "chance", "count"]
    return Table(title, header, rows, _seeds_note(models), frozenset(best), frozenset(headings))
