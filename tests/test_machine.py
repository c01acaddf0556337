import os
import subprocess
import sys

import pytest

REWARD = """
from pathlib import Path
log = Path(__file__).with_name("log").open("a")
def reward(completions, **columns):
    log.write("x")
    return [0]
"""
COMMAND = """
import sys
from mvstride.machine import set_up_process
set_up_process()
from mvstride.training.rewards import Reward
Reward(sys.argv[1])({"completions": [""]})
"""


def test_the_quick_exit_still_closes_the_files_that_a_reward_left_open(tmp_path):
    (tmp_path / "mine.py").write_text(REWARD)
    subprocess.run([sys.executable, "-c", COMMAND, tmp_path / "mine.py"], check=True)
    assert (tmp_path / "log").read_text() == "x"


@pytest.mark.parametrize(
    ("given", "spins"),
    [({}, "10000"), ({"GOMP_SPINCOUNT": "7"}, "7"), ({"OMP_WAIT_POLICY": "ACTIVE"}, "None")],
)
def test_idle_threads_spin_briefly_unless_the_user_chose_otherwise(given, spins):
    code = "import os, mvstride.machine as m; m.set_up_process(); print(os.environ.get('GOMP_SPINCOUNT'))"
    others = {k: v for k, v in os.environ.items() if k not in ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT")}
    assert (
        subprocess.check_output([sys.executable, "-c", code], env=others | given, text=True).strip() == spins
    )
