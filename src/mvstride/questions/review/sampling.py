"""A sample of a generated dataset for someone to look at: a person, or a model as judge."""

import hashlib
from bisect import insort
from collections import defaultdict
from collections.abc import Collection
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

from mvstride.errors import UserError
from mvstride.questions.audit.checks import read_dataset

Row = dict[str, Any]


def sample_records(folder: Path, count: int, seed: int = 0, only: Collection[str] = ()) -> list[Row]:
    """Up to `count` records, taking each source's types in turn, so that rare ones are seen as often as any.

    `only` holds types, levels (level3), splits, sources, scenes or ids; a record must match one of them.
    A record's rank is a hash of its id, so a larger sample holds every smaller one.
    """
    strata: dict[tuple[int, str, str], list[tuple[bytes, Row]]] = defaultdict(list)
    unmatched = set(only)
    for split, row in read_dataset(folder):
        meta = row["meta"]
        source = str(meta.get("source"))
        names = {meta["task"], f"level{meta['level']}", split, source, meta["scene"], row.get("id")}
        if only and names.isdisjoint(only):
            continue
        unmatched -= names
        rank = hashlib.blake2b(f"{seed}/{row.get('id')}".encode(), digest_size=8).digest()
        kept = strata[-meta["level"], meta["task"], source]
        insort(kept, (rank, row | {"split": split}), key=lambda pair: pair[0])
        del kept[count:]
    if unmatched:
        raise UserError(
            f"no record in {folder} has the type, level, split, source, scene or id '{min(unmatched)}'"
        )
    if not strata:
        raise UserError(f"{folder} holds no records")
    turns = chain.from_iterable(zip_longest(*(strata[key] for key in sorted(strata))))
    return [pair[1] for pair in turns if pair][:count]


def question_of(row: Row) -> str:
    """Without its image placeholders or options."""
    text: str = row["messages"][0]["content"].replace("<image>", "")
    options = row["meta"].get("options") or ()
    return text.rsplit("\n", len(options))[0]


def answer_of(row: Row) -> str:
    """In words: the right option's text, or the short answer."""
    options = row["meta"].get("options")
    return str(options["ABCD".index(row["solution"])] if options else row["solution"])
