import subprocess
import sys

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
