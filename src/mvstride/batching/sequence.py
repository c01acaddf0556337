"""A record as the model sees it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Flag
from typing import Protocol

import numpy as np
import torch

from mvstride.records.record import Box, Image, Video

Pixels = dict[str, torch.Tensor]


@dataclass(frozen=True)
class MediaLayout:
    """How an image or a video stands in the text.

    `text` has one placeholder token for each run of features: an image, a tile or a pair of frames.
    `runs` gives each run's positions, (3, tokens), counted from the run's start.
    """

    text: str
    runs: tuple[np.ndarray, ...]

    @property
    def features(self) -> int:
        return sum(run.shape[1] for run in self.runs)


class MediaFormat(Protocol):
    """What batching needs to know of a model family."""

    end_of_turn: str
    placeholders: tuple[str, ...]
    media_tokens: str  # a pattern for the special tokens that surround the placeholders

    def slot(self, media: Image | Video) -> tuple[str, str]:
        """The content type to give the chat template, and the text of its output that the layout replaces."""

    def share_budget(self, images: Sequence[Image]) -> Sequence[Image]:
        """A record's images, with `max_tokens` set on those that must shrink for all to fit."""

    def box_text(self, box: Box, image: Image) -> str:
        """A box or point in the coordinates that the model was trained on."""

    def layout(self, media: Image | Video) -> MediaLayout:
        """The layout of probed media, from its size alone."""

    def pixels(self, media: Image | Video) -> Pixels:
        """Decode and preprocess. Each tensor joins those of other media along its first dimension."""

    def blank(self) -> Pixels:
        """The smallest input of the vision tower, for a row that has no media."""


class Keep(Flag):
    """How long an image cache should hold a visual: through the step, and through the run if it has room."""

    NEVER = 0
    STEP = 1
    RUN = 2


@dataclass(frozen=True)
class Visual:
    """An image or a video within a sequence. `slots` are the tokens that its features replace."""

    media: Image | Video
    key: int
    slots: np.ndarray
    keep: Keep = Keep.NEVER


@dataclass(frozen=True)
class TokenSequence:
    """One record's tokens.

    `keys` tells tokens apart when prefixes are merged: the id of a text token, and the (negative) key of
    its visual for a feature. `targets` indexes the tokens to predict, and `weights` goes with it.
    """

    tokens: np.ndarray
    keys: np.ndarray
    positions: np.ndarray
    visuals: tuple[Visual, ...]
    targets: np.ndarray
    weights: np.ndarray

    def __len__(self) -> int:
        return len(self.tokens)

    @property
    def inputs(self) -> np.ndarray:
        """The keys of the tokens to compute. A final target is only predicted, never read."""
        return self.keys[: self.targets[-1]] if len(self.targets) else self.keys

    @property
    def next_position(self) -> int:
        return int(self.positions.max()) + 1

    def keeping(self, keep: Keep) -> "TokenSequence":
        return replace(self, visuals=tuple(replace(visual, keep=keep) for visual in self.visuals))

    def completed(self, reply: np.ndarray, drawn: np.ndarray | None = None) -> "TokenSequence":
        """This prompt followed by sampled tokens. They are text whatever their ids.

        All are targets, or only those that the mask `drawn` marks.
        """
        steps = np.arange(len(reply))
        targets = len(self) + (steps if drawn is None else steps[drawn])
        return replace(
            self,
            tokens=np.concatenate([self.tokens, reply]),
            keys=np.concatenate([self.keys, reply]),
            positions=np.hstack([self.positions, np.tile(self.next_position + steps, (3, 1))]),
            targets=targets,
            weights=np.ones(len(targets), np.float32),
        )
