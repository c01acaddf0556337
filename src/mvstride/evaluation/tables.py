"""Tables for the terminal, Markdown and CSV, in which text from data or from a model stays text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import rich.box
import rich.table
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from mvstride.evaluation.intervals import Estimate
from mvstride.terminal import printable

INDENT = "  "
"""Begins the label of a row that is a part of the one above."""

K = TypeVar("K")

_MARKDOWN = re.compile(r"[\\`*\[\]<>|~&$!#@:]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.")


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    best: frozenset[tuple[int, int]] = frozenset()
    """The row and column of each cell to set in bold."""
    headings: frozenset[int] = frozenset()
    """The rows that head those below them."""

    def is_bold(self, row: int, column: int) -> bool:
        return (row, column) in self.best or (row in self.headings and not column)


def highest(values: Mapping[K, float]) -> list[K]:
    """The keys of the highest share, as it is printed. None, unless some other is lower."""
    shown = {key: round(100 * value, 1) for key, value in values.items()}
    top = [key for key in shown if shown[key] == max(shown.values())]
    return top if len(top) < len(shown) else []


def percent(figure: Mapping[str, Any]) -> str:
    low, high = figure["interval"]
    mark = "invalid: " if figure.get("invalid") else ""
    to = " to " if low < 0 else "-"
    return f"{mark}{100 * figure['accuracy']:.1f} ({100 * low:.1f}{to}{100 * high:.1f})"


def points(change: Estimate) -> str:
    """A paired difference in accuracy."""
    value, low, high = (f"{100 * figure:+.1f}" for figure in (change.value, change.low, change.high))
    return f"{value} ({low} to {high})" + " *" * change.excludes_zero


def figures(summary: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    """A score's figures by the label of their row: the official one, its categories, then other measures."""
    found = {"accuracy": summary}
    for facet, names in summary["breakdowns"].items():
        if len(names) > 1:
            found |= {f"{INDENT}{facet}: {name}": figure for name, figure in names.items()}
    return found | summary["measures"]


def score_table(name: str, summary: Mapping[str, Any]) -> Table:
    rows = [[label, percent(figure), f"{figure['count']:,}"] for label, figure in figures(summary).items()]
    unread = f"No answer could be read from {summary['unparsed']:.1%} of the replies"
    unread += f"; {summary['cut_off']:.1%} reached the token limit." if summary["cut_off"] else "."
    metric, chance = summary.get("metric", "accuracy"), summary.get("chance")
    about = [f"The first row is the {metric}."] * (metric != "accuracy")
    about += [] if chance is None else [f"Guessing scores {100 * chance:.1f}."]
    notes = [*summary.get("remarks", ()), *about, unread, *(f"Note: {note}." for note in summary["notes"])]
    return Table(name, ["", "% (95% interval)", "count"], rows, notes)


def _parts(table: Table, width: int) -> Iterator[list[int]]:
    """The columns, in groups that fit `width`. Each group begins with the rows' names."""
    widths = [max(map(cell_len, column)) + 3 for column in zip(table.header, *table.rows, strict=False)]
    part = [0]
    for column in range(1, len(widths)):
        if part[1:] and sum(widths[index] for index in (*part, column)) - 3 > width:
            yield part
            part = [0]
        part.append(column)
    yield part


def print_tables(tables: Iterable[Table]) -> None:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = 1000  # A log has no edge to wrap at.
    for table in tables:
        console.print(Text(printable(table.title), "bold"))
        for number, part in enumerate(_parts(table, console.width)):
            grid = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
            for column in part:
                name = Text(printable(table.header[column]))
                grid.add_column(name, justify="right" if column else "left", overflow="fold")
            for index, row in enumerate(table.rows):
                grid.add_row(*(Text(printable(row[c]), "bold" * table.is_bold(index, c)) for c in part))
            console.print(*[""] * bool(number), grid, sep="\n")
        for note in table.notes:
            console.print(Text(printable(note)))
        console.print()


def csv_text(header: list[str], rows: Iterable[list[Any]]) -> str:
    """A spreadsheet would run text that begins like a formula, so an apostrophe goes before it."""

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return round(value, 6) if isinstance(value, float) else value
        return "'" * printable(value).lstrip().startswith(("=", "+", "-", "@")) + printable(value)

    writer = csv.writer(text := io.StringIO(), lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([header, *(map(cell, row) for row in rows)])
    return text.getvalue()


def markdown(table: Table, level: int = 2) -> str:
    def escaped(text: str) -> str:
        text = _MARKDOWN.sub(r"\\\g<0>", printable(text))
        return "&emsp;" + text.lstrip() if text.startswith(INDENT) else text

    rows = [
        [f"**{escaped(cell)}**" if table.is_bold(r, c) else escaped(cell) for c, cell in enumerate(row)]
        for r, row in enumerate(table.rows)
    ]
    lines = ["| " + " | ".join(row) + " |" for row in (map(escaped, table.header), *rows)]
    lines.insert(1, "|---" + "|--:" * (len(table.header) - 1) + "|")
    return "\n\n".join(
        [f"{'#' * level} {escaped(table.title)}", "\n".join(lines), *map(escaped, table.notes)]
    )
