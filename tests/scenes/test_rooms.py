import shutil
from collections import Counter
from itertools import combinations
from random import Random

import numpy as np
import pytest
from PIL import Image

from mvstride.errors import UserError
from mvstride.scenes import find_scenes, load_scene
from mvstride.scenes.camera import Camera
from mvstride.scenes.mesh import Mesh
from mvstride.scenes.rooms import RoomSettings, build_rooms
from mvstride.scenes.rooms.build import capture_room
from mvstride.scenes.rooms.plain.plans import ROOM_TYPES, furnish
from mvstride.scenes.rooms.shapes import triangulate
from mvstride.scenes.visibility import sightings

SMALL = RoomSettings(width=128, height=96, views=8, draft=True)


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    out = tmp_path_factory.mktemp("rooms")
    assert not build_rooms(out, 24, 1, SMALL.model_copy(update={"palette": "category"}), workers=1).failed
    return [load_scene(folder) for folder in find_scenes([out])]


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_depth_masks_poses_boxes_and_sightings_agree(scenes):
    for scene in scenes[:6]:
        for view in scene.views:
            depth = np.asarray(Image.open(scene.folder / view.depth)) / 1000
            mask = np.asarray(Image.open(scene.folder / view.mask))
            assert (depth > 0).all()
            assert set(view.sightings) == {scene.objects[label - 1].id for label in np.unique(mask) if label}
            for label, item in enumerate(scene.objects, start=1):
                rows, columns = np.nonzero(mask == label)
                if not len(rows):
                    continue
                seen = view.sightings[item.id]
                assert seen.box == (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)
                assert seen.pixels == len(rows)
                rays = np.linalg.inv(view.K) @ [columns + 0.5, rows + 0.5, np.ones(len(rows))]
                world = (view.pose[:3, :3] @ (rays * depth[rows, columns])).T + view.pose[:3, 3]
                assert (
                    np.abs((world - item.center) @ item.rotation) <= np.divide(item.size, 2) + 0.002
                ).all()


def test_visible_shares_match_a_render_of_the_object_alone():
    errors = []
    for index, kind in enumerate(ROOM_TYPES.values()):
        room = capture_room(1, index, SMALL)
        things = furnish(kind, Random(f"room 1 {index}")).things
        ids = [item.id for item in room.objects]
        for frame in room.frames[:3]:
            for name, seen in sightings(frame, ids, room.samples).items():
                triangles, labels, _ = triangulate([things[ids.index(name)]])
                alone = Mesh(triangles, labels + 1).depth_and_mask(frame.camera)[1].sum()
                if alone > 60 and seen.truncation < 0.5:
                    errors.append(abs(seen.visible - seen.pixels / alone))
    assert len(errors) > 60
    assert np.mean(errors) < 0.04
    assert max(errors) < 0.25


def test_furniture_stays_indoors_and_apart():
    for seed in range(120):
        room = furnish(list(ROOM_TYPES.values())[seed % len(ROOM_TYPES)], Random(seed))
        triangles, owners, _ = triangulate(room.things)
        solids = []
        for index, thing in enumerate(room.things):
            points = triangles[owners == index].reshape(-1, 3)
            low, high = points.min(axis=0), points.max(axis=0)
            assert (low > -1e-4).all()
            assert (high < np.add((room.length, room.width, room.height), 1e-4)).all()
            solids += [(low, high)] * (thing.model.category != "rug")
        for (low, high), (other_low, other_high) in combinations(solids, 2):
            assert (np.minimum(high, other_high) - np.maximum(low, other_low)).min() < 1e-3


def test_backrests_and_headboards_lie_behind_the_front():
    checked = set()
    for seed in range(12):
        for thing in furnish(list(ROOM_TYPES.values())[seed % len(ROOM_TYPES)], Random(seed)).things:
            if thing.model.category in ("sofa", "armchair", "chair", "office chair", "bed", "toilet"):
                points = triangulate([thing])[0].reshape(-1, 3)
                top = points[points[:, 2] > points[:, 2].max() - 0.03, :2].mean(axis=0)
                assert (top - (thing.x, thing.y)) @ (np.cos(thing.heading), np.sin(thing.heading)) < -0.1
                checked.add(thing.model.category)
    assert len(checked) == 6


def test_rooms_have_many_kinds_some_unique_and_some_to_count(scenes):
    counts = [Counter(item.category for item in scene.objects) for scene in scenes]
    assert len({scene.regions[0].category for scene in scenes}) == 6
    assert len({item.category for scene in scenes for item in scene.objects if item.front}) >= 20
    assert np.mean([sum(number == 1 for number in count.values()) for count in counts]) >= 7
    assert {number for count in counts for number in count.values()} >= {1, 2, 3, 4, 5}
    assert not any("chair" in count and count.keys() & {"armchair", "office chair"} for count in counts)


def test_cameras_overlap_in_chains_and_move_every_way(scenes):
    overlaps, motions, tilts = [], Counter(), Counter()
    for scene in scenes:
        tilts.update(np.sign(view.pose[2, 2]) for view in scene.views)
        for index in range(1, len(scene.views)):
            overlaps.append(scene.covisibility[index][index - 1])
            forwards = np.linalg.inv(scene.views[index - 1].pose) @ scene.views[index].pose
            for step in (forwards, np.linalg.inv(forwards)):  # Questions take a pair in either order.
                parts = {"side": step[0, 3], "ahead": step[2, 3], "turn": step[0, 2]}
                motions.update((name, value > 0) for name, value in parts.items() if abs(value) > 0.3)
    assert np.mean(np.array(overlaps) > 0.1) > 0.9
    assert min(tilts[sign] for sign in (-1, 0, 1)) > 0.12 * tilts.total()
    assert len(motions) == 6
    assert min(motions.values()) > 0.15 * 2 * len(overlaps)


def test_a_full_render_differs_from_a_draft_in_pixels_only():
    draft, full = (capture_room(0, 0, SMALL.model_copy(update={"draft": flag})) for flag in (True, False))
    assert draft.objects == full.objects
    assert np.array_equal(draft.frames[0].mask, full.frames[0].mask)
    assert 0.3 < np.abs(draft.images[0].astype(int) - full.images[0]).mean() < 12


def test_projection_undoes_unprojection(scenes):
    camera = Camera.of(scenes[0].views[0])
    rows, columns = np.indices((camera.height, camera.width)).reshape(2, -1)
    inside, pixel, depth = camera.project(camera.unproject(rows, columns, np.full((96, 128), 2.5)))
    assert inside.all()
    assert np.array_equal(pixel, np.arange(96 * 128))
    assert depth == pytest.approx(2.5, abs=1e-4)


def test_the_bytes_do_not_depend_on_workers_or_on_resuming(tmp_path, run):
    command = ["rooms", "--seed", 5, "--size", "64x48", "--views", 3, "--out", tmp_path / "resumed"]
    run(*command, "--count", 2)
    shutil.move(tmp_path / "resumed" / "room-5-00001", tmp_path / "resumed" / ".room-5-00001.partial")
    assert "3 made, 1 already there" in run(*command, "--count", 4)
    build_rooms(tmp_path / "parallel", 4, 5, RoomSettings(width=64, height=48, views=3), workers=2)
    assert contents(tmp_path / "resumed") == contents(tmp_path / "parallel")


def test_other_rooms_and_other_files_are_never_replaced(tmp_path, run):
    run("rooms", "--count", 1, "--size", "64x48", "--views", 2, "--out", tmp_path)
    (tmp_path / "room-9-00000").mkdir()
    (tmp_path / "room-9-00000" / "notes.txt").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(UserError, match="made with width 64, not 96"):
        run("rooms", "--count", 2, "--size", "96x48", "--views", 2, "--out", tmp_path)
    with pytest.raises(UserError, match="did not make it"):
        run("rooms", "--count", 1, "--seed", 9, "--out", tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(("size", "message"), [("96", "look like 640x480"), ("8x8", "width: .* 32")])
def test_a_bad_size_is_refused(tmp_path, run, size, message):
    with pytest.raises(UserError, match=message):
        run("rooms", "--count", 1, "--size", size, "--out", tmp_path)


def test_a_headlamp_changes_the_light_alone_and_makes_far_surfaces_darker():
    plain, lit = (capture_room(1, 0, SMALL.model_copy(update={"headlamp": on})) for on in (False, True))
    np.testing.assert_array_equal(lit.frames[0].depth, plain.frames[0].depth)
    dimming = lit.images[0].sum(-1) / plain.images[0].sum(-1).clip(1)
    assert np.corrcoef(dimming.ravel(), 1 / lit.frames[0].depth.ravel())[0, 1] > 0.5
