"""Records: the dialect readers, mixtures, the checked table, and answer parsing."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mvstride.records.record import Image, Marker, Message, Record, Target, Video

if TYPE_CHECKING:
    from mvstride.records.cache.checking import RecordCheck
    from mvstride.records.cache.table import RecordTable
    from mvstride.records.formats.dialects import read_records, with_system_prompt
    from mvstride.records.formats.files import read_rows
    from mvstride.records.leaks.check import refuse_leaks
    from mvstride.records.loading import load_records

# Imported on first use, so that a reward or `score` does not wait for Arrow and NumPy.
_HOMES = {
    "RecordCheck": "cache.checking",
    "RecordTable": "cache.table",
    "load_records": "loading",
    "read_records": "formats.dialects",
    "read_rows": "formats.files",
    "refuse_leaks": "leaks.check",
    "with_system_prompt": "formats.dialects",
}

__all__ = [
    "Image",
    "Marker",
    "Message",
    "Record",
    "RecordCheck",
    "RecordTable",
    "Target",
    "Video",
    "load_records",
    "read_records",
    "read_rows",
    "refuse_leaks",
    "with_system_prompt",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
