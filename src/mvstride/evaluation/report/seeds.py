"""A run with several seeds as one run, whose results are the means over them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Any, TypeVar

from mvstride.evaluation.intervals import Estimate, QuestionScore, with_seed_spread
from mvstride.evaluation.report.runs import Run, StageResults, StoredScore, stage_order

T = TypeVar("T")
Figure = Mapping[str, Any]


def averageable(seeds: Iterable[T], score: Callable[[T], Figure]) -> list[T]:
    """Those whose score is valid, and on the same questions as the first valid one."""
    valid = [seed for seed in seeds if not score(seed)["invalid"]]
    return [seed for seed in valid if score(seed)["questions"] == score(valid[0])["questions"]]


def _by_name(mappings: Iterable[Mapping[str, T]]) -> dict[str, list[T]]:
    found: dict[str, list[T]] = {}
    for mapping in mappings:
        for name, value in mapping.items():
            found.setdefault(name, []).append(value)
    return found


@dataclass(frozen=True)
class MeanScore(StoredScore):
    """Several seeds' results on one test. Its folder and its provenance are the first one's."""

    parts: tuple[StoredScore, ...]

    @property
    def seeds(self) -> tuple[StoredScore, ...]:
        return self.parts

    @cached_property
    def outcomes(self) -> list[QuestionScore]:
        earned = _by_name({outcome.id: outcome.right for outcome in seed.outcomes} for seed in self.parts)
        return [replace(outcome, right=fmean(earned[outcome.id])) for outcome in self.parts[0].outcomes]

    @cached_property
    def score(self) -> dict[str, Any]:
        scores = [seed.score for seed in self.parts]
        lowest = -1.0 if any(outcome.baseline for outcome in self.outcomes) else 0.0

        def mean(figures: Sequence[Figure]) -> dict[str, Any]:
            values = [figure["accuracy"] for figure in figures]
            low, high = (fmean(figure["interval"][side] for figure in figures) for side in (0, 1))
            whole = with_seed_spread(Estimate(fmean(values), low, high, 0), [values], (lowest, 1.0))
            return {**figures[0], "accuracy": whole.value, "interval": [whole.low, whole.high]}

        def means(seeds: Iterable[Mapping[str, Figure]]) -> dict[str, Any]:
            return {name: mean(figures) for name, figures in _by_name(seeds).items()}

        facets = _by_name(score["breakdowns"] for score in scores)
        return mean(scores) | {
            **{key: fmean(score[key] for score in scores) for key in ("unparsed", "cut_off")},
            "measures": means(score["measures"] for score in scores),
            "breakdowns": {facet: means(seeds) for facet, seeds in facets.items()},
            "notes": list(dict.fromkeys(note for score in scores for note in score["notes"])),
        }


def _mean_result(results: Sequence[StoredScore]) -> StoredScore:
    """A result that two seeds share counts once."""
    distinct = {result.folder.resolve(): result for result in results}.values()
    first, *others = averageable(distinct, lambda result: result.score) or results[:1]
    return MeanScore(first.folder, (first, *others)) if others else first


def averaged(run: Run) -> Run:
    """Everything but its scores stays that of the first seed."""

    def mean_stage(stages: Sequence[StageResults]) -> StageResults:
        tests = _by_name(stage.results for stage in stages)
        return replace(stages[0], results={test: _mean_result(results) for test, results in tests.items()})

    stages = _by_name({stage.name: stage for stage in seed.stages} for seed in run.seeds)
    return replace(run, stages=[mean_stage(stages[name]) for name in sorted(stages, key=stage_order)])
