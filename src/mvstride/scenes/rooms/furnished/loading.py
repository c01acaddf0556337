"""From an OBJ or glTF file to a mesh that stands upright, faces +X and has its real size."""

import io
from pathlib import Path, PurePosixPath
from typing import Any
from zipfile import ZipFile

import numpy as np
import trimesh
from PIL import Image
from trimesh.visual.material import PBRMaterial

from mvstride.errors import UserError
from mvstride.scenes.box import LARGEST_SIDE
from mvstride.scenes.mesh import Mesh
from mvstride.scenes.rooms.furnished.geometry import Geometry, Material, Part, face_normals, unit
from mvstride.scenes.rooms.furnished.table import TABLE_FILE, Row
from mvstride.scenes.rooms.furnished.textures import GAMMA, Texture

SUFFIXES = (".obj", ".glb", ".gltf")
TEXTURE_SIDE = 512
FROSTED = np.array([0.8, 0.85, 0.87])
SMALLEST_SIDE = 0.01


def load_geometry(row: Row, container: Path) -> Geometry:
    """The model of `row`, which lies in a folder or a zip file."""
    where = container / row.file
    try:
        scene = _read(row.file, container)
        textures: dict[int, Texture] = {}
        pieces = []
        for node in scene.graph.nodes_geometry:
            transform, name = scene.graph[node]
            if isinstance(mesh := scene.geometry[name], trimesh.Trimesh) and len(mesh.faces):
                vertices = trimesh.transform_points(mesh.vertices, transform) @ _axes(row).T
                pieces += _parts(mesh, vertices[mesh.faces], textures)
    except Exception as error:  # trimesh raises anything on a damaged file
        raise UserError(f"cannot read {where}: {type(error).__name__}: {error}") from None
    if not (pieces := [piece for piece in pieces if len(piece[0].triangles)]):
        raise UserError(f"{where} holds no triangles")
    points = np.concatenate([part.triangles for part, _ in pieces]).reshape(-1, 3)
    if not np.isfinite(points).all() or not (extents := np.ptp(points, axis=0)).any():
        raise UserError(f"{where} has no size, or has a vertex that is not a number")
    scale, low = _scale(row, extents, where), points.min(axis=0)
    sized = [(part._replace(triangles=(part.triangles - low) * scale), opacity) for part, opacity in pieces]
    return Geometry.of(_without_clear_glass(sized))


def _read(file: str, container: Path) -> trimesh.Scene:
    if container.is_dir():
        return trimesh.load_scene(container / file, process=False)
    folder = f"{PurePosixPath(file).parent}/"
    with ZipFile(container) as archive:
        names = [name for name in archive.namelist() if name.startswith(folder)]
        files = {name.removeprefix(folder): archive.read(name) for name in names}
    resolver = trimesh.resolvers.ZipResolver(files)
    return trimesh.load_scene(io.BytesIO(files[file.removeprefix(folder)]), "obj", resolver, process=False)


def _axes(row: Row) -> np.ndarray:
    """From the file's axes to front, left and up."""
    usual = "z" if row.up[-1] != "z" else "-y"  # glTF's front, and Blender's
    front, up = (
        np.eye(3)["xyz".index(a[-1])] * (-1 if a[0] == "-" else 1) for a in (row.front or usual, row.up)
    )
    return np.array([front, np.cross(up, front), up]) @ np.reshape(row.rotation, (3, 3))


def _scale(row: Row, extents: np.ndarray, where: Path) -> np.ndarray:
    """A side that the row does not give is scaled like those that it does."""
    given = np.array([side or np.nan for side in (row.depth, row.width, row.height)])
    scale = given / np.where(extents > 1e-6 * extents.max(), extents, np.nan)
    scale[np.isnan(scale)] = 1 if np.isnan(scale).all() else np.nanmean(scale)
    if not SMALLEST_SIDE <= (longest := (extents * scale).max()) <= LARGEST_SIDE:
        raise UserError(f"{where} would be {longest:.3g} m long: give its real height in {TABLE_FILE}")
    return scale


def _parts(
    mesh: trimesh.Trimesh, triangles: np.ndarray, textures: dict[int, Texture]
) -> list[tuple[Part, float]]:
    """The mesh by material, each part with its opacity."""
    visual: Any = mesh.visual
    if visual.kind is None:
        return [(Part(triangles, Material((0.85, 0.85, 0.85))), 1)]
    if visual.kind != "texture":  # colours of vertices or faces, in 16 steps a channel
        colours, index = np.unique(visual.face_colors[:, :3] // 16, axis=0, return_inverse=True)
        return [(Part(triangles[index == i], Material(tuple(c / 15))), 1) for i, c in enumerate(colours)]
    colour, image, opacity, gloss = _appearance(visual.material)
    if image is None or visual.uv is None or len(visual.uv) != len(mesh.vertices):
        if image is not None:
            colour = colour * np.asarray(image.convert("RGB").resize((1, 1)))[0, 0] / 255
        return [(Part(triangles, Material(tuple(colour), gloss=gloss)), opacity)]
    uv = np.nan_to_num(visual.uv[mesh.faces]).clip(-1e4, 1e4) * (1, -1) + (0, 1)
    if image.has_transparency_data and getattr(visual.material, "alphaMode", "MASK") not in ("OPAQUE", None):
        triangles, uv = _cut_out(triangles, uv, np.asarray(image.convert("RGBA"))[..., 3])
    if id(image) not in textures:
        side = min(TEXTURE_SIDE, 1 << (max(image.size) - 1).bit_length())
        textures[id(image)] = Texture(image.convert("RGB").resize((side, side), Image.Resampling.BILINEAR))
    return [(Part(triangles, Material(tuple(colour), textures[id(image)], gloss), uv), opacity)]


def _appearance(material: Any) -> tuple[np.ndarray, Image.Image | None, float, float]:
    """Display colour, texture, opacity and gloss."""
    if isinstance(material, PBRMaterial):
        factor = np.ones(4) if material.baseColorFactor is None else material.baseColorFactor / 255
        roughness = 1 if material.roughnessFactor is None else material.roughnessFactor
        opacity = factor[3] if material.alphaMode == "BLEND" else 1
        return factor[:3] ** (1 / GAMMA), material.baseColorTexture, opacity, 1 - roughness
    opacity = float(np.ravel(material.kwargs.get("d", 1))[-1])
    gloss = material.specular[:3].mean() / 255 * min(1, material.glossiness / 100)
    colour = material.diffuse[:3] / 255 if material.image is None else np.ones(3)
    # Some programs write display colours to an MTL file and others linear ones. This lies between the two.
    colour += 0.5 * colour * (1 - colour)
    return colour, material.image, opacity, gloss


def _cut_out(triangles: np.ndarray, uv: np.ndarray, alpha: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Turn a texture's transparency, as of hair and leaves, into geometry: masks and depth then follow it."""
    corners = np.concatenate([triangles, uv], axis=2)
    while len(corners) < 3000 and alpha.min() < 128:
        a, b, c = corners.transpose(1, 0, 2)
        ab, bc, ca = (a + b) / 2, (b + c) / 2, (c + a) / 2
        quarters = (a, ab, ca), (ab, b, bc), (ca, bc, c), (ab, bc, ca)
        corners = np.concatenate([np.stack(quarter, axis=1) for quarter in quarters])
    column, row = (
        np.floor(corners[..., 3:].mean(axis=1) * alpha.shape[::-1]).astype(int) % alpha.shape[::-1]
    ).T
    corners = corners[alpha[row, column] >= 100]
    return corners[..., :3], corners[..., 3:]


def _without_clear_glass(pieces: list[tuple[Part, float]]) -> list[Part]:
    """Nothing may show through an object, or its mask would be wrong.

    So glass that covers the model's own insides, as on a clock or an oven, is taken out, and other glass is
    frosted.
    """
    solid = [part for part, opacity in pieces if opacity >= 0.9]
    glass = [(part, opacity) for part, opacity in pieces if opacity < 0.9]
    triangles = np.concatenate([part.triangles for part in solid]) if solid and glass else None
    rest = None if triangles is None else Mesh(triangles, np.zeros(len(triangles)))
    for part, opacity in glass:
        if rest and opacity < 0.7:
            normals, middles = face_normals(part.triangles), part.triangles.mean(axis=1)
            backed = rest.blocked(middles, unit(normals), 1) | rest.blocked(middles, -unit(normals), 1)
            if np.average(backed, weights=np.linalg.norm(normals, axis=1) + 1e-12) > 0.85:
                continue
        colour = opacity * np.array(part.material.colour) + (1 - opacity) * FROSTED
        solid.append(part._replace(material=Material(tuple(colour), part.material.texture, gloss=1)))
    return solid
