import runpy
from pathlib import Path

import pytest

REWARDS = Path(__file__).parents[2] / "rewards"
correctness = runpy.run_path(str(REWARDS / "correctness.py"))["reward"]
well_formed = runpy.run_path(str(REWARDS / "format.py"))["reward"]


@pytest.mark.parametrize("solution", ["B", "B. right", "<answer>B</answer>", "<answer> B. right </answer>"])
def test_every_form_of_solution_rewards_only_a_commitment_to_it(solution):
    replies = {
        "<think>hm</think><answer>B. right</answer>": 1.0,
        "<think>hm</think><answer>B</answer>": 1.0,
        "B": 1.0,
        "<think>B</think><answer>A. left</answer>": 0.0,
        "<think>hm</think><answer>A or B</answer>": 0.0,
        "<answer>A</answer><answer>B</answer>": 0.0,
        "<think>The answer is B": 0.0,
    }
    assert correctness(list(replies), [solution] * len(replies)) == list(replies.values())


@pytest.mark.parametrize(
    "options_given",
    [
        {"meta": {"options": ["left", "right"]}},
        {"prompts": [{"role": "user", "content": "Which side?\nA. left\nB. right"}]},
        {"prompts": "Which side? (A) left (B) right", "meta": None},
        {"choices": ["left", "right"]},
    ],
)
def test_a_letter_with_another_options_text_earns_nothing(options_given):
    columns = {name: [value] * 3 for name, value in options_given.items()}
    assert correctness(["B. left", "B. right", "right"], ["B"] * 3, **columns) == [0.0, 1.0, 1.0]


def test_a_solutions_own_text_is_enough_to_catch_a_mismatch():
    assert correctness(["B. left", "right", "B. front-right"], ["B. right"] * 3) == [0.0, 1.0, 0.0]


def test_conversational_completions_score_like_strings():
    reply = "<think>hm</think><answer>B</answer>"
    completions = [
        [{"role": "assistant", "reasoning_content": "hm", "content": "<answer>B</answer>"}],
        [{"role": "assistant", "content": [{"type": "text", "text": reply}]}],
        [{"role": "assistant", "content": None}],
    ]
    arguments = {"completions": completions, "solution": ["B"] * 3, "trainer_state": object()}
    assert correctness(**arguments) == well_formed(**arguments) == [1.0, 1.0, 0.0]


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        ("<think>a\nb</think><answer>wrong</answer>", 1.0),
        ("\n <think>a</think>\n\n<answer>B</answer>\n", 1.0),
        ("<answer>B</answer>", 0.0),
        ("<answer>B</answer><think>a</think>", 0.0),
        ("Well <think>a</think><answer>B</answer>", 0.0),
        ("<think>a</think> so <answer>B</answer>", 0.0),
        ("<think>a</think><answer>B</answer>.", 0.0),
        ("<think>a</think><answer>B</answer><answer>B</answer>", 0.0),
        ("<think><think>a</think><answer>B</answer>", 0.0),
        ("<think>a</think><answer>B", 0.0),
    ],
)
def test_format_is_one_think_block_then_one_answer_block(reply, score):
    assert well_formed([reply], ["B"]) == [score]


def test_a_completion_that_reached_the_limit_is_not_well_formed():
    replies = ["<think>\na</think>\n\n<answer>B</answer>\n\n"] * 2
    assert well_formed(replies, completion_finished=[True, False]) == [1.0, 0.0]
