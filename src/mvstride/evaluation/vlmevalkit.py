"""VLMEvalKit's TSV files, and CSV files with the same columns, as rows like any others."""

import base64
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mvstride.errors import UserError
from mvstride.records.formats.files import read_rows
from mvstride.records.formats.values import joined, media_kind

LONGEST_INDEX = 64
"""An `image` cell up to this long is not a picture but the index of the row that holds it."""


def _lines(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    for line, cells in read_rows(path):
        row = {name.upper() if len(name) == 1 else name.lower(): cell for name, cell in cells.items()}
        if "question" not in row:
            raise UserError(f"{path} must begin with its columns' names, 'question' among them")
        # pandas writes a column of whole numbers as 1.0, 2.0 once it has a gap.
        row |= {name: row[name].removesuffix(".0") for name in ("index", "g_index", "image") if name in row}
        yield line, {name: cell for name, cell in row.items() if cell}


def read_tsv(path: Path, *, images: bool) -> list[tuple[int, dict[str, Any]]]:
    """(line, row) pairs. With `images`, a row's pictures are in "images", as bytes or as paths."""
    rows, by_index = [], {}
    decoded: dict[bytes, bytes] = {}  # Circular files repeat each picture up to four times.
    for line, row in _lines(path):
        cell, paths = row.pop("image", ""), row.pop("image_path", "")
        if len(cell) < 4096 and "." in cell and not cell.startswith("data:") and media_kind(cell):
            cell, paths = "", cell
        try:
            if images and len(cell) > LONGEST_INDEX:
                pictures = [base64.b64decode(text) for text in joined([cell])]
                row["images"] = [decoded.setdefault(hashlib.sha256(p).digest(), p) for p in pictures]
                by_index[row.get("index")] = row["images"]
            elif images and cell:
                row["images_of"] = cell
            elif paths:
                row["images"] = joined([paths])
        except (ValueError, TypeError):
            raise UserError(f"{path}:{line}: its images are neither base64 nor a list") from None
        rows.append((line, row))
    for line, row in rows:
        if other := row.pop("images_of", None):
            if other not in by_index:
                raise UserError(f"{path}:{line}: its image is that of index {other}, which has none")
            row["images"] = by_index[other]
    return rows
