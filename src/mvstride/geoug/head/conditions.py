"""What the head is given of a row: where each request's tokens lie, and its source picture."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import PIL.Image
import torch

from mvstride.batching.collator import PackedBatch
from mvstride.batching.sequence import TokenSequence
from mvstride.geoug.config import Architecture
from mvstride.models.families import Family
from mvstride.records.media.loading import load_image
from mvstride.records.record import Image


def as_tensor(picture: PIL.Image.Image, size: tuple[int, int]) -> torch.Tensor:
    """(3, height, width) in [-1, 1]. The picture is stretched to `size`, so that none of it is lost."""
    pixels = np.asarray(picture.resize(size, PIL.Image.Resampling.BILINEAR), np.float32)
    return torch.from_numpy(pixels / 127.5 - 1).permute(2, 0, 1)


@dataclass(frozen=True)
class Conditions:
    """For n requests. Places index the row's tokens."""

    context: torch.Tensor  # (n, longest) the places of each request's tokens, padded with -1
    cells: torch.Tensor  # the places of each first image's features, one request after another
    grids: list[tuple[int, int]]  # the rows and columns of those
    sources: torch.Tensor | None  # (n, 3, height, width), if the head sees the first image itself

    @classmethod
    def of(
        cls,
        row: PackedBatch,
        sequences: Sequence[TokenSequence],
        chosen: Sequence[int],
        family: Family,
        head: Architecture,
    ) -> "Conditions":
        """`sequences` are the row's, and `chosen` the places among them of those that ask for a picture."""
        paths = row.paths.split([len(sequence.inputs) for sequence in sequences])
        cells, grids, images = [], [], []
        for index in chosen:
            visual = sequences[index].visuals[0]
            assert isinstance(visual.media, Image)
            images.append(visual.media)
            grids.append(family.overview(visual.media))
            cells.append(paths[index][visual.slots[-grids[-1][0] * grids[-1][1] :]])
        context = torch.nn.utils.rnn.pad_sequence([paths[index] for index in chosen], True, -1)
        sources = None
        if head.source_image:
            pictures = {image: as_tensor(load_image(image), head.size) for image in set(images)}
            sources = torch.stack([pictures[image] for image in images])
        return cls(context, torch.cat(cells), grids, sources)

    @classmethod
    def blank(cls, head: Architecture) -> "Conditions":
        """One request that reads the row's first token."""
        sources = torch.zeros(1, 3, *head.size[::-1]) if head.source_image else None
        return cls(torch.zeros(1, 1, dtype=torch.long), torch.zeros(1, dtype=torch.long), [(1, 1)], sources)
