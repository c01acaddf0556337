"""Scenes in; generation records, training questions and a benchmark out."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import TextIO

import numpy as np
from threadpoolctl import threadpool_limits

from mvstride.errors import UserError
from mvstride.geoug.data.balance import Shortfall, choose
from mvstride.geoug.data.blind_baseline import blind_odds
from mvstride.geoug.data.candidates import CANDIDATE
from mvstride.geoug.data.questions import question_row
from mvstride.geoug.data.settings import DataSettings, QuestionSettings
from mvstride.geoug.data.survey import Survey, numbers, survey
from mvstride.geoug.data.targets import TASKS
from mvstride.questions.generation.dataset import in_order, lines, named_once, scenes_origin, writing
from mvstride.questions.generation.duplicates import DuplicateScenes
from mvstride.questions.settings import SPLITS
from mvstride.terminal import Progress

FILES = (*TASKS, *(f"{task}-test" for task in TASKS), *SPLITS)


@dataclass
class Summary:
    scenes: Counter[str] = field(default_factory=Counter)
    """For each file, the number of scenes that have a record in it."""
    records: Counter[str] = field(default_factory=Counter)
    """By file."""
    skipped: list[str] = field(default_factory=list)
    """What is wrong with each scene that was left out."""
    without_maps: int = 0
    shortfalls: dict[str, list[Shortfall]] = field(default_factory=dict)
    """By file."""


def build(
    scenes: Iterable[Path],
    out: Path,
    settings: DataSettings | None = None,
    *,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Progress = lambda done, count: None,
) -> Summary:
    """Write each of `FILES` as `out/<name>.jsonl`. The bytes do not depend on `workers`."""
    settings, out, summary = settings or DataSettings(), Path(out), Summary()
    folders = named_once(scenes)
    surveys: dict[str, list[Survey]] = {split: [] for split in SPLITS}
    duplicates = DuplicateScenes()
    results = in_order(survey, [(folder, out.resolve(), settings) for folder in folders], workers)
    with (
        writing(out, FILES, scenes_origin(settings, folders, __name__), overwrite) as files,
        threadpool_limits(1),
        closing(results),
    ):
        for done, (folder, found) in enumerate(zip(folders, results, strict=True), start=1):
            if isinstance(found, str):
                summary.skipped.append(found)
            elif problem := duplicates.problem(found.keys, found.origin.split):
                summary.skipped.append(f"{folder} {problem}")
            else:
                while found.lines:
                    name, rows = found.lines.popitem()
                    files[name].writelines(rows)
                    summary.records[name] += len(rows)
                    summary.scenes[name] += bool(rows)
                summary.without_maps += not found.has_maps
                surveys[found.origin.split] += [found] * found.has_maps
            progress(done, len(folders))
        if settings.questions.matched:
            balanced = [split for split in SPLITS if split in settings.questions.balanced]
            _fill_odds([found for split in balanced for found in surveys[split]], settings.questions)
        for split in SPLITS:
            _write_questions(surveys[split], split, files[split], out.resolve(), settings, summary)
        if not summary.records.total():
            reasons = summary.skipped[:5] or ["the filters and counts leave nothing to write"]
            raise UserError("no scene yields a record:\n  " + "\n  ".join(reasons))
    return summary


def _numbered(surveys: Sequence[Survey]) -> np.ndarray:
    """All their candidates, each with its survey's place in this list."""
    for number, found in enumerate(surveys):
        found.candidates["scene"] = number
    return np.concatenate([np.zeros(0, CANDIDATE), *(found.candidates for found in surveys)])


def _fill_odds(surveys: Sequence[Survey], settings: QuestionSettings) -> None:
    """Fill in the candidates' odds. The blind baseline learns from all these splits, as a model would."""
    odds, start = blind_odds(surveys, _numbered(surveys), settings), 0
    for found in surveys:
        found.candidates["odds"] = odds[start : start + len(found.candidates)]
        start += len(found.candidates)


def _write_questions(
    surveys: Sequence[Survey], split: str, file: TextIO, out: Path, settings: DataSettings, summary: Summary
) -> None:
    if not surveys:
        return
    questions, words = settings.questions, Random(f"{settings.seed}/{split}/words")
    chosen, summary.shortfalls[split] = choose(
        _numbered(surveys),
        questions.wanted(split) * len(surveys),
        split in questions.balanced,
        questions,
        numbers(settings.seed, split),
    )
    counts: Counter[int] = Counter()
    for choice in chosen:
        number, view = int(choice.candidate["scene"]), int(choice.candidate["view"])
        found = surveys[number]
        row = question_row(f"q{counts[number]}", choice, found.pictures[view], found.origin, settings, words)
        file.writelines(lines([row], out))
        counts[number] += 1
    summary.records[split], summary.scenes[split] = len(chosen), len(counts)
