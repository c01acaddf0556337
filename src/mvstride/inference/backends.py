"""Backends: a model on the shared sampler, or one behind an endpoint. Nothing loads until it is asked."""

import io
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Literal, Protocol

from mvstride.endpoint import Completion, Endpoint, Refusal, RequestError, Turn
from mvstride.errors import UserError
from mvstride.inference.ranks import Ranks
from mvstride.inference.reply_limit import has_thinking_template
from mvstride.models.inference_config import InferenceConfig
from mvstride.models.location import locate, model_digests
from mvstride.records.media.loading import load_image
from mvstride.records.record import Image, Part, Record

Replies = Iterator[tuple[int, Sequence[Completion | Refusal]]]

PIXELS_PER_TOKEN = 32 * 32
"""What an image token stands for behind an endpoint, whose own measure is unknown."""


class Backend(Protocol):
    name: str
    inference_config: InferenceConfig
    may_think: bool
    """Whether it may reason at length, whatever it is asked."""

    @property
    def identity(self) -> dict[str, Any]:
        """Equal for two backends only if their replies may be mixed."""

    def respond(
        self, records: Sequence[Record], *, max_new_tokens: int, temperature: float, samples: int, seed: int
    ) -> Replies: ...


def take_gpu() -> str | None:
    """Make this rank's GPU the current one, and name it. Under srun --gpus-per-task, it sees only its own."""
    import torch

    if not (gpus := torch.cuda.device_count()):
        return None
    torch.cuda.set_device(device := f"cuda:{Ranks.of_this_process().local % gpus}")
    return device


class LocalBackend:
    def __init__(
        self, name: str, max_image_tokens: int | None = None, precision: Literal["bf16", "fp32"] | None = None
    ) -> None:
        self.name, self._precision = name, precision
        self._folder = locate(name)
        trained = InferenceConfig.load(self._folder)
        self.inference_config = trained.changed(max_image_tokens=max_image_tokens)
        self.may_think = has_thinking_template(self._folder)
        self.is_as_trained = self.inference_config == trained and precision is None

    @cached_property
    def identity(self) -> dict[str, Any]:
        """Reads all the weights, unless their digests are cached."""
        budget = self.inference_config.max_image_tokens
        return {
            "model": model_digests(self._folder),
            "max_image_tokens": budget,
            "precision": self._precision,
        }

    @cached_property
    def generator(self) -> Any:
        from mvstride.inference.generator import Generator

        budget, device = self.inference_config.max_image_tokens, take_gpu()
        return Generator(str(self._folder), max_image_tokens=budget, precision=self._precision, device=device)

    def respond(
        self, records: Sequence[Record], *, max_new_tokens: int, temperature: float, samples: int, seed: int
    ) -> Replies:
        for index, replies in self.generator.respond(
            records, max_new_tokens=max_new_tokens, temperature=temperature, samples=samples, seed=seed
        ):
            yield index, [Completion(reply.text, reply.finished) for reply in replies]


class EndpointBackend:
    """With `or_fewer`, the reply limit is our default, which a server with a short context may lower."""

    may_think = True

    def __init__(
        self, endpoint: Endpoint, max_image_tokens: int | None = None, or_fewer: bool = False
    ) -> None:
        self.name, self.inference_config = endpoint.model, InferenceConfig()
        self._endpoint, self._budget, self._or_fewer = endpoint, max_image_tokens, or_fewer
        self.identity = {
            "model": endpoint.model,
            "endpoint": endpoint.url,
            "request": endpoint.request,
            "max_image_tokens": max_image_tokens,
        }

    def respond(
        self, records: Sequence[Record], *, max_new_tokens: int, temperature: float, samples: int, seed: int
    ) -> Replies:
        """No seed is sent: a server that honours one would give the same sample every time."""
        conversations = (turns for turns in map(self._turns, records) for _ in range(samples))
        gathered = defaultdict(list)
        replies = self._endpoint.complete(
            conversations,
            max_tokens=max_new_tokens,
            temperature=temperature,
            or_fewer=self._or_fewer,
            keep_going=True,
        )
        try:
            for at, reply in replies:
                gathered[at // samples].append(reply)
                if len(gathered[at // samples]) == samples:
                    yield at // samples, gathered.pop(at // samples)
        except RequestError as error:
            raise UserError(f"question {records[error.index // samples].id}: {error}") from None

    def _turns(self, record: Record) -> list[Turn]:
        return [(turn.role, [self._part(part, record) for part in turn.parts]) for turn in record.prompt]

    def _part(self, part: Part, record: Record) -> str | bytes:
        if isinstance(part, str):
            return part
        if not isinstance(part, Image):
            raise UserError(f"record {record.id} has a video, which cannot be sent to an endpoint")
        picture = load_image(part)
        if self._budget:
            scale = math.sqrt(self._budget * PIXELS_PER_TOKEN / (picture.width * picture.height))
            picture.thumbnail((max(1, picture.width * scale), max(1, picture.height * scale)))
        picture.save(encoded := io.BytesIO(), "JPEG", quality=95, subsampling=0)
        return encoded.getvalue()
