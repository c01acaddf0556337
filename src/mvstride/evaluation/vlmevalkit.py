"""VLMEvalKit's tab-separated files, as rows like any others."""

import ast
import base64
import csv
import hashlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mvstride.errors import UserError

LONGEST_INDEX = 64
"""An `image` cell up to this long is not a picture but the index of the row that holds it."""


def _cells(cell: str) -> list[str]:
    return list(ast.literal_eval(cell)) if cell.startswith("[") and cell.endswith("]") else [cell]


def _lines(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    csv.field_size_limit(sys.maxsize)
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.reader(file, delimiter="\t", strict=True)
        lines = ([cell.strip() for cell in cells] for cells in reader if any(map(str.strip, cells)))
        try:
            header = next(lines, [])
            if "question" not in header:
                raise csv.Error(
                    "the first line must name the columns, with tabs between them and 'question' among them"
                )
            for cells in lines:
                if any(cells[len(header) :]):
                    raise csv.Error(f"it has {len(cells)} cells under {len(header)} columns")
                yield reader.line_num, {key: cell for key, cell in zip(header, cells, strict=False) if cell}
        except (csv.Error, UnicodeDecodeError) as error:
            raise UserError(f"{path}:{reader.line_num}: {error}") from None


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
