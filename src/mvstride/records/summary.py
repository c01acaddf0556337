"""What `mvstride check` says of each source: what its records show, and what of them is not read."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from mvstride.records.arrays import numbers
from mvstride.records.cache.table import RecordTable
from mvstride.terminal import printable

_SHOWN_COLUMNS = 30


def _spread(counts: np.ndarray, noun: str, digits: int = 1) -> str:
    if (least := counts.min()) == (most := counts.max()):
        return f"{most:,} {noun}" + "s" * int(most != 1)
    return f"{counts.mean():,.{digits}f} {noun}s ({least:,} to {most:,})"


def source_lines(table: RecordTable) -> Iterator[str]:
    images, videos = (numbers(table.column(name)) for name in ("images", "videos"))
    for source, places in table.places().items():
        shards = [shard for shard in table.shards if shard.source == source]
        yield printable(f"  {len(places):,} from {source}")
        if len(places):
            shown = [_spread(images[places], "image")] + [_spread(videos[places], "video")] * int(
                videos[places].any()
            )
            yield f"    a record has {', '.join(shown)} and {_spread(table.tokens[places], 'token', 0)}"
        unread = sum((Counter(shard.unread) for shard in shards), Counter[str]())
        names = [
            name if count >= len(places) else f"{name} (in {count:,})"
            for name, count in unread.most_common(_SHOWN_COLUMNS)
        ]
        if len(unread) > len(names):
            names.append(f"and {len(unread) - len(names):,} more")
        if names:
            yield printable(f"    columns that the model does not see: {', '.join(names)}")
        if excluded := sum(shard.excluded for shard in shards):
            yield f"    {excluded:,} more left out, since they overlap with held-out data"
