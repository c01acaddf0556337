"""Evaluate one model on several benchmarks, into a folder that a later run can complete or add to."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import Field, PositiveInt

from mvstride.endpoint import Endpoint
from mvstride.errors import UserError
from mvstride.evaluation.asking import Asking, digest, fill, probed
from mvstride.evaluation.benchmarks import Benchmark, find_benchmark
from mvstride.evaluation.items import Item
from mvstride.evaluation.journal import FORMAT, Journal, claim, lock, write_json, write_lines
from mvstride.evaluation.respondents import Respondent
from mvstride.evaluation.samples import samples
from mvstride.evaluation.scoring import load_items, score
from mvstride.evaluation.sources import Marks
from mvstride.evaluation.variants import Views, in_every_order, sample, with_views
from mvstride.records.record import Record


class Evaluation(Asking):
    """The options of `mvstride eval`."""

    views: list[Views] = Field(default=["all"], min_length=1)
    circular: bool = False
    marks: Marks = "text"
    limit: PositiveInt | None = None
    image_root: Path | None = None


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
        for views in dict.fromkeys(settings.views):
            shown = with_views(items, views, pool)
            records = probed([item.record for item in shown])
            shown = [replace(item, record=record) for item, record in zip(shown, records, strict=True)]
            yield _Test(
                request.label if views == "all" else f"{request.label}@{views}", benchmark, views, shown
            )


class _Sitting:
    """One respondent's answers to one test."""

    def __init__(self, test: _Test, respondent: Respondent, settings: Evaluation, out: Path) -> None:
        self.test, self.respondent, self.settings = test, respondent, settings
        self.prompts: list[Record] = [
            settings.prompt(item.record, respondent, test.benchmark.instruction) for item in test.items
        ]
        self.facts = {
            "questions": digest([item.record for item in test.items]),
            "views": test.views,
            "mode": settings.mode or respondent.habits.mode,
        }
        self.limit = settings.token_limit(respondent)
        asked = {"prompts": digest(self.prompts), "max_new_tokens": self.limit}
        self.journal = Journal(out / test.name, respondent.identity | self.facts | asked)

    def answer(self) -> None:
        fill(
            self.journal,
            self.respondent,
            self.prompts,
            lambda replies: {"response": replies[0].text, "finished": replies[0].finished},
            max_new_tokens=self.limit,
            temperature=0.0,
            samples=1,
            seed=0,
        )

    def finish(self) -> dict[str, Any] | None:
        """The score, once every rank has answered. `score.json` is written last: it marks a whole result."""
        folder, test = self.journal.folder, self.test
        with self.journal.finishing([item.id for item in test.items]) as rows:
            if rows is None:
                return None
            result = score(test.benchmark, test.items, {row["id"]: row for row in rows})
            summary = (
                result.summary | self.facts | {"model": self.respondent.name, "limit": self.settings.limit}
            )
            write_lines(folder / "outcomes.jsonl", list(map(asdict, result.outcomes)))
            write_json(folder / "samples.json", {"format": FORMAT, "samples": samples(result.verdicts)})
            write_json(folder / "score.json", summary)
            return summary


def evaluate(
    model: str | Path | Endpoint, benchmarks: Sequence[str], out: Path, settings: Evaluation | None = None
) -> dict[str, dict[str, Any]]:
    """Each test's score by name, such as "mmsi" or "records@other". Data is checked before the model loads.

    With several ranks, a test that another rank is still answering is left out; the last to finish scores it.
    """
    settings = settings or Evaluation()
    requests = [Request.parse(text) for text in benchmarks]
    respondent = settings.respondent(model)
    tests = list(_tests(requests, settings))

    def claim_folder() -> None:
        identity = {key: respondent.identity.get(key) for key in ("model", "endpoint")}
        with lock(out):
            used = (path.parent for path in out.glob("*/settings.json"))
            claim(out / "model.json", identity, used, name=respondent.name)

    claim_folder()
    sittings = [_Sitting(test, respondent, settings, out) for test in tests]
    scores = {}
    for sitting in sittings:
        sitting.answer()
        claim_folder()  # Another job may have taken it before our first reply.
        if summary := sitting.finish():
            scores[sitting.test.name] = summary
    return scores
