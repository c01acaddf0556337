import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from mvstride.endpoint import Endpoint
from mvstride.errors import UserError
from mvstride.evaluation.api import ask, evaluate
from tests.chat_server import chat_server
from tests.evaluation.support import colour_questions, name_the_colour, write

PAGE = (Path(__file__).parents[2] / "docs/evaluation.md").read_text(encoding="utf-8")
[MODE] = re.findall(r"```python\n(from mvstride\.evaluation\.modes.*?)```", PAGE, re.DOTALL)


@pytest.fixture
def data(tmp_path):
    return colour_questions(tmp_path / "data")


@pytest.fixture
def server():
    with chat_server(name_the_colour) as running:
        yield running


@pytest.fixture
def model(server):
    return Endpoint(url=server.url, model="seer")


def test_evaluate_takes_strings_or_paths_and_returns_what_it_stores(model, data, tmp_path):
    scores = evaluate(model, data, out=str(tmp_path / "out"), views="all,none", limit=4)
    assert {name: (s["accuracy"], s["count"]) for name, s in scores.items()} == {
        "records": (1, 4),
        "records@none": (0, 4),
    }
    assert scores["records"] == json.loads((tmp_path / "out/records/score.json").read_text())
    assert evaluate(model, [str(data)], tmp_path / "out", views=["all", "none"], limit=4) == scores


def test_a_rank_that_finishes_first_lists_the_unfinished_tests(model, data, tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "1")
    first = evaluate(model, data, tmp_path / "out")
    monkeypatch.setenv("RANK", "0")
    last = evaluate(model, data, tmp_path / "out")
    assert (first, first.unfinished) == ({}, ["records"])
    assert (last["records"]["count"], last.unfinished) == (12, [])


def test_ask_returns_the_reply_and_warns_of_options_that_it_did_not_use(model, data):
    answer = ask(model, str(data.parent / "blue/40.png"), "Colour?")
    assert (answer.text, str(answer), answer.finished, answer.warnings) == ("blue", "blue", True, [])
    answer = ask(model, [data.parent / "red/40.png"], "Colour?", fov=60)
    assert (answer.text, answer.warnings) == ("red", ["the mode direct does not use --fov"])


def test_a_mistyped_option_or_mode_gets_a_suggestion(model, data, tmp_path):
    with pytest.raises(UserError, match="did you mean 'limit'"):
        evaluate(model, data, tmp_path / "out", limits=4)
    with pytest.raises(UserError, match="did you mean 'reasoning'"):
        ask(model, [], "Why?", mode="reasonning")


def test_the_documented_mode_changes_the_prompt_and_counts_in_provenance(model, server, data, tmp_path):
    file = write(tmp_path / "map_first.py", MODE.encode())
    assert evaluate(model, data, tmp_path / "out", mode=file)["records"]["mode"] == "map_first.py"
    assert ask(model, data.parent / "red/40.png", "Colour?", mode=file).text == "red"
    assert all("Sketch a map" in str(body["messages"][0]["content"]) for body in server.bodies)
    write(file, MODE.encode() + b"# edited\n")
    with pytest.raises(UserError, match=r"map_first\.py \(code\) differs"):
        evaluate(model, data, tmp_path / "out", mode=file)


def test_plain_evaluation_and_its_report_import_no_extension_and_no_torch(server, data, tmp_path):
    program = """
import sys
sys.modules.update({"mvstride.geoug": None, "diffusers": None, "torch": None})
from mvstride.cli import app
url, data, out = sys.argv[1:]
app(["eval", "seer", data, "--endpoint", url, "--out", out], standalone_mode=False)
app(["ask", "seer", "--question", "Why?", "--endpoint", url], standalone_mode=False)
app(["report", out], standalone_mode=False)
"""
    subprocess.run([sys.executable, "-c", program, server.url, data, tmp_path / "out"], check=True)
    assert "100.0" in (tmp_path / "out/report/report.md").read_text()
