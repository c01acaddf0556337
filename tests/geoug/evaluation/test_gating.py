import csv
import json
import sys
from types import SimpleNamespace

import numpy as np
import PIL.Image
import pytest

from mvstride.errors import UserError
from mvstride.evaluation.runner import Evaluation
from mvstride.geoug import wordings
from mvstride.geoug.evaluation.ask import typed_comparison
from mvstride.geoug.wordings import GATED_PROMPT
from mvstride.inference.backends import LocalBackend
from tests.evaluation.comparisons import (
    QUESTION,
    comparison_questions,
    png,
    scripted_reason,
    untrained_folder,
    wall,
)
from tests.evaluation.support import colour_questions, read, write

ALL = ("--circular", "--depth", "stored", "--controls", "never,always,readout")


@pytest.fixture
def data(tmp_path):
    return comparison_questions(tmp_path / "data")


@pytest.fixture
def asked(monkeypatch):
    """Puts the script in the model's place, and gathers (mode, record) of all that it is asked."""
    calls = []

    def reason(generator, records, provider, gate, **sampling):
        calls.extend((gate, record) for record in records)
        return scripted_reason(generator, records, provider, gate, **sampling)

    def respond(records, **sampling):
        calls.extend(("direct", record) for record in records)
        return ((index, [SimpleNamespace(text="A", finished=True)]) for index in range(len(records)))

    monkeypatch.setitem(sys.modules, "mvstride.geoug.gate.controller", SimpleNamespace(reason=reason))
    monkeypatch.setattr(LocalBackend, "generator", SimpleNamespace(respond=respond))
    return calls


@pytest.fixture
def model(asked, tmp_path):
    return untrained_folder(tmp_path / "model", "adaptive")


def scores(out):
    return {path.parent.name: json.loads(path.read_text()) for path in out.glob("*/score.json")}


def gate_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_each_mode_keeps_its_drafts_decisions_and_rate(mvstride, model, data, tmp_path, asked):
    printed = mvstride("eval", model, data, "--out", tmp_path / "out", *ALL)
    found = {
        name: (s["mode"], s["accuracy"], s["generation_rate"]) for name, s in scores(tmp_path / "out").items()
    }
    assert found == {
        "records": ("adaptive", 7 / 8, 0.5),
        "records+never": ("never", 0.5, 0),
        "records+always": ("always", 1, 1),
        "records+readout": ("readout", 1, 1),
    }
    row = next(row for row in read(tmp_path / "out/records/predictions.jsonl") if row["id"] == "q2#1")
    assert [row[key] for key in ("draft", "probability", "generated")] == ["B", 0.9, True]
    assert row["measured"] == {"A": 2, "B": 3}
    assert {record.messages[0].text for _, record in asked} == {GATED_PROMPT}
    assert all(label in printed for label in ("never", "always - never", "readout", "random gate"))


def test_controls_are_added_to_finished_results(mvstride, model, data, tmp_path, asked):
    mvstride("eval", model, data, "--out", tmp_path / "out", *ALL[:3])
    mvstride("eval", model, data, "--out", tmp_path / "out", *ALL, "--controls", "adaptive")
    assert [mode for mode, _ in asked] == ["adaptive"] * 16 + ["never"] * 16 + ["always"] * 16


@pytest.mark.parametrize("change", ["mode", "provider", "map", "K"])
def test_results_of_another_mode_or_depth_are_never_mixed(mvstride, model, data, tmp_path, change):
    arguments = ["eval", model, data, "--out", tmp_path / "out", "--depth", "stored"]
    mvstride(*arguments)
    if change == "map":
        write(data.parent / "s0/depth.png", png(wall(4000, 3000)))
    if change == "K":
        write(data, [row | {"meta": row["meta"] | {"K": np.eye(3).tolist()}} for row in read(data)])
    other = write(tmp_path / "other/config.json", {"model_type": "zoedepth"}).parent
    with pytest.raises(UserError, match="holds results made with another"):
        mvstride(*arguments, *{"mode": ["--mode", "always"], "provider": ["--depth", other]}.get(change, []))


def test_by_default_only_comparisons_are_gated(mvstride, model, data, tmp_path, asked):
    plain = colour_questions(data.parent / "plain", 2)
    write(
        data,
        [*read(data), *(row | {"id": f"c{row['id']}", "images": ["s0/view.png"] * 2} for row in read(plain))],
    )
    mvstride("eval", model, data, f"records.plain={plain}", "--out", tmp_path / "out", *ALL[1:])
    found = scores(tmp_path / "out")
    assert {name: score["count"] for name, score in found.items()} == {
        "records": 10,
        "records.plain": 2,
    } | {f"records+{mode}": 8 for mode in ("never", "always", "readout")}
    assert (found["records"]["generation_rate"], found["records.plain"]["mode"]) == (0.5, "direct")
    assert "2 of 10 questions" in found["records"]["notes"][0]
    assert [record.messages[0].role for mode, record in asked if mode == "direct"] == ["user"] * 4


def test_readout_needs_no_model_and_sees_another_scenes_depth_with_its_image(mvstride, tmp_path):
    data = comparison_questions(tmp_path / "data", 4)
    (data.parent / "s1/depth.png").rename(data.parent / "s1/other.png")
    write(
        data,
        [
            row | {"meta": row["meta"] | {"depth": "other.png"}} if row["solution"] == "B" else row
            for row in read(data)
        ],
    )
    mvstride(
        "eval", "stored", data, "--out", tmp_path / "out", "--mode", "readout", "--views", "all,other,none"
    )
    found = {
        name: (score["accuracy"], score["failed_calls"]) for name, score in scores(tmp_path / "out").items()
    }
    assert found == {"records": (1, 0), "records@other": (0, 0), "records@none": (0, 1)}


def test_what_cannot_work_is_refused_before_anything_is_asked(mvstride, model, data, tmp_path, asked):
    def refused(message, *arguments):
        with pytest.raises(UserError, match=message):
            mvstride("eval", *arguments, "--out", tmp_path / "out")

    refused("has no generation head", model, data)
    refused("not trained for the mode always", untrained_folder(tmp_path / "drafts", "never"), data, *ALL)
    refused(
        "readout needs questions with",
        model,
        colour_questions(tmp_path / "plain"),
        "--mode=readout",
        *ALL[1:3],
    )
    refused("controls", model, data, "--controls", "sometimes")
    refused("endpoint", "m", data, "--mode", "never", "--endpoint", "http://127.0.0.1:1/v1")
    (data.parent / "s3/depth.png").unlink()
    refused(r"q6: its depth map .* does not exist", model, data, *ALL)
    assert not asked and not (tmp_path / "out").exists()


def test_a_pipeline_skips_the_modes_that_a_model_cannot_do(tmp_path):
    def kept(trained, head=False, **settings):
        folder = untrained_folder(tmp_path / f"{trained}{head}", trained)
        write(folder / ("generation/head.yaml" if head else "other"), b"")
        suited = Evaluation(controls="never,always,readout", **settings).suited_to(folder)
        return suited.mode, suited.controls

    assert kept("direct") == kept("direct", mode="adaptive") == (None, [])
    assert kept("never", head=True) == kept("never", depth="stored") == (None, ["never", "readout"])
    assert kept("adaptive", head=True, mode="always") == ("always", ["never", "always", "readout"])


def test_ask_tells_the_draft_the_decision_and_the_measurements(mvstride, model, data, tmp_path):
    scene, out = data.parent / "s1", tmp_path / "depth.png"
    arguments = ["ask", model, scene / "view.png", "--question", QUESTION, "--depth", scene / "depth.png"]
    assert "Measurements: none\nAnswer: A. cup" in mvstride(*arguments, "--mode", "never", "--out", out)
    assert not out.exists()
    assert mvstride(*arguments, "--out", out).splitlines()[2:6] == [
        "Draft: A. cup [250, 500]",
        "Probability of generating: 90.0%",
        "Measurements: A 3.00 m, B 2.00 m",
        "Answer: B. jug [750, 500]",
    ]
    picture = np.asarray(PIL.Image.open(out))
    ringed = (picture[180:210] == 255).all(axis=-1).any(axis=0)
    assert ringed[110:150].any() and ringed[370:410].any() and not ringed[200:330].any()
    with pytest.raises(UserError, match="already exists"):
        mvstride(*arguments, "--out", scene / "view.png")


def test_ask_reads_out_a_typed_distance_question_with_the_given_field_of_view(mvstride, data):
    question = "Which is farther from [500, 500]? A. [0, 500] B. the box at [500, 0, 1000, 1000]"
    scene = data.parent / "s0"
    arguments = ["ask", scene / "depth.png", scene / "view.png", "--question", question, "--mode", "readout"]
    assert "A 1.42 m, B 0.75 m\nAnswer: A" in mvstride(*arguments)
    assert "A 2.25 m, B 1.50 m" in mvstride(*arguments, "--fov", 90)


def test_readout_understands_every_generated_wording_and_refuses_to_guess():
    for (has_anchor, closer), texts in wordings.QUESTIONS.items():
        for text in texts:
            stem = text.format(anchor="the pan at [5, 6]") + wordings.COORDINATE_NOTES["point"]
            comparison = typed_comparison(f"{stem}\nA. the cup at [1, 2]\nB. the jug at [3, 4]")
            assert (bool(comparison.anchor), comparison.closer) == (has_anchor, closer)
    for stem in (
        "Which is taller?",
        "Which is closer to the sofa?",
        "Closer or farther?",
        "Closer to [1, 2, 3]?",
    ):
        with pytest.raises(UserError):
            typed_comparison(f"{stem} A. [1, 2] B. [3, 4]")
    with pytest.raises(UserError, match="word it like"):
        typed_comparison("Which is closer? A. the cup B. the jug")


def test_the_report_gives_the_figures_worked_out_by_hand(mvstride, model, data, tmp_path):
    """Drafts are wrong in questions 2, 3, 6 and 7; the gate generates in 0, 2, 3 and 6."""
    mvstride("eval", model, data, "--out", tmp_path / "out", *ALL)
    mvstride("report", tmp_path / "out")
    report = tmp_path / "out/report"
    figures = {row["figure"]: float(row["value"]) for row in gate_rows(report / "gates.csv")}
    assert {name: value for name, value in figures.items() if "failed" not in name} == {
        **{"never": 0.5, "always": 1, "always: fix rate": 1, "always: harm rate": 0, "always - never": 0.5},
        **{"adaptive": 0.875, "adaptive: generation rate": 0.5},
        **{"adaptive: fix rate": 0.75, "adaptive: harm rate": 0},
        **{"random gate": 0.75, "adaptive - random gate": 0.125, "AUC": 14 / 16},
        **{"oracle": 1, "oracle: generation rate": 0.5, "readout": 1},
    }
    curve = [
        (8 * float(row["rate"]), 8 * float(row["accuracy"])) for row in gate_rows(report / "gate_curves.csv")
    ]
    assert curve == [(0, 4), (1, 5), (2, 6), (3, 6), (4, 7), (5, 8), (8, 8)]
    assert "(gate-1.svg)" in (report / "report.md").read_text() and (report / "gate-1.svg").exists()
    assert "Accuracy against generation rate" in (report / "report.html").read_text()
    assert "+never" not in (report / "scores.csv").read_text()


def test_runs_share_a_table_in_which_one_models_folders_are_one_column(mvstride, model, data, tmp_path):
    other = untrained_folder(tmp_path / "other", "adaptive")
    runs = {"mine": (model, "adaptive"), "mine-always": (model, "always"), "mine-never": (model, "never")}
    runs |= {"theirs": (other, "adaptive")}
    for name, (folder, mode) in runs.items():
        mvstride("eval", folder, data, "--out", tmp_path / name, *ALL[:3], "--mode", mode)
    printed = mvstride("report", *(tmp_path / name for name in runs), "--out", tmp_path / "report")
    rows = {
        (row["run"], row["figure"]): float(row["value"]) for row in gate_rows(tmp_path / "report/gates.csv")
    }
    assert {run for run, _ in rows} == {"mine", "theirs"}
    assert ("mine", "adaptive - random gate") in rows and ("theirs", "always") not in rows
    assert rows["theirs", "never"] == 0.5 and "theirs: never was not run" in printed


def test_a_report_removes_its_own_stale_gate_files_and_keeps_a_users(mvstride, model, data, tmp_path):
    mvstride("eval", model, data, "--out", tmp_path / "gated", *ALL[:3])
    mvstride("eval", model, data, "--out", tmp_path / "direct", "--mode", "direct")
    for run in ("gated", "direct"):
        mvstride("report", tmp_path / run, "--out", tmp_path / "report")
    assert not list(tmp_path.glob("report/gate*"))
    write(tmp_path / "report/gates.csv", b"mine")
    with pytest.raises(UserError, match=r"gates\.csv was not written by"):
        mvstride("report", tmp_path / "gated", "--out", tmp_path / "report")
