"""Records in any dialect that training reads, generated ones above all: plain accuracy, by task and level."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from mvstride.errors import UserError
from mvstride.evaluation.benchmarks import Benchmark
from mvstride.evaluation.comparison import comparison_of, gap_bin
from mvstride.evaluation.intervals import QuestionScore
from mvstride.evaluation.items import Item, Verdict
from mvstride.evaluation.points import with_cue
from mvstride.evaluation.rules import Measures, plain
from mvstride.evaluation.sources import BenchmarkFiles, BenchmarkSource
from mvstride.records.answers import (
    choose,
    direct_reply,
    known_options,
    solution_problem,
)
from mvstride.records.formats.dialects import RowReader
from mvstride.records.record import Image, Marker, Record

_BOX = re.compile(r"at \[(\d+), (\d+), (\d+), (\d+)\]")
_FACETS: tuple[str, ...] = ("task", "category", "level", "source")


def record_item(record: Record) -> Item:
    """Without a `solution`, the final assistant turn is the answer."""
    is_answered = record.messages[-1].role == "assistant"
    solution = record.messages[-1].text if record.solution is None and is_answered else record.solution
    columns = (record.columns.get(name) for name in ("options", "choices"))
    known = known_options(record.meta, record.prompt[-1].text, *columns)
    if problem := solution_problem(solution, known, meta=record.meta):
        raise UserError(f"record {record.id!r} {problem}")
    options = tuple(known.values() if isinstance(known, dict) else known or ())
    if options:
        solution = choose(direct_reply(str(solution), options), options)
    fields = record.columns | record.meta
    tags = {name: str(fields[name]) for name in _FACETS if name in fields}
    scene = f"{fields.get('source', '')}/{fields['scene']}" if "scene" in fields else ""
    if comparison := comparison_of(record):
        gap = fields.get("relative_gap")
        facets = {
            "gap": gap_bin(gap) if isinstance(gap, int | float) else None,
            "reference": fields.get("reference"),
        }
        tags |= {facet: str(name) for facet, name in facets.items() if name}
    item = Item(replace(record, messages=record.prompt, solution=solution), options, tags, scene)
    return with_cue(item, comparison) if comparison else item


def _with_drawn_box(record: Record) -> Record:
    """An `object_match` question with its box drawn on image 1, in place of the coordinates."""
    *earlier, turn = record.prompt
    first, *rest = turn.parts
    if record.meta.get("task") != "object_match" or not isinstance(first, Image):
        return record
    markers = tuple(Marker(tuple(map(float, corners))) for corners in _BOX.findall(turn.text))
    parts = [_BOX.sub("in the red box", part) if isinstance(part, str) else part for part in rest]
    drawn = replace(first, markers=first.markers + markers)
    return replace(record, messages=(*earlier, replace(turn, parts=(drawn, *parts))))


def read(source: BenchmarkSource) -> Iterator[Item]:
    reader = RowReader.for_file(source.files[0], source.image_root)
    for number, row in enumerate(source.rows()):
        record = reader.record(row, number)
        item = record_item(replace(record, id=source.id(record.id)))
        yield replace(item, record=_with_drawn_box(item.record)) if source.marks == "drawn" else item


def rule(verdicts: Sequence[Verdict]) -> Measures:
    """Where a reply reasons about a scene of known geometry, also how true its stated quantities are."""
    from mvstride.questions import claims

    chains = [
        (verdict.item, [claim.holds for claim in claims.check(verdict.response, verdict.item.record.meta)])
        for verdict in verdicts
        if "think>" in verdict.response and claims.has_geometry(verdict.item.record.meta)
    ]

    def outcomes(of: Callable[[list[bool]], list[bool]]) -> list[QuestionScore]:
        return [
            QuestionScore(item.id, right, 1.0, item.cluster or item.id)
            for item, held in chains
            for right in of(held)
        ]

    return plain(verdicts) | {
        "chains that state a quantity": outcomes(lambda held: [bool(held)]),
        "stated quantities that are true": outcomes(lambda held: held),
        "chains with only true quantities": outcomes(lambda held: [all(held)] if held else []),
    }


def caveat(items: Sequence[Item]) -> str | None:
    scenes = {item.cluster for item in items}
    return (
        "all questions are about one scene, so the interval holds for it alone"
        if len(scenes) == 1 and all(scenes)
        else None
    )


BENCHMARK = Benchmark(
    "records", BenchmarkFiles(None, ("test.jsonl",)), read, rule, caveat=caveat, instruction=""
)
