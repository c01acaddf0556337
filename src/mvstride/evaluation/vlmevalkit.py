"""VLMEvalKit's tab-separated files, as rows like any others."""

import ast
import base64
import csv
import hashlib
import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from mvstride.errors import UserError

LONGEST_INDEX = 64
"""An `image` cell up to this long is not a picture but the index of the row that holds it."""


def _cells(cell: str) -> list[str]:
    return list(ast.literal_eval(cell)) if cell.startswith("[") and cell.endswith("]") else [cell]


def _row(header: list[str], cells: list[str]) -> dict[str, str]:
    """pandas writes a column of whole numbers as 1.0, 2.0 once it has a gap."""
    return {
        name: cell.removesuffix(".0") if name in ("index", "g_index", "image") else cell
        for name, cell in zip(header, cells, strict=False)
        if cell
    }


def _split_lines(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Only a line with a quote goes through `csv`, which takes several times as long over base64."""
    csv.field_size_limit(sys.maxsize)
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines, number = enumerate(file, 1), 0
        try:
            for number, line in lines:
                if '"' in line:
                    following = (text for _, text in lines)
                    cells = next(csv.reader(chain([line], following), delimiter="\t", strict=True))
                else:
                    cells = line.split("\t")
                if any(cells := [cell.strip() for cell in cells]):
                    yield number, cells
        except csv.Error as error:
            raise UserError(f"{path}:{number}: its quotes do not pair up ({error})") from None
        except UnicodeDecodeError:
            raise UserError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def _lines(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    lines = _split_lines(path)
    header = [name.upper() if len(name) == 1 else name.lower() for name in next(lines, (0, []))[1]]
    if "question" not in header:
        raise UserError(f"{path} must begin with its columns' names between tabs, 'question' among them")
    for number, cells in lines:
        if any(cells[len(header) :]):
            raise UserError(f"{path}:{number}: it has {len(cells)} cells under {len(header)} columns")
        yield number, _row(header, cells)


def read_tsv(path: Path, *, images: bool) -> list[tuple[int, dict[str, Any]]]:
    """(line, row) pairs. With `images`, a row's pictures are in "images", as bytes or as paths."""
    rows, by_index = [], {}
    decoded: dict[bytes, bytes] = {}  # Circular files repeat each picture up to four times.
    for line, row in _lines(path):
        cell, paths = row.pop("image", ""), row.pop("image_path", "")
        try:
            if images and len(cell) > LONGEST_INDEX:
                pictures = [base64.b64decode(text) for text in _cells(cell)]
                row["images"] = [decoded.setdefault(hashlib.sha256(p).digest(), p) for p in pictures]
                by_index[row.get("index")] = row["images"]
            elif images and cell:
                row["images_of"] = cell
            elif paths:
                row["images"] = _cells(paths)
        except (ValueError, SyntaxError, TypeError):
            raise UserError(f"{path}:{line}: its images are neither base64 nor a list") from None
        rows.append((line, row))
    for line, row in rows:
        if other := row.pop("images_of", None):
            if other not in by_index:
                raise UserError(f"{path}:{line}: its image is that of index {other}, which has none")
            row["images"] = by_index[other]
    return rows
