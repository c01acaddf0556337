import json
import math
from itertools import combinations

import numpy as np
import PIL.Image
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import distance_transform_edt

from mvstride.errors import UserError
from mvstride.geoug.measuring import intrinsics_of, read_depth, run_call, write_call
from mvstride.records.record import Image, Message, Record
from mvstride.scenes import find_scenes, load_scene
from mvstride.scenes.camera import Camera
from mvstride.scenes.rooms import RoomSettings, build_rooms

WALL = np.full((512, 1000), 2.0, np.float32)


def call(tool="depth", **keys):
    return json.dumps({"tool": tool, "points": {"A": [250, 500], "B": [750, 500]}} | keys)


def shown(image, **meta):
    return Record("0", (Message("user", (image, "Which?")),), meta=meta)


def test_true_depth_gives_a_rooms_true_distances(tmp_path):
    """The truth is in the world's frame, and is held against the objects' boxes, which know no depth map."""
    build_rooms(
        tmp_path,
        2,
        settings=RoomSettings(palette="category", width=320, height=240, views=3, draft=True),
        workers=1,
    )
    errors = []
    for scene in map(load_scene, find_scenes([tmp_path])):
        for view in scene.views:
            depth = np.asarray(PIL.Image.open(scene.folder / view.depth)) / 1000
            mask = np.asarray(PIL.Image.open(scene.folder / view.mask))
            points, places = {}, {}
            for label in np.unique(mask[mask > 0]):
                inside = distance_transform_edt(np.pad(mask == label, 1))[1:-1, 1:-1]
                if inside.max() >= 3:
                    row, column = np.unravel_index(inside.argmax(), inside.shape)
                    points[f"o{label}"] = [round((column + 0.5) / 0.32), round((row + 0.5) / 0.24)]
                    place = places[f"o{label}"] = Camera.of(view).unproject(row, column, depth)
                    thing = scene.objects[label - 1]
                    assert (
                        abs((place - thing.center) @ thing.rotation) < np.array(thing.size) / 2 + 0.01
                    ).all()
            K = intrinsics_of(shown(Image(str(scene.folder / view.image)), K=view.K), depth)
            for name, value in run_call(call(points=points), depth, K).values.items():
                errors.append(abs(value - (places[name] - view.pose[:3, 3]) @ view.pose[:3, 2]))
            for pair in combinations(points, 2):
                (value,) = run_call(call("distance", points=points, pairs=[pair]), depth, K).values.values()
                errors.append(abs(value - math.dist(*map(places.get, pair))))
    assert len(errors) > 50 and np.median(errors) < 0.005 and max(errors) < 0.03


def test_distance_uses_the_given_intrinsics_or_the_fallback():
    text = call("distance", **{"from": "B"})
    assert run_call(text, WALL, None).text == '{"A":1.00}'
    assert run_call(text, WALL, np.array([[250, 0, 500], [0, 250, 256], [0, 0, 1]])).values == {"A": 4}
    assert run_call(call("distance", pairs=[["B", "A"]]), WALL, None).text == '{"B-A":1.00}'


def test_intrinsics_follow_the_images_size_and_not_its_principal_point():
    image, K = Image("unread", digest="x", size=(2000, 1024)), [[800, 0, 700], [0, 900, 600], [0, 0, 1]]
    assert intrinsics_of(shown(image, K=K), WALL).tolist() == [[400, 0, 350], [0, 450, 300], [0, 0, 1]]
    assert intrinsics_of(shown(image), WALL) is None
    for wrong in ("wide", [1, 2, 3], [[0] * 3] * 3):
        with pytest.raises(UserError, match=r"meta\.K"):
            intrinsics_of(shown(image, K=wrong), WALL)


@pytest.mark.parametrize(
    ("shape", "box", "radius", "count"),
    [
        ((1000, 1000), None, 5, 81),
        ((1000, 1000), [0, 0, 20, 20], 5, 81),
        ((1000, 1000), [0, 0, 100, 119], 10, 317),
        ((1000, 1000), [0, 0, 900, 900], 25, 1961),
        ((96, 128), None, 1, 5),
        ((96, 128), [0, 0, 1000, 1000], 5, 81),
    ],
)
def test_the_window_follows_the_box_and_the_map_and_stays_on_the_point(shape, box, radius, count):
    reading = read_depth(np.ones(shape), [500, 500], box)
    assert (reading.radius, reading.count, reading.pixel) == (radius, count, (shape[1] // 2, shape[0] // 2))


@pytest.mark.parametrize("side", [16, 96, 200, 300, 400, 512])
def test_corners_can_be_measured_at_every_size(side):
    text = call(points={"A": [0, 0], "B": [1000, 1000]})
    assert run_call(text, np.full((side, side), 2.9), None).text == '{"A":2.90,"B":2.90,"order":"A=B"}'


def test_background_and_holes_in_the_window_do_not_move_a_reading():
    depth = WALL + np.random.default_rng(0).uniform(-0.01, 0.01, WALL.shape)
    depth[:, 502:] = 9
    depth[256, 497:500] = np.nan, np.inf, -1
    reading = read_depth(depth, [500, 500])
    assert (reading.median, reading.count) == (pytest.approx(2, abs=0.003), 81 - 26 - 3)
    assert reading.deviation < 0.01


def test_a_reading_needs_twenty_pixels_and_keeps_outliers_rather_than_fall_short():
    depth = np.zeros_like(WALL)
    depth[254:258, 498:503] = np.linspace(2, 2.1, 20).reshape(4, 5)
    depth[254, 498] = 50
    assert read_depth(depth, [500, 500]).count == 20
    depth[254, 498] = 0
    assert run_call(call(points={"A": [500, 500]}), depth, None).text == '{"error":"no depth at A"}'


@pytest.mark.parametrize(
    "text",
    [
        *("", "{", "null", "[" * 100_000, "9" * 5000, call() + "}", call(["depth"]), call("size")),
        *(call(points=points) for points in ({}, [[1, 2]], None, {"<answer>": [1, 2]}, {"A" * 99: [1, 2]})),
        *(
            call(points={"A": point})
            for point in ([1], [1, 1001], [-1, 2], [True, 2], ["1", 2], [math.nan, 2])
        ),
        *(call(boxes=boxes) for boxes in ([], {"C": [0, 0, 1, 1]}, {"A": [9, 9, 1, 1]}, {"A": None})),
        *(call("distance", pairs=pairs) for pairs in ([], "AB", ["AB"], [["A", "C"]], [[{}, "A"]], [["A"]])),
        *(call("distance", **{"from": name}) for name in ("C", None, ["A"])),
        call("distance"),
        call("distance", pairs=[["A", "B"]], **{"from": "A"}),
        call("distance", points={"A": [1, 2]}, **{"from": "A"}),
        call(**{"from": "A"}),
        '{"tool":"depth","points":{"A":[1,2],"A":[3,4]}}',
    ],
    ids=lambda text: text[-40:],
)
def test_a_malformed_call_gets_a_short_error(text):
    result = run_call(text, WALL, None)
    assert list(json.loads(result.text)) == ["error"] and len(result.text) < 60 and not result.values


@settings(max_examples=200, deadline=None, database=None, derandomize=True)
@given(st.integers(0, 110), st.integers(0, 12), st.text('{}[]",:-.e019AB\\ ', max_size=4))
def test_no_damage_to_a_call_raises(start, length, inserted):
    text = call("distance", boxes={"A": [1, 2, 3, 4]}, **{"from": "B"}).replace(" ", "")
    result = run_call(text[:start] + inserted + text[start + length :], WALL, None)
    figures = {name: value for name, value in json.loads(result.text).items() if name != "order"}
    assert figures == result.values or list(figures) == ["error"]


def test_a_comparisons_call_is_answered_by_option_letter():
    from mvstride.evaluation.comparison import Comparison, Thing

    things = {"A": Thing("cup", (100, 500), (0, 0, 9, 9)), "B": Thing("jug", (400, 500), None)}
    assert (
        write_call(Comparison(things, None, True), False)
        == '{"tool":"depth","points":{"A":[100,500],"B":[400,500]}}'
    )
    text = write_call(Comparison(things, Thing("pan", (500, 500), None), True), True)
    assert json.loads(text)["boxes"] == {"A": [0, 0, 9, 9]}
    assert run_call(text, WALL, None).values == {"A": 0.8, "B": 0.2}
