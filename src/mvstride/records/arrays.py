"""Between Python, NumPy and the cache's Arrow files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa


def record_batch(rows: Sequence[Sequence[Any]], schema: pa.Schema) -> pa.RecordBatch:
    return pa.record_batch(list(zip(*rows, strict=True)), schema=schema)


def mapped_batches(path: Path) -> list[pa.RecordBatch]:
    """An Arrow file's batches, read from the disk only as they are used. Holds no file descriptor."""
    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_file(file).read_all().to_batches()


def numbers(arrays: Sequence[pa.Array]) -> np.ndarray:
    """One or more arrays of numbers, joined. `to_numpy` would import pandas, which slows every start."""
    return np.concatenate([np.from_dlpack(array) for array in arrays])
