import subprocess
import sys
import time

import psutil
import pytest

from mvstride.scenes.rooms.build import RoomSettings, build_rooms


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def survivors_of_killing(*arguments, children):
    command = [sys.executable, "-m", "mvstride", *map(str, arguments), "--workers", "2"]
    with subprocess.Popen(command) as parent:
        while len(workers := psutil.Process(parent.pid).children()) < children:
            assert parent.poll() is None
            time.sleep(0.01)
        parent.kill()
    deadline = time.monotonic() + 60
    while any(map(is_alive, workers)) and time.monotonic() < deadline:
        time.sleep(0.1)
    survivors = list(filter(is_alive, workers))
    for process in survivors:
        process.kill()
    return survivors


def test_the_workers_of_scenes_end_when_it_is_killed(tmp_path):
    # The third child is multiprocessing's resource tracker.
    assert not survivors_of_killing("scenes", "rooms", "--count", 500, "--out", tmp_path, children=3)


@pytest.mark.parametrize("command", [["generate"], ["geoug", "data"]])
def test_the_workers_that_write_data_end_when_their_command_is_killed(tmp_path, command):
    build_rooms(tmp_path / "rooms", 6, settings=RoomSettings(width=64, height=64, draft=True), workers=1)
    assert not survivors_of_killing(*command, tmp_path / "rooms", "--out", tmp_path / "data", children=2)
