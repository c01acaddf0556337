from itertools import combinations

import numpy as np
import pytest
from matplotlib.path import Path as Polygon
from PIL import Image

from mvstride.errors import UserError
from mvstride.pipeline.inputs.kinds import read_input
from mvstride.questions.generation.generate import generate
from mvstride.questions.settings import GeneratorSettings
from mvstride.scenes import find_scenes, load_scene
from mvstride.scenes.camera import Camera
from mvstride.scenes.rooms import RoomSettings, build_rooms
from mvstride.scenes.rooms.build import capture_room
from mvstride.settings import validate
from tests.questions import oracle
from tests.questions.worlds import read
from tests.scenes.furnished.models import SWEET_HOME, TABLE, needs_sweet_home, write_library

SMALL = {"width": 64, "height": 48}


@pytest.fixture(scope="module")
def assets(tmp_path_factory):
    return write_library(tmp_path_factory.mktemp("assets"))


@pytest.fixture(scope="module")
def scenes(assets, tmp_path_factory):
    out = tmp_path_factory.mktemp("rooms")
    settings = RoomSettings(assets=assets, **SMALL, view_sets=["walk:6", "tour:4"])
    assert not build_rooms(out, 12, 1, settings, workers=1).failed
    return [load_scene(folder) for folder in find_scenes([out])]


def surface(scene, view):
    """The point, the label and the colour of each pixel."""
    depth, mask, image = (
        np.asarray(Image.open(scene.folder / f)) for f in (view.depth, view.mask, view.image)
    )
    assert depth.all()
    return Camera.of(view).unproject(*np.indices(depth.shape), depth / 1000), mask, image.astype(int)


def room_of(scene, point):
    return next(
        (n for n, room in enumerate(scene.regions) if Polygon(room.polygon).contains_point(point[:2])), None
    )


def test_masks_lie_in_their_boxes_and_fronts_are_the_models_own(scenes):
    redness = {True: [], False: []}
    for scene in scenes:
        for view in scene.views:
            points, mask, image = surface(scene, view)
            for label, item in enumerate(scene.objects, start=1):
                local = (points[mask == label] - item.center) @ item.rotation
                assert (np.abs(local) <= np.divide(item.size, 2) + 0.002).all()
                if item.category in ("dresser", "desk", "robot", "bed", "chair"):
                    front = (points[mask == label] - item.center) @ item.front > item.size[0] / 2 - 0.003
                    red = image[mask == label] @ (1, 0, -1) > 0
                    for side in redness:
                        redness[side] += red[front == side].tolist()
    assert np.mean(redness[True]) > 0.9 and np.mean(redness[False]) < 0.1


def test_rooms_bend_and_open_into_each_other(scenes):
    assert {len(room.polygon) for scene in scenes for room in scene.regions} == {4, 6}
    assert {len(scene.regions) for scene in scenes} == {1, 2}
    glimpses = 0
    for scene in scenes:
        for view in scene.views:
            room = room_of(scene, view.pose[:3, 3])
            if room is None:  # the camera stands in the doorway
                (((x, near), (_, far)),) = scene.meta["doorways"]
                assert abs(view.pose[0, 3] - x) <= 0.06 and near < view.pose[1, 3] < far
                continue
            glimpses += any(room_of(scene, scene.by_id[name].center) != room for name in view.sightings)
        for item in scene.objects:
            shrunk = item.center + 0.9 * (item.corners - item.center)
            assert {room_of(scene, corner) for corner in shrunk} in ({0}, {1}), item.id
    assert glimpses


def test_small_things_stand_on_furniture_and_unknown_categories_are_placed(scenes):
    cups = [(scene, item) for scene in scenes for item in scene.objects if item.category == "cup"]
    assert len(cups) > 3 and {"robot", "gadget"} <= {
        item.category for scene in scenes for item in scene.objects
    }
    for scene, cup in cups:
        foot = np.array(cup.center) - (0, 0, cup.size[2] / 2)
        offsets = [
            ((foot - other.center) @ other.rotation, np.divide(other.size, 2)) for other in scene.objects
        ]
        assert any(abs(at[2] - half[2]) < 0.002 and (np.abs(at[:2]) < half[:2]).all() for at, half in offsets)


def test_only_chairs_under_tables_and_things_on_rugs_share_space(scenes):
    for scene in scenes:
        for a, b in combinations(scene.objects, 2):
            shared = np.minimum(a.corners.max(0), b.corners.max(0)) - np.maximum(
                a.corners.min(0), b.corners.min(0)
            )
            kinds = {a.category, b.category}
            assert shared.min() < 0.002 or "rug" in kinds or kinds == {"chair", "dining table"}, (a.id, b.id)


def test_credits_name_the_objects_of_each_model(scenes):
    for scene in scenes:
        sofas = [item.id for item in scene.objects if item.category == "sofa"]
        credits = [credit for credit in scene.meta["credits"] if credit["author"]]
        assert [(c["objects"], c["author"], c["license"]) for c in credits] == [
            (sofas, "Box maker", "CC-BY-4.0")
        ] * bool(sofas)
    assert any(item.category == "sofa" for item in scenes[0].objects)


def test_the_independent_check_agrees_with_every_label(scenes, tmp_path):
    generate(
        [scene.folder for scene in scenes[:4]], tmp_path, GeneratorSettings(splits={"test": 1}), workers=1
    )
    assert {record["meta"]["level"] for record in read(tmp_path)} == {1, 2, 3}
    for record in read(tmp_path):
        oracle.verify(record, scenes[0].folder.parent)


def test_shadows_darken_the_floor_beside_furniture(assets):
    draft, full = (
        capture_room(1, 0, RoomSettings(assets=assets, width=160, height=120, views=4, draft=d))
        for d in (True, False)
    )
    assert draft.objects == full.objects
    solids = np.array(
        [(o.corners.min(0), o.corners.max(0)) for o in full.objects if o.size[2] > 0.5 > o.corners[0, 2]]
    )
    beside, away = [], []
    for frame, before, after in zip(full.frames, draft.images, full.images, strict=True):
        points = frame.camera.unproject(*np.indices(frame.depth.shape), frame.depth)
        floor = points[..., 2] < 0.015
        at = points[floor][:, None, :2]
        gap = np.maximum(solids[:, 0, :2] - at, at - solids[:, 1, :2]).max(axis=2).min(axis=1)
        dimming = (after.sum(axis=2) / before.sum(axis=2))[floor]
        beside += dimming[gap < 0.1].tolist()
        away += dimming[gap > 0.6].tolist()
    assert np.mean(beside) < 0.92 * np.mean(away)


def test_the_path_tracer_shows_the_same_scene(assets):
    pytest.importorskip("mitsuba")
    cast, traced = (
        capture_room(1, 0, RoomSettings(assets=assets, **SMALL, views=1, **more))
        for more in ({}, {"path_tracer": True, "samples": 8})
    )
    assert np.array_equal(cast.frames[0].mask, traced.frames[0].mask)
    assert np.array_equal(cast.frames[0].depth, traced.frames[0].depth)
    assert 1 < np.abs(cast.images[0].astype(int) - traced.images[0]).mean() < 20


def test_the_figure_and_retakes_work_with_assets(assets):
    room = capture_room(
        1, 0, RoomSettings(assets=assets, **SMALL, views=4, draft=True, figure=True, retakes=1)
    )
    (person,) = (item for item in room.objects if item.category == "person")
    assert room.meta["first_person"] == [{"object": person.id, "view": 3, "description": "the person"}]
    assert room.frames[3].camera.pose[:3, 2] @ person.front > 0.97
    ((retake, image),) = room.retakes
    assert retake.image == "retake-00.jpg" and np.abs(image.astype(int) - room.images[retake.view]).max() > 60


def test_aspect_ratios_vary_unless_a_size_is_given(assets):
    assert RoomSettings(assets=assets).aspect_ratio == "varied"
    assert RoomSettings(assets=assets, **SMALL).aspect_ratio == RoomSettings().aspect_ratio == "fixed"
    settings = RoomSettings(**SMALL, views=1, draft=True, aspect_ratio="varied")
    shapes = {capture_room(0, index, settings).images[0].shape[:2] for index in range(16)}
    assert len(shapes) >= 3 and all(abs(height * width / (64 * 48) - 1) < 0.05 for height, width in shapes)


def test_rooms_are_known_by_what_their_library_holds(tmp_path, run):
    first, second = write_library(tmp_path / "first"), write_library(tmp_path / "second")
    command = ["rooms", "--size", "48x32", "--views", 2, "--out", tmp_path / "rooms", "--assets"]
    run(*command, first, "--count", 1)
    assert "1 made, 1 already there" in run(*command, second, "--count", 2)
    values = {"make": "rooms", "count": 2, "width": 48, "height": 32, "views": 2}
    one, two = (read_input(values | {"assets": str(folder)}, "rooms") for folder in (first, second))
    one.write(tmp_path / "input")
    for path in (tmp_path / "rooms").glob("*/*"):
        assert path.read_bytes() == (tmp_path / "input" / path.parent.name / path.name).read_bytes()
    assert one.provenance(tmp_path).key == two.provenance(tmp_path).key
    (second / "assets.csv").write_text(TABLE.replace("robot", "statue"))
    assert one.provenance(tmp_path).key != two.provenance(tmp_path).key
    with pytest.raises(UserError, match="was made with assets"):
        run(*command, second, "--count", 3)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"path_tracer": True}, "path_tracer needs assets"),
        ({"assets": "a", "samples": 4}, "set path_tracer too"),
        ({"assets": "a", "palette": "category"}, "palette: category is for rooms without assets"),
        ({"assets": "a", "headlamp": True}, "headlamp is for rooms without assets"),
    ],
)
def test_settings_that_would_do_nothing_are_refused(values, message):
    with pytest.raises(UserError, match=message):
        validate(RoomSettings, values, "rooms")


def test_a_folder_without_models_is_refused_before_anything_is_written(tmp_path, run):
    with pytest.raises(UserError, match=r"holds neither assets\.csv nor"):
        run("rooms", "--count", 1, "--assets", tmp_path, "--out", tmp_path / "rooms")
    assert not (tmp_path / "rooms").exists()


@pytest.mark.slow
@needs_sweet_home
def test_no_mismatch_in_20000_records_of_furnished_rooms(tmp_path):
    sets = ["turn:4", "orbit:4", "walk:16", "tour:8"]
    settings = RoomSettings(
        assets=SWEET_HOME, width=128, height=96, view_sets=sets, retakes=1, draft=True, maps=False
    )
    assert not build_rooms(tmp_path / "rooms", 26, 3, settings, workers=1).failed
    scenes = map(load_scene, find_scenes([tmp_path / "rooms"]))
    assert (
        len(
            {
                scene.by_id[name].category
                for scene in scenes
                for view in scene.views
                for name in view.sightings
            }
        )
        >= 60
    )
    generate([tmp_path / "rooms"], tmp_path / "data", GeneratorSettings(splits={"test": 1}), workers=1)
    records = read(tmp_path / "data")
    assert len(records) >= 20_000
    for record in records:
        oracle.verify(record, tmp_path / "rooms")
