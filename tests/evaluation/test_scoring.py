import json

import pytest

from mvstride.errors import UserError
from mvstride.evaluation.benchmarks import find_benchmark
from mvstride.evaluation.scoring.scores import load_items, score_file
from mvstride.questions.generation.generate import generate
from mvstride.questions.settings import GeneratorSettings
from mvstride.records.media.loading import load_image
from mvstride.scenes.rooms import RoomSettings, build_rooms
from tests.evaluation.support import colour_questions, picture, read, write


@pytest.fixture
def data(tmp_path):
    return colour_questions(tmp_path / "data", 4)  # Its answers are A, A, B, B.


def test_missing_predictions_count_as_wrong_and_are_named(data, score):
    result = score("records", data, {"q0": "A", "q2": None})
    assert (result["accuracy"], result["missing"], result["unparsed"]) == (0.25, 2, 0.25)
    assert "2 of 4 predictions are missing" in result["notes"][0]


def test_an_interval_from_one_scene_says_so(data, score):
    assert "one scene" in score("records", write(data, read(data)[:2]), {"q0": "A", "q1": "A"})["notes"][0]


def test_predictions_for_other_data_are_refused(data, score):
    with pytest.raises(UserError, match="such as '0', are not in the data, whose ids run from 'q0' to 'q3'"):
        score("records", data, ["A"] * 4)


def test_two_predictions_for_one_question_are_refused(data, tmp_path):
    path = write(tmp_path / "p.jsonl", [{"id": "q0", "response": "B"}, {"id": "q0", "response": "A"}])
    with pytest.raises(UserError, match="answers id 'q0' more than once"):
        score_file("records", data, path)


def test_ids_that_the_data_repeats_are_matched_in_order(data, tmp_path):
    write(data, [row | {"id": 7} for row in read(data)])
    path = write(tmp_path / "p.jsonl", [{"id": 7.0, "response": letter} for letter in "AABB"])
    summary = score_file("records", data, path).summary
    assert summary["accuracy"] == 1 and "paired by their order" in summary["notes"][0]


def test_predictions_as_windows_saves_them(data, tmp_path):
    lines = [json.dumps({"id": f"q{number}", "response": letter}) for number, letter in enumerate("AABC")]
    path = write(tmp_path / "mes réponses.jsonl", "\r\n\r\n".join(lines).encode("utf-8-sig"))
    assert score_file("records", data, path).summary["accuracy"] == 0.75


def test_a_prediction_under_another_key_is_refused(data, tmp_path):
    with pytest.raises(UserError, match=r"p\.jsonl:1: a prediction needs"):
        score_file("records", data, write(tmp_path / "p.jsonl", [{"id": "q0", "text": "A"}]))


def test_short_answers_have_tolerances(tmp_path, score):
    turns = [
        {"role": "user", "content": "How far?"},
        {"role": "assistant", "content": "The sofa is 3.0 m away."},
    ]
    path = write(
        tmp_path / "r.jsonl", [{"messages": turns, "meta": {"level": 1, "task": "object_distance"}}] * 5
    )
    # The tolerance is 10%, so 3.2 m and 280 cm are right and 3.4 m is not.
    replies = ["About 3.2 m", "<think>9 m?</think><answer>280 cm</answer>", "3.4 m", "Far.", "<think>3 m"]
    result = score("records", path, replies)
    assert (result["accuracy"], result["unparsed"]) == (0.4, 0.4)


def test_other_dialects_are_scored_by_their_last_turn(tmp_path, score):
    turns = [("Which?\nA. cat\nB. dog", "B. dog"), ("How many?", "3")]
    rows = [{"conversations": [{"from": "human", "value": q}, {"from": "gpt", "value": a}]} for q, a in turns]
    assert score("records", write(tmp_path / "llava.json", rows), ["a dog", "three"])["accuracy"] == 1
    assert score("records", tmp_path / "llava.json", ["A", "4"])["accuracy"] == 0


def test_a_box_can_be_drawn_in_place_of_its_coordinates(tmp_path):
    write(tmp_path / "a.png", picture(size=(100, 100)))
    row = {
        "messages": [
            {"role": "user", "content": "<image><image>Is the sofa at [100, 200, 500, 600] in image 2?"}
        ],
        "images": ["a.png", "a.png"],
        "solution": "It is not visible in image 2.",
        "meta": {"level": 2, "task": "object_match"},
    }
    (item,) = load_items(find_benchmark("records"), write(tmp_path / "r.jsonl", [row]), marks="drawn")
    assert item.record.prompt[-1].text == "Is the sofa in the red box in image 2?"
    assert [load_image(image).getpixel((10, 40)) for image in item.record.media] == [
        (255, 0, 0),
        (255, 255, 255),
    ]


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("generated")
    build_rooms(
        folder / "rooms",
        2,
        0,
        RoomSettings(palette="category", width=96, height=96, draft=True, maps=False),
        workers=1,
    )
    splits = {"test": 1, "stage1": 0, "stage2": 0, "stage3": 0}
    settings = GeneratorSettings(
        splits=splits, per_scene={"level1": 20, "level2": 10, "level3": 15}, sub_questions=0
    )
    generate([folder / "rooms"], folder / "qa", settings, workers=1)
    return folder / "qa" / "test.jsonl"


def test_generated_answers_get_full_marks_at_every_level(generated, score):
    result = score(
        "records", generated, {row["id"]: row["messages"][-1]["content"] for row in read(generated)}
    )
    assert {
        level: figure["accuracy"] for level, figure in result["breakdowns"]["level"].items()
    } == dict.fromkeys("123", 1)
    assert result["measures"] == {}


def test_a_right_answer_after_false_reasoning_shows(generated, score):
    rows = [row for row in read(generated) if row["meta"]["chain"]]

    def measures(change):
        replies = {
            r["id"]: f"<think>{change(r['meta']['chain'])}</think><answer>{r['solution']}</answer>"
            for r in rows
        }
        result = score("records", generated, replies)
        assert result["breakdowns"]["level"]["3"]["accuracy"] == 1
        return {name: figure["accuracy"] for name, figure in result["measures"].items()}

    assert set(measures(str).values()) == {1}
    mirrored = measures(
        lambda chain: chain.replace("left", "\0").replace("right", "left").replace("\0", "right")
    )
    assert 0 < mirrored["stated quantities that are true"] < 0.8
    assert mirrored["chains with only true quantities"] < 0.5
    assert measures(lambda chain: "Hmm.") == {"chains that state a quantity": 0}
