"""What the runs found, read from their folders and pooled over seeds."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import product
from statistics import fmean
from typing import Any

import numpy as np

from benchmarks.study.plans import BATCH_SIZES, GROUP_SIZES, Trial, group_variant
from mvstride.evaluation.intervals import QuestionScore
from mvstride.evaluation.report.runs import StageResults, find_runs
from mvstride.evaluation.scoring.validity import marked
from mvstride.pipeline.folder import PLAN, plan_file
from mvstride.pipeline.store import points_to

PROGRESS, PROBES = "progress.json", "probes.json"


@dataclass
class Results:
    stages: dict[tuple[str, str], list[StageResults]] = field(default_factory=lambda: defaultdict(list))
    """By variant and stage, one for each seed."""
    progress: dict[str, list[dict[str, Any]]] = field(default_factory=lambda: defaultdict(list))
    probes: dict[str, dict[str, Any]] = field(default_factory=dict)

    def has(self, variant: str, stage: str, views: str = "all") -> bool:
        found = self.stages.get((variant, stage))
        return bool(found) and all(_test(views) in seed.results for seed in found or ())

    def is_invalid(self, variant: str, stage: str, views: str = "all") -> bool:
        return any(
            marked(seed.results[_test(views)].score)["invalid"] for seed in self.stages[variant, stage]
        )

    def scores(self, variant: str, stage: str) -> list[dict[str, Any]]:
        return [seed.results["records"].score for seed in self.stages[variant, stage]]

    def outcomes(self, variant: str, stage: str, views: str = "all", **tags: str) -> list[QuestionScore]:
        """Of all seeds. A room stays one cluster, so asking it again under another seed adds no certainty."""
        return [
            replace(outcome, id=f"{number}/{outcome.id}")
            for number, seed in enumerate(self.stages[variant, stage])
            for outcome in seed.results[_test(views)].outcomes
            if tags.items() <= outcome.tags.items()
        ]

    def groups(self) -> dict[int, dict[int, str]]:
        """The variants that compare group sizes, by batch size and then by group size."""
        found: dict[int, dict[int, str]] = defaultdict(dict)
        for batch, size in product(BATCH_SIZES, GROUP_SIZES):
            if self.progress.get(variant := group_variant(size, batch)):
                found[batch][size] = variant
        return found

    def curve(self, variant: str, key: str) -> list[float]:
        """The mean over seeds, at each checkpoint."""
        seeds = ([point[key] for point in seed["points"]] for seed in self.progress[variant])
        return list(map(fmean, zip(*seeds, strict=True)))


def _test(views: str) -> str:
    return "records" if views == "all" else f"records@{views}"


def cost_to_reach(target: float, costs: list[float], accuracies: list[float]) -> float | None:
    """Where a curve first reaches `target`, taken as straight between its points; None if it never does."""
    for index, reached in enumerate(accuracies):
        if reached >= target:
            span = slice(max(0, index - 1), index + 1)
            return float(np.interp(target, accuracies[span], costs[span]))
    return None


def read_results(trials: Iterable[Trial]) -> Results:
    """Runs that are unfinished, or had other settings, are left out, so tables can be written part way."""
    results = Results()
    for trial in trials:
        run = trial.plan.run
        last_written = run / (PROGRESS if trial.part == "groups" else "report")
        if not (points_to(run / PLAN, plan_file(trial.plan)) and last_written.exists()):
            continue
        for stage in find_runs([run])[0].stages:
            results.stages[trial.variant, stage.name].append(stage)
        if trial.part == "groups":
            results.progress[trial.variant].append(json.loads((run / PROGRESS).read_bytes()))
        if (run / PROBES).exists():
            results.probes = json.loads((run / PROBES).read_bytes())
    return results
