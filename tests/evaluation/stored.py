"""Evaluation folders with chosen replies, written by the real scorer and with no model."""

from dataclasses import asdict

from mvstride.evaluation.benchmarks import find_benchmark
from mvstride.evaluation.samples import samples
from mvstride.evaluation.scoring.scores import load_items, score
from mvstride.inference.journal import RECORD, write_json, write_lines
from mvstride.provenance import Provenance


def store(folder, data, replies, **changes):
    """`replies` maps a question's number and solution to its reply. `changes` replace keys of the score."""
    items = load_items(benchmark := find_benchmark("records"), data)
    rows = {item.id: {"response": replies(n, item.record.solution)} for n, item in enumerate(items)}
    result = score(benchmark, items, rows)
    facts = {"questions": "the same", "views": "all", "mode": "direct", "limit": None}
    Provenance("replies").save(folder / RECORD)
    write_lines(folder / "outcomes.jsonl", list(map(asdict, result.outcomes)))
    write_json(folder / "samples.json", {"format": 1, "samples": samples(result.verdicts)})
    write_json(folder / "score.json", result.summary | facts | changes)


def first_right(count):
    return lambda number, solution: solution if number < count else "BCDA"["ABCD".index(solution)]
