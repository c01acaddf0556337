import shlex
from pathlib import Path

import numpy as np
import pytest

from mvstride.provenance.user_code import run_script
from tests.training.support import metrics
from tests.tutorials.support import blocks

PAGE = "2-your-own-reward-and-advantage.md"
SMALL = "--max_steps 1 --global_batch_size 2 --max_completion_length 60 --max_image_tokens 24"


def test_the_three_files_decide_the_step(experiment, mvstride, model_folder, data, monkeypatch):
    from mvstride.training.objectives.rollouts import Rollouts

    names = ["rewards/variety.py", "median.py", "positive.py", "recipes/mine.yaml"]
    for name, text in zip(names, blocks(PAGE) + blocks(PAGE, "yaml"), strict=True):
        Path(name).write_text(text)
    groups = []

    def score(*arguments, original=Rollouts.score):
        groups.extend(original(*arguments))
        return groups

    monkeypatch.setattr(Rollouts, "score", score)
    commands = blocks(PAGE, "sh")[0].replace("$MODEL", str(model_folder())).replace("$DATA", data)
    check, train = (shlex.split(f"{line} {SMALL}") for line in commands.splitlines())
    mvstride(*check[1:])
    run_script(Path(train[2]), *train[3:])

    variety = np.array([[len(set(r.tokens)) / len(r.tokens) for r in group.rollouts] for group in groups])
    surprise = np.array([[-rollout.log_probs.mean() for rollout in group.rollouts] for group in groups])
    rewards = 0.5 * variety + [group.scores["correctness"] for group in groups]
    better = np.maximum(rewards - np.median(rewards, axis=1, keepdims=True), 0)
    (line,) = metrics(Path("runs/mine"))
    assert line["rewards/variety"] == pytest.approx(variety.mean())
    assert line["loss"] == pytest.approx((better * surprise).mean(), rel=1e-3) != 0
