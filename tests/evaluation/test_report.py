import base64
import csv
import re
import shutil
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from mvstride.endpoint import Endpoint
from mvstride.errors import UserError
from mvstride.evaluation.api import evaluate
from mvstride.evaluation.report.curves import curves, points
from mvstride.evaluation.report.runs import find_runs
from tests.chat_server import chat_server
from tests.evaluation.support import asked, colour_questions, name_the_colour, read, write

MARKUP = "<img src=x onerror=\"document.title='ran'\"><script>document.title='ran'</script>"
NAME = "=1+1 <i>|[red]*a* $\\x$"


def evaluated(out, data, answer, **settings):
    with chat_server(answer) as server:
        evaluate(Endpoint(url=server.url, model="m"), [str(data)], out, **settings)
    return out


def level_one_only(body):
    return name_the_colour(body) if asked(body).partition("?")[0][-1] in "02468" else "No idea."


@pytest.fixture(scope="module")
def experiment(tmp_path_factory):
    """`full` goes from 0% to 50% to 100%. `NAME` shares its first two stages and stops there."""
    root = tmp_path_factory.mktemp("experiment")
    data = colour_questions(root / "data", 16)
    write(data, [row | {"meta": row["meta"] | {"task": MARKUP + row["meta"]["scene"]}} for row in read(data)])
    for stage, answer in {
        "base": lambda body: MARKUP,
        "sft": level_one_only,
        "grpo": name_the_colour,
    }.items():
        evaluated(root / "full" / stage / "eval", data, answer)
    write(root / "full/sft/metrics.jsonl", [{"step": step, "loss": 1 / step} for step in (1, 2, 3)])
    write(root / "full/grpo/metrics.jsonl", [{"step": 1, "reward": 0.5, f"rewards/{NAME}": 0.1}])
    (root / NAME).mkdir()
    for stage in ("base", "sft"):
        (root / NAME / stage).symlink_to(root / "full" / stage)
    return root


@pytest.fixture
def report(mvstride, tmp_path):
    return lambda *runs: mvstride("report", *runs, "--out", tmp_path / "report")


def table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.images = set(), "", []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.images += [dict(attributes)["src"]] if tag == "img" else []

    def handle_data(self, data):
        self.text += data


def test_stages_are_listed_in_order_with_what_each_changed(report, experiment, tmp_path):
    printed = report(experiment / "full")
    assert printed.splitlines()[1].split() == ["base", "sft", "grpo", "chance"]
    scores = {(r["stage"], r["level"]): float(r["accuracy"]) for r in table(tmp_path / "report/scores.csv")}
    assert [scores[stage, ""] for stage in ("base", "sft", "grpo")] == [0, 0.5, 1]
    assert (scores["sft", "1"], scores["sft", "3"]) == (1, 0)
    changes = [
        (r["from_stage"], r["stage"], r["level"], float(r["difference"]))
        for r in table(tmp_path / "report/differences.csv")
    ]
    assert changes[3:] == [("sft", "grpo", "", 0.5), ("sft", "grpo", "1", 0), ("sft", "grpo", "3", 1)]


def test_an_ablations_last_stage_is_compared_with_the_first_runs(report, experiment, tmp_path):
    assert "Differences from full: grpo" in report(experiment / "full", experiment / NAME)
    overall = table(tmp_path / "report/differences.csv")[-3]
    assert (overall["stage"], overall["from_stage"], float(overall["difference"])) == ("sft", "grpo", -0.5)
    assert float(overall["low"]) < -0.5 < float(overall["high"])


def test_an_ablation_of_one_stage_is_also_compared_with_that_stage(report, experiment, tmp_path):
    shutil.copytree(experiment / "full/base", tmp_path / "pooled/sft")
    report(experiment / "full", tmp_path / "pooled")
    rows = [
        row
        for row in table(tmp_path / "report/differences.csv")
        if row["run"] == "pooled" and not row["level"]
    ]
    assert {row["from_stage"]: float(row["difference"]) for row in rows} == {"grpo": -1, "sft": -0.5}


def test_evaluation_and_stage_folders_are_runs_too(report, experiment):
    printed = report(experiment / "full/base/eval", experiment / "full/grpo")
    assert printed.splitlines()[1].split() == ["base/eval", "full/grpo", "chance"]
    assert "+100.0" in printed


def test_different_questions_are_never_paired(report, experiment, tmp_path):
    fewer = evaluated(tmp_path / "fewer", experiment / "data/test.jsonl", name_the_colour, limit=4)
    printed = report(experiment / "full/grpo", fewer)
    assert "not all asked the same questions" in printed and "--limit 4" in printed
    assert table(tmp_path / "report/differences.csv") == []


def test_text_stays_text_everywhere(report, experiment, tmp_path):
    assert NAME in report(experiment / "full", experiment / NAME)
    assert {row["run"] for row in table(tmp_path / "report/scores.csv")} == {"full", f"'{NAME}"}
    page = Page((tmp_path / "report/report.html").read_text())
    rendered = Page(
        MarkdownIt("js-default", {"html": True}).render((tmp_path / "report/report.md").read_text())
    )
    for document in (page, rendered):
        assert MARKUP in document.text and NAME in document.text
        assert document.tags.isdisjoint({"script", "i", "em"})
    assert not rendered.images
    assert {source.partition(";")[0] for source in page.images} == {"data:image/jpeg", "data:image/svg+xml"}
    charts = [
        base64.b64decode(source.partition(",")[2]).decode() for source in page.images if "svg" in source[:20]
    ]
    assert [NAME in Page(chart).text for chart in charts] == [False, True]


def test_a_run_in_progress_is_reported_as_far_as_it_is(report, experiment, tmp_path):
    run = shutil.copytree(experiment / "full", tmp_path / "running")
    (run / "grpo/eval/records/score.json").unlink()
    with (run / "grpo/metrics.jsonl").open("a") as log:
        log.write('{"step": 2, "reward": NaN}\n{"step": 3, "rew')
    assert "grpo has not finished records." in report(run)
    shutil.rmtree(run / "sft/eval")
    report(run / "sft")
    assert "No evaluation has finished yet" in (tmp_path / "report/report.html").read_text()


def test_a_users_own_report_is_kept(report, experiment, tmp_path):
    notes = write(tmp_path / "report/report.md", b"mine")
    with pytest.raises(UserError, match="was not written by"):
        report(experiment / "full")
    assert notes.read_bytes() == b"mine"
    with pytest.raises(UserError, match="holds no scores"):
        report(experiment / "data")


def test_long_curves_are_averaged_and_a_repeated_step_counts_once():
    assert points([{"step": 1, "loss": 9}, {"step": 1, "loss": 2}, {"step": 1, "eval_loss": 5}], "loss") == [
        (1, 2)
    ]
    assert points([{"step": step, "loss": step % 2} for step in range(600)], "loss")[:2] == [
        (0.5, 0.5),
        (2.5, 0.5),
    ]


def test_the_late_loss_gets_a_chart_of_its_own_only_where_the_start_flattens_it(tmp_path):
    def charts(loss):
        write(tmp_path / "metrics.jsonl", [{"step": step, "loss": loss(step)} for step in range(1, 101)])
        return curves(find_runs([tmp_path]))["training"]

    assert list(charts(lambda step: 2 - step / 100)) == ["Loss"]
    late = charts(lambda step: 0.1 + 10 / step)["Loss, second half"]
    texts = Page(base64.b64decode(late.partition(",")[2]).decode()).text
    ticks = [float(number) for number in re.findall(r"\b0\.\d+", texts)]
    assert len(ticks) > 3 and min(ticks) >= 0.19 and max(ticks) <= 0.31
