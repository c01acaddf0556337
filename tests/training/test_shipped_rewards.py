from types import SimpleNamespace

import pytest

from mvstride.training.rewards import Reward
from tests.training.support import ROOT


def score(name, reply, solution, **columns):
    given = {"completions": [[{"role": "assistant", "content": reply}]], "solution": [solution]}
    return Reward(str(ROOT / f"rewards/{name}.py"))(given | {k: [v] for k, v in columns.items()})[0]


@pytest.mark.parametrize(
    ("reply", "solution", "expected"),
    [
        ("<think>3 m?</think><answer>2 m</answer>", "2 m", 1),
        ("<answer>2.24 m</answer>", "2 m", 0.8),
        ("<answer>176 cm</answer>", "2 m", 0.8),
        ("<answer>3.1 m</answer>", "2 m", 0),
        ("<answer>2 m or 3.1 m</answer>", "2 m", 0),
        ("<think>It is 2 m", "2 m", 0),
        ("7", "10", 0.5),
        ("0", "0", 1),
        ("0.01", "0", 0),
        ("<answer>B</answer>", "B", 1),
        ("<answer>A</answer>", "B", 0),
    ],
)
def test_closeness(reply, solution, expected):
    assert score("closeness", reply, solution) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("<think>[5, 5, 6, 6]</think><answer>[0, 0, 10, 10]</answer>", 1),
        ('[{"bbox_2d": [5, 0, 15, 10], "label": "chair 2"}]', 1 / 3),
        ("<|box_start|>(0,0),(5.0,5)<|box_end|>", 0.25),
        ("[20, 20, 30, 30]", 0),
        ("[10, 10, 0, 0]", 0),
        ("[0, 0, 10, 10] or [20, 20, 30, 30]", 0),
        ("<think>[0, 0, 10, 10]", 0),
        ("[0, 0, 10, 10, 7]", 0),
    ],
)
def test_box_overlap(reply, expected):
    assert score("box_iou", reply, "[0,0,10,10]") == pytest.approx(expected)


def test_a_box_earns_nothing_in_a_cut_reply_or_where_none_was_asked_for():
    assert score("box_iou", "[0, 0, 10, 10] or", "[0,0,10,10]", completion_finished=False) == 0
    assert score("box_iou", "[0, 0, 10, 10]", "B") == 0


def test_the_penalty_for_length_equals_trls():
    from trl.rewards import get_soft_overlong_punishment

    replies = [[0] * length for length in range(1, 51)]
    given = {"completions": replies, "completion_ids": replies}
    ours = Reward(str(ROOT / "rewards/overlong.py"))(
        given | {"trainer_state": SimpleNamespace(max_completion_length=50)}
    )
    assert ours.tolist() == pytest.approx(get_soft_overlong_punishment(50, 10)(replies))
