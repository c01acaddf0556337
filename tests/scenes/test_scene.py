import json
import re

import numpy as np
import pytest
from PIL import Image

from mvstride.errors import UserError
from mvstride.scenes import find_scenes, load_scene, save_scene

IDENTITY = np.eye(3).tolist()


def box(name, center, size):
    return {
        "id": name,
        "category": "crate",
        "center": center,
        "size": size,
        "rotation": IDENTITY,
        "front": None,
    }


def view(image, x=0.0, backwards=False):
    """At height 1, looking along +Y. A metre at depth d spans 500 / d pixels."""
    sign = -1 if backwards else 1
    pose = [[sign, 0, 0, x], [0, 0, sign, 0], [0, -1, 0, 1], [0, 0, 0, 1]]
    matrix = [[500, 0, 320], [0, 500, 240], [0, 0, 1]]
    return {"image": image, "width": 640, "height": 480, "K": matrix, "camera_to_world": pose}


def minimal():
    objects = [
        box(1, [-0.25, 2.005, 1], [0.5, 0.01, 2]),
        box("half hidden", [0, 5.005, 1], [2, 0.01, 1]),
        box("hidden", [-0.5, 4, 1], [0.2, 0.2, 0.2]),
        box("half out", [3.2, 5.005, 1], [1, 0.01, 1]),
    ]
    return {
        "format": 1,
        "objects": objects,
        "views": [view("a.png"), view("b.png", 0.1), view("c.png", 0, True)],
    }


def write(folder, values=None, **options):
    folder.mkdir(parents=True)
    for name in "abc":
        Image.new("RGB", (640, 480)).save(folder / f"{name}.png")
    (folder / "scene.json").write_text(json.dumps(values or minimal(), indent=1), **options)
    return folder


def test_a_scene_of_boxes_alone_gets_sightings_with_occlusion_and_truncation(tmp_path):
    scene = load_scene(write(tmp_path / "salle à manger", encoding="utf-8-sig", newline="\r\n"))
    seen = scene.views[0].sightings
    assert scene.name == "salle à manger"
    assert set(seen) == {"1", "half hidden", "half out"}
    assert seen["half hidden"].box == (320, 190, 420, 290)
    assert seen["half hidden"].pixels == 100 * 100
    assert seen["half hidden"].visible == pytest.approx(0.5, abs=0.05)
    assert (seen["half hidden"].truncation, seen["half out"].visible) == (0, 1)
    assert seen["half out"].truncation == pytest.approx(0.5, abs=0.05)
    assert scene.views[2].sightings == {}
    assert scene.covisibility[0][1] > 0.8
    assert scene.covisibility[0][2] == 0
    assert scene.floor_height == 0


def two_rooms():
    """The camera's room ends at y = 3. The wall's own window lies just beyond its outline."""
    objects = [box("near", [-1, 2.5, 1], [0.3] * 3), box("next door", [0, 6, 1], [1] * 3)]
    objects.append(box("window", [1.2, 3.1, 1], [0.5, 0.1, 0.5]))
    return minimal() | {"objects": objects, "views": [view("a.png")]}


def visible(folder):
    return {name: seen.visible for name, seen in load_scene(folder).views[0].sightings.items()}


def test_what_lies_behind_a_rooms_outline_is_neither_clear_nor_absent(tmp_path):
    regions = [{"category": "hall", "polygon": [[-2, -1], [2, -1], [2, 3], [-2, 3]]}]
    assert visible(write(tmp_path / "open", two_rooms()))["next door"] == 1
    walled = write(tmp_path / "walled", two_rooms() | {"regions": regions})
    assert visible(walled) == {"near": 1, "next door": 0, "window": 1}


def with_depth(folder, depth):
    """A crate whose face covers columns 220 to 420 and rows 140 to 340, and a door beside it."""
    objects = [box("crate", [0, 3, 1], [1, 1, 1]), box("door", [1.5, 4.05, 1], [0.5, 0.1, 2])]
    write(folder, minimal() | {"objects": objects, "views": [view("a.png") | {"depth": "depth.png"}]})
    Image.fromarray(depth).save(folder / "depth.png")
    return load_scene(folder).views[0].sightings


def test_occlusion_comes_from_the_depth_map(tmp_path):
    depth = np.full((480, 640), 4000, np.uint16)
    depth[140:340, 220:420] = 2500
    assert with_depth(tmp_path / "bare", depth)["crate"].box == (220, 140, 420, 340)
    depth[:, 300:] = 1000  # a partition that no box describes
    seen = with_depth(tmp_path / "screened", depth)
    assert list(seen) == ["crate"]
    assert (seen["crate"].box, seen["crate"].pixels) == ((220, 140, 300, 340), 80 * 200)
    assert seen["crate"].visible == pytest.approx(0.4, abs=0.01)


@pytest.mark.parametrize("millimetres", [0, 4000])
def test_a_box_that_the_depth_map_neither_hides_nor_fills_is_neither_clear_nor_absent(tmp_path, millimetres):
    assert with_depth(tmp_path / "room", np.full((240, 320), millimetres, np.uint16))["crate"].visible == 0


@pytest.mark.parametrize(
    ("depth", "message"),
    [(np.ones((480, 640), np.uint8), "not a depth map"), (np.ones((640, 480), np.uint16), "is 480x640")],
)
def test_a_picture_that_is_not_the_views_depth_is_refused(tmp_path, depth, message):
    with pytest.raises(UserError, match=message):
        with_depth(tmp_path / "room", depth)


def test_several_rooms_without_their_walls_are_refused(tmp_path):
    values = two_rooms()
    values["objects"][0]["category"], values["objects"][1]["category"] = "double bed", "Toilet"
    with pytest.raises(UserError, match=r"several rooms \(it has a Toilet and a double bed\).*`regions`"):
        load_scene(write(tmp_path / "flat", values))
    values = two_rooms()
    values["objects"][1]["center"][1] = 22.5
    with pytest.raises(UserError, match="span 20 m"):
        load_scene(write(tmp_path / "house", values))


def test_what_a_tables_box_hides_may_show_between_its_legs(tmp_path):
    values = minimal()
    values["objects"][0]["category"] = "dining table"
    assert visible(write(tmp_path / "room", values))["hidden"] == 0


def test_a_saved_scene_loads_unchanged(tmp_path):
    scene = load_scene(write(tmp_path / "room"))
    save_scene(scene, tmp_path / "room")
    assert load_scene(tmp_path / "room").model_dump() == scene.model_dump()


def test_spellings_of_a_category_are_one_category(tmp_path):
    values = minimal()
    for item, spelling in zip(
        values["objects"], ["TV stand", "tv_stand", "Tv\u00a0 Stand ", "crate"], strict=True
    ):
        item["category"] = spelling
    scene = load_scene(write(tmp_path / "room", values))
    assert [item.category for item in scene.objects] == ["TV stand"] * 3 + ["crate"]


def test_a_scene_may_be_empty(tmp_path):
    assert load_scene(write(tmp_path / "room", minimal() | {"objects": []})).views[0].sightings == {}


@pytest.mark.parametrize(
    ("where", "value", "message"),
    [
        (("format",), 2, "upgrade mvstride"),
        (("views",), [], "views: List should have at least 1"),
        (("objects", 1, "id"), "1", "object id '1' is used more than once"),
        (("objects", 0, "size"), [1, 0, 1], "objects.0.size.1: Input should be greater than 0"),
        (("objects", 0, "center"), [0, float("nan"), 0], "finite"),
        (("objects", 0, "front"), [0, 2, 0], "unit vector"),
        (("objects", 0, "category"), "<image>", "objects.0.category: must be one line"),
        (("objects", 0, "rotation"), (2 * np.eye(3)).tolist(), "not a rotation"),
        (("objects", 0, "rotation"), np.diag([1, 1, -1]).tolist(), "reflection"),
        (("objects", 0, "fornt"), [1, 0, 0], "objects.0.fornt"),
        (
            ("views", 1, "camera_to_world"),
            np.transpose(view("", 1)["camera_to_world"]).tolist(),
            "transposed",
        ),
        (("views", 0, "K"), [[0.8, 0, 0.5], [0, 1.1, 0.5], [0, 0, 1]], "give it in pixels"),
        (("views", 0, "image"), "gone.png", "gone.png does not exist"),
        (("views", 0, "width"), 800, "a.png is 640x480, not 800x480"),
        (("covisibility",), [[1]], "must be 3x3"),
    ],
)
def test_a_faulty_scene_is_refused_with_the_cause(tmp_path, where, value, message):
    values = inner = minimal()
    for key in where[:-1]:
        inner = inner[key]
    inner[where[-1]] = value
    with pytest.raises(UserError, match=re.escape(message)):
        load_scene(write(tmp_path / "room", values))


def test_cameras_in_another_convention_are_refused(tmp_path):
    values = minimal()
    for entry in values["views"]:
        entry["camera_to_world"] = (entry["camera_to_world"] @ np.diag([1, -1, -1, 1])).tolist()
    with pytest.raises(UserError, match="OpenGL"):
        load_scene(write(tmp_path / "room", values))


def test_scenes_are_found_once_and_half_written_ones_never(tmp_path):
    first, second = write(tmp_path / "z" / "a"), write(tmp_path / "b")
    write(tmp_path / ".c.partial")
    (tmp_path / "z" / "loop").symlink_to(tmp_path)
    assert find_scenes([tmp_path, second / "scene.json", first]) == [first, second]
    (tmp_path / "empty").mkdir()
    with pytest.raises(UserError, match=r"no scene\.json under"):
        find_scenes([tmp_path / "empty"])


@pytest.mark.parametrize(("objects", "cameras"), [(1000, 1000), (100, 100), (1, 1000)])
def test_a_scene_in_smaller_units_is_refused_unless_it_says_metres(tmp_path, objects, cameras):
    values = minimal()
    for item in values["objects"]:
        item.update({key: [objects * length for length in item[key]] for key in ("center", "size")})
    for camera in values["views"]:
        for row in camera["camera_to_world"][:3]:
            row[3] *= cameras
    with pytest.raises(UserError, match="lengths must be in metres"):
        load_scene(write(tmp_path / "small", values))
    assert len(load_scene(write(tmp_path / "vast", values | {"meta": {"units": "metres"}})).objects) == 4
