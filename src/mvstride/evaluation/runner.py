"""Evaluate one model on several benchmarks, into a folder that a later run can complete or add to."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import AfterValidator, Field, PositiveInt, create_model

from mvstride import extensions
from mvstride.endpoint import Endpoint
from mvstride.errors import UserError
from mvstride.evaluation.benchmarks import SUITES, Benchmark, find_benchmark
from mvstride.evaluation.generation import GenerationOptions, digest, fill, probed, prompt_content
from mvstride.evaluation.items import Item
from mvstride.evaluation.modes import DIRECT, AnswerMode, ModeContext, find_mode
from mvstride.evaluation.samples import samples
from mvstride.evaluation.scoring.scores import load_items, score
from mvstride.evaluation.scoring.suites import copy_in
from mvstride.evaluation.sources import Marks
from mvstride.evaluation.variants import Views, in_every_order, sample, with_views
from mvstride.inference.backends import VIDEO_BUDGETS
from mvstride.inference.journal import (
    FORMAT,
    SCORE_RECORD,
    Journal,
    claim,
    lock,
    replies_provenance,
    write_json,
    write_lines,
)
from mvstride.provenance import Provenance, file_digest
from mvstride.provenance.engine import engine_code
from mvstride.provenance.user_code import code_digests
from mvstride.records.record import Record, Video
from mvstride.settings import Listed, suggestion

TestPlacer = Callable[[dict[str, Provenance]], dict[str, Path]]
"""Chooses a folder for each test, by its name, given the provenance of its replies."""


if TYPE_CHECKING:
    _Options = GenerationOptions
else:
    _Options = create_model(
        "Options",
        __base__=GenerationOptions,
        **{name: (str, Field(value, min_length=1)) for name, value in extensions.EVALUATE_OPTIONS.items()},
    )


def _known_control(name: str) -> str:
    if name not in (known := extensions.names("modes")):
        raise ValueError(f"'{name}' is not a mode that can be a control; {suggestion(name, known)}")
    return name


class Evaluation(_Options):
    """The options of `mvstride eval`, with those that extensions add. `evaluate` describes each."""

    views: Annotated[list[Views], Listed] = Field(default=["all"], min_length=1)
    circular: bool = False
    marks: Marks = "text"
    limit: PositiveInt | None = None
    instruction: str | None = None
    image_root: Path | None = None
    controls: Annotated[list[Annotated[str, AfterValidator(_known_control)]], Listed] = Field(default=[])

    def suited_to(self, model: str | Path) -> Self:
        """A copy without the modes that `model` cannot answer in, as a pipeline's early models cannot."""

        def suits(mode: str) -> bool:
            return find_mode(mode).suits(model, dict(self))

        mode = self.mode if self.mode and suits(self.mode) else None
        return self.model_copy(update={"mode": mode, "controls": list(filter(suits, self.controls))})


@dataclass(frozen=True)
class Request:
    """A benchmark as it is named: `NAME`, `NAME=PATH`, `NAME.LABEL=PATH`, a hub id or a data file.

    A Python file that defines a benchmark can stand wherever a NAME does.
    """

    label: str
    benchmark: Benchmark
    location: Path | None

    @classmethod
    def parse(cls, text: str) -> "Request":
        named = re.fullmatch(r"(\w+(?!\.py[.=])|[^=]+\.py)(\.[\w-]+)?=(.+)", text)
        if named and not Path(text).exists():
            benchmark = find_benchmark(named[1])
            return cls(benchmark.name + (named[2] or ""), benchmark, Path(named[3]).expanduser())
        if (suffix := Path(text).suffix.lower()) in (".jsonl", ".json", ".parquet", ".tsv"):
            name = "tsv" if suffix == ".tsv" else "records"
            return cls(name, find_benchmark(name), Path(text))
        if Path(text).is_dir() and "/" in text:
            raise UserError(f"say which benchmark {text} holds, as in records={text}")
        benchmark = find_benchmark(text)
        return cls(benchmark.name, benchmark, None)

    @property
    def resolved(self) -> str:
        """A text that `parse` reads back as this request, from any working directory."""
        name = f"{self.benchmark.file or self.benchmark.name}{self.label.removeprefix(self.benchmark.name)}"
        return f"{name}={self.location.resolve()}" if self.location else name


def expand_suites(texts: Sequence[str]) -> list[str]:
    """The benchmarks, with `easi8` or `easi8=FOLDER` spelled out. A member named beside it is kept."""
    expanded = []
    for text in texts:
        suite, _, folder = text.partition("=")
        if suite.lower() not in SUITES:
            expanded.append(text)
            continue
        others = {other.partition("=")[0].lower() for other in texts}
        for name in (name for name in SUITES[suite.lower()] if name not in others):
            expanded.append(f"{name}={copy_in(Path(folder).expanduser(), name)}" if folder else name)
    return expanded


@dataclass(frozen=True)
class _Test:
    """One benchmark under one `views` setting."""

    name: str
    benchmark: Benchmark
    views: Views
    items: list[Item]

    def only(self, is_kept: Callable[[Record], bool]) -> "_Test":
        return replace(self, items=[item for item in self.items if is_kept(item.record)])


def refuse_repeated(requests: Sequence[Request]) -> None:
    labels = [request.label for request in requests]
    if repeated := next((label for label in labels if labels.count(label) > 1), None):
        raise UserError(
            f"{repeated} is given twice; tell them apart, as in {repeated}.first=PATH {repeated}.second=PATH"
        )


def _tests(requests: Sequence[Request], settings: Evaluation) -> Iterator[_Test]:
    refuse_repeated(requests)
    for request in requests:
        benchmark = request.benchmark
        pool = load_items(benchmark, request.location, image_root=settings.image_root, marks=settings.marks)
        items = sample(pool, settings.limit, benchmark.sampled_by) if settings.limit else pool
        try:
            items = in_every_order(items) if settings.circular else items
        except UserError as error:
            raise UserError(f"{request.label}: {error}; ask this benchmark without --circular") from None
        if "all" not in settings.views:  # The questions' own images are checked even where none is shown.
            probed([item.record for item in items if "image_digests" in item.record.meta])
        for views in dict.fromkeys(settings.views):
            shown = with_views(items, views, pool)
            records = probed([item.record for item in shown])
            shown = [replace(item, record=record) for item, record in zip(shown, records, strict=True)]
            yield _Test(
                request.label if views == "all" else f"{request.label}@{views}", benchmark, views, shown
            )


def _after(preamble: str, record: Record) -> Record:
    """`record` with `preamble` before its question's text, so that the media still open the prompt."""
    if not preamble:
        return record
    *earlier, turn = record.prompt
    at = next(index for index, part in enumerate(turn.parts) if isinstance(part, str))
    parts = (*turn.parts[:at], f"{preamble}\n", *turn.parts[at:])
    return replace(record, messages=(*earlier, turn.with_parts(parts)))


class EvalTask:
    """One model's answers to one test, in one mode.

    Unless the user `chose` the mode, questions that it is not the default for are asked directly.
    """

    def __init__(self, test: _Test, mode: AnswerMode, context: ModeContext, *, chose: bool) -> None:
        self.notes: list[str] = []
        whole, test = test, test.only(mode.can_answer)
        if not test.items:
            raise UserError(f"{mode.name} needs questions with {mode.needs}, and {test.name} has none")
        if len(test.items) < len(whole.items):
            self.notes.append(f"{mode.name} was asked only the questions with {mode.needs}")
        records = [item.record for item in test.items]
        own = {record.id: record for record in records if chose or mode.is_default_for(record)}
        if mode.needs and len(own) < len(records):
            self.notes.append(
                f"{len(records) - len(own):,} of {len(records):,} questions have no {mode.needs} and "
                f"were asked directly; --mode {mode.name} asks them all in that mode"
            )
            mode = mode if own else DIRECT
        self.test, self.mode, self.context = test, mode, context
        self.setup = mode.set_up(list(own.values()), context)
        backend = self.setup.backend
        config, identity = backend.inference_config, backend.identity
        self.prompts = [self._prompt(item, mode if item.id in own else DIRECT) for item in test.items]
        self.facts = {"questions": digest(records), "views": test.views, "mode": mode.name}
        self.limit = context.options["max_new_tokens"] or max(
            mode.default_limit(config, may_think=mode.may_think(backend)), test.benchmark.min_reply_tokens
        )
        self.protocol: dict[str, Any] = {}
        """For score.json: what a reader must know to set the score beside another."""
        if mode is DIRECT:
            chosen = context.options["instruction"]
            self.protocol["instruction"] = test.benchmark.instruction if chosen is None else chosen
        if any(isinstance(part, Video) for record in records for part in record.media):
            self.protocol["max_video_frames"] = config.max_video_frames
            unless_given = None if "endpoint" in identity else config.max_video_tokens
            self.protocol["max_video_tokens"] = identity.get("max_video_tokens", unless_given)
        else:  # They change none of these replies.
            identity = {key: value for key, value in identity.items() if key not in VIDEO_BUDGETS}
        asked = prompt_content(self.prompts) | {"max_new_tokens": self.limit} if mode.uses_model else {}
        self.user_code = {**test.benchmark.user_code, **mode.user_code}
        self.provenance = replies_provenance(
            identity | self.facts | asked,
            fill.__module__,
            type(mode).__module__,
            content=self.setup.content,
            user_code=self.user_code,
        )

    def _prompt(self, item: Item, mode: AnswerMode) -> Record:
        """An instruction that the user gives replaces all of the benchmark's own."""
        record, instruction = item.record, self.context.options["instruction"]
        if instruction is None:
            instruction = self.test.benchmark.instruction if item.instruction is None else item.instruction
            record = _after(item.preamble, record) if mode is DIRECT else record
        return mode.prompt(record, self.setup.backend.inference_config, instruction)

    def answer(self, journal: Journal) -> None:
        def as_row(replies: list[Any]) -> dict[str, Any]:
            (reply,) = replies
            return {"response": reply.text, "finished": reply.finished} | self.mode.details(reply)

        sampling = {"max_new_tokens": self.limit, "temperature": 0.0, "samples": 1, "seed": 0}
        fill(journal, self.setup.backend, self.prompts, as_row, **sampling)

    def finish(self, journal: Journal) -> dict[str, Any] | None:
        """The score, once every rank has answered. `score.json` is written last: it marks a whole result."""
        folder, test = journal.folder, self.test
        with journal.finishing([item.id for item in test.items]) as rows:
            if rows is None:
                return None
            predictions = {row["id"]: row for row in rows}
            result = score(test.benchmark, test.items, predictions)
            summary = result.summary | self.facts | self.protocol | self.setup.facts
            summary |= {"model": self.setup.backend.name, "limit": self.context.options["limit"]}
            summary["notes"] = [*result.summary["notes"], *self.notes]
            summary |= self.mode.score(result.verdicts, predictions, folder, self.setup)
            write_lines(folder / "outcomes.jsonl", list(map(asdict, result.outcomes)))
            write_json(folder / "samples.json", {"format": FORMAT, "samples": samples(result.verdicts)})
            graded = {"replies": file_digest(journal.merged), "questions": self.facts["questions"]}
            own = [] if test.benchmark.file else [test.benchmark.read.__module__]
            grader = engine_code(score.__module__, *own, scripts=self.user_code.items())
            settings, code = {"benchmark": test.benchmark.name}, code_digests(self.user_code)
            Provenance("score", settings, graded, code, grader).save(folder / SCORE_RECORD)
            write_json(folder / "score.json", summary)
            return summary


def _tasks(test: _Test, mode: AnswerMode, settings: Evaluation, context: ModeContext) -> Iterator[EvalTask]:
    """The task of the main `mode`, then that of each control."""
    yield (main := EvalTask(test, mode, context, chose=bool(settings.mode)))
    if test.views != "all":
        return
    for control in map(
        find_mode, dict.fromkeys(name for name in settings.controls if name != main.mode.name)
    ):
        # Controls are compared with an extension's mode question by question, so they get its questions.
        follows_main = settings.mode in extensions.names("modes")
        asked = main.test.only(control.can_answer) if follows_main else test.only(control.is_default_for)
        if asked.items:
            yield EvalTask(replace(asked, name=f"{test.name}+{control.name}"), control, context, chose=True)
        else:
            lack = f"no questions with {control.needs} to ask as {control.name}"
            print(f"warning: {test.name} has {lack}", file=sys.stderr)


def run_eval(
    model: str | Path | Endpoint,
    benchmarks: Sequence[str],
    out: Path | TestPlacer,
    settings: Evaluation,
    shown_as: str | None = None,
) -> dict[str, dict[str, Any] | None]:
    """Each test's score by name, or None while another rank is still answering it. Data is checked first.

    Results name a local model by its folder, or else by `shown_as`.
    """
    requests = [Request.parse(text) for text in expand_suites(benchmarks)]
    if settings.controls and "all" not in settings.views:
        raise UserError("controls are asked with the questions' own images; add `all` to the views")
    context = ModeContext(model, dict(settings), lambda: settings.backend(model, shown_as))
    mode = find_mode(settings.mode or context.backend.inference_config.mode)
    uses_model = any(each.uses_model for each in (mode, *map(find_mode, settings.controls)))
    own_backend = context.backend if uses_model else None
    tasks = [task for test in _tests(requests, settings) for task in _tasks(test, mode, settings, context)]
    backend = own_backend or tasks[0].setup.backend

    def claim_folder() -> None:
        if isinstance(out, Path):
            identity = {key: backend.identity.get(key) for key in ("model", "endpoint")}
            with lock(out):
                used = (path.parent for path in out.glob("*/settings.json"))
                claim(out / "model.json", identity, used, name=backend.name)

    claim_folder()
    made = {task.test.name: task.provenance for task in tasks}
    folders = {name: out / name for name in made} if isinstance(out, Path) else out(made)
    journals = [Journal(folders[name], made[name], settings.on_engine_change) for name in made]
    scores = {}
    for task, journal in zip(tasks, journals, strict=True):
        task.answer(journal)
        claim_folder()  # Another job may have taken it before our first reply.
        scores[task.test.name] = task.finish(journal)
    return scores
