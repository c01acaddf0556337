"""From an ARKitScenes video to a scene. Masks come from its boxes and the LiDAR's depth."""

import csv
import re
from functools import partial
from pathlib import Path

from mvstride.errors import UserError
from mvstride.scene_ids import arkitscenes_name
from mvstride.scenes.arkitscenes.annotations import COMPLETE, read_objects
from mvstride.scenes.arkitscenes.frames import COLOUR_STREAMS, TRAJECTORY, frames_folder, read_frames
from mvstride.scenes.batch import BatchResult, SceneTask, make_scenes
from mvstride.scenes.captures.photos import open_files, upright_images
from mvstride.scenes.captures.scans import CaptureSettings, listed_scans
from mvstride.scenes.importing import names_digest, reading
from mvstride.scenes.measured import floor_height, observe
from mvstride.scenes.store import find_folders
from mvstride.scenes.visibility import Frame
from mvstride.scenes.writing import Capture
from mvstride.terminal import Progress

_FOLDERS = (*COLOUR_STREAMS, *(f"{name}_intrinsics" for name in COLOUR_STREAMS), "lowres_depth", "confidence")
FILES = ("*_3dod_annotation.json", TRAJECTORY, "*_frames/**/*", *(f"{name}/*" for name in _FOLDERS))


def import_arkitscenes(
    source: Path,
    out: Path,
    settings: CaptureSettings | None = None,
    split: Path | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> BatchResult:
    """Import every video at or under `source`, or those that the file `split` lists."""
    return make_scenes(
        arkitscenes_tasks(source, settings or CaptureSettings(), split), out, workers, progress
    )


def arkitscenes_tasks(source: Path, settings: CaptureSettings, split: Path | None = None) -> list[SceneTask]:
    return [
        SceneTask(
            name,
            {"scan": _listing(video), **settings.model_dump()},
            partial(capture_video, video, settings),
            source=video,
        )
        for name, video in _find_videos(source, split).items()
    ]


def _find_videos(source: Path, split: Path | None) -> dict[str, Path]:
    """Each video's folder, by its scene's name. Of a video in both layouts, the raw one has larger images."""
    found = find_folders(source, (TRAJECTORY, "{name}_frames"))
    if not found:
        raise UserError(f"there is no ARKitScenes video, a folder with {TRAJECTORY}, at or under {source}")
    videos = listed_scans(list({video.name: video for video in found}.values()), split, source)
    tables = {folder / "metadata.csv" for video in videos for folder in video.parents[:2]}
    visits: dict[str, re.Match[str] | None] = {}
    for table in sorted(filter(Path.is_file, tables)):
        with reading(table), table.open(encoding="utf-8-sig", newline="") as file:
            # The column has gaps, so pandas writes its numbers as 369709.0.
            visits |= {row["video_id"]: re.match(r"\d*", row["visit_id"]) for row in csv.DictReader(file)}
    if len(videos) > 1 and not visits:
        raise UserError(
            f"{videos[0].parents[1] / 'metadata.csv'} is missing. It says which videos show the same room, "
            "which must not reach both training and test data. ARKitScenes' download_data.py fetches it"
        )
    return {arkitscenes_name(v.name, visit[0] if (visit := visits.get(v.name)) else ""): v for v in videos}


def _listing(video: Path) -> str:
    patterns = (f"{name}/*" for name in _FOLDERS)
    return names_digest(frames_folder(video), *patterns) + "+boxes" * _annotation(video).exists()


def _annotation(video: Path) -> Path:
    return video / f"{video.name}_3dod_annotation.json"


def capture_video(video: Path, settings: CaptureSettings) -> Capture:
    chosen = read_frames(video, settings.max_views)
    photos, side = [photo for photo, _ in chosen], settings.max_side
    objects = read_objects(_annotation(video)) if _annotation(video).exists() else []
    frames = [Frame.of_depth(photo.camera(side), photo.depth(depth, side)) for photo, depth in chosen]
    floor, images = floor_height(frames), list(upright_images(photos, open_files(photos), side))
    return Capture(
        source="arkitscenes",
        objects=objects,
        samples=None,
        frames=[
            observe(frame.camera, frame.depth, objects, floor, image)
            for frame, image in zip(frames, images, strict=True)
        ],
        images=images,
        floor_height=floor,
        image_suffix=".jpg",
        meta={"images": [photo.name for photo in photos]},
        complete_categories=list(COMPLETE) if objects else [],
    )
