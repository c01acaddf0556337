"""How far a benchmark can be passed with the 2D rule, which sees only where things lie in the image."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from mvstride.errors import UserError
from mvstride.evaluation.comparison import Comparison, comparison_of
from mvstride.evaluation.items import Item
from mvstride.evaluation.points import CUE, CUE_NAMES
from mvstride.evaluation.runner import Request
from mvstride.evaluation.scoring.scores import load_items
from mvstride.evaluation.tables import INDENT, Table


class _Case(NamedTuple):
    item: Item
    comparison: Comparison
    cue: str | None


def _figures(cases: Sequence[_Case]) -> dict[str, Any]:
    """Where the rule finds a tie, it guesses."""
    right = sum(case.cue == case.item.record.solution for case in cases)
    guessed = sum(1 / len(case.comparison.things) for case in cases if case.cue is None)
    return {
        "count": len(cases),
        "rule": (right + guessed) / len(cases),
        "always_a": sum(case.item.record.solution == "A" for case in cases) / len(cases),
        "ties": sum(case.cue is None for case in cases),
    }


def audit(items: Sequence[Item]) -> dict[str, Any]:
    """The rule's score overall, by task and by cell. It comes from the coordinates, not from tags."""
    cases = [
        _Case(item, comparison, comparison.cue())
        for item in items
        if not item.original and (comparison := comparison_of(item.record))
    ]
    if not cases:
        raise UserError("none of its questions locates the things that it compares (see meta.comparison)")
    tasks, cells = defaultdict(list), defaultdict(list)
    for case in cases:
        tasks[case.comparison.task].append(case)
        if gap := case.item.tags.get("gap"):
            cells[case.comparison.task, gap].append(case)
    return _figures(cases) | {
        "tasks": {task: _figures(tasks[task]) for task in sorted(tasks)},
        "cells": [{"task": task, "gap": gap} | _figures(cells[task, gap]) for task, gap in sorted(cells)],
        "other_questions": sum(not item.original for item in items) - len(cases),
        "labelled_otherwise": sum(
            case.item.tags[CUE] != CUE_NAMES[case.cue == case.item.record.solution]
            for case in cases
            if case.cue and CUE in case.item.tags
        ),
    }


def audit_benchmark(name: str) -> dict[str, Any]:
    """`name` is as `mvstride eval` takes it. No image is opened."""
    request = Request.parse(name)
    items = load_items(request.benchmark, request.location, images=False)
    try:
        return audit(items)
    except UserError as error:
        raise UserError(f"{name}: {error}") from None


def audit_table(name: str, result: dict[str, Any]) -> Table:
    def row(label: str, figures: dict[str, Any]) -> list[str]:
        return [
            label,
            f"{figures['count']:,}",
            *(f"{100 * figures[key]:.1f}" for key in ("rule", "always_a")),
        ]

    rows = [row("all", result)]
    for task, figures in result["tasks"].items():
        rows += [row(task, figures)]
        rows += [row(f"{INDENT}gap {cell['gap']}", cell) for cell in result["cells"] if cell["task"] == task]
    notes = {
        "ties": "question(s) are a tie for the rule, and count as a guess.",
        "other_questions": "question(s) are no comparison of located things, and are left out.",
        "labelled_otherwise": "question(s) have a cue that their maker labelled otherwise.",
    }
    header = ["", "questions", "2D rule %", "always A %"]
    return Table(
        name, header, rows, [f"{result[key]:,} {text}" for key, text in notes.items() if result[key]]
    )
