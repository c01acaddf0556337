"""Python to Arrow and back through plain buffers: Arrow's converters spend a second importing pandas."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa


def _dtype(kind: pa.DataType) -> np.dtype:
    return np.dtype(str(kind))


def _array(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    if pa.types.is_primitive(kind):
        return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(np.array(values, _dtype(kind)))])
    if kind == pa.large_string():
        values = [value.encode() for value in values]
    offsets = pa.py_buffer(np.cumsum([0, *map(len, values)], dtype=np.int64))
    if pa.types.is_large_list(kind):
        items = _array(list(chain.from_iterable(values)), kind.value_type)
        return pa.Array.from_buffers(kind, len(values), [None, offsets], children=[items])
    return pa.Array.from_buffers(kind, len(values), [None, offsets, pa.py_buffer(b"".join(values))])


def record_batch(rows: Sequence[Sequence[Any]], schema: pa.Schema) -> pa.RecordBatch:
    """`rows` under a schema of numbers and of large strings, binaries and lists, with no nulls."""
    columns = zip(zip(*rows, strict=True), schema.types, strict=True)
    return pa.RecordBatch.from_arrays([_array(values, kind) for values, kind in columns], schema=schema)


def mapped_batches(path: Path) -> list[pa.RecordBatch]:
    """An Arrow file's batches, read from the disk only as they are used. Holds no file descriptor."""
    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_file(file).read_all().to_batches()


def numbers(arrays: Sequence[pa.Array]) -> np.ndarray:
    """One or more arrays of numbers, joined."""
    return np.concatenate(
        [np.frombuffer(a.buffers()[1] or b"", _dtype(a.type))[a.offset : a.offset + len(a)] for a in arrays]
    )
