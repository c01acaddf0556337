import json
import math
import re
import shutil
from itertools import combinations

import pytest

from mvstride.errors import UserError
from mvstride.questions.review.floor_map import BADGE, SIDE, floor_map
from mvstride.questions.review.sampling import answer_of, sample_records
from mvstride.questions.review.subjects import subjects_of
from mvstride.scenes import load_scene

HOSTILE = "</script><b id=injected>'\"&{{ 1 }}"


@pytest.fixture
def copy(dataset, tmp_path):
    shutil.copytree(dataset.parent, tmp_path / "copy")
    return tmp_path / "copy" / dataset.name


def test_the_map_puts_things_on_the_side_where_camera_1_sees_them(dataset):
    checked = 0
    for row in sample_records(dataset, 20, only=["object_bearing"]):
        drawn = floor_map(
            load_scene(dataset / row["meta"]["folder"]), row["meta"]["views"], row["meta"]["objects"]
        )
        (x, y), (camera_x, camera_y) = drawn["objects"][-1]["at"], drawn["cameras"][0]["at"]
        assert y < camera_y
        if side := re.search(r"\b(left|right)\b\.?$", row["solution"]):
            assert (x < camera_x) == (side[1] == "left")
            checked += 1
    assert checked >= 3


def scene_of(dataset, row):
    return load_scene(dataset / row["meta"]["folder"])


def test_cameras_in_one_place_keep_their_numbers_apart(dataset):
    [row] = sample_records(dataset, 1)
    cameras = floor_map(scene_of(dataset, row), [0] * 6, [])["cameras"]
    assert len({tuple(camera["at"]) for camera in cameras}) == 1
    assert all(math.dist(a["label"], b["label"]) >= BADGE - 0.2 for a, b in combinations(cameras, 2))
    assert all(BADGE / 2 <= value <= SIDE - BADGE / 2 for camera in cameras for value in camera["label"])


def test_as_many_objects_are_outlined_as_the_answer_counts(dataset):
    rows = sample_records(dataset, 30, only=["object_count", "total_count", "many_count"])
    assert {row["meta"]["level"] for row in rows} == {1, 3}
    for row in rows:
        number = re.search(r"\d+", answer_of(row))
        roles = list(subjects_of(row, scene_of(dataset, row)).values())
        assert roles.count("counted") == (int(number[0]) if number else 0), row["id"]


def test_the_landmarks_are_the_objects_that_the_chain_names(dataset):
    for row in sample_records(dataset, 12, only=["camera_position", "camera_rotation"]):
        scene = scene_of(dataset, row)
        roles = subjects_of(row, scene)
        # A chain that reads the turn from the walls names no object.
        named = any(f"{item.category.replace('_', ' ')} " in row["meta"]["chain"] for item in scene.objects)
        assert set(roles.values()) == ({"landmark"} if named else set())
        for item in scene.objects:
            if item.id in roles:
                assert item.category.replace("_", " ") in row["meta"]["chain"]
                assert all(item.id in scene.views[view].sightings for view in row["meta"]["views"])


def test_maps_are_drawn_through_a_pipelines_link(dataset, run, tmp_path):
    (link := tmp_path / "run/inputs/generated").parent.mkdir(parents=True)
    link.symlink_to(dataset)
    assert "warning" not in run("view", link, "--count", 3, "--out", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert page.count('aria-label="Map"') == 3 and "<h1>generated</h1>" in page


def test_a_lost_scene_costs_only_its_map_and_a_users_page_is_kept(copy, run):
    for path in copy.parent.glob("rooms/*/scene.json"):
        path.unlink()
    assert "warning: no map for room-" in run("view", copy, "--count", 3)
    run("view", copy, "--count", 2)
    assert (copy / "view.html").read_text().count("<article ") == 2
    (copy / "view.html").write_text("mine")
    with pytest.raises(UserError, match="did not write it"):
        run("view", copy)


def test_marks_survive_a_reload_and_travel_in_a_file(copy, run, rows_of, browser, tmp_path):
    first = next(row for row in rows_of(copy / "stage2.jsonl") if "[" in row["meta"]["steps"][0]["answer"])
    first["messages"][0]["content"] = HOSTILE + first["messages"][0]["content"]
    first["meta"]["chain"] = HOSTILE
    (copy / "stage2.jsonl").write_text(json.dumps(first))
    run(
        "view",
        copy,
        "--only",
        "stage2",
        "--only",
        "object_box",
        "--count",
        3,
        "--out",
        tmp_path / "page.html",
    )
    shutil.rmtree(copy.parent)

    def open_page():
        page = browser.new_page()
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("console", lambda message: troubles.append(message.text))
        page.on(
            "request", lambda request: request.url.startswith(("data:", "blob:")) or requests.add(request.url)
        )
        page.goto((tmp_path / "page.html").as_uri())
        return page

    troubles, requests = [], set()
    page = open_page()
    card = page.locator("article").first
    assert card.locator(".chain").inner_text() == HOSTILE
    assert page.locator("#injected").count() == 0
    assert page.locator("article").nth(1).locator(".stated rect").count() == 1
    card.locator(".main").get_by_text("Right", exact=True).click()
    card.locator("summary").click()
    step = card.locator("details .pair").first
    step.get_by_text("Wrong", exact=True).click()
    step.locator("input").fill("fauteuil caché")
    assert card.locator(".stated rect").count() == first["meta"]["steps"][0]["answer"].count("[")
    page.reload()
    page.get_by_text("1 right, 1 wrong").wait_for()
    page.select_option("#filter", "wrong")
    assert page.locator("article:visible").count() == 1
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(tmp_path / "marks.json")
    marks = json.loads((tmp_path / "marks.json").read_bytes())["marks"]
    assert [(mark["id"], mark["step"], mark["verdict"], mark["note"]) for mark in marks] == [
        (first["id"], None, "right", ""),
        (first["id"], 1, "wrong", "fauteuil caché"),
    ]

    elsewhere = open_page()
    elsewhere.get_by_text("0 right, 0 wrong").wait_for()
    elsewhere.set_input_files("#file", tmp_path / "page.html")
    elsewhere.get_by_text("not a file of saved marks").wait_for()
    elsewhere.set_input_files("#file", tmp_path / "marks.json")
    elsewhere.get_by_text("1 right, 1 wrong").wait_for()
    assert (troubles, requests) == ([], {(tmp_path / "page.html").as_uri()})
