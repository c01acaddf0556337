"""A probed record as the bytes that the cache keeps. Its content stands apart from where its media lie."""

from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from mvstride.records.record import Box, Image, Marker, Message, Part, Record, Target, Video


class Encoded(NamedTuple):
    content: bytes  # the same wherever the files lie
    paths: bytes  # of each image and video file in order; null for an embedded image
    embedded: list[bytes]


def encode(record: Record) -> Encoded:
    sources: list[str | bytes] = []

    def part_values(part: Part) -> Any:
        if isinstance(part, str):
            return part
        if isinstance(part, Image):
            sources.append(part.source)
            return (part.digest, part.size, [(m.coordinates, m.colour, m.label) for m in part.markers])
        if isinstance(part.source, str):
            sources.append(part.source)
        frames = [] if isinstance(part.source, str) else list(map(part_values, part.source))
        return (part.digest, part.size, frames, part.frame_count, part.fps, *part.sampling)

    def turn_values(turn: Message) -> tuple[Any, ...]:
        return (turn.role, list(map(part_values, turn.parts)), turn.weight, *turn.masked_spans, *turn.boxes)

    # A run's fingerprint of its data hashes these bytes, so an unused field must add none.
    turns = list(map(turn_values, record.messages))
    content: list[Any] = [record.id, turns, record.solution, record.meta, record.columns]
    if target := record.target:
        sources.append(target.source)
        content += [target.kind, target.scale, target.digest, target.size]
    return Encoded(
        to_json(content, bytes_mode="base64", fallback=str),
        to_json([source if isinstance(source, str) else None for source in sources]),
        [source for source in sources if isinstance(source, bytes)],
    )


def decode(content: bytes, paths: bytes, embedded: list[bytes], loss_weight: float = 1.0) -> Record:
    name, turns, solution, meta, columns, *wanted = from_json(content)
    files, pictures = iter(from_json(paths)), iter(embedded)

    def part(values: Any) -> Any:
        if isinstance(values, str):
            return values
        if len(values) == 3:
            markers = tuple(Marker(tuple(at), *look) for at, *look in values[2]) if values[2] else ()
            return Image(next(files) or next(pictures), markers, values[0], tuple(values[1]))
        digest, size, frames, frame_count, fps, *sampling = values
        source = tuple(map(part, frames)) or next(files)
        return Video(source, digest, tuple(size), frame_count, fps, tuple(map(tuple, sampling)))

    def message(role: Any, parts: list[Any], weight: float, *rest: Any) -> Message:
        if not rest:
            return Message(role, tuple(map(part, parts)), weight)
        spans = tuple(tuple(span) for span in rest if isinstance(span, list))
        boxes = tuple(
            Box(b["text"], b["image"], tuple(b["coordinates"])) for b in rest if isinstance(b, dict)
        )
        return Message(role, tuple(map(part, parts)), weight, spans, boxes)

    messages = [message(*turn) for turn in turns]
    target = None
    if wanted:
        kind, scale, digest, size = wanted
        target = Target(next(files) or next(pictures), kind, scale, digest, tuple(size))
    return Record(name, tuple(messages), solution, meta, columns, target, loss_weight)
