"""Scenes on disk: `DIR/<name>/scene.json`, with its images beside it."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

from PIL import ExifTags, Image

from mvstride.errors import UserError
from mvstride.files import staged
from mvstride.scenes.scene import Scene
from mvstride.settings import validate

SCENE_FILE = "scene.json"


def load_scene(folder: Path) -> Scene:
    """The scene in `folder`, validated. What a user's own file leaves out is computed from its boxes."""
    folder = Path(os.path.abspath(folder))  # noqa: PTH100 (a link keeps its own name)
    path = folder / SCENE_FILE
    try:
        values = json.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}") from None
    if isinstance(values, dict) and isinstance(values.get("format"), int) and values["format"] > 1:
        raise UserError(f"{path} has format {values['format']}, and this release reads 1: upgrade mvstride")
    scene = validate(Scene, values, path)
    scene.folder = folder
    for view in scene.views_and_retakes:
        if not (folder / view.image).is_file():
            raise UserError(f"{path}: the image {view.image} does not exist")
    if scene.floor_height is None:
        scene.floor_height = min((float(item.corners[:, 2].min()) for item in scene.objects), default=0.0)
    if scene.covisibility is None or any(view.sightings is None for view in scene.views):
        from mvstride.scenes.solid import observe_boxes

        _check_conventions(scene)
        observe_boxes(scene)
    return scene


def _check_conventions(scene: Scene) -> None:
    """Catch the slips of a user's own converter that would give wrong answers and no error."""
    path = scene.folder / SCENE_FILE
    if sum(view.camera_to_world[2][1] > -0.2 for view in scene.views) > len(scene.views) / 2:
        raise UserError(
            f"{path}: most cameras are upside down or on their side. The world's +Z must be up, and poses "
            "camera-to-world with y down and z forward: from OpenGL or Blender, negate columns 2 and 3"
        )
    for view in scene.views:
        try:
            with Image.open(scene.folder / view.image) as image:
                (width, height), turned = image.size, image.getexif().get(ExifTags.Base.Orientation, 1) > 1
        except OSError as error:
            raise UserError(f"{path}: cannot read {view.image}: {error}") from None
        if (width, height) != (view.width, view.height):
            raise UserError(f"{path}: {view.image} is {width}x{height}, not {view.width}x{view.height}")
        if turned:
            raise UserError(
                f"{path}: {view.image} has an EXIF rotation, which K and the pose do not: remove it"
            )


def save_scene(scene: Scene, folder: Path) -> None:
    """Write `folder/scene.json`. The images are the caller's to write."""
    with staged(folder / SCENE_FILE) as path:
        unused = None if scene.view_sets else {"view_sets"}
        path.write_text(scene.model_dump_json(exclude=unused) + "\n", encoding="utf-8")


def find_scenes(paths: Iterable[Path]) -> list[Path]:
    """The scene folders at or under `paths`, each once, sorted by name and then by path."""
    found: dict[Path, Path] = {}
    for path in map(Path, paths):
        root = path.parent if path.name == SCENE_FILE and path.is_file() else path
        folders = find_folders(root, (SCENE_FILE,))
        if not folders:
            raise UserError(f"there is no {SCENE_FILE} under {path}: make scenes with `mvstride scenes`")
        for folder in folders:
            found.setdefault(folder.resolve(), folder)
    return sorted(found.values(), key=lambda folder: (folder.name, folder))


def find_folders(root: Path, markers: tuple[str, ...]) -> list[Path]:
    """The outermost folders at or under `root` that hold any of `markers`. Hidden folders are skipped.

    In a marker, `{name}` stands for the folder's own name.
    """
    if not root.is_dir():
        raise UserError(f"{root} is not a folder")
    found, visited = [], set()
    pending = [Path(os.path.abspath(root))]  # noqa: PTH100
    while pending:
        folder = pending.pop()
        if any((folder / marker.format(name=folder.name)).exists() for marker in markers):
            found.append(folder)
        elif (real := folder.resolve()) not in visited:
            visited.add(real)
            pending += [path for path in folder.iterdir() if path.name[0] != "." and path.is_dir()]
    return sorted(found)
