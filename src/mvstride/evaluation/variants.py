"""Other ways to ask the same questions: fewer of them, in every option order, or with other images."""

import io
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from string import ascii_uppercase as LETTERS
from typing import Literal

import PIL.Image

from mvstride.errors import UserError
from mvstride.evaluation.items import Item, stable_hash
from mvstride.records.media.loading import inspect, load_frames
from mvstride.records.record import Image, Record, Video

Views = Literal["all", "one", "none", "other"]
Media = tuple[Image | Video, ...]

ORDER_SUFFIX = re.compile(r"#\d+$")
_GEOMETRY = ("depth", "depth_scale", "K")


def sample(items: Sequence[Item], count: int, key: Callable[[Item], str]) -> list[Item]:
    """The items of `count` keys. Files are often sorted by category, so the first few would not do."""
    drawn = set(sorted({key(item) for item in items}, key=lambda name: stable_hash("sample", name))[:count])
    return [item for item in items if key(item) in drawn]


def in_every_order(items: Sequence[Item]) -> list[Item]:
    """Each item, then its options turned by one place, two places and so on, with ids `id#1`, `id#2`."""
    if any(item.original for item in items):
        return list(items)
    return [turned for item in items for turned in (item, *_other_orders(item))]


def _other_orders(item: Item) -> Iterator[Item]:
    if not item.options:
        return
    *earlier, turn = item.record.prompt
    # The options as the question writes them; group k + 1 is the text of option k.
    listing = r"[\s,;.]+".join(
        rf"\(?{letter}[.:)]\s*({re.escape(text)})"
        for letter, text in zip(LETTERS, item.options, strict=False)
    )
    places = [
        (index, match)
        for index, part in enumerate(turn.parts)
        if isinstance(part, str)
        for match in re.finditer(listing, part)
    ]
    if not places or not all(item.options):
        cause = "its text does not list them in turn" if all(item.options) else "not all of them are text"
        raise UserError(f"cannot reorder the options of question {item.id}: {cause}")
    (index, match), count = places[-1], len(item.options)
    for shift in range(1, count):
        options, text = item.options[-shift:] + item.options[:-shift], match.string
        for place in reversed(range(count)):
            text = text[: match.start(place + 1)] + options[place] + text[match.end(place + 1) :]
        parts = (*turn.parts[:index], text, *turn.parts[index + 1 :])
        letter = LETTERS[(LETTERS.index(str(item.record.solution)) + shift) % count]
        messages = (*earlier, replace(turn, parts=parts))
        meta = item.record.meta | ({"options": list(options)} if "options" in item.record.meta else {})
        record = Record(f"{item.id}#{shift}", messages, letter, meta, item.record.columns)
        yield replace(item, record=record, options=options, original=item.id)


def _one_picture(part: Image | Video) -> Image:
    """Of a video, its middle frame."""
    if isinstance(part, Image):
        return part
    if not isinstance(part.source, str):
        return part.source[len(part.source) // 2]
    info, times = inspect(part.source, "video"), dict(part.sampling)
    length = info.frame_count / info.fps
    middle = (times.get("video_start", 0) + min(times.get("video_end", length), length)) / 2
    index = min(int(middle * info.fps), info.frame_count - 1)
    [frame] = load_frames(replace(part, digest=info.digest), [index])
    PIL.Image.fromarray(frame).save(encoded := io.BytesIO(), "JPEG", quality=95, subsampling=0)
    return Image(encoded.getvalue())


def with_views(items: Sequence[Item], views: Views, pool: Sequence[Item]) -> list[Item]:
    """The items with one of their images, none, or those of another scene in `pool`. The text stays."""
    if views == "all":
        return list(items)
    swap = ImageSwapControl(pool) if views == "other" else None
    changed, one_picture = [], cache(_one_picture)
    for item in items:
        own = tuple(item.record.media)
        shown: Sequence[Image | Video | None] = [None] * len(own)
        if own and swap:
            shown = swap.media_for(item)
            item = replace(item, record=_with_geometry_of(swap.donor(item).record, item.record))
        elif own and views == "one":
            kept = stable_hash("view", item.question) % len(own)
            shown = [one_picture(part) if index == kept else None for index, part in enumerate(own)]
        changed.append(replace(item, record=showing(item.record, shown)))
    return changed


def _with_geometry_of(donor: Record, record: Record) -> Record:
    """Stored depth and intrinsics belong to the image, so they change with it."""
    kept = {key: value for key, value in record.meta.items() if key not in _GEOMETRY}
    return replace(record, meta=kept | {key: donor.meta[key] for key in _GEOMETRY if key in donor.meta})


def showing(record: Record, media: Sequence[Image | Video | None]) -> Record:
    remaining = iter(media)
    messages = []
    for turn in record.messages:
        parts = [part if isinstance(part, str) else next(remaining) for part in turn.parts]
        messages.append(replace(turn, parts=tuple(part for part in parts if part is not None)))
    meta = {key: value for key, value in record.meta.items() if key != "image_digests"}
    return replace(record, messages=tuple(messages), meta=meta)


class ImageSwapControl:
    """Gives each set of images another scene's set, always the same one, so that prefixes stay shared."""

    def __init__(self, pool: Sequence[Item]) -> None:
        self._first: dict[tuple[object, ...], Item] = {}
        for item in pool:
            self._first.setdefault(self._sources(item), item)
        self._first.pop((), None)
        self._all = list(self._first.values())
        self._by_kinds, self._by_kind_set = defaultdict(list), defaultdict(list)
        for item in self._all:
            self._by_kinds[self._kinds(item)].append(item)
            self._by_kind_set[frozenset(self._kinds(item))].append(item)

    @staticmethod
    def _kinds(item: Item) -> tuple[type, ...]:
        """A video is swapped for a video, and images for as many images, wherever the pool has them."""
        return tuple(map(type, item.record.media))

    @staticmethod
    def _sources(item: Item) -> tuple[object, ...]:
        return tuple(part.source for part in item.record.media)

    def donor(self, item: Item) -> Item:
        own = self._sources(item)
        start = stable_hash("donor", self._first[own].id)
        kinds = self._kinds(item)
        for donors in (self._by_kinds[kinds], self._by_kind_set[frozenset(kinds)], self._all):
            for step in range(len(donors)):
                donor = donors[(start + step) % len(donors)]
                if not (item.cluster and donor.cluster == item.cluster) and set(own).isdisjoint(
                    self._sources(donor)
                ):
                    return donor
        raise UserError("--views other needs questions about at least two scenes")

    def media_for(self, item: Item) -> Media:
        """Markers are part of the question, so they move onto the new images."""
        theirs = self.donor(item).record.media
        pairs = ((own, theirs[index % len(theirs)]) for index, own in enumerate(item.record.media))
        return tuple(
            replace(new, markers=own.markers) if isinstance(new, Image) and isinstance(own, Image) else new
            for own, new in pairs
        )
