"""From a ScanNet++ scan to a scene. Masks and depth come from casting rays against its mesh."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field

from mvstride.errors import UserError
from mvstride.scenes.batch import BatchResult, SceneTask, make_scenes
from mvstride.scenes.importing import names_digest, reading, spread
from mvstride.scenes.mesh import Mesh
from mvstride.scenes.scannetpp.annotations import SYNONYMS, read_annotated_mesh
from mvstride.scenes.scannetpp.photos import Photo, dslr_photos, iphone_photos, open_photos
from mvstride.scenes.store import find_folders
from mvstride.scenes.visibility import SAMPLES_PER_OBJECT, Frame
from mvstride.scenes.writing import Capture
from mvstride.settings import Settings
from mvstride.terminal import Progress

# Beyond these angles, in degrees, an image's left and right are no longer the room's.
MOST_ROLL, MOST_TILT = 15, 60


class ScanSettings(Settings):
    camera: Literal["auto", "dslr", "iphone"] = "auto"
    """auto takes the DSLR's images where a scan has them."""
    max_views: int = Field(default=80, ge=1)
    max_side: int = Field(default=960, ge=32)


def import_scannetpp(
    source: Path,
    out: Path,
    settings: ScanSettings | None = None,
    split: Path | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> BatchResult:
    """Import every scan at or under `source`, or those that the file `split` lists."""
    settings = settings or ScanSettings()
    scans = find_folders(source, ("scans", "dslr", "iphone"))
    if not scans:
        raise UserError(f"there is no ScanNet++ scan, a folder with scans/ in it, at or under {source}")
    if split:
        with reading(split):
            listed = dict.fromkeys(split.read_text(encoding="utf-8-sig").split())
        found = {scan.name: scan for scan in scans}
        if not listed.keys() & found.keys():
            raise UserError(f"{split} lists none of the scans under {source}")
        scans = [found.get(name, scans[0].parent / Path(name).name) for name in listed]
    jobs = [
        SceneTask(
            scan.name,
            {"scan": _listing(scan, settings), **settings.model_dump()},
            partial(capture_scan, scan, settings),
            source=scan,
        )
        for scan in scans
    ]
    return make_scenes(jobs, out, workers, progress)


def _uses_dslr(scan: Path, settings: ScanSettings) -> bool:
    return settings.camera == "dslr" or (settings.camera == "auto" and any(scan.glob("dslr/*_images/*")))


def _listing(scan: Path, settings: ScanSettings) -> str:
    """A digest of the names of the files among which the reader chooses."""
    folder = "dslr" if _uses_dslr(scan, settings) else "iphone"
    patterns = ("*_images/*", "rgb/*", "rgb.m*", "colmap/images.txt", "nerfstudio/*.json")
    return names_digest(scan, SYNONYMS, *(f"{folder}/{pattern}" for pattern in patterns))


def capture_scan(scan: Path, settings: ScanSettings) -> Capture:
    if not scan.is_dir():
        raise UserError(f"{scan} is missing")
    use_dslr = _uses_dslr(scan, settings)
    photos = dslr_photos(scan) if use_dslr else iphone_photos(scan)
    mesh, objects, floor_height = read_annotated_mesh(scan)
    photos = spread(_usable(photos, mesh), settings.max_views)
    cameras = [photo.lens.camera(photo.pose, settings.max_side) for photo in photos]
    return Capture(
        source="scannetpp",
        objects=objects,
        samples=mesh.surface_samples(len(objects), SAMPLES_PER_OBJECT),
        frames=[Frame(camera, *mesh.depth_and_mask(camera)) for camera in cameras],
        images=_images(photos, settings.max_side),
        floor_height=floor_height,
        image_suffix=".jpg",
        meta={"camera": "dslr" if use_dslr else "iphone", "images": [photo.name for photo in photos]},
    )


def _usable(photos: list[Photo], mesh: Mesh) -> list[Photo]:
    """The photos taken upright from within the scan. Poses in the wrong frame leave none."""
    vertices = mesh.triangles[:, 0]
    low, high = vertices.min(axis=0) - (1, 1, 0), vertices.max(axis=0) + 1
    usable = []
    for photo in photos:
        right, down, forward, position = photo.pose[:3].T
        roll, tilt = np.degrees([np.arctan2(right[2], -down[2]), np.arcsin(np.clip(forward[2], -1, 1))])
        if (
            abs(roll) < MOST_ROLL
            and abs(tilt) < MOST_TILT
            and (position > low).all()
            and (position < high).all()
        ):
            usable.append(photo)
    if not usable:
        raise UserError(
            f"none of the {len(photos)} cameras is upright and inside the mesh: check the poses' axes"
        )
    return usable


def _images(photos: list[Photo], max_side: int) -> Iterator[np.ndarray]:
    for photo, picture in zip(photos, open_photos(photos), strict=True):
        with reading(photo.path):
            pixels = photo.lens.redraw(picture, max_side, str(photo.path))
        yield pixels
