"""`evaluate` and `ask`: what the commands `mvstride eval` and `mvstride ask` do, from Python."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mvstride import extensions
from mvstride.endpoint import Endpoint
from mvstride.errors import UserError
from mvstride.evaluation.generation import GenerationOptions
from mvstride.evaluation.items import interleaved
from mvstride.evaluation.modes import Answer, ModeContext, find_mode
from mvstride.evaluation.runner import Evaluation, run_eval
from mvstride.evaluation.scoring.suites import suite_scores
from mvstride.evaluation.sources import EVERY_FRAME
from mvstride.records.formats.values import media_kind
from mvstride.records.media.loading import probe
from mvstride.records.record import Image, Message, Record, Video
from mvstride.settings import validate
from mvstride.training.run.checkpoint_models import as_model

Paths = str | Path | Sequence[str | Path]


class Scores(dict[str, dict[str, Any]]):
    """Each finished test's score, by the test's name."""

    unfinished: Sequence[str] = ()
    """The tests that another rank is still answering. The last rank to finish one scores it."""


def _texts(paths: Paths) -> list[str]:
    return [os.fspath(path) for path in ([paths] if isinstance(paths, str | Path) else paths)]


def _given(options: dict[str, Any]) -> dict[str, Any]:
    """Those that are not None, with paths as text, since an option such as `mode` takes a name or a path."""
    return {name: str(v) if isinstance(v, Path) else v for name, v in options.items() if v is not None}


def evaluate(model: str | Path | Endpoint, benchmarks: Paths, out: str | Path, **options: Any) -> Scores:
    """Answer and score benchmarks. Calling it again with the same `out` resumes, or adds benchmarks.

    Args:
        model: A model folder, a checkpoint, a PEFT adapter, a hub id, or a `mvstride.endpoint.Endpoint`.
        benchmarks: One or several of: a benchmark's name, such as "mmsi"; "NAME=PATH" for a local copy; a
            file of records; a Python file that defines a benchmark; the suite "easi8".
        out: The folder for this model's replies and scores.
        **options: Those of `mvstride eval`, with underscores: `mode`, `limit`, `views`, `circular`, `marks`,
            `instruction`, `controls`, `max_new_tokens`, `max_image_tokens`, `max_video_frames`,
            `max_video_tokens`, `precision`, `image_root`, `on_engine_change`, and any that an extension adds.

    Returns:
        What each test's score.json holds, by the test's name: `scores["mmsi"]["accuracy"]` is from 0 to 1.
        With `views`, a name is like "mmsi@none". With several ranks, a test that another rank is still
        answering is listed in `scores.unfinished` instead. With all of a suite's members, its name gives
        their mean.
    """
    if not (names := _texts(benchmarks)):
        raise UserError("name at least one benchmark")
    settings = validate(Evaluation, _given(options), "options")
    with as_model(model) as usable:
        results = run_eval(usable, names, Path(out).expanduser(), settings, shown_as=str(model))
    scores = Scores({name: summary for name, summary in results.items() if summary})
    scores.unfinished = [name for name in results if name not in scores]
    scores.update(suite_scores(scores))
    return scores


def _record(images: Sequence[str], question: str) -> Record:
    if not question.strip():
        raise UserError("the question is empty")
    paths = [str(Path(path).expanduser().absolute()) for path in images]
    media = [Video(p, sampling=EVERY_FRAME) if media_kind(p) == "video" else Image(p) for p in paths]
    if any(isinstance(part, Video) for part in media):
        question = question.replace("<video>", "<image>")
    if (places := question.count("<image>")) not in (0, len(images)):
        raise UserError(f"the question has {places} <image> placeholders for {len(images)} images")
    return probe(Record("0", (Message("user", tuple(interleaved(question, media))),)))


def ask(model: str | Path | Endpoint, images: Paths, question: str, **options: Any) -> Answer:
    """Answer one question about some images or videos, with greedy decoding.

    Args:
        model: A model folder, a checkpoint, a PEFT adapter, a hub id, or a `mvstride.endpoint.Endpoint`.
        images: One image or video file, or a list of them in order.
        question: The text. The files go where it says `<image>` or `<video>`, or else before it.
        **options: Those of `mvstride ask`, with underscores: `mode`, `max_new_tokens`, `max_image_tokens`,
            `max_video_frames`, `max_video_tokens`, `precision`, and any that an extension adds.

    Returns:
        An `Answer`: its `text` is the reply, and `finished` is false if the token limit cut it off.
    """
    options = _given(options)
    added = {name: options.pop(name) for name in extensions.ASK_OPTIONS if name in options}
    settings, record = validate(GenerationOptions, options, "options"), _record(_texts(images), question)
    with as_model(model) as usable:
        context = ModeContext(usable, dict(settings) | added, lambda: settings.backend(usable))
        answer = find_mode(settings.mode or context.backend.inference_config.mode).ask(record, context)
    cut_off = [] if answer.finished else ["the reply was cut off; raise --max-new-tokens"]
    return replace(answer, warnings=[*cut_off, *answer.warnings])
