"""The table that a paper prints: methods by benchmarks, with the mean and spread over seeds."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from mvstride.evaluation.benchmarks import SUITES, benchmarks
from mvstride.evaluation.modes import DIRECT
from mvstride.evaluation.report.differences import in_training
from mvstride.evaluation.report.runs import Run, StageResults, stage_order
from mvstride.evaluation.report.seeds import averageable
from mvstride.evaluation.scoring.suites import suite_scores
from mvstride.evaluation.tables import Table, csv_text, highest

Score = Mapping[str, Any]

MEAN = "Mean"
SUITE_TITLES = {"easi8": "EASI-8"}


@dataclass(frozen=True)
class Method:
    """One stage of a run, in each of the run's seeds."""

    label: str
    run: Run
    stage: str
    folders: frozenset[Path]
    """Where its results lie. Runs that share a stage have the same."""
    seeds: list[dict[str, Score]]
    """Each seed's scores, by test."""

    def scores(self, test: str) -> list[Score]:
        return averageable((seed[test] for seed in self.seeds if test in seed), lambda score: score)


def _scores(stage: StageResults, averaged: Sequence[str]) -> dict[str, Score]:
    """Its own, those of the suites that it has whole, and the mean of `averaged`."""
    own = {test: result.score for test, result in stage.results.items()}

    def asked(tests: Sequence[str]) -> dict[str, Any]:
        return {"questions": tuple(own[test]["questions"] for test in tests), "is_derived": True}

    found: dict[str, Score] = dict(own)
    for name, score in suite_scores(own).items():
        suite, at, views = name.partition("@")
        found[name] = score | asked([member + at + views for member in SUITES[suite]])
    if averaged and own.keys() >= set(averaged):
        parts = [own[test] for test in averaged]
        chances = [part["chance"] for part in parts if part.get("chance") is not None]
        found[MEAN] = asked(averaged) | {
            "accuracy": fmean(part["accuracy"] for part in parts),
            "chance": fmean(chances) if len(chances) == len(parts) else None,
            "invalid": any(part["invalid"] for part in parts),
            "count": sum(part["count"] for part in parts),
        }
    return found


def methods_of(runs: Sequence[Run]) -> list[Method]:
    """Every evaluated stage of every run. A result that two seeds share counts once."""
    tests = {test for run in runs for seed in run.seeds for stage in seed.stages for test in stage.results}
    main = sorted(test for test in tests if "@" not in test)
    is_a_suite = any(set(members) == set(main) for members in SUITES.values())
    averaged = main if len(main) > 1 and not is_a_suite else []
    methods = []
    for run in runs:
        stages: dict[str, dict[frozenset[Path], StageResults]] = {}
        for stage in (stage for seed in run.seeds for stage in seed.evaluated):
            stages.setdefault(stage.name, {}).setdefault(stage.result_folders, stage)
        names = sorted(stages, key=stage_order)
        for name in names:
            is_the_result = run.is_labelled and name == names[-1] and not run.missing
            label = name if len(runs) == 1 and not run.is_labelled else f"{run.name}: {name}"
            label = run.name if is_the_result or name == run.name else label
            seeds = [_scores(stage, averaged) for stage in stages[name].values()]
            methods.append(Method(label, run, name, frozenset().union(*stages[name]), seeds))
    return methods


def _rows(methods: Sequence[Method]) -> list[Method]:
    """Each stage of the first run. Of a further run, its last, and its starting model if that is another."""
    last = {method.run.name: method for method in methods}
    rows: list[Method] = []
    for method in methods:
        is_new_base = method.stage == "base" and all(row.folders != method.folders for row in rows)
        if method.run is methods[0].run or method is last[method.run.name] or is_new_base:
            rows.append(method)
    return rows


def _columns(methods: Sequence[Method]) -> list[str]:
    """Benchmarks, with a suite's members first and in its order; then means; then the controls."""
    members = [member for suite in SUITES.values() for member in suite]

    def place(test: str) -> tuple[Any, ...]:
        name, _, views = test.partition("@")
        return views, name == MEAN, [*members, *SUITES, name].index(name), name

    return sorted({test for method in methods for seed in method.seeds for test in seed}, key=place)


def _title(test: str) -> str:
    name, at, views = test.partition("@")
    known = benchmarks().get(name)
    title = re.sub(r"(?<=\w{5})-Bench$", "", known.title) if known else ""  # Long ones would widen the table.
    return (title or SUITE_TITLES.get(name, name)) + at + views


def _cell(method: Method, test: str) -> str:
    values = [100 * score["accuracy"] for score in method.scores(test)]
    if not values:
        return "invalid" if any(test in seed for seed in method.seeds) else "-"
    spread = f" ± {stdev(values):.1f}" if len(values) > 1 else ""
    fewer = f" ({len(values)} of {len(method.seeds)} seeds)" if len(values) < len(method.seeds) else ""
    return f"{fmean(values):.1f}{spread}{fewer}"


def _hand_grouped_notes(run: Run) -> Iterator[str]:
    """Folders that share a label may differ in more than their seed."""
    for repeat in (repeat for repeat in run.repeats if repeat.is_labelled):
        if lines := [line for line in in_training(run, repeat) if ": seed: " not in line]:
            yield f"Among the seeds of {run.name}, {repeat.name} differs in more: {'; '.join(lines)}."


def _mode_notes(rows: Sequence[Method]) -> Iterator[str]:
    modes = {
        row.label: {score["mode"] for seed in row.seeds for score in seed.values() if "mode" in score}
        for row in rows
    }
    for mode in sorted(set().union(*modes.values()) - {DIRECT.name}):
        yield f"Asked in {mode} mode: {', '.join(label for label in modes if mode in modes[label])}."


def _notes(rows: Sequence[Method], tests: Sequence[str]) -> Iterator[str]:
    remarks: dict[str, list[str]] = {}
    for test in tests:
        scores = [seed[test] for row in rows for seed in row.seeds if test in seed]
        if scores[0].get("is_derived"):
            continue
        found = [
            f"a sample (--limit {limit})" for limit in sorted({s["limit"] for s in scores if s["limit"]})
        ]
        if len({score["questions"] for score in scores}) > 1:
            found.append("not all were asked the same questions")
        if len({score.get("instruction") for score in scores if score["mode"] == DIRECT.name}) > 1:
            found.append("not all are known to have had the same instruction")
        if frames := sorted({score["max_video_frames"] for score in scores if "max_video_frames" in score}):
            found.append(f"{' or '.join(map(str, frames))} frames of a video")
        found += dict.fromkeys(note for score in scores if not score["invalid"] for note in score["notes"])
        if (metric := scores[0].get("metric", "accuracy")) != "accuracy":
            found.append(metric)
        for remark in found:
            remarks.setdefault(remark, []).append(_title(test))
    yield from (f"{', '.join(titles)}: {remark}." for remark, titles in remarks.items())
    yield from _mode_notes(rows)
    if MEAN in tests:
        yield f"{MEAN}: every benchmark weighs the same."
    if any("@" in test for test in tests):
        yield "After @: asked with one image, with none, or with another scene's."
    for run in {row.run.name: row.run for row in rows}.values():
        yield from (f"{seed.name} has not finished." for seed in run.seeds if seed.missing)
        yield from _hand_grouped_notes(run)


def methods_table(methods: Sequence[Method]) -> Table:
    rows, tests = _rows(methods), _columns(methods)
    tests = [test for test in tests if any(test in seed for row in rows for seed in row.seeds)]
    has_seeds = any(len(row.seeds) > 1 for row in rows)
    lines = [
        [row.label, *(_cell(row, test) for test in tests), *[str(len(row.seeds))] * has_seeds] for row in rows
    ]
    best, chances = set(), []
    for column, test in enumerate(tests, 1):
        scores = {index: found for index, row in enumerate(rows) if (found := row.scores(test))}
        alike = len({found[0]["questions"] for found in scores.values()}) == 1
        if alike and "@" not in test:
            means = {index: fmean(score["accuracy"] for score in found) for index, found in scores.items()}
            best |= {(index, column) for index in highest(means)}
        known = [
            score["chance"] for found in scores.values() for score in found if score.get("chance") is not None
        ]
        chances.append(f"{100 * known[0]:.1f}" if known and alike else "-")
    if set(chances) != {"-"}:
        lines.append(["Chance", *chances, *[""] * has_seeds])
    about = "Percent" + ": the mean ± the standard deviation over training seeds" * has_seeds
    notes = [f"{about}." + " The best of each column is in bold." * bool(best), *_notes(rows, tests)]
    header = ["Method", *map(_title, tests), *["Seeds"] * has_seeds]
    return Table("Methods by benchmarks", header, lines, notes, frozenset(best))


def _figures(score: Score) -> dict[tuple[str, str], Score]:
    """By facet and category. The score itself has neither; other aggregations have the facet `measure`."""
    facets = {"measure": score.get("measures", {}), **score.get("breakdowns", {})}
    return {("", ""): score} | {
        (facet, name): figure for facet, names in facets.items() for name, figure in names.items()
    }


def methods_csv(methods: Sequence[Method]) -> str:
    """A row for each stage of each run, on each benchmark and each of its categories."""
    rows = []
    for method in methods:
        for test in _columns([method]):
            seeds = list(map(_figures, method.scores(test)))
            if not seeds:  # Every seed's score is invalid.
                rows.append([method.run.name, method.stage, test, "", "", "", "", 0, "", ""])
            for key, figure in (seeds[0] if seeds else {}).items():
                values = [seed[key]["accuracy"] for seed in seeds if key in seed]
                spread = stdev(values) if len(values) > 1 else ""
                chance = "" if figure.get("chance") is None else figure["chance"]
                figures = [fmean(values), spread, len(values), chance, figure["count"]]
                rows.append([method.run.name, method.stage, test, *key, *figures])
    keys = ["run", "stage", "benchmark", "facet", "category"]
    return csv_text([*keys, "mean", "std", "seeds", "chance", "count"], rows)
