import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from mvstride.errors import UserError
from mvstride.evaluation.asking import GenerationOptions
from mvstride.training.rewards import Reward
from tests.support import write_images
from tests.training.support import ROOT, grpo_settings, metrics, run, write_data


def called(folder, body):
    (path := folder / "mine.py").write_text(
        f"import sys, json\ndef reward(completions, **columns):\n    {body}\n"
    )
    return Reward(str(path))({"completions": ["a", "b"], "solution": ["a", "a"]})


@pytest.mark.parametrize("scores", ["[1, None]", "(True, 0.0)", "(score for score in (1, 0))"])
def test_any_sequence_of_numbers_will_do(tmp_path, scores):
    np.testing.assert_array_equal(called(tmp_path, f"return {scores}"), [1, 0])


@pytest.mark.parametrize("scores", ["{0: 0.5, 1: 0.5}", "{0, 1}", "'10'", "1.0", "None", "[1]", "[{}, {}]"])
def test_what_is_not_a_score_for_each_completion_is_refused(tmp_path, scores):
    with pytest.raises(UserError, match=r"mine\.py must return 2 finite numbers"):
        called(tmp_path, f"return {scores}")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("sys.exit()", r"called sys\.exit\(\) at line 3$"),
        ("sys.exit(0)", r"called sys\.exit\(0\) at line 3$"),
        ("columns['gone']", "raised KeyError at line 3: 'gone'"),
        ("return (1 / 0 for _ in completions)", "raised ZeroDivisionError at line 3"),
        ("json.loads('')", r"raised JSONDecodeError at line 3 \(in .*decoder\.py:\d+\): Expecting value"),
    ],
)
def test_a_reward_that_fails_or_exits_is_named(tmp_path, body, message):
    with pytest.raises(UserError, match=rf"the reward .*mine\.py {message}"):
        called(tmp_path, body)


def test_an_interrupt_is_not_the_rewards_fault(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        called(tmp_path, "raise KeyboardInterrupt")


SPY = """import json
def reward(completions, completion_finished, **columns):
    with open(__file__ + ".json", "w") as file:
        json.dump([[turns[0]["content"] for turns in completions], completion_finished], file)
    return list(range(len(completions)))
"""


def test_grpo_shows_rewards_the_whole_reply_and_its_model_remembers_the_limit(model_folder, tmp_path):
    model = shutil.copytree(model_folder(), tmp_path / "thinking")
    shutil.copy(ROOT / "tests/batching/thinking.jinja", model / "chat_template.jinja")
    data = write_data(tmp_path / "data.jsonl", write_images(tmp_path))
    settings = grpo_settings(tmp_path, SPY) | {"max_steps": 1, "max_completion_length": 3}
    out = run(model, data, tmp_path / "out", **settings)
    texts, finished = json.loads(Path(f"{settings['rewards'][0]}.json").read_text())
    assert texts and all(text.startswith("<think>\n") for text in texts)
    assert finished.count(False) / len(texts) == metrics(out)[0]["truncated_share"] > 0
    assert GenerationOptions().token_limit(GenerationOptions().respondent(out / "final")) == 3
