"""`mvstride.generate`: what `mvstride generate` does, from Python."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mvstride.questions.generation import generate as generation
from mvstride.questions.generation.generate import GenerationSummary
from mvstride.questions.settings import GeneratorSettings
from mvstride.settings import merge, read_yaml, validate
from mvstride.terminal import Progress

PathLike = str | os.PathLike[str]


def generate(
    scenes: PathLike | Iterable[PathLike],
    out: PathLike,
    settings: PathLike | GeneratorSettings | None = None,
    *,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Progress = lambda done, count: None,
    **overrides: Any,
) -> GenerationSummary:
    """Write questions about scenes to `out/stage1.jsonl`, `stage2.jsonl`, `stage3.jsonl` and `test.jsonl`.

    Args:
        scenes: A scene's folder or a folder of scenes, or several of either.
        out: The dataset's folder.
        settings: A file like data/generator.yaml, or the settings themselves.
        workers: How many processes to use. The files are the same for any number.
        overwrite: Replace a different dataset in `out`, which is otherwise an error.
        progress: Called after each scene with the number done and the number in all.
        **overrides: Keys laid over `settings`, such as `seed=1` or `splits={"test": 1}`.

    Returns:
        The counts of scenes and records, and the scenes that were left out, with the reasons.
    """
    if isinstance(settings, GeneratorSettings):
        values, where = settings.model_dump(), "generate"
    else:
        values, where = read_yaml(Path(settings)) if settings else {}, str(settings or "generate")
    folders = [scenes] if isinstance(scenes, str | os.PathLike) else scenes
    return generation.generate(
        [Path(folder).expanduser() for folder in folders],
        Path(out).expanduser(),
        validate(GeneratorSettings, merge(values, overrides), where),
        workers=workers,
        overwrite=overwrite,
        progress=progress,
    )
