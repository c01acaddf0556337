import pytest

from mvstride.errors import UserError
from mvstride.evaluation.scoring.scores import score_file
from tests.evaluation.support import write

ANSWERS = ["sofa", "bed", "lamp", "desk"]


@pytest.fixture
def scored(tmp_path):
    """Scores right answers in reverse order. Each argument gives a file's other columns by row number."""

    def run(data, predictions, order=(3, 2, 1, 0)):
        rows = [{"question": f"What is thing {n}?", "answer": ANSWERS[n]} | data(n) for n in range(4)]
        replies = [predictions(n) | {"response": ANSWERS[n]} for n in order]
        files = write(tmp_path / "data.jsonl", rows), write(tmp_path / "p.jsonl", replies)
        return score_file("records", *files).summary

    return run


@pytest.mark.parametrize(
    ("data", "predictions"),
    [
        (lambda n: {"question_id": 10 + n}, lambda n: {"question_id": 10 + n}),
        (lambda n: {"index": 3 - n}, lambda n: {"index": str(3 - n)}),
        (lambda n: {"id": f"q{n}"}, lambda n: {"question_id": f"q{n}", "model_id": "mine"}),
        (lambda n: {"id": f"q{n}"}, lambda n: {"index": n}),
        (lambda n: {"question_id": 10 + n}, lambda n: {"Question Id": f"{10 + n}.0"}),
        (lambda n: {"question_id": 10 + n}, lambda n: {"id": 3 - n, "question_id": 10 + n}),
        (lambda n: {"id": n + 1}, lambda n: {"ID": f"{n + 1}.0", "model_id": "mine"}),
        (lambda n: {}, lambda n: {"idx": float(n)}),
        (lambda n: {"sampleId": n + 1}, lambda n: {"sampleId": n + 1, "answer": "bed"}),
        (lambda n: {}, lambda n: {"question": f"What is thing {n}?"}),
        (lambda n: {"id": n // 2, "split": n % 2}, lambda n: {"id": n // 2, "split": n % 2}),
        (lambda n: {"id": 7}, lambda n: {"id": 7, "question": f"What is thing {n}?"}),
        (lambda n: {"id": 7}, lambda n: {"id": f"7~{n + 1}" if n else 7}),
    ],
)
def test_predictions_in_another_order_find_their_questions(scored, data, predictions):
    summary = scored(data, predictions)
    assert (summary["accuracy"], summary["notes"]) == (1, [])


@pytest.mark.parametrize(
    ("data", "predictions", "message"),
    [
        (
            lambda n: {"id": n // 2},
            lambda n: {"id": n // 2},
            "repeats the id '1', and the predictions are not in",
        ),
        (lambda n: {"id": 3 - n}, lambda n: {}, "have no 'id'"),
        (lambda n: {}, lambda n: {"question_id": n + 1}, "'question_id' do not name one question each"),
        (lambda n: {}, lambda n: {"qid": n, "index": 3 - n}, "name different questions"),
        (
            lambda n: {"qid": n},
            lambda n: {"qid": n + 1},
            "values of its 'qid', such as 4, are not in the data",
        ),
        (lambda n: {"qid": n}, lambda n: {"qid": n // 2}, "answers id '1' more than once"),
    ],
)
def test_a_pairing_that_cannot_be_known_is_refused(scored, data, predictions, message):
    with pytest.raises(UserError, match=message):
        scored(data, predictions)


def test_pairing_by_order_alone_is_said(scored):
    summary = scored(lambda n: {}, lambda n: {}, range(4))
    assert summary["accuracy"] == 1 and "paired with the questions by their order" in summary["notes"][0]


@pytest.mark.parametrize("cut", [{"finished": False}, {"finished": "False"}, {"finish_reason": "length"}])
def test_a_file_can_say_that_its_replies_were_cut_off(scored, cut):
    summary = scored(lambda n: {}, lambda n: {"id": n} | (cut if n else {}))
    assert (summary["accuracy"], summary["cut_off"], summary["invalid"]) == (0.25, 0.75, True)
