"""A metric depth model from transformers."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from transformers import AutoImageProcessor, AutoModelForDepthEstimation
from transformers.utils.logging import disable_progress_bar

from mvstride.errors import UserError
from mvstride.records.media.loading import load_image
from mvstride.records.record import Image

GPU_BATCH = 4


class MetricModel:
    """`map_size` gives the width and height of the map for an image of a width and height."""

    def __init__(self, folder: Path, map_size: Callable[[tuple[int, int]], tuple[int, int]]) -> None:
        self._map_size = map_size
        disable_progress_bar()
        if not any(folder.glob("*.safetensors")):
            raise UserError(f"the depth model {folder} has no .safetensors weights")
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._processor = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
        model, report = AutoModelForDepthEstimation.from_pretrained(
            folder,
            dtype=torch.float32,
            use_safetensors=True,
            trust_remote_code=False,
            use_kernels=False,
            output_loading_info=True,
        )
        if missing := sorted(report["missing_keys"]):
            raise UserError(f"the depth model {folder} lacks {len(missing)} weights, such as {missing[0]}")
        self._model = model.to(self._device)

    @torch.inference_mode()
    def _batch(self, images: Sequence[Image]) -> list[np.ndarray]:
        inputs = self._processor([load_image(image) for image in images], return_tensors="pt")
        outputs = self._model(**inputs.to(self._device))
        sizes = {"target_sizes": [self._map_size(image.size)[::-1] for image in images]}
        if self._model.config.model_type == "zoedepth":  # It pads its input, and needs these to undo that.
            sizes["source_sizes"] = [image.size[::-1] for image in images]
        results = self._processor.post_process_depth_estimation(outputs, **sizes)
        return [
            result["predicted_depth"].reshape(size).cpu().numpy()
            for result, size in zip(results, sizes["target_sizes"], strict=True)
        ]

    def depths(self, images: Sequence[Image]) -> list[np.ndarray]:
        """Metres, for probed images. Only images of one size share a batch, so that nothing is padded."""
        by_size = defaultdict(list)
        found: dict[Image, np.ndarray] = {}
        for image in images:
            by_size[image.size].append(image)
        count = GPU_BATCH if self._device.type == "cuda" else 1
        for same in by_size.values():
            for batch in (same[start : start + count] for start in range(0, len(same), count)):
                found |= dict(zip(batch, self._batch(batch), strict=True))
        return [found[image] for image in images]
