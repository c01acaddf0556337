import json
import shutil
from collections import Counter

import numpy as np
import pytest

from mvstride.errors import UserError
from mvstride.questions.audit.checks import read_dataset
from mvstride.questions.generation.generate import generate
from mvstride.scenes import load_scene
from mvstride.scenes.infinigen import import_infinigen
from mvstride.scenes.infinigen.names import category
from tests.scenes.layouts import asset_name, write_boxes, write_infinigen


def imported(source, out, boxes=None):
    assert import_infinigen(source, out, boxes, workers=1).failed == {}
    return load_scene(out / source.name)


def pairs(scene, room):
    truth = {asset_name(number, item): item for number, item in enumerate(room.objects)}
    assert len(scene.objects) > 8
    return [(item, truth[item.id]) for item in scene.objects]


def length_and_height(item):
    return max(item.size[:2]), item.size[2]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("TVStandFactory(1).spawn_asset(2).001", "TV stand"),
        ("TVFactory(1).spawn_asset(2)", "TV"),
        ("TableDiningFactory(1).spawn_asset(2)", "dining table"),
        ("StaticSofaFactory(1).spawn_asset(2)", "sofa"),
        ("BedFactory(1).spawn_placeholder(2)", None),
        ("dining-room_0/0.floor", None),
    ],
)
def test_names_become_categories(name, expected):
    assert category(name) == expected


@pytest.mark.parametrize("opengl", [True, False])
def test_boxes_and_fronts_are_exact_where_the_files_hold_them(tmp_path, opengl):
    room = write_infinigen(tmp_path / "scene", 1, opengl=opengl, views=8)
    if not opengl:
        write_boxes(tmp_path / "scene" / "boxes.json", room)
    scene = imported(tmp_path / "scene", tmp_path / "out")
    for item, truth in pairs(scene, room):
        assert item.size_trusted == (item.category != "door")
        if item.size_trusted:
            assert item.center == pytest.approx(truth.center, abs=1e-3)
            assert length_and_height(item) == pytest.approx(length_and_height(truth), abs=1e-3)
        assert item.front is None or item.front == pytest.approx(truth.front, abs=1e-3)
    assert {item.category for item in scene.objects if item.front} >= {"picture", "window"}
    for view, frame in zip(scene.views, room.frames, strict=True):
        assert (view.width, view.height) == (160, 120)
        assert view.pose == pytest.approx(frame.camera.pose)
        pixels = sum(seen.pixels for seen in view.sightings.values())
        assert pixels / (160 * 120) == pytest.approx((frame.mask > 0).mean(), abs=0.01)


def test_recovered_boxes_say_how_wrong_they_may_be(tmp_path):
    found = []
    for index in range(4):
        room = write_infinigen(tmp_path / f"scene{index}", index, size=(240, 180))
        scene = imported(tmp_path / f"scene{index}", tmp_path / "out")
        found += pairs(scene, room)
        assert scene.floor_height == pytest.approx(0, abs=0.005)
        for region in scene.regions:
            assert region.category == room.regions[0].category
            assert np.array(region.polygon) == pytest.approx(np.array(room.regions[0].polygon), abs=0.03)
    within = [
        np.linalg.norm(np.subtract(item.center, truth.center)) <= item.center_error for item, truth in found
    ]
    assert np.mean(within) > 0.9
    assert np.median([item.center_error for item, _ in found]) < 0.15
    trusted = [(item, truth) for item, truth in found if item.size_trusted]
    assert 10 < len(trusted) < len(found)
    for item, truth in trusted:
        assert length_and_height(item) == pytest.approx(length_and_height(truth), rel=0.15)
    assert all(np.dot(item.front, truth.front) > 0.98 for item, truth in found if item.front)


def test_opengl_copies_of_one_mesh_are_separate_objects(tmp_path):
    room = write_infinigen(tmp_path / "scene", opengl=True, views=1)
    frames = tmp_path / "scene" / "frames"
    (listing,), (packed,) = frames.glob("Objects/*/*"), frames.glob("ObjectSegmentation/*/*")
    entries = json.loads(listing.read_text())
    counts = np.bincount(room.frames[0].mask.ravel())[1:]
    first, second = (entries[index] for index in np.argsort(-counts)[:2])
    first["instance_ids"].append([4, 5, 6])
    first["model_matrices"] += second["model_matrices"]
    with np.load(packed) as stored:
        mask = stored["vals"][stored["indices"]].reshape(stored["shape"])
    copy = mask == second["object_index"]
    for kind, array in [
        ("ObjectSegmentation", np.where(copy, first["object_index"], mask)),
        ("InstanceSegmentation", np.where(copy[..., None], [4, 5, 6], [1, 2, 3])),
    ]:
        (path,) = frames.glob(f"{kind}/*/*")
        path.unlink()
        np.save(path.with_suffix(".npy"), array)
    listing.write_text(json.dumps(entries))
    seen = imported(tmp_path / "scene", tmp_path / "out").views[0].sightings
    pixels = [seen[f"{first['name']}#{instance}"].pixels * 4 for instance in ("1-2-3", "4-5-6")]
    assert pixels == pytest.approx(np.sort(counts)[::-1][:2], rel=0.1)


@pytest.mark.parametrize("has_digests", [True, False])
def test_a_source_may_move_but_an_edit_of_the_same_size_is_refused(tmp_path, has_digests):
    write_infinigen(tmp_path / "in" / "room", size=(64, 48), views=2)
    out = tmp_path / "out"
    stored = imported(tmp_path / "in" / "room", out).folder / "scene.json"
    if not has_digests:  # as earlier releases wrote it
        values = json.loads(stored.read_text())
        values["meta"] = {"origin": {"images": "0123456789ab", "boxes": None, "max_views": 40}}
        del values["retakes"]
        for item in values["objects"]:
            del item["gaze"]
        stored.write_text(json.dumps(values))
    before, moved = stored.read_bytes(), (tmp_path / "in").rename(tmp_path / "moved")
    assert import_infinigen(moved, out, workers=1).kept == ["room"]

    depth = next(moved.glob("room/frames/Depth/camera_0/*.npy"))
    size = depth.stat().st_size
    np.save(depth, np.load(depth) * 0.9)
    assert depth.stat().st_size == size
    with pytest.raises(UserError, match=depth.name if has_digests else "other files or options"):
        import_infinigen(moved, out, workers=1)
    assert stored.read_bytes() == before


def test_broken_scenes_are_named_and_the_rest_kept(tmp_path, run):
    write_infinigen(tmp_path / "in" / "good", size=(64, 48), views=2)
    for name in ("cut short", "no depth", "strange boxes"):
        shutil.copytree(tmp_path / "in" / "good", tmp_path / "in" / name)
    next((tmp_path / "in" / "cut short").glob("frames/Objects/*/*")).write_text('{"a": ')
    shutil.rmtree(tmp_path / "in" / "no depth" / "frames" / "Depth")
    (tmp_path / "in" / "strange boxes" / "boxes.json").write_text('{"objects": []}')
    (tmp_path / "in" / "unrendered" / "coarse").mkdir(parents=True)
    with pytest.raises(UserError) as caught:
        run("infinigen", tmp_path / "in", "--out", tmp_path / "out")
    for cause in (
        r"cut short: cannot read .*Objects_",
        r"no depth: .*Depth_0.* is missing",
        "another scene's",
        "unrendered: ",
    ):
        caught.match(cause)
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["good"]


@pytest.fixture(scope="module")
def bedroom(samples, tmp_path_factory):
    """The real scene from Infinigen's own files, the same with exported boxes, and Blender's own numbers."""
    source, out = samples / "infinigen-bedroom", tmp_path_factory.mktemp("bedroom")
    truth = {entry["name"]: entry for entry in json.loads((source / "truth.json").read_text())["objects"]}
    return imported(source, out / "own"), imported(source, out / "boxed", source / "truth.json"), truth


def test_the_real_bedroom_has_its_furniture_floor_and_outline(bedroom):
    for scene in bedroom[:2]:
        kinds = [item.category for item in scene.objects]
        assert [kinds.count(kind) for kind in ("bed", "window", "door", "mattress", "pillow")] == [
            2,
            5,
            1,
            0,
            0,
        ]
        assert scene.floor_height == pytest.approx(0.14, abs=0.005)
        assert scene.regions[0].category == "bedroom"
        assert np.ptp(scene.regions[0].polygon, axis=0) == pytest.approx((8.22, 7.22), abs=0.02)


def test_the_real_bedrooms_recovered_boxes_and_fronts_match_blenders(bedroom):
    own, boxed, truth = bedroom
    assert sum(item.front is not None for item in own.objects) == 13
    for item, exact in zip(own.objects, boxed.objects, strict=True):
        matrix = np.array(truth[item.id]["matrix_world"])
        if item.front:
            assert item.front == pytest.approx(
                -matrix[:3, 1] if item.category == "window" else matrix[:3, 0], abs=0.02
            )
        if exact.center_error == 0:
            center = matrix[:3, :3] @ np.mean(truth[item.id]["bound_box"], axis=0) + matrix[:3, 3]
            assert exact.center == pytest.approx(center, abs=0.03)
        assert np.linalg.norm(np.subtract(item.center, exact.center)) < item.center_error + 0.03
        if item.size_trusted:
            assert length_and_height(item) == pytest.approx(length_and_height(exact), rel=0.03)


def test_the_real_bedroom_yields_questions_of_all_three_levels(bedroom, tmp_path):
    for name, scene in zip(("own", "boxed"), bedroom, strict=False):
        generate([scene.folder], tmp_path / name, workers=1)
        levels = Counter(row["meta"]["level"] for _, row in read_dataset(tmp_path / name))
        assert min(levels[level] for level in (1, 2, 3)) > 30


def test_a_bed_is_measured_without_its_bedding_or_not_at_all(bedroom):
    own, boxed = (scene.by_id["BedFactory(4950300).spawn_asset(8173613)"] for scene in bedroom[:2])
    assert boxed.size_trusted and not own.size_trusted
    assert sorted(boxed.size[:2]) == pytest.approx([1.69, 2.04], abs=0.02)  # Its comforter is 2.3 m wide.


def test_a_bed_is_not_asked_about_where_its_spikes_show(bedroom):
    for scene in bedroom[:2]:
        shown = {name: seen.visible for name, seen in scene.views[5].sightings.items()}
        assert shown.pop("BedFactory(8799795).spawn_asset(6359590)") == 0 < max(shown.values())


def test_the_784_metre_bed_and_the_cabinet_through_the_wall_get_the_boxes_that_show(bedroom):
    for scene in bedroom[:2]:
        bed = scene.by_id["BedFactory(8799795).spawn_asset(6359590)"]
        assert not bed.size_trusted
        assert bed.size[2] < 1.1
        assert scene.views[5].sightings[bed.id].box[1] > 90  # Its spikes reach row 22.
        assert scene.by_id["KitchenCabinetFactory(8402345).spawn_asset(8611112)"].corners[:, 1].max() < 4.9
