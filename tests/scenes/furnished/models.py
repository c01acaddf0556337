"""A small library of boxes, each with a red front."""

from pathlib import Path

import numpy as np
import pytest
import trimesh

SWEET_HOME = Path("/usr/share/sweethome3d/furniture")
needs_sweet_home = pytest.mark.skipif(not SWEET_HOME.is_dir(), reason="needs Debian's sweethome3d-furniture")

TABLE = """file,category,width,depth,height,front,place,author,license
box.glb,sofa,2,0.9,0.8,z,,Box maker,CC-BY-4.0
box.glb,bed,1.5,2,0.6,z,,,
box.glb,dining table,1.5,0.9,0.75,,,,
box.glb,chair,0.45,0.45,0.9,z,,,
box.glb,desk,1.3,0.7,0.75,z,,,
box.glb,dresser,1,0.45,0.9,z,,,
box.glb,toilet,0.4,0.7,0.8,z,,,
box.glb,cup,0.1,0.1,0.12,,,,
box.glb,plant,0.4,0.4,1.2,,floor,,
box.glb,person,0.45,0.3,1.7,z,,,
box.glb,robot,0.5,0.5,1.1,z,,,
box.glb,gadget,0.2,0.2,0.2,,,,
"""


def write_box(path, front=(0, 0, 1), extents=(1, 1, 1)):
    box = trimesh.creation.box(extents)
    colours = np.where((box.face_normals @ front > 0.5)[:, None], (255, 0, 0), (0, 0, 255))
    box.unmerge_vertices()
    box.visual = trimesh.visual.ColorVisuals(box, vertex_colors=np.repeat(colours, 3, axis=0))
    box.export(path)


def write_library(folder):
    folder.mkdir(exist_ok=True)
    write_box(folder / "box.glb")
    (folder / "assets.csv").write_text(TABLE)
    return folder
