"""Rows of CSV and TSV files. Every cell stays text, so that 007, 1.50 and NA read as they were written."""

import csv
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from mvstride.errors import UserError
from mvstride.records.limits import MAX_ROW_CHARACTERS

_DELIMITERS = "\t,;|"
_TITLE_LINES = 20  # searched for the header


def _lines(path: Path, file: TextIO, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The line on which each row starts, and its cells, for the rows that hold anything."""
    file.seek(0)
    reader, line = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True), 1
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{path}:{line}: its quotes do not pair up ({error})") from None


def _header(path: Path, file: TextIO) -> tuple[int, str]:
    """The first line with two or more cells, and their delimiter. Lines of one cell above it are titles."""
    for line in range(1, _TITLE_LINES + 1):
        text = file.readline(1 << 16)
        widths = {
            delimiter: sum(bool(cell.strip()) for cell in next(csv.reader([text], delimiter=delimiter), []))
            for delimiter in _DELIMITERS
        }
        if max(widths.values()) > 1 and not text.startswith("# "):
            return line, max(widths, key=widths.__getitem__)
    raise UserError(f"{path} must begin with its columns' names between commas, semicolons or tabs")


def delimited_rows(path: Path, file: TextIO) -> Iterator[tuple[int, dict[str, str]]]:
    csv.field_size_limit(max(MAX_ROW_CHARACTERS, csv.field_size_limit()))
    start, delimiter = _header(path, file)
    lines = (row for row in _lines(path, file, delimiter) if row[0] >= start)
    _, names = next(lines, (0, []))
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise UserError(f"{path}:{start}: two columns are called {repeated[0]!r}")
    # A column without a name, such as the index that pandas writes, is known by its place.
    header = [name or f"column {number}" for number, name in enumerate(names, 1)]
    for line, cells in lines:
        if any(cells[len(header) :]):
            raise UserError(
                f"{path}:{line}: it has {len(cells)} cells under {len(header)} columns; "
                f"put quotes around a cell that holds {delimiter!r}"
            )
        if cells != names:  # files joined with cat repeat their header
            yield line, dict(zip(header, cells + [""] * (len(header) - len(cells)), strict=False))
