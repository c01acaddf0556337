import asyncio
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import PIL.Image
import pytest

from mvstride.errors import UserError
from mvstride.evaluation.generation import GenerationOptions
from mvstride.records.media.loading import probe
from mvstride.records.record import Image, Message, Record, Video
from mvstride.training.rewards import Reward, Scorer, reward_arguments
from tests.support import write_images
from tests.training.support import ROOT, grpo_settings, metrics, run, write_data


def called(folder, body, kind=""):
    (path := folder / "mine.py").write_text(
        f"import sys, json\n{kind}def reward(completions, **columns):\n    {body}\n"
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


@pytest.mark.parametrize(
    ("body", "message"),
    [("sys.exit()", r"called sys\.exit\(\) at line 3$"), ("1 / 0", "raised ZeroDivisionError at line 3:")],
)
def test_an_async_reward_that_fails_is_named_and_the_next_one_still_runs(tmp_path, body, message):
    with pytest.raises(UserError, match=rf"the reward .*mine\.py {message}"):
        called(tmp_path, body, "async ")
    np.testing.assert_array_equal(called(tmp_path, "return [1, None]", "async "), [1, 0])


MEETING = """import asyncio
async def reward(completions, meta, **columns):
    meta[0]["{0}"].set()
    await asyncio.wait_for(meta[0]["{1}"].wait(), 20)
    return [{2}] * len(completions)
"""


def test_async_rewards_run_at_the_same_time_and_always_in_one_loop(tmp_path):
    (tmp_path / "one.py").write_text(MEETING.format("a", "b", 1))
    (tmp_path / "two.py").write_text(MEETING.format("b", "a", 2))
    rewards = [Reward(str(tmp_path / name)) for name in ("one.py", "two.py")]
    scorer = Scorer(rewards, [1, 10], SimpleNamespace(reply_prefix_of=lambda _: "", decode=str))
    events = {"a": asyncio.Event(), "b": asyncio.Event()}  # each belongs to the first loop that waits for it
    record = Record("0", (Message("user", ("?",)),), meta=events)
    for _ in range(2):
        (group,) = scorer([record], [[SimpleNamespace(tokens=np.array([1]), finished=True)]], None)
        assert group.rewards.tolist() == [21]
        events["b"].clear()


def test_rewards_get_each_completions_media_which_are_decoded_only_when_read(tmp_path):
    PIL.Image.new("RGB", (4, 3), "red").save(tmp_path / "red.png")
    red = Image(str(tmp_path / "red.png"))
    turns = [(red, "?", Video("clip.mp4"), Video((red, red))), ("?",), (Image(str(tmp_path / "gone.png")),)]
    records = [probe(Record("0", (Message("user", (red,)),)))]
    records += [Record("0", (Message("user", parts),)) for parts in turns]
    given = reward_arguments(records, [""] * 4, [np.array([1])] * 4, [True] * 4)
    (picture,), (same,), nothing = given["images"][:3]
    assert (picture.size, picture.getpixel((0, 0)), same, nothing) == ((4, 3), (255, 0, 0), picture, [])
    assert list(given["videos"]) == [[], ["clip.mp4", [picture, picture]], [], []]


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
    assert GenerationOptions().token_limit(GenerationOptions().backend(out / "final")) == 3
