"""From a ScanNet scan to a scene. Masks and depth come from its annotated mesh, if it has one."""

from functools import partial
from pathlib import Path

import numpy as np

from mvstride.errors import UserError
from mvstride.scenes.batch import BatchResult, SceneTask, make_scenes
from mvstride.scenes.captures.annotated_mesh import read_annotated_mesh
from mvstride.scenes.captures.casting import cast_frame
from mvstride.scenes.captures.photos import choose_frames, upright_images
from mvstride.scenes.captures.scans import CaptureSettings, listed_scans
from mvstride.scenes.importing import names_digest, read_key_values, reading
from mvstride.scenes.measured import floor_height
from mvstride.scenes.scannet.frames import open_frames
from mvstride.scenes.scannet.labels import SYNONYMS, complete_categories, read_synonyms
from mvstride.scenes.scene import SceneObject
from mvstride.scenes.store import find_folders
from mvstride.scenes.visibility import SAMPLES_PER_OBJECT, Frame
from mvstride.scenes.writing import Capture
from mvstride.terminal import Progress

MARKERS = ("{name}.sens", "{name}_vh_clean_2.ply", "pose", "_info.txt")
ANNOTATION = ("_vh_clean_2.ply", "_vh_clean_2.0.010000.segs.json", ".aggregation.json")
FILES = (
    SYNONYMS,
    "*.sens",
    "*.txt",
    *(f"*{end}" for end in ANNOTATION),
    "frame-*",
    "color/*",
    "depth/*",
    "pose/*",
    "intrinsic/*",
)


def import_scannet(
    source: Path,
    out: Path,
    settings: CaptureSettings | None = None,
    split: Path | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> BatchResult:
    """Import every scan at or under `source`, or those that the file `split` lists."""
    return make_scenes(scannet_tasks(source, settings or CaptureSettings(), split), out, workers, progress)


def scannet_tasks(source: Path, settings: CaptureSettings, split: Path | None = None) -> list[SceneTask]:
    if not (scans := find_folders(source, MARKERS)):
        raise UserError(
            f"there is no ScanNet scan, a folder with a .sens file or pose/, at or under {source}"
        )
    patterns = (SYNONYMS, "*.sens", "*.aggregation.json", "color/*", "pose/*", "frame-*")
    return [
        SceneTask(
            scan.name,
            {"scan": names_digest(scan, *patterns), **settings.model_dump()},
            partial(capture_scan, scan, settings),
            source=scan,
        )
        for scan in listed_scans(scans, split, source)
    ]


def _alignment(scan: Path) -> np.ndarray:
    """The turn and shift that put the walls on the axes. Test scans have none."""
    if not (path := scan / f"{scan.name}.txt").exists():
        return np.eye(4)
    with reading(path):
        numbers = read_key_values(path).get("axisAlignment")
        return np.array(numbers.split(), dtype=float).reshape(4, 4) if numbers else np.eye(4)


def capture_scan(scan: Path, settings: CaptureSettings) -> Capture:
    if not scan.is_dir():
        raise UserError(f"{scan} is missing")
    video, alignment, side = open_frames(scan), _alignment(scan), settings.max_side
    poses = alignment @ np.where(np.isfinite(video.poses), video.poses, np.nan)
    ply, segments, groups = (scan / f"{scan.name}{suffix}" for suffix in ANNOTATION)
    objects: list[SceneObject] = []
    mesh, floor = None, 0.0
    if groups.exists():
        mesh, objects, floor = read_annotated_mesh(ply, segments, groups, read_synonyms(scan), alignment)
    within = mesh.triangles[:, 0] if mesh else None
    chosen = choose_frames(poses, settings.max_views, times=video.numbers, within=within)
    photos = [video.photo(index, poses[index]) for index in chosen]
    if mesh:
        frames = [cast_frame(mesh, photo.camera(side)) for photo in photos]
    else:
        frames = [
            Frame.of_depth(photo.camera(side), photo.depth(video.depth(photo), side)) for photo in photos
        ]
    return Capture(
        source="scannet",
        objects=objects,
        samples=mesh.surface_samples(len(objects), SAMPLES_PER_OBJECT) if mesh else None,
        frames=frames,
        images=upright_images(photos, video.pictures(photos), side),
        floor_height=floor if mesh else floor_height(frames),
        image_suffix=".jpg",
        meta={"images": [photo.name for photo in photos]},
        complete_categories=complete_categories([item.category for item in objects]),
    )
