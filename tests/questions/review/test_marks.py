"""The viewer in a browser: no mark is lost between pages, tabs and files."""

import json
from pathlib import Path

import pytest

from mvstride.questions.review.view import write_page


@pytest.fixture(scope="module")
def pages(dataset, tmp_path_factory):
    """Two samples with no record in common."""
    folder = tmp_path_factory.mktemp("pages")
    write_page(dataset, folder / "first.html", 4, only=["object_box", "object_count", "camera_turn"])
    write_page(dataset, folder / "second.html", 2, only=["object_bearing"])
    return folder


@pytest.fixture
def tab(browser, pages):
    """Opens a page in a new tab. All of a test's tabs share one browser profile."""
    errors = []

    def open_tab(name="first", script=""):
        page = profile.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.add_init_script(script)
        page.goto((pages / f"{name}.html").as_uri())
        page.wait_for_selector("body:not([inert])")
        return page

    with browser.new_context() as profile:
        yield open_tab
    assert errors == []


def mark(page, number, verdict=None, note=None):
    pair = page.locator(".main").nth(number)
    if verdict:
        pair.locator(f"[value={verdict}]").click()
    if note is not None:
        pair.locator("input").fill(note)


def saved(page):
    with page.expect_download() as download:
        page.click("#save")
    return json.loads(Path(download.value.path()).read_bytes())["marks"]


def load(page, marks, encoding="utf-8"):
    page.evaluate("document.querySelector('#status').value = ''")
    content = json.dumps({"format": 1, "marks": marks}).encode(encoding)
    page.set_input_files("#file", {"name": "marks.json", "mimeType": "application/json", "buffer": content})
    page.locator("#status").wait_for()
    return page.inner_text("#status")


def said(marks):
    return [(mark["verdict"], mark["note"]) for mark in marks]


def test_an_older_file_loaded_on_another_page_leaves_newer_marks(tab):
    first = tab()
    mark(first, 0, "right", "fine")
    older = saved(first)
    mark(first, 0, "wrong", "two sofas")
    second = tab("second")
    mark(second, 0, "right")
    for _ in range(2):
        assert "Loaded 1 mark, 1 of them from other pages" in load(second, older)
    first.close()
    first = tab()
    marks = saved(first)
    assert said(marks) == [("wrong", "two sofas"), ("right", "")]
    assert said(marks[0]["earlier"]) == [("right", "fine")]
    assert first.locator(".earlier:visible").all_inner_texts() == ["Earlier: right, “fine”"]

    first.evaluate("localStorage.clear()")
    load(first, older)
    assert "1 differed" in load(first, marks)  # The newer wins from a file too.
    assert saved(first) == marks


def test_a_file_without_times_opens_whole_and_is_saved_whole_after_a_reload(tab):
    page = tab()
    here = [json.loads(pair.get_attribute("data-pair")) for pair in page.locator(".main").all()]
    fields = {"id": "room/1", "step": None, "task": "facing", "question": "Où?", "answer": "left"}
    old = [
        {"key": here[0]["key"], **fields, "verdict": "wrong", "note": "caché"},
        {"key": "0123456789abcdef", **fields, "verdict": None, "note": "of another sample"},
    ]
    assert "not a file of saved marks" in load(page, [old[0], {"key": "k", "verdict": "maybe"}])
    assert saved(page) == []
    load(page, old, "utf-8-sig")
    page.reload()
    page.wait_for_selector("body:not([inert])")
    assert sorted(saved(page), key=old.index) == old
    assert page.locator(".main input").first.input_value() == "caché"

    mark(page, 1, "right")
    load(page, [{"key": here[1]["key"], **fields, "verdict": "right", "note": "a colleague's note"}])
    assert said(saved(page))[-1] == ("right", "a colleague's note")


def test_two_tabs_add_to_each_others_marks(tab):
    one, other = tab(), tab()
    mark(one, 0, note="a note")
    other.wait_for_function("() => document.querySelector('.main input').value === 'a note'")
    mark(other, 0, "wrong")
    one.get_by_text("0 right, 1 wrong").wait_for()
    mark(one, 1, "right")
    other.get_by_text("1 right, 1 wrong").wait_for()
    assert said(saved(one)) == said(saved(other)) == [("wrong", "a note"), ("right", "")]


def test_the_storage_is_left_alone_until_the_browser_has_answered(browser, pages):
    with browser.new_page() as page:
        page.add_init_script(
            "navigator.locks.query = () => new Promise((resolve) => { window.answer = resolve; });"
            "window.reads = 0; Storage.prototype.getItem = () => { window.reads += 1; return null; };"
        )
        page.goto((pages / "second.html").as_uri())
        assert page.evaluate("reads") == 0
        page.evaluate("answer()")
        assert page.evaluate("reads") == 2


def test_a_browser_that_stores_nothing_says_so_and_still_saves(tab):
    page = tab(script="Storage.prototype.setItem = () => { throw new Error('full'); }")
    mark(page, 0, "wrong", "kept")
    assert "save them before you leave" in page.inner_text("#status")
    assert said(saved(page)) == [("wrong", "kept")]


def test_filters_combine_and_the_count_follows_them_at_a_phones_width(tab):
    page = tab()
    page.set_viewport_size({"width": 390, "height": 800})

    def shown():
        types = page.locator("article:visible").evaluate_all("all => all.map(one => one.dataset.type)")
        return types, page.inner_text("#left")

    assert shown() == (["camera_turn", "object_box", "object_count", "camera_turn"], "4 of 4 records left")
    page.select_option("#level", "1")
    page.select_option("#filter", "unmarked")
    mark(page, 1, "wrong")
    assert shown() == (["object_box", "object_count"], "1 of 2 records left")
    page.select_option("#type", "object_box")
    assert shown() == ([], "0 of 1 record left") and page.is_visible("#none")
    page.select_option("#filter", "wrong")
    assert shown()[0] == ["object_box"]
    assert page.evaluate("document.documentElement.scrollWidth") == 390
