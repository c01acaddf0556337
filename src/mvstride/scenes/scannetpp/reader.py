"""From a ScanNet++ scan to a scene. Masks and depth come from casting rays against its mesh."""

from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from mvstride.errors import UserError
from mvstride.scenes.batch import BatchResult, SceneTask, make_scenes
from mvstride.scenes.captures.annotated_mesh import read_annotated_mesh
from mvstride.scenes.captures.photos import choose_frames, upright_images
from mvstride.scenes.captures.scans import CaptureSettings, listed_scans
from mvstride.scenes.importing import names_digest
from mvstride.scenes.scannetpp.annotations import ANNOTATION, SYNONYMS, read_synonyms
from mvstride.scenes.scannetpp.photos import dslr_photos, iphone_photos, open_photos
from mvstride.scenes.store import find_folders
from mvstride.scenes.visibility import SAMPLES_PER_OBJECT, Frame
from mvstride.scenes.writing import Capture
from mvstride.terminal import Progress

FILES = (
    SYNONYMS,
    *ANNOTATION,
    "dslr/*_images/*",
    "iphone/rgb/*",
    "iphone/rgb.m*",
    "iphone/*.json",
    "*/colmap/*",
    "*/nerfstudio/*.json",
)


class ScanSettings(CaptureSettings):
    camera: Literal["auto", "dslr", "iphone"] = "auto"
    """auto takes the DSLR's images where a scan has them."""


def import_scannetpp(
    source: Path,
    out: Path,
    settings: ScanSettings | None = None,
    split: Path | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> BatchResult:
    """Import every scan at or under `source`, or those that the file `split` lists."""
    return make_scenes(scannetpp_tasks(source, settings or ScanSettings(), split), out, workers, progress)


def scannetpp_tasks(source: Path, settings: ScanSettings, split: Path | None = None) -> list[SceneTask]:
    scans = find_folders(source, ("scans", "dslr", "iphone"))
    if not scans:
        raise UserError(f"there is no ScanNet++ scan, a folder with scans/ in it, at or under {source}")
    return [
        SceneTask(
            scan.name,
            {"scan": _listing(scan, settings), **settings.model_dump()},
            partial(capture_scan, scan, settings),
            source=scan,
        )
        for scan in listed_scans(scans, split, source)
    ]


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
    ply, segments, groups = (scan / name for name in ANNOTATION)
    mesh, objects, floor_height = read_annotated_mesh(ply, segments, groups, read_synonyms(scan))
    poses = np.array([photo.pose for photo in photos])
    photos = [photos[i] for i in choose_frames(poses, settings.max_views, within=mesh.triangles[:, 0])]
    cameras = [photo.camera(settings.max_side) for photo in photos]
    return Capture(
        source="scannetpp",
        objects=objects,
        samples=mesh.surface_samples(len(objects), SAMPLES_PER_OBJECT),
        frames=[Frame(camera, *mesh.depth_and_mask(camera)) for camera in cameras],
        images=upright_images(photos, open_photos(photos), settings.max_side),
        floor_height=floor_height,
        image_suffix=".jpg",
        meta={"camera": "dslr" if use_dslr else "iphone", "images": [photo.name for photo in photos]},
    )
