"""What a report is made from: the scores and metrics in a pipeline's, a stage's or an evaluation's folder."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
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


def stage_order(name: str) -> int:
    return (*STAGES, name).index(name)


@dataclass(frozen=True)
class StoredScore:
    """One model's finished result on one test."""

    folder: Path

    @property
    def seeds(self) -> tuple["StoredScore", ...]:
        """The results that it is the mean of."""
        return (self,)

    @cached_property
    def score(self) -> dict[str, Any]:
        return marked(read_json(self.folder / "score.json"))

    @cached_property
    def outcomes(self) -> list[QuestionScore]:
        return [QuestionScore(**row) for row in read_whole_lines(self.folder / "outcomes.jsonl")]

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
    def result_folders(self) -> frozenset[Path]:
        """The same in runs that share the stage."""
        return frozenset(seed.folder.resolve() for result in self.results.values() for seed in result.seeds)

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
    repeats: list["Run"] = field(default_factory=list)
    """The same method, trained with other seeds."""
    is_labelled: bool = False
    """Whether the user gave it its name."""

    @property
    def seeds(self) -> list["Run"]:
        return [self, *self.repeats]

    @property
    def evaluated(self) -> list[StageResults]:
        return [stage for stage in self.stages if stage.results]


def seed_folder(run: Path, seed: int) -> Path:
    """Where a pipeline's run keeps the stages of a seed other than its first."""
    return run / f"seed-{seed}"


def seed_folders(run: Path) -> list[Path]:
    """Also those of seeds that its plan no longer lists."""
    return sorted(path for path in run.glob("seed-*/") if re.fullmatch(r"seed-\d+", path.name))


def _stage(name: str, folder: Path) -> StageResults:
    evaluation = folder if any(folder.glob(f"*/{RECORD}")) else folder / "eval"
    tests = sorted(path.parent for path in evaluation.glob("*/settings.json"))
    results = {test.name: StoredScore(test) for test in tests if (test / "score.json").exists()}
    log = folder / "metrics.jsonl"
    metrics = read_whole_lines(log) if log.exists() else []
    unfinished = [test.name for test in tests if test.name not in results]
    controls = {test: results.pop(test) for test in list(results) if "+" in test}
    return StageResults(name, folder, results, unfinished, metrics, controls)


def _missing(plan: dict[str, Any], stages: Sequence[StageResults]) -> dict[str, str]:
    """A pipeline's plan tells what has not even begun."""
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


def _stages(name: str, folder: Path) -> list[StageResults]:
    stages = [_stage(stage, folder / stage) for stage in STAGES if (folder / stage).is_dir()]
    return [s for s in stages or [_stage(name, folder)] if s.results or s.metrics or s.unfinished]


def _seeds(name: str, folder: Path) -> Iterator[Run]:
    """A run for each seed in the folder's plan, or one if it has no plan."""
    if not (stages := _stages(name, folder)):
        raise UserError(
            f"{folder} holds no scores and no metrics.jsonl; name the --out of `eval`, or a run's folder"
        )
    plan = read_yaml(folder / "plan.yaml") if (folder / "plan.yaml").exists() else {}
    yield Run(name, stages, _missing(plan, stages))
    for seed in plan.get("seeds", [])[1:] if plan.get("stages") else ():
        stages = _stages(name, own := seed_folder(folder, seed))
        missing = {stage: lacks for stage, lacks in _missing(plan, stages).items() if stage != "base"}
        yield Run(f"{name}/{own.name}", stages, missing)


def labelled(text: Path) -> tuple[str, Path]:
    """The label and the folder of `LABEL=FOLDER`. A plain folder has the label ""."""
    splits = [(str(text)[: at.start()], str(text)[at.end() :]) for at in re.finditer("=", str(text))]
    for label, folder in [("", str(text)), *splits]:
        # Path.expanduser raises on a label that begins with ~.
        if folder and (path := Path(os.path.expanduser(folder))).is_dir():  # noqa: PTH111
            return label, path
    raise UserError(f"{splits[-1][1] if splits else text} is not a folder")


def find_runs(folders: Sequence[Path]) -> list[Run]:
    """Folders that have the same label are one run's seeds."""
    named = list(map(labelled, folders))
    methods: dict[str, list[Run]] = {}
    for own, (label, folder) in zip(_names([folder for _, folder in named]), named, strict=True):
        first, *others = _seeds(label or own, folder)
        if (known := methods.setdefault(first.name, [])) and not (label and known[0].is_labelled):
            raise UserError(f"{first.name} is both a label and the name of a folder; choose another label")
        if known:
            first = replace(first, name=own)
            others = [replace(run, name=own + run.name.removeprefix(label)) for run in others]
        known += [replace(first, is_labelled=bool(label)), *others]
    return [replace(first, repeats=others) for first, *others in methods.values()]
