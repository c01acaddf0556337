"""The score of a suite: the plain mean of its benchmarks' scores."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from mvstride.errors import UserError
from mvstride.evaluation.benchmarks import SUITES, find_benchmark
from mvstride.evaluation.scoring.scores import score_file
from mvstride.inference.journal import FORMAT
from mvstride.records.formats.files import SUFFIXES

Summary = dict[str, Any]


def copy_in(folder: Path, member: str) -> Path:
    """A member's data in a suite's folder, under its name here or on the hub."""
    names = member, Path(find_benchmark(member).layout.hub_id or member).name
    if found := next((folder / name for name in names if (folder / name).exists()), None):
        return found
    if not folder.exists():  # A dry run and `fetch` need no data, and reading it says that it is missing.
        return folder / member
    raise UserError(f"{folder} holds neither {names[0]}/ nor {names[1]}/")


def _mean(figures: Sequence[Mapping[str, Any]]) -> Summary:
    """The benchmarks' errors are independent, so they add in squares."""
    value = fmean(figure["accuracy"] for figure in figures)
    below, above = (
        math.hypot(*(figure["interval"][side] - figure["accuracy"] for figure in figures)) / len(figures)
        for side in (0, 1)
    )
    return {
        "accuracy": value,
        "interval": [value - below, value + above],
        "count": sum(figure["count"] for figure in figures),
        "invalid": any(figure.get("invalid") for figure in figures),
    }


def _suite_score(suite: str, members: Mapping[str, Summary]) -> Summary:
    scores = list(members.values())
    whole, chances = _mean(scores), [score.get("chance") for score in scores]
    # EASI's submission script takes 3DSRBench's non-circular accuracy.
    non_circular = [score["measures"].get("non-circular", score) for score in scores]
    keys = ("accuracy", "interval", "count", "chance", "invalid")
    return {
        "format": FORMAT,
        "benchmark": suite,
        "metric": "mean over benchmarks",
        **whole,
        "chance": None if None in chances else fmean(chances),  # type: ignore[arg-type]
        **{
            key: sum(score.get(key, 0) * score["count"] for score in scores) / whole["count"]
            for key in ("unparsed", "cut_off", "failed")
        },
        "missing": sum(score["missing"] for score in scores),
        "categories": {name: score["accuracy"] for name, score in members.items()},
        "measures": {"with non-circular 3DSRBench": _mean(non_circular)} if non_circular != scores else {},
        "breakdowns": {"benchmark": {name: {k: s.get(k) for k in keys} for name, s in members.items()}},
        "notes": [f"{name}: {note}" for name, score in members.items() for note in score["notes"]],
    }


def suite_scores(scores: Mapping[str, Summary]) -> dict[str, Summary]:
    """The score of each suite whose members are all among these tests, under each setting of views."""
    views = dict.fromkeys("".join(name.partition("@")[1:]) for name in scores)
    return {
        suite + shown: _suite_score(suite, {name: scores[name + shown] for name in members})
        for suite, members in SUITES.items()
        for shown in views
        if all(name + shown in scores for name in members)
    }


def score_folder(suite: str, data: Path | None, predictions: Path) -> Summary:
    """Score a folder of predictions: one that `eval` wrote, or one with a file such as vsi.jsonl for each."""
    files = {}
    for name in SUITES[suite]:
        paths = [predictions / name / "predictions.jsonl", *(predictions / (name + s) for s in SUFFIXES)]
        if not (file := next(filter(Path.is_file, paths), None)):
            raise UserError(
                f"the predictions for {suite} must be a folder with {name}.jsonl or "
                f"{name}/predictions.jsonl, and likewise for the others; {predictions} has neither"
            )
        files[name] = file
    scores = {name: score_file(name, data and copy_in(data, name), f).summary for name, f in files.items()}
    return _suite_score(suite, scores)
