import re
from collections import Counter
from itertools import cycle

import pytest

from mvstride.errors import UserError
from mvstride.records import load_records, read_records
from tests.chat_server import chat_server
from tests.evaluation.support import asked, colour_questions, name_the_colour, picture, read, write


@pytest.fixture
def server():
    """Gets question N right N times."""
    times = Counter()

    def answer(body):
        number = int(re.search(r"\d+", asked(body))[0])
        times[number] += 1
        return name_the_colour(body) if times[number] <= number else "No idea."

    with chat_server(answer) as running:
        yield running


@pytest.fixture
def run_filter(mvstride, server):
    options = ["--samples", 4, "--endpoint", server.url, "--endpoint-set", "concurrency=1"]
    return lambda data, out, *more: mvstride("filter", "m", data, "--out", out, *options, *more)


def test_only_questions_that_are_sometimes_right_stay_and_still_find_their_images(
    run_filter, server, tmp_path
):
    data, out = colour_questions(tmp_path / "data", 6), tmp_path / "else where" / "pool.jsonl"
    data = data.rename(data.with_name("stage3.jsonl"))
    assert "3 of 6 records" in run_filter(data, out)
    assert {row["id"]: row["meta"]["pass_rate"] for row in read(out)} == {"q1": 0.25, "q2": 0.5, "q3": 0.75}
    kept, before = load_records(out, purpose="grpo"), load_records(data, purpose="grpo")
    assert [[image.digest for image in record.media] for record in kept] == [
        [image.digest for image in before[number].media] for number in (1, 2, 3)
    ]
    assert "2 were always answered right, and 1 never" in run_filter(data, out)
    assert (len(server.bodies), server.bodies[0]["temperature"]) == (24, 1)


def test_right_replies_become_sft_records_in_place_of_the_rows_own(mvstride, tmp_path):
    (tmp_path / "red.png").write_bytes(picture("red"))
    flat = {"question": "Colour?", "options": ["red", "blue"], "answer": "A", "reasoning": "Old thoughts."}
    turns = [("human", "<image>Hello"), ("gpt", "Hi"), ("human", "Colour?"), ("gpt", "old")]
    chat = {"conversations": [{"from": role, "value": text} for role, text in turns], "solution": "red"}
    rows = [flat | {"image": "red.png"}, chat | {"images": ["red.png"]}, {"query": "Sum?", "solution": "7"}]
    data, out = write(tmp_path / "data.jsonl", rows), tmp_path / "out" / "right.jsonl"
    reasoned = "<think>Look.</think><answer>red</answer>"
    replies = cycle(["red", "blue", "red", reasoned])
    with chat_server(lambda body: next(replies)) as server:
        options = ["--samples", 4, "--endpoint", server.url, "--endpoint-set", "concurrency=1"]
        said = mvstride("filter", "m", data, "--out", out, "--keep", "right", *options)
    assert "4 right replies to 2 of 3 records" in said
    kept, before = list(load_records(out, purpose="sft")), list(load_records(data, purpose="grpo"))
    assert [record.id for record in kept] == ["0/0", "0/1", "1/0", "1/1"]
    assert [record.messages[-1].text for record in kept] == ["red", reasoned] * 2
    for record, source in zip(kept, [before[0], before[0], before[1], before[1]], strict=True):
        assert [turn.text for turn in record.prompt] == [turn.text for turn in source.prompt]
        assert (record.media[0].digest, record.solution) == (source.media[0].digest, source.solution)
    assert [turn.weight for turn in kept[2].messages if turn.role == "assistant"] == [0, 1]


def test_embedded_images_survive(run_filter, tmp_path):
    row = {
        "problem": "<image>Colour 2?",
        "answer": "red",
        "images": [{"bytes": picture("red"), "path": None}],
    }
    run_filter(write(tmp_path / "easyr1.parquet", [row]), tmp_path / "pool.jsonl")
    (record,) = read_records(tmp_path / "pool.jsonl")
    assert (record.media[0].source, record.solution) == (picture("red"), "red")


def test_no_file_is_overwritten(run_filter, tmp_path):
    data, out = colour_questions(tmp_path, 3), tmp_path / "pool.jsonl"
    with pytest.raises(UserError, match="already exists"):
        run_filter(data, data)
    run_filter(data, out)
    with pytest.raises(UserError, match="another seed"):
        run_filter(data, out, "--seed", 1)
    edited = write(out, read(out)[:1]).read_bytes()
    with pytest.raises(UserError, match="not what this command would write now"):
        run_filter(data, out)
    assert out.read_bytes() == edited


def test_an_empty_pool_is_an_error_and_a_local_model_draws_different_samples(
    mvstride, model_folder, tmp_path
):
    row = {"messages": [{"role": "user", "content": "What?"}], "solution": "nothing that it would say"}
    data, out = write(tmp_path / "data.jsonl", [row]), tmp_path / "pool.jsonl"
    with pytest.raises(UserError, match="no question is left"):
        mvstride("filter", model_folder(), data, "--out", out, "--max-new-tokens", 4)
    assert not out.exists()
    assert len(set(read(tmp_path / "pool.jsonl.replies/predictions.jsonl")[0]["responses"])) == 10
