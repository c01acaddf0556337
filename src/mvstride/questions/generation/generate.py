"""Scenes in, four JSON Lines files out."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import TextIO

from threadpoolctl import threadpool_limits

from mvstride.errors import UserError
from mvstride.questions.generation.compose import Composer, Row
from mvstride.questions.generation.dataset import in_order, lines, named_once, scenes_origin, writing
from mvstride.questions.generation.duplicates import DuplicateScenes, SceneKeys
from mvstride.questions.generation.obstacles import obstacle
from mvstride.questions.generation.proposals import Proposal, propose
from mvstride.questions.generation.quotas import Quotas, selected
from mvstride.questions.scene_layout import SceneLayout
from mvstride.questions.settings import SPLITS, GeneratorSettings
from mvstride.questions.types.base import QuestionType
from mvstride.questions.types.registry import load_types
from mvstride.questions.view_sets import difficulty


@dataclass
class GenerationSummary:
    """What `generate` wrote, and where."""

    out: Path
    settings: GeneratorSettings
    levels: dict[str, int]
    """The level of each type that the settings select."""
    scenes: Counter[str] = field(default_factory=Counter)
    """By split."""
    records: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By split and type."""
    skipped: list[str] = field(default_factory=list)
    """What is wrong with each scene that was left out."""
    shortfalls: dict[str, tuple[int, int]] = field(default_factory=dict)
    """Written and wanted, for each total that the scenes could not supply."""
    empty_levels: list[str] = field(default_factory=list)
    """Each level at which a scene yields nothing, with what stopped it."""


def generate(
    scenes: Iterable[Path],
    out: Path,
    settings: GeneratorSettings | None = None,
    *,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Callable[[int, int], None] = lambda done, count: None,
) -> GenerationSummary:
    """Write `out/{stage1,stage2,stage3,test}.jsonl`. The bytes do not depend on `workers`."""
    settings, out = settings or GeneratorSettings(), Path(out)
    folders = named_once(scenes)
    origin = scenes_origin(settings, folders, __name__, settings.question_types)
    with writing(out, SPLITS, origin, overwrite) as files:
        summary = _write(folders, files, out, settings, workers, progress)
        if not summary.records:
            reasons = [*summary.skipped, *summary.empty_levels][:5] or ["the counts leave nothing to ask"]
            raise UserError("no scene yields a question:\n  " + "\n  ".join(reasons))
    return summary


def _grade(rows: list[Row], layout: SceneLayout) -> None:
    kind_of = cache(layout.kind)
    for row in rows:
        views = tuple(row["meta"]["views"])
        row["meta"].update(view_set=kind_of(views), difficulty=difficulty(kind_of(views), len(views)))


def _empty_levels(
    proposal: Proposal, rows: list[Row], kinds: list[QuestionType], quotas: Quotas
) -> Iterator[str]:
    """A line for each cause that left a level empty, although the counts had room for it."""
    wanted = {kind.level for kind in kinds if quotas.may_draw(kind) and quotas.expected(kind)}
    causes: dict[str, list[str]] = {}
    for level in sorted(wanted - {row["meta"]["level"] for row in rows}):
        offered = (proposal.problems.get(kind.name) for kind in kinds if kind.level == level)
        candidates = sum(len(found.problems) for found in offered if found)
        candidates += sum(map(len, proposal.estimates.values())) if level == 3 else 0
        needs = {kind.needs for kind in kinds if kind.level == level}
        causes.setdefault(obstacle(proposal.layout, level, candidates, needs), []).append("I" * level)
    for cause, levels in causes.items():
        yield f"{proposal.layout.folder} yields nothing at Level {' or '.join(levels)}: {cause}"


def _write(
    folders: Sequence[Path],
    files: dict[str, TextIO],
    out: Path,
    settings: GeneratorSettings,
    workers: int | None,
    progress: Callable[[int, int], None],
) -> GenerationSummary:
    splits = [settings.splits.of(folder.name) for folder in folders]
    types = load_types(settings.question_types)
    levels = {kind.name: kind.level for kind in selected(types, settings, "stage1")}
    quotas, summary = Quotas(types, settings, splits), GenerationSummary(out, settings, levels)
    composer = Composer(types, settings, quotas, out)
    expected = {
        split: {k.name: quotas.expected(k) for k in selected(types, settings, split)} for split in SPLITS
    }
    jobs = [(folder, expected[split]) for folder, split in zip(folders, splits, strict=True)]
    duplicates = DuplicateScenes()
    # The matrices are tiny: more BLAS threads would only take cores from the workers.
    with (
        threadpool_limits(1),
        closing(in_order(partial(propose, types, settings), jobs, workers)) as proposals,
    ):
        for done, (split, proposal) in enumerate(zip(splits, proposals, strict=True), 1):
            if isinstance(proposal, Proposal):
                layout = proposal.layout
                if problem := duplicates.problem(SceneKeys.of(layout), split):
                    proposal = f"{layout.folder} {problem}"
            if isinstance(proposal, str):
                quotas.begin_scene(split)
                summary.skipped.append(proposal)
            else:
                rows = composer.compose(proposal, split)
                _grade(rows, proposal.layout)
                summary.empty_levels += _empty_levels(
                    proposal, rows, selected(types, settings, split), quotas
                )
                files[split].writelines(lines(rows, out.resolve()))
                summary.scenes[split] += 1
                summary.records.update((split, row["meta"]["task"]) for row in rows)
            progress(done, len(folders))
    summary.shortfalls = {
        k: (quotas.written[k], n) for k, n in settings.total.items() if quotas.written[k] < n
    }
    return summary
