import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mvstride.errors import UserError
from mvstride.records import read_rows
from mvstride.records.formats import files

ROWS = [{"q": "où\u2028 ] , {"}, {"q": "two\nlines", "n": [1, 2.5]}]
FIRST, SECOND = (json.dumps(row, ensure_ascii=False) for row in ROWS)
BOM = "\ufeff"


@pytest.mark.parametrize(
    ("name", "text", "lines"),
    [
        ("a.jsonl", f"{FIRST}\n{SECOND}", [1, 2]),
        ("a.jsonl", f"{BOM}{FIRST}\r\n\r\n  \r\n{SECOND}\r\n\r\n", [1, 4]),
        ("a.jsonl", f"{BOM}{FIRST}\r{BOM}{SECOND}\r", [1, 2]),
        ("A.JSON", f"{BOM}\r\n[\r\n{FIRST},\r\n\r\n{SECOND}\r\n]  \r\n", [3, 5]),
        ("lines.json", f"{FIRST}\n{SECOND}\n", [1, 2]),
        ("array.jsonl", f"[{FIRST},{SECOND}]", [1, 1]),
        ("a.jsonl.gz", gzip.compress(f"{BOM}{FIRST}\n{SECOND}".encode(), mtime=0), [1, 2]),
    ],
)
def test_files_as_people_save_them_read_like_clean_ones(folder, name, text, lines):
    assert list(read_rows(folder.text(name, text))) == list(zip(lines, ROWS, strict=True))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.jsonl", f"{FIRST}\n{SECOND[:-3]}", "a.jsonl:2: not valid JSON"),
        ("a.jsonl", f"{FIRST}\n3", "a.jsonl:2: a record must be a JSON object"),
        ("a.json", f"[{FIRST},\n{{\n'q': 1}}]", "a.json:3: not valid JSON"),
        ("a.json", f"[{FIRST},\n{SECOND}", "a.json:2: the file ends before"),
        ("a.json", f"[{FIRST}]\n[{SECOND}]", "a.json:2: there is more text"),
        ("a.jsonl", FIRST.encode("utf-16"), "not UTF-8"),
        ("a.json", '[{"q": "où"}]'.encode("latin-1"), "not UTF-8"),
        ("a.jsonl", '{"q":' + "[" * 300 + "]" * 300 + "}", "a.jsonl:1: is nested deeper than the limit"),
        ("a.json", "[" * 100_000, "nested deeper than the limit"),
        ("a.parquet", "version https://git-lfs", "not a readable .parquet file"),
        ("a.jsonl.gz", gzip.compress(FIRST.encode())[:-9], "damaged"),
        ("a.pkl", "", "must end in one of"),
    ],
    ids=lambda value: str(value)[:20].encode("ascii", "ignore").decode() if isinstance(value, str) else "",
)
def test_an_unreadable_file_is_refused_with_its_cause(folder, name, text, message):
    with pytest.raises(UserError, match=message):
        list(read_rows(folder.text(name, text)))


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
def test_a_row_past_the_length_limit_is_refused(folder, monkeypatch, name):
    monkeypatch.setattr(files, "MAX_ROW_CHARACTERS", 2**20)
    with pytest.raises(UserError, match="longer than the limit"):
        list(read_rows(folder.write(name, [{"q": "x" * 2**22}])))


def test_an_array_holds_all_that_python_writes(folder):
    [(_, row)] = read_rows(folder.text("a.json", json.dumps([{"id": 2**64, "depth": float("nan")}])))
    assert row["id"] == 2**64
    assert row["depth"] != row["depth"]


def test_a_slip_early_in_a_long_array_is_not_taken_for_a_long_record(folder, monkeypatch):
    monkeypatch.setattr(files, "MAX_ROW_CHARACTERS", 2**10)
    with pytest.raises(UserError, match=r"a\.json:1: not valid JSON: Expecting ','"):
        list(read_rows(folder.text("a.json", '[{"a": 1 "b": 2}' + ', {"a": 1}' * 1000 + "]")))


def test_an_array_is_streamed(folder):
    rows = read_rows(folder.text("a.json", b"[" + b'{"q": 1},' * 400_000 + b"\xff"))
    assert next(rows) == (1, {"q": 1})


def test_columns_that_datasets_stores_as_json_text_are_parsed(folder):
    import pyarrow as pa
    import pyarrow.parquet as pq

    content = pa.array(['"Hi"', '[{"type": "image"}]'], pa.json_())
    turns = pa.ListArray.from_arrays([0, 2], pa.StructArray.from_arrays([content], ["content"]))
    pq.write_table(pa.table({"messages": turns}), folder.path / "a.parquet")
    expected = {"messages": [{"content": "Hi"}, {"content": [{"type": "image"}]}]}
    assert list(read_rows(folder.path / "a.parquet")) == [(1, expected)]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=5,
)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.fixed_dictionaries({"a": VALUES}), max_size=4), st.integers(1, 40), st.booleans())
def test_an_array_reads_the_same_wherever_its_blocks_end(tmp_path_factory, rows, block, escaped):
    path = tmp_path_factory.getbasetemp() / "blocks.json"
    text = json.dumps(rows, indent=1, ensure_ascii=escaped)
    path.write_text(text, encoding="utf-8")
    lines = [number for number, line in enumerate(text.split("\n"), 1) if line == " {"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "_BLOCK", block)
        assert list(read_rows(path)) == list(zip(lines, rows, strict=True))
