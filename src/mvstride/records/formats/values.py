"""What a cell's value is, whatever its column is called."""

import ast
import math
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal

from pydantic_core import from_json

from mvstride.errors import UserError
from mvstride.records.formats.references import BASE64_SIGNATURE, MEDIA_KEYS

MediaKind = Literal["image", "video", "audio"]

_ENDINGS: dict[MediaKind, str] = {
    "image": "jpg jpeg jfif png webp bmp gif tif tiff ppm pgm avif jp2 heic",
    "video": "mp4 m4v mkv avi mov webm mpg mpeg flv ogv wmv",
    "audio": "wav mp3 flac m4a ogg opus",
}
_KIND_BY_ENDING = {ending: kind for kind, endings in _ENDINGS.items() for ending in endings.split()}
_SIGNATURES: dict[MediaKind, re.Pattern[bytes]] = {
    "image": re.compile(rb"\xff\xd8\xff|\x89PNG|GIF8|BM|II\*\0|MM\0\*|RIFF....WEBP|....ftypavif", re.DOTALL),
    "video": re.compile(rb"....ftyp|\x1aE\xdf\xa3|RIFF....AVI", re.DOTALL),
    "audio": re.compile(rb"RIFF....WAVE|ID3|fLaC|OggS", re.DOTALL),
}
_WORD = re.compile(r"[\w-]{0,40}")
_LONGEST_PATH = 4096
_NUMBERED = re.compile(r"(.*?)[ _-]*\(?(\d{1,3})\)?([ _-]\D*)?")
_LETTERED = re.compile(r"(|.*[ _(-]|op|opt|option|choice|.*[a-z](?=[A-Z]))([A-Za-z])\)?")


def is_word(value: Any) -> bool:
    """Whether a value is a number or a short label, as most cells are. These need no closer look."""
    return bool(_WORD.fullmatch(value)) if isinstance(value, str) else isinstance(value, int | float)


def structured(value: Any) -> Any:
    """A list or mapping that a table keeps as JSON or as Python text; any other value as it is."""
    if isinstance(value, str) and value[:1] + value[-1:] in ("[]", "{}"):
        with suppress(ValueError):
            return from_json(value)
        # NumPy prints no commas, and Python would read ['a' 'b'] as one text.
        spaced = re.sub(r"""(?<=['"])\s+(?=['"])""", ", ", value)
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            with warnings.catch_warnings(action="ignore"):
                parsed = ast.literal_eval(spaced)
            return parsed if isinstance(parsed, list | dict) else value
    return value


def joined(values: Iterable[Any]) -> list[Any]:
    """One list of the values' items, without the absent ones."""
    items: list[Any] = []
    for value in map(structured, values):
        items += value if isinstance(value, list) else [value]
    return [item for item in items if item is not None and item == item]


def as_number(value: Any) -> float | None:
    with suppress(ValueError, TypeError, OverflowError):
        return number if math.isfinite(number := float(value)) else None
    return None


def media_kind(value: Any) -> MediaKind | None:
    """Whether a value, or a list's first item, names or holds a picture, a video or a sound."""
    if isinstance(value, str):
        if _WORD.fullmatch(value):
            return None
        if (parsed := structured(value)) is not value:
            return media_kind(parsed)
        if value.startswith("data:"):
            return next((kind for kind in _ENDINGS if value.startswith(kind, len("data:"))), None)
        if BASE64_SIGNATURE.match(value):
            return "image"
        name = value.partition("?")[0] if value.startswith("http") else value
        stem, _, ending = name.rpartition(".")
        is_path = stem and len(name) < _LONGEST_PATH and "\n" not in stem
        return _KIND_BY_ENDING.get(ending.strip().lower()) if is_path else None
    if isinstance(value, bytes):
        return next((kind for kind, signature in _SIGNATURES.items() if signature.match(value)), None)
    if isinstance(value, dict):
        return next(filter(None, (media_kind(value[key]) for key in MEDIA_KEYS if value.get(key))), None)
    return media_kind(value[0]) if isinstance(value, list) and value else None


def media_within(value: Any) -> Iterator[Any]:
    """The items, however deep in a value, that name or hold media."""
    value = structured(value)
    if not isinstance(value, list) and media_kind(value):
        yield value
    elif isinstance(value, list | dict):
        for inner in value.values() if isinstance(value, dict) else value:
            if not isinstance(inner, int | float):
                yield from media_within(inner)


@lru_cache(maxsize=4096)
def place_in_series(name: str) -> tuple[str, int | None]:
    """What `image2`, `view_1_path` or `Option B` shares with its siblings, and its number; A is 1."""
    if numbered := _NUMBERED.fullmatch(name):
        return (numbered[1] + (numbered[3] or "")).lower(), int(numbered[2])
    if lettered := _LETTERED.fullmatch(name):
        return lettered[1].rstrip(" _(-").lower(), ord(lettered[2].upper()) - ord("A") + 1
    return name.lower(), None


def series(names: Iterable[str]) -> dict[str, list[str]]:
    """Column names by what they share, each series in order. A name without a number comes first."""
    found: dict[str, list[str]] = {}
    for name in sorted(names, key=lambda name: place_in_series(name)[1] or 0):
        found.setdefault(place_in_series(name)[0], []).append(name)
    return found


def refusal(names: list[str], problem: str, ours: str = "", theirs: list[str] | None = None) -> UserError:
    """The error for columns that would go unread, with the `columns` lines that read or ignore them."""

    def written(columns: list[str]) -> str:
        quoted = [c if re.fullmatch(r"[A-Za-z_][\w ]*", c) else repr(c) for c in columns]
        return quoted[0] if len(quoted) == 1 else f"[{', '.join(quoted)}]"

    read = f"`columns: {{{ours}: {written(theirs or names)}}}` to use it, or " if ours else ""
    return UserError(
        f"its {', '.join(map(repr, names))} {problem}; in a mixture's source, set {read}"
        f"`columns: {{ignore: {written(names)}}}` to leave it out"
    )
