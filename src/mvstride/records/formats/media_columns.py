"""The images and videos that a row keeps in columns, known by their values."""

from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from mvstride.errors import UserError
from mvstride.records.formats.columns import ColumnMap
from mvstride.records.formats.files import Row, parse_row, raw_rows
from mvstride.records.formats.references import MediaResolver, unwrap
from mvstride.records.formats.values import (
    as_number,
    is_word,
    media_kind,
    media_within,
    place_in_series,
    refusal,
    series,
    structured,
)
from mvstride.records.limits import MAX_MEDIA
from mvstride.records.media.io import file_stamp
from mvstride.records.record import Video

_FILE_SETTINGS = ("video_start", "video_end", "nframes", "fps", "min_frames", "max_frames")
VIDEO_SETTINGS = (*_FILE_SETTINGS, "sample_fps")
_OWN_COLUMNS = {"images": "image", "image": "image", "videos": "video", "video": "video"}
_TARGET_COLUMNS = ("target_image", "target_depth")


def with_sampling(video: Video, settings: Row) -> Video:
    """`video` with these of qwen-vl-utils' settings, unless it has its own."""
    is_file, sampling = isinstance(video.source, str), dict(video.sampling)
    for name, value in settings.items():
        if value == "":
            continue
        if is_file != (name in _FILE_SETTINGS):
            shown, other = ("a video file", "fps") if is_file else ("a list of frames", "sample_fps")
            raise refusal([name], f"does not apply to {shown}, whose rate is {other!r}")
        if (number := as_number(value)) is None or number < 0 or (not number and name != "video_start"):
            raise UserError(f"its {name} must be a positive number, not {repr(value)[:40]}")
        sampling.setdefault(name, number)
    if "nframes" in sampling and "fps" in sampling:
        raise refusal(["fps"], "and its 'nframes' both choose the video's frames")
    return replace(video, sampling=tuple(sorted(sampling.items())))


def _items(value: Any) -> list[Any]:
    value = structured(value.strip() if isinstance(value, str) else value)
    return value if isinstance(value, list) else [] if value == "" else [value]


def _pictures_within(value: Any) -> list[Any]:
    return [item for item in media_within(value) if media_kind(item) != "audio"]


def _is_label(item: Any, shown: list[Any], root: Path) -> bool:
    """Whether `item` only gives the name of something that is `shown`, as a `file_name` column does."""
    if not isinstance(name := unwrap(item), str):
        return name in shown
    for source in shown:
        if isinstance(source, bytes) and file_stamp(str(root / name))[0] < 0:
            return True
        if isinstance(source, str) and f"/{source}".endswith("/" + name.replace("\\", "/").lstrip("./")):
            return True
    return name in shown


def _sources(media: list[Any]) -> list[Any]:
    leaves = (item.source if isinstance(item.source, tuple) else (item,) for item in media)
    return [leaf.source for some in leaves for leaf in some]


def _is_frame(item: Any) -> bool:
    return isinstance(item, str) and media_kind(item) == "image" and not item.lower().endswith(".gif")


def _resolved(items: list[Any], kind: str, resolver: MediaResolver) -> list[Any]:
    if kind == "video" and items and all(map(_is_frame, items)):
        items = [items]
    if len(items) > MAX_MEDIA:
        raise UserError(f"has {len(items)} {kind}s, more than the limit of {MAX_MEDIA}")
    if kind == "image":
        return list(map(resolver.image, items))
    settings = [
        {k: v for k, v in i.items() if k in VIDEO_SETTINGS and v is not None} if isinstance(i, dict) else {}
        for i in items
    ]
    return [with_sampling(resolver.video(item), own) for item, own in zip(items, settings, strict=True)]


def _columns_to_read(own: list[str], found: Row, has_inline: bool) -> list[str]:
    """Of the columns `found` to hold media, those that can only be meant to be shown."""
    groups = series(found)
    if own or has_inline:
        return [
            name
            for stem, names in groups.items()
            if stem in {*own, *map(_OWN_COLUMNS.get, own)}
            for name in names
        ]
    # Several may name the same pictures, of which the fullest paths lead to them.
    return max(groups.values(), key=lambda names: len(str(found[names[0]])), default=[])


def take_media(
    row: Row, resolver: MediaResolver, inline: list[Any], used: set[str]
) -> tuple[dict[str, list[Any]], list[str]]:
    """The row's images and videos by kind, and the columns that they came from.

    Besides `images` and `videos`, it reads their numbered siblings, or else the row's only column or series
    of media. Any further media are refused, since their order is unknown and they may be masks or depth maps.
    """
    own = {name: items for name in _OWN_COLUMNS if name in row and (items := _items(row.pop(name)))}
    media: dict[str, list[Any]] = {"image": [], "video": []}
    for name, items in own.items():
        if own.get(kind := _OWN_COLUMNS[name], items) != items:
            raise UserError(f"has both '{kind}s' and '{kind}', and they differ")
        media[kind] = _resolved(items, kind, resolver)
    columns = {name: _OWN_COLUMNS[name] for name in own}
    order, skipped = list(row), (*used, *_TARGET_COLUMNS)
    holding = {
        name: items
        for name, value in row.items()
        if name not in skipped and not is_word(value) and (items := _pictures_within(value))
    }
    if holding:
        found = {name: row[name] for name in holding if media_kind(row[name]) in media}
        for name in _columns_to_read(list(own), found, bool(inline)):
            kind = str(media_kind(found[name]))
            media[kind] += _resolved(_items(found.pop(name)), kind, resolver)
            columns[name] = kind
            used.add(name)
            if isinstance(media[kind][-1].source, bytes):  # rewards need no second copy
                del row[name]
        shown = _sources([*inline, *media["image"], *media["video"]])
        if other := [
            name
            for name, items in holding.items()
            if name not in columns and not all(_is_label(item, shown, resolver.root) for item in items)
        ]:
            kind = str(media_kind(holding[other[0]]))
            both = [name for name in columns if columns[name] == kind] + other
            ours = f"{kind}s" if other[0] in found and not inline else ""
            problem = "holds media that the model would not see"
            raise refusal(other, problem, ours, both if own else sorted(both, key=order.index))
    if media["video"] and (settings := {name: row[name] for name in VIDEO_SETTINGS if name in row}):
        media["video"] = [with_sampling(video, settings) for video in media["video"]]
        used.update(settings)
    return media, list(columns)


@lru_cache(maxsize=64)
def _first_filled(path: Path, _stamp: object, theirs: tuple[str, ...]) -> tuple[str, int] | None:
    """One of these columns that holds media in some row of the file, and that row's line."""
    for line, raw in raw_rows(path, theirs):
        with suppress(UserError):
            for name, value in parse_row(raw).items():
                is_own = name.strip().lower() in _OWN_COLUMNS and value and _items(value)
                if (name in theirs or name.strip().lower() in theirs) and (is_own or media_kind(value)):
                    return name, line
    return None


def refuse_blank_cells(blank: list[str], read: list[str], path: Path, layout: ColumnMap) -> None:
    """Refuse a row that lacks a picture where other rows of its file have one. `read` are its own."""
    stems = {place_in_series(name)[0] for name in read}
    suspects = [name for name in blank if not read or place_in_series(name)[0] in stems]
    theirs = tuple(str(layout.columns.get(name, name)) for name in suspects if name not in _TARGET_COLUMNS)
    if theirs and (filled := _first_filled(path, file_stamp(str(path)), theirs)):
        raise UserError(
            f"its {filled[0]!r} is blank, while line {filled[1]} has a picture or video there; "
            "fill it in, or write [] if this question has none"
        )
