"""Each case goes through the correctness reward and through `score`."""

import json
import runpy
import time
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from mvstride.evaluation.scoring.scores import score_file
from mvstride.records.answers import choose, direct_reply, grade, solution_problem

HERE = Path(__file__).parent
reward = runpy.run_path(str(HERE.parents[2] / "rewards/correctness.py"))["reward"]

SIDE = "Where is the sofa?\nA. left\nB. right"
CHAIRS = "How many chairs are there?"
CASES = yaml.safe_load((HERE / "replies.yaml").read_bytes())


def verdicts(folder, rows):
    """Those of the reward, which `score` must share."""
    data, predictions = folder / "data.jsonl", folder / "predictions.jsonl"
    keys = ("question", "answer", "meta")
    data.write_text("".join(json.dumps({k: row[k] for k in keys if k in row}) + "\n" for row in rows))
    replies = [{"response": row["response"], "finished": row.get("finished", True)} for row in rows]
    predictions.write_text("".join(json.dumps(reply) + "\n" for reply in replies))
    rewarded = reward(
        [row["response"] for row in rows],
        [row["answer"] for row in rows],
        prompts=[row["question"] for row in rows],
        meta=[row.get("meta") for row in rows],
        completion_finished=[reply["finished"] for reply in replies],
    )
    assert [bool(verdict.right) for verdict in score_file("records", data, predictions).verdicts] == rewarded
    return rewarded


def misjudged(folder, rows):
    return [
        row["response"] for row, got in zip(rows, verdicts(folder, rows), strict=True) if got != row["right"]
    ]


def test_answers_of_every_kind(tmp_path):
    rows = [json.loads(line) for line in (HERE / "answers.jsonl").read_text(encoding="utf-8").splitlines()]
    assert len(rows) == 20 and not misjudged(tmp_path, rows)


@pytest.mark.parametrize("name", CASES)
def test_the_reward_and_evaluation_give_the_right_verdict(tmp_path, name):
    case = CASES[name]
    rows = [
        case | {"response": reply, "right": kind == "right"}
        for kind in ("right", "wrong")
        for reply in case[kind]
    ]
    assert not misjudged(tmp_path, rows)


def test_a_cut_off_reply_counts_only_for_an_answer_that_it_had_given_for_good(tmp_path):
    cases = [
        (SIDE, "B", "The sofa is by the wall. The answer is B", False),
        (SIDE, "B", "<think>\nThe answer is B.", False),
        (SIDE, "B", "B. right\nThe sofa is by the", True),
        (SIDE, "B", "<think>Hm.</think><answer>B</answer> The sofa", True),
        (CHAIRS, "3", "There are 3 chairs", False),
        (CHAIRS, "3", "3", False),  # it may have been about to write 30
        (CHAIRS, "3", "3\nThey stand by the", True),
    ]
    rows = [dict(zip(("question", "answer", "response", "right"), case, strict=True)) for case in cases]
    assert not misjudged(tmp_path, [row | {"finished": False} for row in rows])
    assert choose(cases[0][2]) == "B"


def test_unusable_lists_and_tolerances_are_named():
    assert "several options" in solution_problem('["A", "B"]', ["left", "right"])
    assert "one finished answer" in solution_problem("[]")
    assert "meta.tolerance 'near'" in solution_problem("3", meta={"tolerance": "near"})
    assert solution_problem('["B", "right"]', ["left", "right"]) is None
    assert direct_reply('["sofa", "couch"]') == "sofa"


PIECES = [
    *"1230-/^(}e% \n三十点米是",
    *(" m", " cm", ", ", ". ", " or ", " = ", "so ", "It is ", "not ", " one "),
    *("left", "right", "\\frac{", "\\boxed{"),
]


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=12).map("".join))
def test_no_reply_earns_two_different_answers(reply):
    for rivals in (["1", "2", "3"], ["1 m", "2 m", "3 m"], ["left", "right"], ["yes", "no"]):
        assert sum(bool(grade(reply, solution)) for solution in rivals) <= 1
    solution_problem(reply)


@pytest.mark.parametrize(
    "piece", ["1 ", "1. \n", "1 m, ", "(1", "so ", "left ", "\\frac{", "三", "one ", "answer: 1\n"]
)
def test_time_grows_in_step_with_a_repetitive_reply(piece):
    def seconds(length, ending):
        started = time.process_time()
        for solution in ("3 m", "left"):
            grade(piece * (length // len(piece)) + ending, solution)
        return time.process_time() - started

    assert min(seconds(80_000, ending) for ending in "xy") < 30 * seconds(8_000, "x")
