"""Rows of JSON, JSON Lines, CSV, TSV, Parquet and Arrow files, streamed with their line numbers."""

import gzip
import json
import re
import zlib
from collections.abc import Callable, Collection, Iterator
from itertools import accumulate, count
from pathlib import Path
from typing import Any, TextIO

from pydantic_core import from_json

from mvstride.errors import UserError
from mvstride.records.formats.delimited import delimited_rows
from mvstride.records.limits import MAX_NESTING, MAX_ROW_CHARACTERS

_TEXT = (".json", ".jsonl", ".ndjson", ".csv", ".tsv")
SUFFIXES = (*_TEXT, ".json.gz", ".jsonl.gz", ".csv.gz", ".parquet", ".arrow")

Row = dict[str, Any]
RawRow = str | Row
"""JSON text that is still to be parsed, so that workers can share that job, or a table's row."""

_BLOCK = 1 << 20
_GAP = re.compile(r"[\s,]*")
_OPEN_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+\\?')
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]')
_DEPTH_CHANGE = {"[": 1, "{": 1, "]": -1, "}": -1}
_TOO_LONG = f"a record is longer than the limit of {MAX_ROW_CHARACTERS:,} characters"
_TOO_DEEP = f"is nested deeper than the limit of {MAX_NESTING}"


def _json_lines(path: Path, file: TextIO) -> Iterator[tuple[int, str]]:
    for line in count(1):
        text = file.readline(MAX_ROW_CHARACTERS + 1)
        if not text:
            return
        if len(text) > MAX_ROW_CHARACTERS:
            raise UserError(f"{path}:{line}: {_TOO_LONG}")
        if text := text.lstrip("\ufeff").strip():  # files joined with cat keep their byte-order marks
            yield line, text


def _json_values(path: Path, file: TextIO, in_array: bool) -> Iterator[tuple[int, str]]:
    """The items of an array, or values that follow each other, holding little more than one at a time.

    `json` does the parsing. The streaming libraries give no line numbers; ijson also refuses the NaN that
    Python writes for a missing value, and json-stream is several times slower.
    """
    decode = json.JSONDecoder().raw_decode
    text, at, line, brackets = "", 0, 1, "[]" if in_array else ""
    while True:
        start = _GAP.match(text, at).end()  # type: ignore[union-attr]
        line, at = line + text.count("\n", at, start), start
        if at == len(text):
            text, at = file.read(_BLOCK), 0
            if text:
                continue
            if brackets:
                raise UserError(f"{path}:{line}: the file ends before its closing ']'; is it cut short?")
            return
        if text[at] == brackets[:1]:
            at, brackets = at + 1, brackets[1:]
            continue
        if in_array and not brackets:
            raise UserError(f"{path}:{line}: there is more text after the closing ']'")
        try:
            end = decode(text, at)[1]
        except json.JSONDecodeError as error:
            if error.pos > len(text) - 16 or _OPEN_STRING.fullmatch(text, error.pos):  # cut by the block
                if len(text) - at > MAX_ROW_CHARACTERS:
                    raise UserError(f"{path}:{line}: {_TOO_LONG}") from None
                if more := file.read(max(_BLOCK, min(len(text) - at, MAX_ROW_CHARACTERS // 8))):
                    text, at = text[at:] + more, 0
                    continue
            line += text.count("\n", at, error.pos)
            raise UserError(f"{path}:{line}: not valid JSON: {error.msg.removesuffix(' at')}") from None
        except (RecursionError, ValueError) as error:
            cause = f"a record {_TOO_DEEP}" if isinstance(error, RecursionError) else "a number is too long"
            raise UserError(f"{path}:{line}: {cause}") from None
        yield line, text[at:end]
        line, at = line + text.count("\n", at, end), end


def _text_rows(path: Path) -> Iterator[tuple[int, RawRow]]:
    name = path.name.lower()
    opener = gzip.open if name.endswith(".gz") else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            if name.endswith((".csv", ".tsv", ".csv.gz")):
                yield from delimited_rows(path, file)
                return
            in_array = file.read(4096).lstrip().startswith("[")
            file.seek(0)
            if in_array or name.removesuffix(".gz").endswith(".json"):
                yield from _json_values(path, file, in_array)
            else:
                yield from _json_lines(path, file)
    except UnicodeDecodeError as error:
        around = error.object[max(0, error.start - 30) : error.start + 10]
        raise UserError(f"{path} is not UTF-8 text (at {around!r}); save it as UTF-8") from None
    except (EOFError, zlib.error) as error:
        raise UserError(f"{path} is damaged: {error}") from None


def _json_decoder(kind: Any) -> Callable[[Any], Any] | None:
    """What parses the JSON text inside values of an Arrow type; `datasets` stores mixed columns that way."""
    if getattr(kind, "extension_name", "") == "arrow.json":
        return lambda value: value and from_json(value)
    if hasattr(kind, "names"):
        if fields := {field.name: inner for field in kind if (inner := _json_decoder(field.type))}:
            return lambda value: (
                value and value | {name: inner(value[name]) for name, inner in fields.items()}
            )
    elif hasattr(kind, "value_field") and (item := _json_decoder(kind.value_type)):
        return lambda values: values and list(map(item, values))
    return None


def _table_rows(path: Path, columns: Collection[str] | None) -> Iterator[tuple[int, Row]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    lines = count(1)
    try:
        with pa.OSFile(str(path)) as file:
            if path.suffix.lower() == ".arrow":
                batches = pa.ipc.open_stream(file)
            else:
                table = pq.ParquetFile(file, buffer_size=_BLOCK, pre_buffer=False)
                names = columns and [name for name in table.schema_arrow.names if name in columns]
                batches = table.iter_batches(128, columns=names, use_threads=False)
            for batch in batches:
                decode = _json_decoder(pa.struct(batch.schema))
                for row in batch.to_pylist(maps_as_pydicts="lossy"):
                    yield next(lines), decode(row) if decode else row
    except (pa.ArrowException, ValueError) as error:
        raise UserError(f"{path} is not a readable {path.suffix} file: {error}") from None


def raw_rows(path: Path, columns: Collection[str] | None = None) -> Iterator[tuple[int, RawRow]]:
    """Each row with its line, or in a table its row number from 1. `columns` lets Parquet read less."""
    name = path.name.lower()
    if not name.endswith(SUFFIXES):
        raise UserError(f"{path}: a data file's name must end in one of {', '.join(SUFFIXES)}")
    try:
        yield from _table_rows(path, columns) if name.endswith((".parquet", ".arrow")) else _text_rows(path)
    except OSError as error:
        cause = error.strerror or error if path.exists() else "No such file"
        raise UserError(f"cannot read {path}: {cause}") from None


def parse_json(text: str) -> Any:
    try:
        return from_json(text, cache_strings="keys")
    except ValueError as error:
        depths = accumulate(_DEPTH_CHANGE.get(token[0], 0) for token in _STRING_OR_BRACKET.finditer(text))
        if any(depth > MAX_NESTING for depth in depths):
            raise UserError(_TOO_DEEP) from None
        raise UserError(f"not valid JSON: {str(error).replace(' line 1 ', ' ')}") from None


def parse_row(raw: RawRow) -> Row:
    row = parse_json(raw) if isinstance(raw, str) else raw
    if not isinstance(row, dict):
        raise UserError(f"a record must be a JSON object, not {repr(row)[:40]}")
    return row


def read_rows(path: Path) -> Iterator[tuple[int, Row]]:
    """Each row with its line number. A row that cannot be parsed raises a `UserError` that names it."""
    for line, raw in raw_rows(Path(path)):
        try:
            row = parse_row(raw)
        except UserError as error:
            raise UserError(f"{path}:{line}: {error}") from None
        yield line, row
