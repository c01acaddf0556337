import json
import shlex
from pathlib import Path

import pytest
import yaml

from mvstride.errors import UserError
from mvstride.evaluation.benchmarks import find_benchmark
from mvstride.evaluation.runner import Request
from mvstride.provenance import Provenance
from tests.chat_server import chat_server
from tests.evaluation.support import picture, shown, write
from tests.tutorials.support import blocks

PAGE = "3-your-own-benchmark.md"
[ROWS], [CODE], [COMMANDS], [PIPELINE] = (blocks(PAGE, kind) for kind in ("json", "python", "bash", "yaml"))
EVAL, SCORE = (shlex.split(line)[1:] for line in COMMANDS.splitlines())
FILE = Path("kitchens/benchmark.py")


@pytest.fixture(autouse=True)
def kitchens(experiment):
    write(FILE, CODE.encode())
    write(Path("kitchens/questions.jsonl"), ROWS.encode())
    for row in map(json.loads, ROWS.splitlines()):
        for view in row["views"]:
            write(Path("kitchens") / view, picture("red"))


@pytest.fixture
def server():
    with chat_server(lambda body: "A") as running:
        yield running


def code_of(path):
    return set(Provenance.load(Path(path)).code)


def test_the_tutorials_benchmark_is_asked_and_scored(mvstride, server):
    assert "whole rooms" in mvstride(*EVAL, "--endpoint", server.url)
    assert [len(shown(body)) for body in server.bodies] == [2, 2, 2]
    for score in map(json.loads, (Path("runs/scores/kitchens/score.json").read_text(), mvstride(*SCORE))):
        assert score["accuracy"] == pytest.approx(2 / 3)
        assert score["categories"] == {"counting": 0, "direction": 1}
        assert score["measures"]["whole rooms"]["accuracy"] == 0.5


def test_an_edit_to_a_module_that_it_imports_never_reuses_replies(mvstride, server):
    write(FILE, CODE.replace('"ABCD"', "kitchen_letters.ALL").encode() + b"import kitchen_letters\n")
    letters = write(Path("kitchens/kitchen_letters.py"), b'ALL = "ABCD"')
    mvstride(*EVAL, "--endpoint", server.url)
    for record in ("settings.json", "score.provenance.json"):
        assert code_of(f"runs/scores/kitchens/{record}") == {str(FILE), str(letters)}
    write(letters, b'ALL = "ABCDE"')
    with pytest.raises(UserError, match=r"kitchen_letters\.py \(code\) differs"):
        mvstride(*EVAL, "--endpoint", server.url)
    write(letters, b'ALL = "BACD"')
    assert json.loads(mvstride(*SCORE))["accuracy"] == pytest.approx(1 / 3)


def test_a_pipeline_asks_it_of_each_model(mvstride, model_folder, data):
    recipe = {"data": str(data), "max_steps": 1, "global_batch_size": 2, "max_image_tokens": 16}
    recipe |= {"precision": "fp32", "dataloader_num_workers": 0}
    values = yaml.safe_load(PIPELINE) | {"output_dir": "runs", "model": str(model_folder())}
    values["evaluate"]["max_new_tokens"] = 2
    values["stages"] = {"sft": {"recipe": "recipes/stage1.yaml", **recipe}}
    Path("mine.yaml").write_text(yaml.safe_dump(values))
    mvstride("run", "mine.yaml")
    for point in ("base", "sft"):
        assert json.loads(Path(f"runs/mine/{point}/eval/kitchens/score.json").read_text())["count"] == 3
        assert code_of(f"runs/mine/{point}/eval/kitchens/settings.json") == {str(FILE)}


@pytest.mark.parametrize("text", [f"{FILE}", f"{FILE}=other.jsonl", f"{FILE}.real=other.jsonl"])
def test_a_request_reads_back_from_another_folder(text, tmp_path, monkeypatch):
    request = Request.parse(text)
    resolved, location = request.resolved, request.location and request.location.resolve()
    monkeypatch.chdir(tmp_path)
    again = Request.parse(resolved)
    assert (again.label, again.location) == ("kitchens" + ".real" * (".real" in text), location)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("BENCHMARK =", "MINE =", "must define `BENCHMARK`"),
        ('Benchmark("kitchens"', 'Benchmark("mmsi"', "cannot be called 'mmsi'"),
        ('Benchmark("kitchens"', 'Benchmark("../up"', "cannot be called '../up'"),
        ('source.id(row.get("id"))', 'row["room"]', "two questions with the id 'k1'"),
        ('row["text"]', 'row["question"]', r"questions\.jsonl:1: it has no 'question'"),
        ("yield multiple_choice(", "yield row or multiple_choice(", "must yield Items"),
    ],
)
def test_a_mistake_in_the_file_is_named(mvstride, old, new, message):
    write(FILE, CODE.replace(old, new).encode())
    write(Path(SCORE[3]), [{"id": 0, "response": "A"}])
    with pytest.raises(UserError, match=message):
        mvstride(*SCORE)


def test_a_bad_line_is_placed_once(mvstride):
    from mvstride.evaluation.scoring.scores import load_items

    write(Path("kitchens/questions.jsonl"), ROWS.encode() + b"{oops\n")
    with pytest.raises(UserError, match=r"questions\.jsonl:4") as error:
        load_items(find_benchmark(str(FILE)), None)
    assert str(error.value).count("questions.jsonl") == 1
