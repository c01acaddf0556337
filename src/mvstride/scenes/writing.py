"""The last step of every source: from frames and objects to a scene's folder."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from mvstride.scenes.scene import Region, Retake, Scene, SceneObject, View, ViewSet
from mvstride.scenes.visibility import Frame, covisibility, sightings


@dataclass
class Capture:
    """A scene in memory. `samples` are points on each object's surface, (objects, n, 3), or None where
    the frames bring their sightings.
    """

    source: str
    objects: list[SceneObject]
    samples: np.ndarray | None
    frames: list[Frame]
    images: Iterable[np.ndarray]
    floor_height: float
    regions: list[Region] = field(default_factory=list)
    image_suffix: str = ".png"
    meta: dict[str, Any] = field(default_factory=dict)
    view_sets: list[ViewSet] = field(default_factory=list)
    retakes: list[tuple[Retake, np.ndarray]] = field(default_factory=list)
    """Each with its image."""
    scale_known: bool = True
    up_known: bool = True
    complete_categories: list[str] | None = None
    covisibility: list[list[float]] | None = None
    """Where it does not follow from the frames' depth."""


def rounded(values: Any, decimals: int = 6) -> Any:
    """An array as nested lists that print short. Adding zero turns -0.0 into 0.0."""
    return (np.round(np.asarray(values, dtype=float), decimals) + 0.0).tolist()


def write_views(capture: Capture, folder: Path, *, maps: bool = True) -> Scene:
    """Write the images into `folder`, with depth maps and masks if `maps`, and describe them as a scene."""
    ids, views = [item.id for item in capture.objects], []
    for index, (frame, image) in enumerate(zip(capture.frames, capture.images, strict=True)):
        view = View(
            image=f"view-{index:02}{capture.image_suffix}",
            width=frame.camera.width,
            height=frame.camera.height,
            K=rounded(frame.camera.K),
            camera_to_world=rounded(frame.camera.pose),
            sightings=frame.sightings if capture.samples is None else sightings(frame, ids, capture.samples),
        )
        _save(image, folder / view.image)
        if maps and frame.depth.any():
            view.depth, view.mask = f"depth-{index:02}.png", f"mask-{index:02}.png"
            millimetres = np.where(frame.depth < 65.535, frame.depth * 1000 + 0.5, 0)
            _save(millimetres.astype(np.uint16), folder / view.depth)
            _save(frame.mask.astype(np.uint8 if len(ids) < 256 else np.uint16), folder / view.mask)
        views.append(view)
    for retake, image in capture.retakes:
        _save(image, folder / retake.image)
    return Scene(
        format=1,
        source=capture.source,
        floor_height=round(capture.floor_height, 4),
        regions=capture.regions,
        objects=capture.objects,
        views=views,
        view_sets=capture.view_sets,
        retakes=[retake for retake, _ in capture.retakes],
        covisibility=capture.covisibility or covisibility(capture.frames),
        scale_known=capture.scale_known,
        up_known=capture.up_known,
        complete_categories=capture.complete_categories,
        meta=capture.meta,
    )


def _save(pixels: np.ndarray, path: Path) -> None:
    Image.fromarray(pixels).save(path, compress_level=1, quality=92, subsampling=0)
