import re
import shutil
import zipfile
from importlib.resources import files

import numpy as np
import pytest
import trimesh
from PIL import Image

from mvstride.errors import UserError
from mvstride.scenes.camera import Camera, intrinsics, upright_poses
from mvstride.scenes.rooms.furnished.library import Library, library_digest
from mvstride.scenes.rooms.furnished.plans import PLANNED
from mvstride.scenes.rooms.furnished.surfaces import Surfaces
from mvstride.scenes.rooms.furnished.sweethome import SELECTION
from mvstride.scenes.rooms.furnished.table import read_table
from tests.scenes.furnished.models import SWEET_HOME, TABLE, needs_sweet_home, write_box, write_library

# Upright in the plane z = 0, with the texture's top at the top.
QUAD = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nvt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\nusemtl a\nf 1/1 2/2 3/3 4/4\n"
RED, GREEN, BLUE, NOTHING = 0, 1, 2, -1


def only_model(folder, table):
    (folder / "assets.csv").write_text(table)
    library = Library(folder)
    ((row,),) = library.rows.values()
    return library.model(row)


def from_the_front(model):
    """The strongest colour in each quarter of a view from before the model."""
    pose = upright_poses(np.array([[model.size[0] / 2 + 1, 0, model.size[2] / 2]]), np.array([np.pi]), 0)[0]
    camera, surfaces = Camera(intrinsics(2, 2, 50), pose, 2, 2), Surfaces(model.at(0, 0, 0, 0), [])
    hits = surfaces.cast(camera, camera.all_rays())
    return np.where(hits.triangle < 0, NOTHING, surfaces.albedo(hits, 1e4).argmax(axis=0)).tolist()


@pytest.mark.parametrize(
    ("front", "up", "vector", "size"),
    [
        ("+Z", "", (0, 0, 1), (3, 1, 2)),
        ("-x", "", (-1, 0, 0), (1, 3, 2)),
        ("'-y", "z", (0, -1, 0), (2, 1, 3)),
    ],
)
def test_a_model_is_turned_to_face_forward(tmp_path, front, up, vector, size):
    write_box(tmp_path / "a.glb", vector, (1, 2, 3))
    model = only_model(tmp_path, f"file,category,front,up\na.glb,crate,{front},{up}")
    assert model.has_front and model.size == pytest.approx(size)
    assert from_the_front(model) == [RED] * 4


def test_one_side_scales_the_whole_model_and_no_front_is_assumed(tmp_path):
    write_box(tmp_path / "a.obj", extents=(100, 200, 300))
    model = only_model(tmp_path, "file,category,height\na.obj,crate,50 cm")
    assert not model.has_front and model.size == pytest.approx((0.75, 0.25, 0.5))
    with pytest.raises(UserError, match="would be 300 m long: give its real height"):
        only_model(tmp_path, "file,category\na.obj,crate")


@pytest.mark.parametrize("suffix", ["obj", "glb"])
def test_a_texture_is_upright_and_unmirrored_and_its_holes_are_holes(tmp_path, suffix):
    quarters = np.uint8([[(255, 0, 0, 255), (0, 255, 0, 255)], [(0, 0, 255, 255), (255, 0, 0, 0)]])
    Image.fromarray(quarters.repeat(8, 0).repeat(8, 1)).save(tmp_path / "a.png")
    (tmp_path / "a.mtl").write_text("newmtl a\nKd 1 1 1\nmap_Kd a.png\n")
    (tmp_path / "a.obj").write_text(f"mtllib a.mtl\n{QUAD}")
    mesh = trimesh.load_mesh(tmp_path / "a.obj")
    mesh.visual.material = mesh.visual.material.to_pbr()
    mesh.visual.material.alphaMode = "MASK"
    mesh.export(tmp_path / "a.glb")
    model = only_model(tmp_path, f"file,category,front\na.{suffix},poster,z")
    assert from_the_front(model) == [RED, GREEN, BLUE, NOTHING]


@pytest.mark.parametrize(("backed", "seen"), [(True, RED), (False, GREEN)])
def test_glass_shows_the_models_own_insides_and_nothing_else(tmp_path, backed, seen):
    (tmp_path / "a.mtl").write_text("newmtl a\nKd 0 1 0\nd 0.3\nnewmtl b\nKd 1 0 0\n")
    dial = "v 0 0 -.1\nv 1 0 -.1\nv 1 1 -.1\nv 0 1 -.1\nusemtl b\nf 5/1 6/2 7/3 8/4\n"
    (tmp_path / "a.obj").write_text(f"mtllib a.mtl\n{QUAD}{dial * backed}")
    assert from_the_front(only_model(tmp_path, "file,category\na.obj,clock")) == [seen] * 4


def test_a_curve_is_shaded_smoothly_and_an_edge_sharply(tmp_path):
    trimesh.creation.cylinder(0.5, 1, sections=16).export(tmp_path / "a.glb")
    geometry = only_model(tmp_path, "file,category,up\na.glb,drum,z").at(0, 0, 0, 0)
    side = np.ptp(geometry.triangles[..., 2], axis=1) > 0.5
    assert geometry.normals[side][..., :2] == pytest.approx(2 * geometry.triangles[side][..., :2], abs=0.08)
    assert np.abs(geometry.normals[~side][..., 2]) == pytest.approx(1)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: re.sub(r"(?<=\d)\.(?=\d+[;])", ",", text.replace(",", ";")),
        lambda text: (
            "My models\n\n" + text.replace(",", "\t").replace("file\tcategory", "File\tCategory") + "\t\t\n"
        ),
        lambda text: text.replace("\n", ",remarks\n").replace("0.75", "7.5E-01").replace(",2,", ",2E+00,"),
        lambda text: text.replace(",", ", ").replace("dining table", "Dining_Table"),
    ],
)
def test_a_table_as_people_save_it_is_the_same_library(tmp_path, saved):
    clean = library_digest(write_library(tmp_path))
    (tmp_path / "assets.csv").write_text(saved(TABLE), newline="")
    assert library_digest(tmp_path) == clean


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("name,kind\nbox.glb,sofa", "file and category are required"),
        ("file,category,Height (cm)\nbox.glb,sofa,5", "without a unit"),
        ("file,category", "lists no model"),
        ("file,category,hight\nbox.glb,sofa,1", "unknown column 'hight'; did you mean 'height'"),
        ("file,category,height\n\nbox.glb,sofa,85", "line 3: height: 85 m is no size"),
        ("file,category,height\nbox.glb,sofa,0,85", "line 2 has more cells than columns"),
        ("file,category,front\nbox.glb,sofa,-y", "if the file has Z up, set up to z"),
        ("file,category\nbox.glb,", "line 2: category"),
        ("file,category\ngone.glb,sofa", "lists gone.glb, but there is no"),
        ("file,category\nassets.csv,sofa", "must be one of .obj, .glb, .gltf"),
        ("file,category\nbroken.glb,sofa", "cannot read .*broken.glb"),
    ],
)
def test_a_bad_table_or_model_is_named(tmp_path, table, message):
    (write_library(tmp_path) / "broken.glb").write_text("not a model")
    with pytest.raises(UserError, match=message):
        only_model(tmp_path, table)


def test_the_digest_follows_the_models_and_not_where_they_lie(tmp_path):
    (tmp_path / "one").mkdir()
    (tmp_path / "one" / "a.obj").write_text(f"mtllib a.mtl\n{QUAD}")
    (tmp_path / "one" / "a.mtl").write_text("newmtl a\nKd 1 0 0\n")
    (tmp_path / "one" / "assets.csv").write_text("file,category\na.obj,poster")
    moved = shutil.copytree(tmp_path / "one", tmp_path / "two")
    (moved / "rooms" / "room").mkdir(parents=True)
    for name in ("scene.json", "view-00.jpg"):
        (moved / "rooms" / "room" / name).touch()
    assert library_digest(moved) == library_digest(tmp_path / "one")
    (moved / "a.mtl").write_text("newmtl a\nKd 0 1 0\n")
    assert library_digest(moved) != library_digest(tmp_path / "one")


def test_a_sweet_home_archive_gives_sizes_turns_and_credits(tmp_path):
    file = "blendswap-cc-0/oakChair/oakChair.obj"
    facts = {
        "model": f"/{file}",
        "name": r"Ch\u00eane",
        "creator": "A",
        "width": 80,
        "depth": 50,
        "height": 90,
    }
    facts["modelRotation"] = "0 0 -1 0 1 0 1 0 0"  # turns +x to +z
    write_box(tmp_path / "a.obj", front=(1, 0, 0))
    with zipfile.ZipFile(tmp_path / "a.sh3f", "w") as archive:
        archive.writestr(
            "PluginFurnitureCatalog.properties", "".join(f"{k}#7={v}\r\n" for k, v in facts.items())
        )
        archive.write(tmp_path / "a.obj", file)
    library = Library(tmp_path)
    model = library.model(*library.rows["chair"])
    assert model.size == pytest.approx((0.5, 0.8, 0.9)) and from_the_front(model) == [RED] * 4
    assert (model.credits[0].title, model.credits[0].author) == ("Chêne", "A")
    assert "publicdomain/zero" in model.credits[0].license


def test_a_plan_places_each_chosen_category():
    categories = {row.category for row in read_table(SELECTION)}
    assert len(categories) >= 60 and categories <= PLANNED


@pytest.mark.slow
@needs_sweet_home
def test_sweet_home_has_every_chosen_model_and_backrests_lie_behind_the_front():
    library = Library(SWEET_HOME)
    assert sum(map(len, library.rows.values())) == len(read_table(SELECTION))
    for category in ("sofa", "armchair", "chair", "office chair", "toilet"):
        for row in library.rows[category]:
            heights = library.model(row).geometry.heights
            from_the_back = heights[:, len(heights[0]) // 3 : -len(heights[0]) // 3].max(axis=1)
            assert from_the_back.argmax() < len(from_the_back) / 2, row.file


def test_models_that_are_hard_to_recognise_are_not_in_the_shipped_table():
    """Two radiators with flat fronts, and a table lamp that passes for a column at a floor lamp's size."""
    table = files("mvstride.scenes.rooms.furnished").joinpath("sweethome3d.csv").read_text(encoding="utf-8")
    assert "/radiator3.obj" in table
    assert not any(f"/{name}.obj" in table for name in ("radiator", "modernRadiator", "table_lamp"))
