"""A few replies with small copies of their images, stored with a score so that a report needs no data."""

import io
from collections import Counter
from collections.abc import Sequence
from string import ascii_uppercase as LETTERS
from typing import Any

from mvstride.endpoint import data_uri
from mvstride.evaluation.items import Item, Verdict, stable_hash
from mvstride.records.media.loading import load_image
from mvstride.records.record import Image

COUNT, MOST_IMAGES, SIDE = 6, 6, 320


def _thumbnail(image: Image) -> str:
    picture = load_image(image)
    picture.thumbnail((SIDE, SIDE))
    picture.save(encoded := io.BytesIO(), "JPEG", quality=85)
    return data_uri(encoded.getvalue())


def _answer(item: Item) -> str:
    solution = str(item.record.solution)
    return f"{solution}. {item.options[LETTERS.index(solution)]}".rstrip(". ") if item.options else solution


def samples(verdicts: Sequence[Verdict]) -> list[dict[str, Any]]:
    """The same questions for every model, whatever it replied, spread over levels or categories."""
    seen: Counter[str] = Counter()
    ranked = []
    for verdict in sorted(verdicts, key=lambda verdict: stable_hash("shown", verdict.item.id)):
        if not verdict.item.original:
            kind = verdict.item.tags.get("level") or next(iter(verdict.item.tags.values()), "")
            seen[kind] += 1
            ranked.append((seen[kind], verdict))
    return [
        {
            "id": verdict.item.id,
            "tags": verdict.item.tags,
            "question": verdict.item.record.prompt[-1].text.strip(),
            "images": [
                _thumbnail(part)
                for part in verdict.item.record.media[:MOST_IMAGES]
                if isinstance(part, Image)
            ],
            "media": len(verdict.item.record.media),
            "answer": _answer(verdict.item),
            "response": verdict.response,
            "right": verdict.right,
        }
        for _, verdict in sorted(ranked, key=lambda pair: pair[0])[:COUNT]
    ]
