"""A few replies with small copies of their images, stored with a score so that a report needs no data."""

import io
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from string import ascii_uppercase as LETTERS
from typing import Any

import PIL.Image

from mvstride.endpoint import data_uri
from mvstride.evaluation.items import Item, Verdict, stable_hash
from mvstride.records.answers import explain, tolerance_text
from mvstride.records.media.loading import load_frames, load_image
from mvstride.records.record import Image, Record

COUNT, MOST_IMAGES, FRAMES, SIDE = 6, 6, 4, 320


def _pictures(record: Record) -> Iterator[PIL.Image.Image]:
    for part in record.media:
        if isinstance(part, Image):
            yield load_image(part)
        else:
            spread = {place * (part.frame_count - 1) // (FRAMES - 1) for place in range(FRAMES)}
            yield from map(PIL.Image.fromarray, load_frames(part, sorted(spread)))


def _thumbnail(picture: PIL.Image.Image) -> str:
    picture.thumbnail((SIDE, SIDE))
    picture.save(encoded := io.BytesIO(), "JPEG", quality=85)
    return data_uri(encoded.getvalue())


def _answer(item: Item) -> str:
    solution = str(item.record.solution)
    return f"{solution}. {item.options[LETTERS.index(solution)]}".rstrip(". ") if item.options else solution


def _grading(verdict: Verdict) -> dict[str, Any]:
    """Why a reply lost credit, and how far off it could have been."""
    item, record = verdict.item, verdict.item.record
    if verdict.credit is not None:
        return {"credit": verdict.credit, "why": verdict.why, "tolerance": verdict.tolerance}
    context: dict[str, Any] = {"question": record.prompt[-1].text, "meta": record.meta}
    why = verdict.why or explain(
        verdict.response, record.solution, item.options, finished=verdict.finished, **context
    )
    tolerance = "" if item.options else tolerance_text(record.solution, record.meta)
    return {"credit": None, "why": "" if verdict.right else why, "tolerance": tolerance}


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
            "images": list(map(_thumbnail, islice(_pictures(verdict.item.record), MOST_IMAGES))),
            "media": len(verdict.item.record.media),
            "videos": sum(not isinstance(part, Image) for part in verdict.item.record.media),
            "answer": _answer(verdict.item),
            "response": verdict.response,
            "right": verdict.right,
            **_grading(verdict),
        }
        for _, verdict in sorted(ranked, key=lambda pair: pair[0])[:COUNT]
    ]
