"""Qwen's pixels travel as bytes, an eighth of the processor's floats, and become those on the model's device.

`levels` is flat, patch after patch. `grids` and `is_video` have a line for each medium.
"""

from itertools import groupby
from typing import Any

import numpy as np
import PIL.Image
import torch
from transformers.image_processing_backends import TorchvisionBackend
from transformers.image_utils import SizeDict

from mvstride.batching.collator import upload
from mvstride.batching.sequence import Pixels


def of_image(processor: Any, picture: PIL.Image.Image, size: tuple[int, int]) -> Pixels:
    """`size` is the height and width to resize to. A call of the processor costs more than a small image."""
    images, (height, width) = processor.image_processor, size
    levels = np.asarray(picture).transpose(2, 0, 1)
    if levels.shape[1:] != size:
        whole, sides = torch.from_numpy(levels.copy())[None], SizeDict(height=height, width=width)
        levels = TorchvisionBackend.resize(images, whole, sides, images.resample)[0].numpy()
    side, merge = images.patch_size, images.merge_size
    # The patches of a token lie together, each as channels of lines.
    cut = levels.reshape(3, height // side // merge, merge, side, -1, merge, side)
    return {
        "levels": torch.from_numpy(cut.transpose(1, 4, 2, 5, 0, 3, 6).flatten()),
        "grids": torch.tensor([[1, height // side, width // side]]),
        "is_video": torch.tensor([False]),
    }


def of_video(levels: torch.Tensor, grids: torch.Tensor) -> Pixels:
    """From what the video processor gives when it neither rescales nor normalises."""
    return {"levels": levels.flatten().to(torch.uint8), "grids": grids, "is_video": torch.tensor([True])}


def _shift_and_scale(processor: Any) -> torch.Tensor:
    """For each channel, rounded as the processor rounds them."""
    given = [processor.image_mean, processor.image_std] if processor.do_normalize else [0.0, 1.0]
    return torch.tensor(given).view(2, -1, 1, 1) * (
        1 / processor.rescale_factor if processor.do_rescale else 1
    )


def patches(processor: Any, pixels: Pixels, dtype: torch.dtype) -> torch.Tensor:
    """The processor's `pixel_values`, in which an image is a video of equal frames."""
    images, levels, counts = processor.image_processor, pixels["levels"], pixels["grids"].prod(1).tolist()
    result = levels.new_empty((sum(counts), 3, images.temporal_patch_size, images.patch_size**2), dtype=dtype)
    left = result
    for is_video, run in groupby(zip(pixels["is_video"].tolist(), counts, strict=True), lambda m: m[0]):
        count = sum(count for _, count in run)
        shift, scale = upload(
            _shift_and_scale(processor.video_processor if is_video else images), left.device
        )
        shape = torch.Size((count, 3, images.temporal_patch_size if is_video else 1, images.patch_size**2))
        left[:count] = levels[: shape.numel()].view(shape).float().sub_(shift).div_(scale)
        left, levels = left[count:], levels[shape.numel() :]
    return result.flatten(1)
