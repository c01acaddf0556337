import json
import re
import shutil

import pytest

from mvstride.errors import UserError
from mvstride.questions.review.sampling import sample_records
from mvstride.questions.review.view import _map
from mvstride.scenes import load_scene

HOSTILE = "</script><b id=injected>'\"&{{ 1 }}"


@pytest.fixture
def copy(dataset, tmp_path):
    shutil.copytree(dataset.parent, tmp_path / "copy")
    return tmp_path / "copy" / dataset.name


@pytest.fixture
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (path := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


def test_the_map_puts_things_on_the_side_where_camera_1_sees_them(dataset):
    checked = 0
    for row in sample_records(dataset, 20, only=["object_bearing"]):
        drawn = _map(
            load_scene(dataset / row["meta"]["folder"]), row["meta"]["views"], row["meta"]["objects"]
        )
        (x, y), (camera_x, camera_y) = drawn["objects"][-1]["at"], drawn["cameras"][0][0]
        assert y < camera_y
        if side := re.search(r"\b(left|right)\b\.?$", row["solution"]):
            assert (x < camera_x) == (side[1] == "left")
            checked += 1
    assert checked >= 3


def test_a_lost_scene_costs_only_its_map_and_a_users_page_is_kept(copy, run):
    for path in copy.parent.glob("rooms/*/scene.json"):
        path.unlink()
    assert "warning: no map for room-" in run("view", copy, "--count", 3)
    run("view", copy, "--count", 2)
    assert (copy / "view.html").read_text().count("<article>") == 2
    (copy / "view.html").write_text("mine")
    with pytest.raises(UserError, match="did not write it"):
        run("view", copy)


def test_marks_survive_a_reload_and_travel_in_a_file(copy, run, rows_of, browser, tmp_path):
    first = next(row for row in rows_of(copy / "stage2.jsonl") if row["meta"]["task"] == "total_count")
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
    assert page.locator("#tally").inner_text().startswith("1 right, 1 wrong")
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
    assert elsewhere.locator("#tally").inner_text().startswith("0 right, 0 wrong")
    elsewhere.set_input_files("#file", tmp_path / "page.html")
    elsewhere.get_by_text("not a file of saved marks").wait_for()
    elsewhere.set_input_files("#file", tmp_path / "marks.json")
    elsewhere.get_by_text("1 right, 1 wrong").wait_for()
    assert (troubles, requests) == ([], {(tmp_path / "page.html").as_uri()})
