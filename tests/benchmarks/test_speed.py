import json
import subprocess
import sys

import pytest

from benchmarks.speed import timing
from benchmarks.speed.rounds import Comparison, Peer
from tests.training.support import ROOT

TRL, TRL_LARGE, SWIFT, SWIFT_LARGE = (Peer(name, size) for name in ("trl", "swift") for size in (1, 2))


def played(seconds, rounds):
    """`seconds` has each side's times in turn, with None where it runs out of memory."""
    order = []

    def run(side):
        order.append(side)
        time = seconds[side].pop(0)
        return time and {"seconds": time}

    comparison = Comparison(run, [side for side in seconds if side], records=8)
    for _ in range(rounds):
        comparison.play_round()
    return comparison, order


def test_the_ratio_is_the_median_against_the_fastest_peer_and_the_sides_take_turns():
    seconds = {
        None: [1.0, 2.0, 4.0],
        TRL: [9.0],
        TRL_LARGE: [8.0],
        SWIFT: [6.0, 4.0, 12.0],
        SWIFT_LARGE: [None],
    }
    comparison, order = played(seconds, 3)
    assert order == [None, TRL, TRL_LARGE, SWIFT, SWIFT_LARGE, SWIFT, None, None, SWIFT]
    summary = comparison.summary()
    assert (summary["ratio"], summary["ratios"], summary["records_per_second"]) == (3, [6, 2, 3], 4)
    assert (summary["peer"]["name"], summary["peer"]["seconds"]) == ("swift", 6)
    assert [peer["records_per_second"] for peer in summary["tried"]] == [8 / 9, 1, 8 / 6, None]
    assert set(comparison.best_settings()) == {TRL_LARGE, SWIFT}


def test_there_is_no_ratio_where_no_peer_fits():
    assert played({None: [1.0, 3.0], TRL: [None]}, 2)[0].summary() == {
        "ratio": None,
        "records_per_second": 4,
        "seconds": 2,
    }


def test_the_stopwatch_leaves_out_the_warm_up(monkeypatch):
    watch = timing.Stopwatch(warm_up=2, count=3)
    monkeypatch.setattr(timing, "now", lambda: [0, 100, 110, 111, 113, 117][watch.ticks])
    for _ in range(4):
        watch.tick()
    with pytest.raises(timing.Timed):
        watch.tick()
    assert watch.seconds == 7


@pytest.mark.slow
def test_both_sides_of_a_workload_run():
    command = [sys.executable, "-m", "benchmarks.speed", "grpo", "--preset", "tiny", "--rounds", "1"]
    printed = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout
    result = json.loads(printed.splitlines()[-1])["workloads"]["grpo"]
    assert result["ratio"] == result["peer"]["seconds"] / result["seconds"]
    assert result["peer"]["name"] == "trl"
    assert result["real_tokens_per_second"] * result["seconds"] > 2 * 768
