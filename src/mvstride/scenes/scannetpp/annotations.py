"""A scan's mesh, and the objects that its annotators marked on it."""

import csv
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import trimesh

from mvstride.errors import UserError
from mvstride.scenes.box import LARGEST_SIDE, Box, tightest_turn
from mvstride.scenes.importing import read_json, reading
from mvstride.scenes.mesh import Mesh
from mvstride.scenes.scene import SceneObject

SYNONYMS = "../../metadata/semantic_benchmark/map_benchmark.csv"  # from the folder of a scan
# Labels that end like this are the building, or name nothing that a question could point at.
NOT_OBJECTS = re.compile(
    r"\b(wall|floor|ceiling|beam|pillar|column|(door|window) ?(frame|sill)|skirting( board)?|baseboard"
    r"|pipe|duct|cable|wire|cord|object|structure|unknown|unlabell?ed|remove|split)s?$"
)


def read_synonyms(scan: Path) -> dict[str, str]:
    """The benchmark's table that gives one name to labels meaning the same, if it was downloaded."""
    path = Path(os.path.normpath(scan / SYNONYMS))
    if not path.exists():
        return {}
    with reading(path), path.open(encoding="utf-8-sig", newline="") as file:
        pairs = [(_plain(row["class"]), _plain(row["instance_map_to"] or "")) for row in csv.DictReader(file)]
    return {label: name for label, name in pairs if name not in ("", "none")}


def read_annotated_mesh(scan: Path) -> tuple[Mesh, list[SceneObject], float]:
    """The mesh, labelled by object; the objects; and the floor's height."""
    with reading(path := scan / "scans" / "mesh_aligned_0.05.ply"), path.open("rb") as file:
        # Processing would merge vertices, and the annotations count on their order.
        loaded = trimesh.load_mesh(file, file_type="ply", process=False)
        vertices, faces = np.asarray(loaded.vertices), np.asarray(loaded.faces)
    with reading(path := scan / "scans" / "segments.json"):
        segment_of = np.array(read_json(path)["segIndices"])
    if len(segment_of) != len(vertices) or not len(faces):
        raise UserError(f"{path} is for {len(segment_of)} vertices, but the mesh has {len(vertices)}")
    synonyms = read_synonyms(scan)
    with reading(path := scan / "scans" / "segments_anno.json"):
        groups = read_json(path)["segGroups"]
        members = [np.flatnonzero(np.isin(segment_of, group["segments"])) for group in groups]
        labels = [synonyms.get(label := _plain(group["label"]), label) for group in groups]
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


def _plain(label: str) -> str:
    return " ".join(re.sub(r"[_<>]", " ", label).lower().split())


def _object(group: dict[str, Any], label: str, points: np.ndarray) -> SceneObject:
    """With the annotated box if that stands upright. A tilted one has no height or length to ask about."""
    box = None
    if obb := group.get("obb"):
        rotation = np.reshape(obb["normalizedAxes"], (3, 3)).T  # Each stored triple is one axis.
        center, half = np.array(obb["centroid"]) @ rotation, np.array(obb["axesLengths"]) / 2
        if np.allclose(rotation.T @ rotation, np.eye(3), atol=1e-3) and np.abs(rotation[2]).max() > 0.999:
            box = Box(rotation, center - half, center + half).upright()
    box = box or Box.around(points, tightest_turn(points))
    category = re.sub(r"\btv\b", "TV", label)
    return box.as_object(
        id=str(group["id"]), category=category, size_trusted=bool(box.size.max() < LARGEST_SIDE)
    )
