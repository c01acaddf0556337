"""Evaluate one model on several benchmarks, into a folder that a later run can complete or add to."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, PositiveInt

from mvstride.endpoint import Endpoint
from mvstride.errors import UserError
from mvstride.evaluation.asking import GenerationOptions, digest, fill, probed, prompt_content
from mvstride.evaluation.benchmarks import Benchmark, find_benchmark
from mvstride.evaluation.items import Item
from mvstride.evaluation.samples import samples
from mvstride.evaluation.scoring.scores import load_items, score
from mvstride.evaluation.sources import Marks
from mvstride.evaluation.variants import Views, in_every_order, sample, with_views
from mvstride.geoug.comparison import comparison_of
from mvstride.geoug.evaluation.gated_backends import (
    GATED_MODES,
    GATES,
    Depth,
    GatedMode,
    GatedModel,
    Readout,
    decision_of,
    decisions,
    generation_figures,
    was_trained_for,
)
from mvstride.inference.backends import Backend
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
from mvstride.models import location
from mvstride.models.inference_config import InferenceConfig
from mvstride.provenance import Provenance, file_digest
from mvstride.provenance.engine import engine_code
from mvstride.records.record import Record
from mvstride.training.recipe import Listed

TestPlacer = Callable[[dict[str, Provenance]], dict[str, Path]]
"""Chooses a folder for each test, by its name, given the provenance of its replies."""


class Evaluation(GenerationOptions):
    """The options of `mvstride eval`."""

    views: list[Views] = Field(default=["all"], min_length=1)
    circular: bool = False
    marks: Marks = "text"
    limit: PositiveInt | None = None
    image_root: Path | None = None
    depth: str = Field(default="own", min_length=1)
    controls: Annotated[list[GatedMode], Listed] = Field(default=[])
    """Further modes in which the comparison questions are asked, beside the main one."""

    def suited_to(self, model: str | Path) -> Self:
        """Without the gated modes that this model cannot do, as the early models of a pipeline cannot."""
        if self.mode not in GATED_MODES and not self.controls:
            return self
        inference_config = InferenceConfig.load(model)
        has_depth = self.depth != "own" or location.has_head(location.locate(model, weights=False))

        def suits(mode: str | None) -> bool:
            if mode in GATES and not was_trained_for(str(mode), inference_config):
                return False
            return has_depth or mode not in GATED_MODES or mode == "never"

        kept = {
            "mode": self.mode if suits(self.mode) else None,
            "controls": list(filter(suits, self.controls)),
        }
        return self.model_copy(update=kept)


@dataclass(frozen=True)
class Request:
    """A benchmark as it is named: `NAME`, `NAME=PATH`, `NAME.LABEL=PATH`, a hub id or a file."""

    label: str
    benchmark: Benchmark
    location: Path | None

    @classmethod
    def parse(cls, text: str) -> "Request":
        named = re.fullmatch(r"(\w+)(\.[\w-]+)?=(.+)", text)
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


@dataclass(frozen=True)
class _Test:
    """One benchmark under one `views` setting."""

    name: str
    benchmark: Benchmark
    views: Views
    items: list[Item]

    def of_comparisons(self) -> "_Test":
        return replace(self, items=[item for item in self.items if comparison_of(item.record)])


def _tests(requests: Sequence[Request], settings: Evaluation) -> Iterator[_Test]:
    labels = [request.label for request in requests]
    if repeated := next((label for label in labels if labels.count(label) > 1), None):
        raise UserError(
            f"{repeated} is given twice; tell them apart, as in {repeated}.first=PATH {repeated}.second=PATH"
        )
    for request in requests:
        benchmark = request.benchmark
        pool = load_items(benchmark, request.location, image_root=settings.image_root, marks=settings.marks)
        items = sample(pool, settings.limit, benchmark.sampled_by) if settings.limit else pool
        items = in_every_order(items) if settings.circular else items
        if "all" not in settings.views:  # a control shows other images, but must be of sound questions
            probed([item.record for item in items if "image_digests" in item.record.meta])
        for views in dict.fromkeys(settings.views):
            shown = with_views(items, views, pool)
            records = probed([item.record for item in shown])
            shown = [replace(item, record=record) for item, record in zip(shown, records, strict=True)]
            yield _Test(
                request.label if views == "all" else f"{request.label}@{views}", benchmark, views, shown
            )


class EvalTask:
    """One respondent's answers to one test, in one mode."""

    def __init__(self, test: _Test, respondent: Backend, settings: Evaluation, depth: Depth) -> None:
        mode: str = settings.mode or respondent.inference_config.mode
        provider = depth.name if isinstance(respondent, Readout) else settings.depth
        self.notes: list[str] = []
        if mode == "readout":
            whole, test, respondent = test, test.of_comparisons(), Readout(depth)
            if not test.items:
                raise UserError(f"readout needs questions with meta.comparison, and {test.name} has none")
            if len(test.items) < len(whole.items):
                self.notes.append("readout was asked the comparison questions only")
        records = [item.record for item in test.items]
        gated = [record for record in records if settings.mode_for(record, respondent) in GATED_MODES]
        if mode in GATES and len(gated) < len(records):
            self.notes.append(
                f"{len(records) - len(gated):,} of {len(records):,} questions have no meta.comparison and "
                f"were asked directly; --mode {mode} gates them all"
            )
        if mode in GATES and gated:
            respondent = GatedModel(respondent, mode, depth, {record.id for record in gated})
        elif mode in GATES:
            mode, settings = "direct", settings.model_copy(update={"mode": "direct"})
        self.test, self.respondent, self.settings = test, respondent, settings
        self.prompts: list[Record] = [
            settings.prompt(record, respondent, test.benchmark.instruction) for record in records
        ]
        self.facts = {"questions": digest(records), "views": test.views, "mode": mode}
        self.facts |= {"gated": digest(gated)} if gated else {}
        self.limit = settings.token_limit(respondent)
        asked = prompt_content(self.prompts) | {"max_new_tokens": self.limit} if mode != "readout" else {}
        measures = bool(gated) and mode != "never"
        identity = respondent.identity | self.facts | asked | (depth.identity(gated) if measures else {})
        self.provenance = replies_provenance(identity)
        self.facts |= {"depth": provider} if measures else {}

    def answer(self, journal: Journal) -> None:
        def as_row(replies: list[Any]) -> dict[str, Any]:
            return {"response": replies[0].text, "finished": replies[0].finished} | decision_of(replies[0])

        sampling = {"max_new_tokens": self.limit, "temperature": 0.0, "samples": 1, "seed": 0}
        fill(journal, self.respondent, self.prompts, as_row, **sampling)

    def finish(self, journal: Journal) -> dict[str, Any] | None:
        """The score, once every rank has answered. `score.json` is written last: it marks a whole result."""
        folder, test = journal.folder, self.test
        with journal.finishing([item.id for item in test.items]) as rows:
            if rows is None:
                return None
            predictions = {row["id"]: row for row in rows}
            result = score(test.benchmark, test.items, predictions)
            summary = (
                result.summary | self.facts | {"model": self.respondent.name, "limit": self.settings.limit}
            )
            summary["notes"] = [*result.summary["notes"], *self.notes]
            if decided := decisions(result.verdicts, predictions):
                summary |= generation_figures(decided)
                write_lines(folder / "decisions.jsonl", decided)
            write_lines(folder / "outcomes.jsonl", list(map(asdict, result.outcomes)))
            write_json(folder / "samples.json", {"format": FORMAT, "samples": samples(result.verdicts)})
            graded = {"replies": file_digest(journal.merged), "questions": self.facts["questions"]}
            grader = engine_code(score.__module__)
            Provenance("score", {"benchmark": test.benchmark.name}, graded, engine=grader).save(
                folder / SCORE_RECORD
            )
            write_json(folder / "score.json", summary)
            return summary


def _sittings(test: _Test, respondent: Backend, settings: Evaluation, depth: Depth) -> Iterator[EvalTask]:
    """The main mode's, then each control's, on the questions that the main mode gates."""
    yield (main := EvalTask(test, respondent, settings, depth))
    if test.views != "all":
        return
    for mode in dict.fromkeys(mode for mode in settings.controls if mode != main.facts["mode"]):
        asked = test if settings.mode in GATES and mode != "readout" else test.of_comparisons()
        if asked.items:
            control = replace(asked, name=f"{test.name}+{mode}")
            yield EvalTask(control, respondent, settings.model_copy(update={"mode": mode}), depth)
        else:
            print(f"warning: {test.name} has no comparison questions to ask as {mode}", file=sys.stderr)


def run_eval(
    model: str | Path | Endpoint, benchmarks: Sequence[str], out: Path | TestPlacer, settings: Evaluation
) -> dict[str, dict[str, Any] | None]:
    """`evaluate`, with None for each test that another rank is still answering."""
    requests = [Request.parse(text) for text in benchmarks]
    depth = Depth(settings.depth, model)
    if settings.controls and "all" not in settings.views:
        raise UserError("controls are asked with the questions' own images; add `all` to the views")
    needs_no_model = {settings.mode, *settings.controls} == {"readout"}
    respondent = Readout(depth) if needs_no_model else settings.respondent(model)
    sittings = [
        sitting
        for test in _tests(requests, settings)
        for sitting in _sittings(test, respondent, settings, depth)
    ]

    def claim_folder() -> None:
        if isinstance(out, Path):
            identity = {key: respondent.identity.get(key) for key in ("model", "endpoint")}
            with lock(out):
                used = (path.parent for path in out.glob("*/settings.json"))
                claim(out / "model.json", identity, used, name=respondent.name)

    claim_folder()
    made = {sitting.test.name: sitting.provenance for sitting in sittings}
    folders = {name: out / name for name in made} if isinstance(out, Path) else out(made)
    journals = [Journal(folders[name], made[name], settings.on_engine_change) for name in made]
    scores = {}
    for sitting, journal in zip(sittings, journals, strict=True):
        sitting.answer(journal)
        claim_folder()  # Another job may have taken it before our first reply.
        scores[sitting.test.name] = sitting.finish(journal)
    return scores


def evaluate(
    model: str | Path | Endpoint, benchmarks: Sequence[str], out: Path, settings: Evaluation | None = None
) -> dict[str, dict[str, Any]]:
    """Each test's score by name: "mmsi", "records@other", "da2k+never". Data is checked first.

    With several ranks, a test that another rank is still answering is left out; the last to finish scores it.
    """
    scores = run_eval(model, benchmarks, out, settings or Evaluation())
    return {name: summary for name, summary in scores.items() if summary}
