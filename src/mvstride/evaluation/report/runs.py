"""What a report is made from: the scores and metrics in a pipeline's, a stage's or an evaluation's folder."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

from mvstride.errors import UserError
from mvstride.evaluation.intervals import QuestionScore
from mvstride.evaluation.scoring.validity import marked
from mvstride.inference.journal import RECORD, SCORE_RECORD, read_json, read_whole_lines
from mvstride.provenance import Provenance
from mvstride.settings import read_yaml

STAGES = ("base", "sft", "cold_start", "grpo")


@dataclass(frozen=True)
class StoredScore:
    """One model's finished result on one test."""

    folder: Path

    @cached_property
    def score(self) -> dict[str, Any]:
        return marked(read_json(self.folder / "score.json"))

    @cached_property
    def outcomes(self) -> list[QuestionScore]:
        names = [field.name for field in fields(QuestionScore)]
        return [
            QuestionScore(*(row[name] for name in names))
            for row in read_whole_lines(self.folder / "outcomes.jsonl")
        ]

    @cached_property
    def provenance(self) -> Provenance:
        """The provenance of the replies."""
        return Provenance.load(self.folder / RECORD)

    @cached_property
    def grading(self) -> Provenance:
        """The provenance of the score."""
        path = self.folder / SCORE_RECORD
        return Provenance.load(path) if path.exists() else Provenance("score", engine=None)

    @property
    def samples(self) -> list[dict[str, Any]]:
        path = self.folder / "samples.json"
        return read_json(path)["samples"] if path.exists() else []


@dataclass(frozen=True)
class StageResults:
    name: str
    folder: Path
    results: dict[str, StoredScore]
    unfinished: list[str]
    metrics: list[dict[str, Any]]
    controls: dict[str, StoredScore]
    """The results of `--controls`, named TEST+MODE. Only the sections of extensions show them."""

    @property
    def record(self) -> Path | None:
        """The file with the provenance of its training."""
        paths = (self.folder / "run.json", self.folder / "training" / "run.json")
        return next(filter(Path.exists, paths), None) if (self.folder / "metrics.jsonl").exists() else None


@dataclass(frozen=True)
class Run:
    name: str
    stages: list[StageResults]
    missing: dict[str, str] = field(default_factory=dict)
    """For each stage that has not finished, what it lacks."""

    @property
    def evaluated(self) -> list[StageResults]:
        return [stage for stage in self.stages if stage.results]


def _stage(name: str, folder: Path) -> StageResults:
    evaluation = folder if any(folder.glob(f"*/{RECORD}")) else folder / "eval"
    tests = sorted(path.parent for path in evaluation.glob("*/settings.json"))
    results = {test.name: StoredScore(test) for test in tests if (test / "score.json").exists()}
    log = folder / "metrics.jsonl"
    metrics = read_whole_lines(log) if log.exists() else []
    unfinished = [test.name for test in tests if test.name not in results]
    controls = {test: results.pop(test) for test in list(results) if "+" in test}
    return StageResults(name, folder, results, unfinished, metrics, controls)


def _missing(folder: Path, stages: Sequence[StageResults]) -> dict[str, str]:
    """A pipeline's plan tells what has not even begun."""
    plan = read_yaml(folder / "plan.yaml") if (folder / "plan.yaml").exists() else {}
    trained, evaluated = plan.get("stages", {}), (plan.get("evaluate") or {}).get("after", ())
    begun = {stage.name: stage for stage in stages}
    planned = [name for name in STAGES if name in trained or (plan and name == "base")]
    missing = {}
    for name in dict.fromkeys([*planned, *begun]):
        stage = begun.get(name)
        if (name in trained or (stage and stage.record)) and not (
            stage and (stage.folder / "final").exists()
        ):
            logged = (
                f" (logged up to step {stage.metrics[-1].get('step')})" if stage and stage.metrics else ""
            )
            missing[name] = f"training{logged}"
        elif stage and stage.unfinished:
            missing[name] = ", ".join(stage.unfinished)
        elif name in evaluated and not (stage and stage.results):
            missing[name] = "its evaluation"
    return missing


def _names(folders: Sequence[Path]) -> list[str]:
    """As much of the end of each path as tells them apart."""
    paths = [Path(os.path.normpath(folder.absolute())).parts for folder in folders]
    for length in range(1, max(map(len, paths)) + 1):
        names = [str(Path(*parts[-length:])) for parts in paths]
        if len(set(names)) == len(names) and "eval" not in names:
            return names
    raise UserError("a run is named twice")


def find_runs(folders: Sequence[Path]) -> list[Run]:
    runs = []
    for name, folder in zip(_names(folders), folders, strict=True):
        if not folder.is_dir():
            raise UserError(f"{folder} is not a folder")
        stages = [_stage(stage, folder / stage) for stage in STAGES if (folder / stage).is_dir()]
        stages = [
            stage
            for stage in stages or [_stage(name, folder)]
            if stage.results or stage.metrics or stage.unfinished
        ]
        if not stages:
            raise UserError(
                f"{folder} holds no scores and no metrics.jsonl; name the --out of `eval`, or a run's folder"
            )
        runs.append(Run(name, stages, _missing(folder, stages)))
    return runs
