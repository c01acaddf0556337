"""Scenes in, four JSON Lines files out."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TextIO

from threadpoolctl import threadpool_limits

from mvstride.errors import UserError
from mvstride.questions.generation.compose import Composer
from mvstride.questions.generation.dataset import in_order, lines, named_once, scenes_origin, writing
from mvstride.questions.generation.duplicates import DuplicateScenes, SceneKeys
from mvstride.questions.generation.proposals import Proposal, propose
from mvstride.questions.generation.quotas import Quotas, selected
from mvstride.questions.settings import SPLITS, GeneratorSettings
from mvstride.questions.types.registry import load_types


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
            reasons = summary.skipped[:5] or ["the filters and counts leave nothing to ask"]
            raise UserError("no scene yields a question:\n  " + "\n  ".join(reasons))
    return summary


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
                files[split].writelines(lines(rows, out.resolve()))
                summary.scenes[split] += 1
                summary.records.update((split, row["meta"]["task"]) for row in rows)
            progress(done, len(folders))
    summary.shortfalls = {
        k: (quotas.written[k], n) for k, n in settings.total.items() if quotas.written[k] < n
    }
    return summary
