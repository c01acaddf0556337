"""Benchmarks in TSV and CSV files, whatever their columns are called."""

import json

import pytest

from mvstride.errors import UserError
from tests.evaluation.support import picture, write
from tests.evaluation.test_benchmarks import colours, load, text

ROW = {"index": 0, "question": "Where?", "answer": "B", "image_path": "a.png"}


@pytest.fixture(autouse=True)
def pictures(tmp_path):
    write(tmp_path / "a.png", picture("red"))
    write(tmp_path / "b.png", picture("blue"))


@pytest.mark.parametrize(
    "options", [{"Option A": "left", "Option B": "right"}, {"candidates": "['left', 'right']"}]
)
@pytest.mark.parametrize("benchmark", ["tsv", "records"])
def test_options_are_asked_under_any_name(tmp_path, benchmark, options):
    (item,) = load(benchmark, write(tmp_path / "a.tsv", [ROW | options]))
    assert (text(item), item.options) == ("Where?\nA. left\nB. right", ("left", "right"))


def test_options_are_never_invented(tmp_path):
    with pytest.raises(UserError, match="neither its question nor a column lists options"):
        load("tsv", write(tmp_path / "a.tsv", [ROW]))
    (item,) = load("tsv", write(tmp_path / "a.tsv", [ROW | {"question": "Is A, B or C nearest?"}]))
    assert len(item.options) == 3


@pytest.mark.parametrize("benchmark", ["tsv", "records"])
def test_a_second_view_is_shown(tmp_path, benchmark):
    path = write(tmp_path / "a.csv", b"question,A,B,answer,image,image2\nWhere?,left,right,B,a.png,b.png\n")
    assert colours(load(benchmark, path)[0]) == [(255, 0, 0), (0, 0, 255)]


def test_a_benchmark_names_its_columns_in_dataset_info(tmp_path):
    path = write(tmp_path / "a.jsonl", [ROW | {"A": "left", "B": "right", "next": "b.png"}])
    with pytest.raises(UserError, match="holds media that the model would not see"):
        load("records", path)
    entry = {"file_name": "a.jsonl", "columns": {"images": ["next", "image_path"]}}
    (tmp_path / "dataset_info.json").write_text(json.dumps({"mine": entry}))
    assert colours(load("records", path)[0]) == [(0, 0, 255), (255, 0, 0)]
