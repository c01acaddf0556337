"""A library of models: Sweet Home 3D's, or a folder with a table."""

import os
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from mvstride.errors import UserError
from mvstride.provenance import file_digest
from mvstride.provenance.digests import bytes_digest
from mvstride.scenes.rooms.furnished import sweethome
from mvstride.scenes.rooms.furnished.geometry import Credit, MeshModel
from mvstride.scenes.rooms.furnished.loading import SUFFIXES, load_geometry
from mvstride.scenes.rooms.furnished.table import TABLE_FILE, Place, Row, read_table
from mvstride.scenes.store import SCENE_FILE

# How many meshes a process keeps loaded.
KEPT = 320
# What a model's file may refer to.
COMPANIONS = (".mtl", ".bin", ".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tga", ".tif", ".tiff", ".gif")
# In metres. A smaller thing stands on furniture, unless its row says otherwise.
SMALL = 0.45


class Library:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._containers = _contents(folder)
        self.rows = defaultdict[str, list[Row]](list)
        """By category."""
        for row in sorted(self._containers, key=lambda row: (row.category, row.file)):
            self.rows[row.category].append(row)
        self.rows.default_factory = None
        self._geometry = lru_cache(KEPT)(load_geometry)

    def model(self, row: Row, scale: float = 1) -> MeshModel:
        credit = Credit(row.title or row.file, row.author, row.license, row.source)
        geometry = self._geometry(row, self._containers[row])
        return MeshModel(
            row.category, row.front is not None, geometry=geometry, scale=scale, credits=(credit,)
        )

    def place(self, row: Row) -> Place:
        return row.place or ("surface" if max(self.model(row).size) < SMALL else "floor")


def _archives(folder: Path) -> list[Path]:
    """Debian keeps them one folder below /usr/share/sweethome3d."""
    return sorted([*folder.glob(f"[!.]*{sweethome.SUFFIX}"), *folder.glob(f"*/[!.]*{sweethome.SUFFIX}")])


def _contents(folder: Path) -> dict[Row, Path]:
    """Each model, with the folder or archive that holds its file."""
    if not folder.is_dir():
        raise UserError(f"assets: {folder} is not a folder")
    found = sweethome.read_libraries(_archives(folder))
    if (table := folder / TABLE_FILE).exists():
        for row in read_table(table):
            if not row.file.lower().endswith(SUFFIXES):
                raise UserError(f"{table}: {row.file} must be one of {', '.join(SUFFIXES)}")
            if not (folder / row.file).is_file():
                raise UserError(f"{table} lists {row.file}, but there is no {folder / row.file}")
            found[row] = folder
    if not found:
        raise UserError(
            f"assets: {folder} holds neither {TABLE_FILE} nor a furniture library of Sweet Home 3D that is "
            "known here (Debian's sweethome3d-furniture puts them in /usr/share/sweethome3d/furniture)"
        )
    return found


def _companions(model: Path) -> Iterator[Path]:
    """The materials and textures in and below a model's folder, without any rooms that were written there."""
    for parent, folders, files in os.walk(model):
        folders[:] = [
            name for name in folders if name[0] != "." and not Path(parent, name, SCENE_FILE).exists()
        ]
        yield from (Path(parent, name) for name in files if name.lower().endswith(COMPANIONS))


def library_digest(folder: Path) -> str:
    """Stands for all that rooms take from the library, wherever it lies and however its table was saved."""
    contents = _contents(folder)
    files = {path / row.file if path == folder else path for row, path in contents.items()}
    for parent in {path.parent for path in files if path.suffix.lower() in (".obj", ".gltf")}:
        files.update(_companions(parent))
    facts = sorted(row.model_dump_json() for row in contents) + sorted(map(file_digest, files))
    return bytes_digest("\n".join(facts).encode())


@lru_cache(1)
def open_library(folder: Path, digest: str) -> Library:
    """The same object for as long as `digest` is the same, so that a process reads each mesh once."""
    return Library(folder)
