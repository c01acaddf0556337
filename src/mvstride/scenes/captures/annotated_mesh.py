"""A mesh and the objects that its annotators marked on it, in the format of ScanNet and ScanNet++."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mvstride.errors import UserError
from mvstride.scenes.box import LARGEST_SIDE, Box, tightest_turn
from mvstride.scenes.importing import read_json, reading
from mvstride.scenes.mesh import Mesh
from mvstride.scenes.scene import SceneObject

# Labels that end like this are the building, or name nothing that a question could point at.
NOT_OBJECTS = re.compile(
    r"\b(wall|floor|ceiling|beam|pillar|column|(door|window) ?(frame|sill)|skirting( board)?|baseboard"
    r"|pipe|duct|cable|wire|cord|object|structure|unknown|unlabell?ed|remove|split)s?$"
)


def read_annotated_mesh(
    ply: Path,
    segments: Path,
    annotation: Path,
    synonyms: Mapping[str, str],
    alignment: np.ndarray | None = None,
) -> tuple[Mesh, list[SceneObject], float]:
    """The mesh, moved by `alignment` and labelled by object; the objects; and the floor's height."""
    import trimesh

    with reading(ply), ply.open("rb") as file:
        # Processing would merge vertices, and the annotations count on their order.
        loaded = trimesh.load_mesh(file, file_type="ply", process=False)
        vertices, faces = np.asarray(loaded.vertices), np.asarray(loaded.faces)
    if alignment is not None:
        vertices = vertices @ alignment[:3, :3].T + alignment[:3, 3]
    with reading(segments):
        segment_of = np.array(read_json(segments)["segIndices"])
    if len(segment_of) != len(vertices) or not len(faces):
        raise UserError(f"{segments} is for {len(segment_of)} vertices, but the mesh has {len(vertices)}")
    with reading(annotation):
        # Some scans list their groups twice.
        distinct: dict[frozenset[int], dict[str, Any]] = {}
        for group in read_json(annotation)["segGroups"]:
            distinct.setdefault(frozenset(group["segments"]), group)
        groups = list(distinct.values())
        members = [np.flatnonzero(np.isin(segment_of, group["segments"])) for group in groups]
        labels = [synonyms.get(label := plain_label(group["label"]), label) for group in groups]
        # A vertex that several objects share goes to the smallest: to the book, not to its shelf.
        owner = np.full(len(vertices), -1)
        for index in sorted(range(len(groups)), key=lambda index: -len(members[index])):
            owner[members[index]] = index
        first, second, third = owner[faces].T
        face_owner = np.where(
            (first == second) | (first == third), first, np.where(second == third, second, -1)
        )
        kept = [
            i for i in np.unique(face_owner) if i >= 0 and labels[i] and not NOT_OBJECTS.search(labels[i])
        ]
        objects = [_object(groups[index], labels[index], vertices[members[index]]) for index in kept]
    renumber = np.zeros(len(groups) + 1, dtype=np.uint16)
    renumber[kept] = np.arange(1, len(kept) + 1)
    floor = vertices[np.isin(owner, [index for index, label in enumerate(labels) if label == "floor"]), 2]
    height = np.median(floor) if len(floor) else np.quantile(vertices[:, 2], 0.01)
    return Mesh(vertices.astype(np.float32)[faces], renumber[face_owner]), objects, float(height)


def plain_label(label: str) -> str:
    return " ".join(re.sub(r"[_<>]", " ", label).lower().split())


def _object(group: dict[str, Any], label: str, points: np.ndarray) -> SceneObject:
    """With the annotated box if that stands upright. A tilted one has no height or length to ask about."""
    box = None
    if obb := group.get("obb"):
        given = Box.of_obb(obb)
        rotation = given.rotation
        if np.allclose(rotation.T @ rotation, np.eye(3), atol=1e-3) and np.abs(rotation[2]).max() > 0.999:
            box = given.upright()
    box = box or Box.around(points, tightest_turn(points))
    category = re.sub(r"\btv\b", "TV", label)
    return box.as_object(
        id=str(group["id"]), category=category, size_trusted=bool(box.size.max() < LARGEST_SIDE)
    )
