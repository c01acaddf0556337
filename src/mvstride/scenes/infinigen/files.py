"""The files under a scene's `frames/`, from either kind of ground truth (`blender_gt` or `opengl_gt`)."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from mvstride.errors import UserError
from mvstride.scenes.camera import Camera
from mvstride.scenes.importing import read_json, reading
from mvstride.scenes.infinigen.names import ASSET
from mvstride.scenes.visibility import Frame

# The sky's depth is huge or infinite.
FARTHEST = 1000.0


@dataclass(frozen=True, order=True)
class Shot:
    """One image of a rig's first sub-camera. The second is its stereo twin, and adds nothing."""

    rig: int
    frame: int
    resample: int
    scene: Path

    def path(self, kind: str, suffix: str) -> Path:
        name = f"{kind}_{self.rig}_{self.resample}_{self.frame:04}_0{suffix}"
        return self.scene / "frames" / kind / "camera_0" / name


def find_shots(scene: Path, kind: str = "Image", suffix: str = ".png") -> list[Shot]:
    """One shot for each rig and frame: a resample differs only in its materials."""
    shots: dict[tuple[int, int], Shot] = {}
    for path in sorted((scene / "frames" / kind / "camera_0").glob(f"*{suffix}")):
        if match := re.fullmatch(rf"{kind}_(\d+)_(\d+)_(\d+)_0", path.stem):
            rig, resample, frame = map(int, match.groups())
            shots.setdefault((rig, frame), Shot(rig, frame, resample, scene))
    return sorted(shots.values())


@dataclass(frozen=True)
class Placement:
    """A mesh's own bounding box in the world: its corners, and its axes as columns."""

    corners: np.ndarray
    axes: np.ndarray

    @classmethod
    def of(cls, to_world: Any, local_corners: Any) -> "Placement":
        matrix = np.array(to_world, dtype=float).reshape(4, 4)
        corners = np.array(local_corners, dtype=float).reshape(8, 3) @ matrix[:3, :3].T + matrix[:3, 3]
        # Scale is no part of the axes.
        left, _, right = np.linalg.svd(matrix[:3, :3])
        return cls(corners, left @ right)


@dataclass
class Catalogue:
    """Blender's objects by name, which is all that holds from one view's files to the next."""

    labels: dict[str, int] = field(default_factory=dict)
    parents: dict[str, str] = field(default_factory=dict)
    placements: dict[str, Placement] = field(default_factory=dict)

    def owner(self, name: str) -> str:
        """The furnishing that `name` is part of, as a mattress is of a bed. A door is no part of its hole."""
        owner, seen = name, {name}
        while (name := self.parents.get(name, "")) and name not in seen:
            seen.add(name)
            if ASSET.match(name):
                owner = name
        return owner

    def label(self, name: str) -> int:
        return self.labels.setdefault(self.owner(name), len(self.labels) + 1)


def read_image(shot: Shot) -> np.ndarray:
    path = shot.path("Image", ".png")
    with reading(path), Image.open(path) as image:
        return np.asarray(image.convert("RGB"))


def read_frame(shot: Shot, catalogue: Catalogue) -> Frame:
    """The shot's camera and depth, and a mask of `catalogue`'s labels, all at the image's size."""
    path = shot.path("Image", ".png")
    with reading(path), Image.open(path) as image:
        width, height = image.size
    path = shot.path("camview", ".npz")
    with reading(path), np.load(path) as stored:
        rows, columns = stored["HW"]
        camera = Camera(stored["K"].reshape(3, 3), stored["T"].reshape(4, 4), int(columns), int(rows))
    camera = camera.resized(width, height)
    depth = _read_array(shot, "Depth", camera).astype(np.float32)
    depth = np.where((depth > 0) & (depth < FARTHEST), depth, np.float32(0))
    return Frame(camera, depth, _read_mask(shot, camera, catalogue) * (depth > 0))


def _read_array(shot: Shot, kind: str, camera: Camera) -> np.ndarray:
    """OpenGL's arrays are twice the image's size, and its masks are stored as a table and indices."""
    packed = shot.path(kind, ".npz")
    path = packed if packed.exists() else shot.path(kind, ".npy")
    with reading(path):
        if path == packed:
            with np.load(path) as stored:
                array = stored["vals"][stored["indices"]].reshape(stored["shape"])
        else:
            array = np.load(path)
        rows, columns = array.shape[:2]
    if abs(rows * camera.width / (columns * camera.height) - 1) > 0.01:
        raise UserError(
            f"{path} is {columns}x{rows}, which does not fit a {camera.width}x{camera.height} image"
        )
    pick_rows = ((np.arange(camera.height) + 0.5) * rows / camera.height).astype(int)
    pick_columns = ((np.arange(camera.width) + 0.5) * columns / camera.width).astype(int)
    return array[pick_rows[:, None], pick_columns]


def _read_mask(shot: Shot, camera: Camera, catalogue: Catalogue) -> np.ndarray:
    # Blender lists the objects only for a render's first frame.
    earlier = [
        s for s in find_shots(shot.scene, "Objects", ".json") if s.rig == shot.rig and s.frame <= shot.frame
    ]
    path = (earlier[-1] if earlier else shot).path("Objects", ".json")
    listed, indices = read_json(path), _read_array(shot, "ObjectSegmentation", camera)
    with reading(path):
        entries = (
            [{"name": name, **entry} for name, entry in listed.items()]
            if isinstance(listed, dict)
            else listed
        )
        by_index = {entry["object_index"]: entry for entry in entries}
        for entry in entries:
            for child in by_index.keys() & entry.get("children", ()):
                catalogue.parents[by_index[child]["name"]] = entry["name"]
            for name, _, matrix in _instances(entry):
                extremes = np.meshgrid(*zip(entry["min"], entry["max"], strict=True))
                catalogue.placements[name] = Placement.of(matrix, np.stack(extremes, axis=-1))
        present, inverse = np.unique(indices, return_inverse=True)
        shown = [by_index.get(index, {"type": None}) for index in present.tolist()]
        meshes = [entry if entry.get("type", "MESH") == "MESH" else None for entry in shown]
        labels = np.array(
            [catalogue.label(entry["name"]) if entry else 0 for entry in meshes], dtype=np.uint16
        )
        mask = labels[inverse].reshape(indices.shape)
        if copied := [entry for entry in meshes if entry and len(_instances(entry)) > 1]:
            instance_ids = _read_array(shot, "InstanceSegmentation", camera)
            for entry in copied:
                part_of = catalogue.owner(entry["name"]) != entry["name"]
                for name, instance, _ in _instances(entry):
                    if part_of:
                        catalogue.parents[name] = entry["name"]
                    pixels = (indices == entry["object_index"]) & (instance_ids == instance).all(axis=-1)
                    mask[pixels] = catalogue.label(name)
    return mask


def _instances(entry: dict[str, Any]) -> list[tuple[str, Any, Any]]:
    """The name, id and matrix of each copy of a furnishing that OpenGL's ground truth gives a box."""
    if entry.get("min") is None or not ASSET.match(entry["name"]):
        return []
    copies = list(zip(entry["instance_ids"], entry["model_matrices"], strict=True))
    return [
        (entry["name"] + ("#" + "-".join(map(str, instance)) if len(copies) > 1 else ""), instance, matrix)
        for instance, matrix in copies
    ]


def read_boxes(path: Path, catalogue: Catalogue) -> dict[str, list[tuple[float, float]]]:
    """Add the placements that `export_boxes.py` wrote, and return its floors' outlines by name."""
    exported = read_json(path)
    with reading(path):
        meshes = [entry for entry in exported["objects"] if entry["type"] == "MESH" and entry["rendered"]]
        for entry in meshes:
            catalogue.placements[entry["name"]] = Placement.of(entry["matrix_world"], entry["bound_box"])
        seen = {name for name in catalogue.labels if ASSET.match(name)}
        if seen and not seen & {entry["name"] for entry in meshes}:
            raise UserError(f"{path} names none of the objects in the images: it is another scene's")
        return {entry["name"]: entry["outline"] for entry in meshes if entry.get("outline")}


def read_wall_normals(scene: Path) -> dict[str, np.ndarray]:
    """For each thing that the solver put with its back to one wall, that wall's normal, up to its sign.

    The solver keeps no poses, but it keeps the directions in which a thing could still slide.
    """
    path = scene / "coarse" / "solve_state.json"
    if not path.exists():
        return {}
    state, normals = read_json(path), {}
    with reading(path):
        for entry in state["objs"].values():
            relations = [link["relation"] for link in entry.get("relations", ())]
            walls = [link for link in relations if "Subpart(wall)" in link.get("parent_tags", ())]
            sliding = entry.get("dof_matrix_translation")
            if sliding and len(walls) == 1 and "Subpart(back)" in walls[0]["child_tags"]:
                freedom, directions = np.linalg.eigh(np.array(sliding)[:2, :2])
                if np.allclose(freedom, (0, 1), atol=0.01):
                    normals[entry["obj"]] = np.append(directions[:, 0], 0)
    return normals
