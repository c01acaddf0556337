"""The one form that every data dialect and benchmark is read into."""

from dataclasses import dataclass, field
from typing import Any, Literal

Role = Literal["system", "user", "assistant"]

DEPTH_INSTRUCTION = "Estimate the depth."
"""Asks for depth at inference, and in a row that has an image and `target_depth` but no text."""


@dataclass(frozen=True, slots=True)
class Marker:
    """A point (x, y) or a box (x1, y1, x2, y2) drawn on an image, in 0-1000 of its upright size."""

    coordinates: tuple[float, ...]
    colour: str = "red"
    label: str = ""


@dataclass(frozen=True, slots=True)
class Image:
    """A picture, as an absolute path or as encoded bytes.

    `digest` (of the encoded bytes) and `size` (upright width and height) are filled in by `media.probe`.
    The encoder sets `max_tokens` where the record's other images leave this one less than the usual budget.
    """

    source: str | bytes
    markers: tuple[Marker, ...] = ()
    digest: str = ""
    size: tuple[int, int] = (0, 0)
    max_tokens: int = 0


@dataclass(frozen=True, slots=True)
class Video:
    """A clip, as an absolute path or as its frames.

    `media.probe` fills in `digest`, `size` (width and height), `frame_count` and, for a file, `fps`.
    `sampling` holds the row's own settings under qwen-vl-utils' names, such as ("video_start", 2.0).
    """

    source: str | tuple[Image, ...]
    digest: str = ""
    size: tuple[int, int] = (0, 0)
    frame_count: int = 0
    fps: float = 0.0
    sampling: tuple[tuple[str, float], ...] = ()


Part = str | Image | Video


@dataclass(frozen=True, slots=True)
class Box:
    """A box or point that a turn writes as `text`, in 0-1000, and that some models want in other units."""

    text: str
    image: int  # among the record's images
    coordinates: tuple[float, ...]  # in 0-1


@dataclass(frozen=True, slots=True)
class Message:
    """One turn. Text parts are only ever text. `weight` scales an assistant turn's loss; 0 leaves it out.

    `masked_spans` lists spans of an assistant turn's text, as (start, end), that carry no loss.
    """

    role: Role
    parts: tuple[Part, ...]
    weight: float = 1.0
    masked_spans: tuple[tuple[int, int], ...] = ()
    boxes: tuple[Box, ...] = ()

    def with_parts(self, parts: tuple[Part, ...]) -> "Message":
        return Message(self.role, parts, self.weight, self.masked_spans, self.boxes)

    @property
    def text(self) -> str:
        return "".join(part for part in self.parts if isinstance(part, str))


@dataclass(frozen=True, slots=True)
class Target:
    """The picture or depth map that answers a generation record. `probe` fills in `digest` and `size`."""

    source: str | bytes
    kind: Literal["image", "depth"]
    scale: float | None = None  # a depth map's stored units per metre
    digest: str = ""
    size: tuple[int, int] = (0, 0)


@dataclass(frozen=True, slots=True)
class Record:
    """A conversation with its media. `columns` holds the row's other fields, which rewards receive."""

    id: str
    messages: tuple[Message, ...]
    solution: str | None = None
    meta: dict[str, Any] = field(default_factory=dict)
    columns: dict[str, Any] = field(default_factory=dict)
    target: Target | None = None
    loss_weight: float = 1.0
    """Its source's weight in a step's mean loss."""

    @property
    def media(self) -> list[Image | Video]:
        return [part for message in self.messages for part in message.parts if not isinstance(part, str)]

    @property
    def prompt(self) -> tuple[Message, ...]:
        """The turns that a model replies to: all but a final assistant turn."""
        return self.messages[:-1] if self.messages[-1].role == "assistant" else self.messages
