"""Backends: a model on the shared sampler, or one behind an endpoint. Nothing loads until it is asked."""

import io
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any, Literal, Protocol

import PIL.Image

from mvstride.endpoint import Completion, Endpoint, Refusal, RequestError, Turn
from mvstride.errors import UserError
from mvstride.inference.ranks import Ranks
from mvstride.inference.reply_limit import has_thinking_switch, has_thinking_template
from mvstride.models.inference_config import InferenceConfig
from mvstride.models.location import locate, model_digests
from mvstride.records.media.loading import load_frames, load_image
from mvstride.records.record import Image, Part, Record, Video

Replies = Iterator[tuple[int, Sequence[Completion | Refusal]]]

PIXELS_PER_TOKEN = 32 * 32
"""What an image token stands for behind an endpoint, whose own measure is unknown."""
VIDEO_BUDGETS = ("max_video_frames", "max_video_tokens")


class Backend(Protocol):
    name: str
    inference_config: InferenceConfig
    may_think: bool
    """Whether it may reason at length. A backend with a true `has_thinking_switch` does so only if asked."""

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


def _changed_video_budgets(config: InferenceConfig, usual: InferenceConfig) -> dict[str, int]:
    return {key: getattr(config, key) for key in VIDEO_BUDGETS if getattr(config, key) != getattr(usual, key)}


class LocalBackend:
    def __init__(
        self,
        name: str,
        max_image_tokens: int | None = None,
        precision: Literal["bf16", "fp32"] | None = None,
        **video_budgets: int | None,
    ) -> None:
        self.name, self._precision = name, precision
        self._folder = locate(name)
        trained = InferenceConfig.load(self._folder)
        self.inference_config = trained.changed(max_image_tokens=max_image_tokens, **video_budgets)
        self._video_budgets = _changed_video_budgets(self.inference_config, trained)
        self.may_think = has_thinking_template(self._folder)
        self.has_thinking_switch = has_thinking_switch(self._folder)
        self.is_as_trained = self.inference_config == trained and precision is None

    @cached_property
    def identity(self) -> dict[str, Any]:
        """Reads all the weights, unless their digests are cached."""
        budget = self.inference_config.max_image_tokens
        return {
            "model": model_digests(self._folder),
            "max_image_tokens": budget,
            "precision": self._precision,
            **self._video_budgets,
        }

    @cached_property
    def generator(self) -> Any:
        from mvstride.inference.generator import Generator

        budgets = {"max_image_tokens": self.inference_config.max_image_tokens, **self._video_budgets}
        return Generator(str(self._folder), precision=self._precision, device=take_gpu(), **budgets)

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
        self,
        endpoint: Endpoint,
        max_image_tokens: int | None = None,
        or_fewer: bool = False,
        **video_budgets: int | None,
    ) -> None:
        self.name, self.inference_config = endpoint.model, InferenceConfig().changed(**video_budgets)
        self._video_budget = video_budgets.get("max_video_tokens")
        self._endpoint, self._budget, self._or_fewer = endpoint, max_image_tokens, or_fewer
        self.identity = {
            "model": endpoint.model,
            "endpoint": endpoint.url,
            "request": endpoint.request,
            "max_image_tokens": max_image_tokens,
            **_changed_video_budgets(self.inference_config, InferenceConfig()),
            **({"max_video_tokens": self._video_budget} if self._video_budget else {}),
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
        return [
            (turn.role, [sent for part in turn.parts for sent in self._sent(part)]) for turn in record.prompt
        ]

    def _sent(self, part: Part) -> Sequence[str | bytes]:
        if isinstance(part, str):
            return [part]
        if isinstance(part, Image):
            return [_jpeg(load_image(part), self._budget)]
        return _frames(part, self.inference_config.max_video_frames, self._budget, self._video_budget)


def _jpeg(picture: PIL.Image.Image, tokens: float | None) -> bytes:
    if tokens:
        scale = math.sqrt(tokens * PIXELS_PER_TOKEN / (picture.width * picture.height))
        picture.thumbnail((max(1, picture.width * scale), max(1, picture.height * scale)))
    picture.save(encoded := io.BytesIO(), "JPEG", quality=95, subsampling=0)
    return encoded.getvalue()


@lru_cache(maxsize=4)  # The questions about one video come one after another.
def _frames(video: Video, most: int, image_tokens: int | None, video_tokens: int | None) -> list[bytes]:
    """Chat APIs have no common form for a video, so it goes as the frames that a local model would see."""
    from mvstride.batching.video import choose_frames

    frames = load_frames(video, choose_frames(video, most).frames_indices)
    tokens = min(filter(None, (image_tokens, video_tokens and video_tokens / len(frames))), default=None)
    return [_jpeg(PIL.Image.fromarray(frame), tokens) for frame in frames]
