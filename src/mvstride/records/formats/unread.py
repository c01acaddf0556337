"""What is left of a row once it has been read. Anything there that was meant for the model is refused."""

import re
from functools import lru_cache
from typing import Any

from mvstride.records.formats.values import as_number, is_word, joined, media_kind, media_within, refusal
from mvstride.records.record import Record, Video

Unread = list[tuple[str, Any]]

# The value of a number or an id cannot tell what it means, so these alone are known by their names.
_PIXELS = re.compile(r"(?:min|max|total)_pixels|resized_(?:height|width)")
_VIDEO_TIME = re.compile(
    r"(?:^|[ _])(?:(start|begin)|(end|stop)|n?frames?|fps|timestamps?|clip|segment)(?:$|[ _])(?!id$)", re.I
)
_MEDIA_NAME = re.compile(
    r"(image|img|picture|photo|video|frame)s?[ _]?(?:id|url|path|file|name|dir|folder)s?", re.I
)
_WEIGHT = re.compile(r"(?:(?:sample|example|row|loss)[ _]?)?weights?|loss", re.IGNORECASE)
_CHAIN_NAME = re.compile(r"reason|rationale|thought|think|(?:^|_)cot(?:$|_)|chain|explanation", re.IGNORECASE)
_INFERENCE = re.compile(
    r"\b(?:therefore|thus|hence|because|step \d|the answer is)\b|[,.] so\b|因此|所以", re.I
)


@lru_cache(maxsize=4096)
def _is_telling(name: str) -> bool:
    return any(pattern.search(name) for pattern in (_PIXELS, _VIDEO_TIME, _MEDIA_NAME, _WEIGHT))


def _notable(unread: Unread) -> Unread:
    return [(name, value) for name, value in unread if _is_telling(name) or not is_word(value)]


def _is_tool_schema(value: Any) -> bool:
    first = next(iter(joined([value])), None)
    return isinstance(first, dict) and ("function" in first or {"name", "parameters"} <= first.keys())


def refuse_unread_input(record: Record, unread: Unread) -> None:
    """Refuse what would change the prompt, were it read."""
    media = record.media
    has_video = any(isinstance(item, Video) for item in media)
    for name, value in _notable(unread):
        is_column = record.columns.get(name) is value  # else a key of a turn or a part
        if media_kind(value) == "audio":
            raise refusal([name], "holds media that the model cannot hear")
        if not is_column and any(media_within(value)):
            raise refusal([name], "holds media that the model would not see, which belong in 'images'")
        if not media and value not in ("", "[]", []) and (named := _MEDIA_NAME.fullmatch(name)):
            ours = "videos" if named[1].lower() == "video" else "images"
            raise refusal([name], "points to media, but the row shows none", ours * is_column)
        if _is_tool_schema(value):
            raise refusal([name], "describes tools, which the model sees only if the system turn does")
        if media and _PIXELS.fullmatch(name):
            raise refusal([name], "sets a size, which here follows max_image_tokens and max_video_tokens")
        time = has_video and _VIDEO_TIME.search(name)
        if time and any(as_number(item) is not None or ":" in str(item) for item in joined([value])[:1]):
            ours = "video_start" if time[1] else "video_end" if time[2] else ""
            raise refusal([name], "may choose a part of its video", ours * is_column)


def _is_chain(name: str, text: str) -> bool:
    """Text in think tags, prose that draws a conclusion, or a sentence in a column named for reasoning."""
    words = len(text.split(maxsplit=12))
    is_prose = words > 8 and _INFERENCE.search(text)
    return bool("<think>" in text or is_prose or (words > 2 and _CHAIN_NAME.search(name)))


def refuse_unlearned(record: Record, unread: Unread) -> None:
    """Refuse what would change a supervised record's reply or loss, were it read."""
    for name, value in _notable([*unread, ("solution", record.solution or "")]):
        is_column = name == "solution" or record.columns.get(name) is value
        if _WEIGHT.fullmatch(name) and as_number(value) not in (None, 1):
            raise refusal([name], "may weigh its loss", "loss_scale" * is_column)
        steps = [item for item in joined([value]) if isinstance(item, str)]
        if _is_chain(name, " ".join(steps)) and not any(steps[0].strip() in t.text for t in record.messages):
            raise refusal([name], "holds reasoning that would not be learned", "reasoning" * is_column)
