"""What the runs found, as one small file from which the tables and plots are made."""

import gzip
import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.study.plans import Trial
from benchmarks.study.scheduler import Timetable
from benchmarks.study.tasks import SHARING
from mvstride.evaluation.intervals import QuestionScore
from mvstride.evaluation.report.runs import StoredScore
from mvstride.files import staged
from mvstride.inference.journal import read_whole_lines
from mvstride.provenance import digest

CURVE_POINTS, KEPT_REPLIES = 20, 8
CURVES = ("loss", "seconds", "reward", "rewards/correctness", "rewards/grounding", "completion_length")

Model = tuple[str, str]
"""A variant and its stage."""


def _curves(metrics: list[dict[str, Any]]) -> dict[str, Any]:
    size = -(-len(metrics) // CURVE_POINTS)
    spans = [metrics[start : start + size] for start in range(0, len(metrics), size)]
    names = [name for name in CURVES if all(name in line for line in metrics)]
    means = {name: [round(fmean(line[name] for line in span), 4) for span in spans] for name in names}
    return {"steps": metrics[-1]["step"], **means}


def _scores(trial: Trial, questions: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Each test's questions are kept once, in `questions`, and a model's outcomes as a digit for each."""
    for path in sorted(trial.plan.run.glob("*/eval/*/score.json")):
        stored = StoredScore(path.parent)
        outcomes = sorted(stored.outcomes, key=lambda outcome: outcome.id)
        asked = [[o.cluster, o.tags["level"], o.tags["task"]] for o in outcomes]
        questions[key := digest(asked)[:8]] = asked
        replies = read_whole_lines(path.with_name("predictions.jsonl"))
        yield {
            "model": [trial.variant, path.parents[2].name],
            "seed": trial.seed,
            "views": stored.score["views"],
            "questions": key,
            "right": "".join(str(int(outcome.right)) for outcome in outcomes),
            **{name: stored.score[name] for name in ("unparsed", "cut_off", "measures")},
            "replies": {r["id"]: r["response"] for r in replies[:: -(-len(replies) // KEPT_REPLIES)]},
        }


def write_results(
    trials: Iterable[Trial], timetable: Timetable, settings: dict[str, Any], path: Path
) -> None:
    """Unfinished stages give their curves so far, and no score."""
    found: dict[str, Any] = {"questions": {}, "scores": [], "training": [], "sharing": {}}
    for trial in trials:
        found["scores"] += _scores(trial, found["questions"])
        for stage in trial.plan.stages:
            if (log := trial.plan.run / stage / "metrics.jsonl").exists() and (
                lines := read_whole_lines(log)
            ):
                found["training"].append(
                    {"model": [trial.variant, stage], "seed": trial.seed} | _curves(lines)
                )
        if (sharing := trial.plan.run / SHARING).exists():
            found["sharing"][trial.variant] = json.loads(sharing.read_bytes())
    text = json.dumps(settings | found | asdict(timetable), separators=(",", ":"))
    with staged(path) as partial:
        partial.write_bytes(gzip.compress(text.encode(), mtime=0))


class Results:
    def __init__(self, stored: dict[str, Any]) -> None:
        self.questions, self.sharing = stored["questions"], stored["sharing"]
        self._scores = {(*score["model"], score["views"], score["seed"]): score for score in stored["scores"]}

    @classmethod
    def read(cls, path: Path) -> "Results":
        return cls(json.loads(gzip.decompress(path.read_bytes())))

    def seeds(self, *models: Model, views: str = "all") -> list[int]:
        """Those in which all these models were evaluated."""
        every = sorted({seed for *_, seed in self._scores})
        return [seed for seed in every if all((*model, views, seed) in self._scores for model in models)]

    def score(self, model: Model, seed: int, views: str = "all") -> dict[str, Any]:
        return self._scores[*model, views, seed]

    def tasks(self, model: Model) -> list[tuple[str, str]]:
        """The level and the name of each type that the model was asked."""
        asked = self.questions[self.score(model, self.seeds(model)[0])["questions"]]
        return sorted({(level, task) for _, level, task in asked})

    def outcomes(
        self, model: Model, seeds: Iterable[int], views: str = "all", *, level: str = "", task: str = ""
    ) -> list[QuestionScore]:
        """A room stays one cluster, so asking it again under another seed adds no certainty."""
        return [
            QuestionScore(f"{seed}/{number}", right == "1", 1.0, room)
            for seed in seeds
            for score in [self.score(model, seed, views)]
            for number, (right, (room, its_level, its_task)) in enumerate(
                zip(score["right"], self.questions[score["questions"]], strict=True)
            )
            if level in ("", its_level) and task in ("", its_task)
        ]
