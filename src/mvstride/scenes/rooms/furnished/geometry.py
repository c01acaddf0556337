"""Textured meshes, and the models that a room is furnished with.

As for the built-in shapes, a model's own frame has +X towards its front, +Y to its left and +Z up.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from mvstride.scenes.box import about_z
from mvstride.scenes.mesh import Mesh
from mvstride.scenes.rooms.furnished.textures import GAMMA, Texture, grain
from mvstride.scenes.rooms.shapes import SHAPES, Colour, Model, Placed, Span

# Faces that meet at a smaller angle are shaded as one curved surface.
CREASE = math.radians(48)
# In metres: the cells of a height map.
CELL = 0.03


@dataclass(frozen=True)
class Material:
    """`colour` is a display colour, which multiplies the texture. `gloss` is from 0, matt, to 1."""

    colour: Colour = (1, 1, 1)
    texture: Texture = field(default_factory=grain)
    gloss: float = 0.1
    repeat: float = 0.5
    """The metres that the texture covers, on a part that has no texture coordinates."""
    glows: bool = False

    @property
    def linear(self) -> np.ndarray:
        return np.array(self.colour) ** GAMMA


class Part(NamedTuple):
    """`triangles` is (n, 3, 3), and `uv` (n, 3, 2) with v from the texture's top."""

    triangles: np.ndarray
    material: Material
    uv: np.ndarray | None = None


def block(x: Span, y: Span, z: Span, material: Material, shape: str = "box") -> Part:
    """One of the built-in shapes, stretched to these bounds."""
    low, high = np.array([x, y, z]).T
    return Part(SHAPES[shape] * (high - low) + low, material)


def faced(part: Part) -> Part:
    """`part` with its texture stretched once over its front."""
    corners = part.triangles[..., 1:]
    low, high = corners.min(axis=(0, 1)), corners.max(axis=(0, 1))
    return part._replace(uv=(0.005, 0.995) + (corners - low) / (high - low) * (0.99, -0.99))


def face_normals(triangles: np.ndarray) -> np.ndarray:
    """Each is twice as long as its triangle is large."""
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt(np.einsum("...i,...i->...", vectors, vectors) + 1e-30)[..., None]


def _corner_normals(triangles: np.ndarray) -> np.ndarray:
    """At each corner, the mean normal of the faces that meet there without a crease."""
    weighted = face_normals(triangles)
    faces = unit(weighted)
    cells = np.rint(triangles.reshape(-1, 3) * 2e4).astype(np.int64)
    keys = cells @ np.array([1, 1 << 21, 1 << 42])
    order = np.argsort(keys, kind="stable")
    _, starts, counts = np.unique(keys[order], return_index=True, return_counts=True)
    # Every corner is paired with those at its vertex; at the hub of a fan, with a sample of them.
    face, met = order // 3, np.repeat(counts, counts)
    pairs = np.minimum(met, 12)
    first = np.cumsum(pairs) - pairs
    own = np.repeat(np.arange(len(order)), pairs)
    other = face[np.repeat(starts, counts)[own] + (np.arange(len(own)) - first[own]) * met[own] // pairs[own]]
    smooth = np.einsum("ij,ij->i", faces.take(face[own], axis=0), faces.take(other, axis=0)) > math.cos(
        CREASE
    )
    sums = np.add.reduceat(weighted.take(other, axis=0) * smooth[:, None], first)
    normals = np.empty_like(sums)
    normals[order] = unit(sums + 1e-3 * weighted[face])
    return normals.reshape(-1, 3, 3)


def _projected(part: Part) -> np.ndarray:
    """Texture coordinates from the side of a cube that each triangle faces."""
    axes = np.array([(1, 2), (0, 2), (0, 1)])[np.abs(face_normals(part.triangles)).argmax(axis=1)]
    return np.take_along_axis(part.triangles, axes[:, None], axis=2) / part.material.repeat


@dataclass(frozen=True, eq=False)
class Geometry:
    """Triangles with a normal and texture coordinates at each corner, and an index into `materials`."""

    triangles: np.ndarray
    normals: np.ndarray
    uv: np.ndarray
    material: np.ndarray
    materials: tuple[Material, ...]

    @classmethod
    def of(cls, parts: Sequence[Part]) -> Self:
        materials = {
            material: index for index, material in enumerate(dict.fromkeys(p.material for p in parts))
        }
        triangles = np.concatenate([part.triangles for part in parts], dtype=np.float32)
        return cls(
            triangles,
            _corner_normals(triangles),
            np.concatenate([_projected(p) if p.uv is None else p.uv for p in parts], dtype=np.float32),
            np.repeat([materials[p.material] for p in parts], [len(p.triangles) for p in parts]).astype(
                np.int32
            ),
            tuple(materials),
        )

    @classmethod
    def joined(cls, pieces: Sequence["Geometry"]) -> Self:
        firsts = np.cumsum([0, *(len(piece.materials) for piece in pieces)]).tolist()
        return cls(
            np.concatenate([piece.triangles for piece in pieces]),
            np.concatenate([piece.normals for piece in pieces]),
            np.concatenate([piece.uv for piece in pieces]),
            np.concatenate([piece.material + first for piece, first in zip(pieces, firsts, strict=False)]),
            tuple(material for piece in pieces for material in piece.materials),
        )

    def moved(self, shift: Sequence[float] | np.ndarray, heading: float = 0, scale: float = 1) -> "Geometry":
        """Scaled and turned about the origin, then shifted."""
        turn = about_z(heading).T.astype(np.float32)
        triangles = self.triangles.reshape(-1, 3) @ (turn * np.float32(scale)) + np.asarray(shift, np.float32)
        normals = self.normals.reshape(-1, 3) @ turn
        return replace(self, triangles=triangles.reshape(-1, 3, 3), normals=normals.reshape(-1, 3, 3))

    def painted(self, chosen: np.ndarray, material: Material) -> "Geometry":
        """With this material on the triangles that `chosen` marks."""
        index = np.where(chosen, len(self.materials), self.material)
        return replace(self, material=index, materials=(*self.materials, material))

    @cached_property
    def limits(self) -> np.ndarray:
        """The lowest and the highest corner of its box."""
        return np.array([(axis.min(), axis.max()) for axis in self.triangles.reshape(-1, 3).T], dtype=float).T

    @cached_property
    def shares(self) -> np.ndarray:
        """Of its surface, what each material covers."""
        areas = np.linalg.norm(face_normals(self.triangles), axis=1)
        return np.bincount(self.material, areas, len(self.materials)) / areas.sum()

    def mesh(self) -> Mesh:
        return Mesh(self.triangles, np.zeros(len(self.triangles)))

    @cached_property
    def heights(self) -> np.ndarray:
        """How far above its base the top is in each cell, seen from above; 0 where there is nothing."""
        low, high = self.limits
        x, y = np.meshgrid(*(np.arange(low[i] + CELL / 2, high[i], CELL) for i in (0, 1)), indexing="ij")
        origins = np.column_stack([x.ravel(), y.ravel(), np.full(x.size, high[2] + 1)])
        triangle, drop = self.mesh().cast(origins, np.tile((0, 0, -1), (x.size, 1)))
        return np.where(triangle < 0, 0, high[2] + 1 - drop - low[2]).reshape(x.shape)


@dataclass(frozen=True)
class Credit:
    title: str
    author: str
    license: str
    source: str


@dataclass(kw_only=True, eq=False)
class MeshModel(Model):
    """A model that is a mesh. Its box is the mesh's own."""

    geometry: Geometry
    scale: float = 1.0
    credits: tuple[Credit, ...] = ()

    @cached_property
    def bounds(self) -> tuple[Span, Span, Span]:
        x, y, z = ((low, high) for low, high in (self.geometry.limits.T * self.scale).tolist())
        return x, y, z

    def at(self, x: float, y: float, z: float, heading: float) -> Geometry:
        """With the middle of its box's base at this point."""
        (x0, x1), (y0, y1), (z0, _) = self.bounds
        base = about_z(heading) @ ((x0 + x1) / 2, (y0 + y1) / 2, z0)
        return self.geometry.moved((x, y, z) - base, heading, self.scale)


def model_of(thing: Placed) -> MeshModel:
    assert isinstance(thing.model, MeshModel)
    return thing.model


def side_by_side(category: str, models: Sequence[MeshModel]) -> MeshModel:
    """One model of several that stand in a row, with their backs in line."""
    pieces, left = [], 0.0
    for model in models:
        depth, width, _ = model.size
        pieces.append(model.at(depth / 2, left + width / 2, 0, 0))
        left += width
    credits = tuple(credit for model in models for credit in model.credits)
    return MeshModel(category, models[0].has_front, geometry=Geometry.joined(pieces), credits=credits)
