"""report.html in a browser."""

import base64
import json

import pytest

from mvstride.evaluation.report import write_report
from tests.evaluation.stored import first_right, store
from tests.evaluation.support import colour_questions, read, write

MARKUP = "<img src=x onerror=\"document.title='ran'\"><script>document.title='ran'</script>"
COLOURS = dict(zip("ABCD", ("red", "green", "blue", "white"), strict=True))


def mismatched(number, solution):
    return f"{solution}. {COLOURS['BCDA'['ABCD'.index(solution)]]}"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    root = tmp_path_factory.mktemp("page")
    data = colour_questions(root / "data", 8)
    question = {"messages": [{"role": "user", "content": "<image><image>How far?"}], "solution": "2 m"}
    numbers = write(root / "data/numbers.jsonl", [read(data)[0] | question | {"meta": {"tolerance": "10%"}}])
    replies = {
        "base": mismatched,
        "sft": first_right(2),
        "cold_start": first_right(8),
        "grpo": first_right(6),
    }
    for stage, reply in replies.items():
        store(root / "full" / stage / "eval/colours", data, reply)
        store(root / "full" / stage / "eval/distances", numbers, lambda *_: "3 m")
    store(root / "other/sft/eval/colours", data, lambda *_: MARKUP)
    old = json.loads((path := root / "full/base/eval/colours/samples.json").read_text())
    added = {"why", "tolerance", "credit", "videos"}
    old["samples"] = [{key: sample[key] for key in sample.keys() - added} for sample in old["samples"]]
    path.write_text(json.dumps(old))
    rewards = {f"rewards/{'a long name ' * 3}{number}": number for number in range(5)}
    write(root / "full/grpo/metrics.jsonl", [{"step": step, "reward": 1} | rewards for step in (1, 2)])
    return write_report([root / "full", root / "other"]).page


@pytest.fixture
def page(browser, report):
    with browser.new_page(viewport={"width": 390, "height": 800}) as page:
        page.goto(report.as_uri())
        yield page


def rows(table):
    return table.locator("tbody tr").evaluate_all(
        "rows => rows.map(r => [...r.cells].map(c => c.textContent.trim()))"
    )


def test_any_two_stages_can_be_compared(page):
    assert page.locator("#compare option").count() == 10
    for pair, change in {
        "full: sft to full: grpo": "+50.0",
        "full: cold_start to other: sft": "-100.0",
    }.items():
        page.select_option("#compare select", label=f"From {pair}")
        assert page.locator(".pair:visible").count() == 1
        assert rows(page.locator(".pair:visible"))[0][1].startswith(change)


def test_the_best_and_the_chance_level_are_marked_and_accuracies_have_their_headings(page):
    accuracy = page.locator("table").nth(1)
    assert accuracy.locator("tbody tr").first.locator(".best").all_inner_texts() == ["100.0"]
    assert [row[-1] for row in rows(accuracy)] == ["25.0", "25.0", "25.0", "-"]
    assert [row[0] for row in rows(page.locator("details table").first)] == [
        *("Score", "accuracy", "Accuracy by level", "1", "3"),
        *("Replies", "mode", "no readable answer, %", "cut off, %"),
    ]


def test_each_wrong_reply_has_its_reason_and_each_image_its_number(page):
    card = (
        page.locator("article", has_text="Colour 0?").or_(page.locator("article", has_text="Colour 1?")).first
    )
    assert card.locator("figcaption").all_text_contents() == ["Image 1", "Image 2"]
    verdicts = card.locator("dt").all_text_contents()
    assert verdicts[0].startswith("full: base wrong: ") and "A" in verdicts[0] and "B" in verdicts[0]
    assert verdicts[1] == "full: sft right"
    distance = page.locator("article", has_text="How far?").text_content()
    assert (
        "Answer: 2 m (tolerance: 10%)" in distance
        and "wrong: its answer is outside the tolerance: 10%" in distance
    )


def test_row_names_stay_in_view_on_a_phone(page):
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    box = page.locator(".scroll").nth(1)
    name, last = box.locator("tbody th").first, box.locator("tbody tr").first.locator("td").last
    left = name.bounding_box()["x"]
    assert box.evaluate("box => { box.scrollLeft = 1e4; return box.scrollLeft; }") > 50
    assert name.bounding_box()["x"] == left and name.bounding_box()["width"] < 160
    assert last.bounding_box()["x"] + last.bounding_box()["width"] <= 390


def test_a_legend_lies_below_its_curves_and_inside_its_picture(page):
    svg = base64.b64decode(page.get_attribute("[alt='Reward by step']", "src").partition(",")[2]).decode()
    page.goto("about:blank")
    page.set_content(svg)
    legend, axes, whole = (page.locator(name).bounding_box() for name in ("#legend_1", "#axes_1", "svg"))
    assert legend["y"] >= axes["y"] + axes["height"]
    assert whole["x"] <= legend["x"] and legend["x"] + legend["width"] <= whole["x"] + whole["width"]


def test_nothing_from_a_reply_runs(page, tmp_path):
    assert page.title() == "full, other - mvstride" and MARKUP in page.locator("dd").all_text_contents()
    page.goto(write(tmp_path / "unescaped.html", f"<title>t</title>{MARKUP}".encode()).as_uri())
    assert page.title() == "ran"
