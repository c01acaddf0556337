"""The demo's own question types, checked against the cameras' poses alone."""

import json
import re

from mvstride.scenes import load_scene
from tests.pipeline.support import ROOT, mvstride

STARTS_AT_IMAGE_1 = {"first", "earlier"}


def swing(start, end):
    """Where `end` looks, in the picture of `start`."""
    side = "right" if start[:3, 0] @ end[:3, 2] > 0 else "left"
    return side, "up" if end[2, 2] > start[2, 2] else "down"


def test_answers_and_chains_follow_from_the_poses(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    rooms, out = tmp_path / "rooms", tmp_path / "out"
    sets = ["--size=48x48", "--view-set=look", "--no-maps", "--workers=1"]
    mvstride("scenes", "rooms", "--count=6", "--palette=category", *sets, "--out", rooms)
    settings = ["--settings=recipes/demo/generator.yaml", "--set=splits.test=1", "--workers=1"]
    mvstride("generate", rooms, *settings, "--out", out)
    checked = set()
    for row in map(json.loads, (out / "test.jsonl").read_text().splitlines()):
        meta = row["meta"]
        if meta["level"] == 1:
            continue
        scene = load_scene(rooms / meta["scene"])
        poses = [scene.views[view].pose for view in meta["views"]]
        turn, tilt = swing(*poses)
        if meta["level"] == 2:
            motion = {"turn_side": f"turns {turn}", "tilt_side": f"tilts {tilt}"}[meta["task"]]
            assert row["solution"] == f"The camera {motion}."
            checked.add(meta["task"])
            continue
        word = re.search(r"from the (\w+) image", row["messages"][0]["content"])[1]
        start = int(word not in STARTS_AT_IMAGE_1)
        right = " and ".join(swing(poses[start], poses[1 - start]))
        assert len(set(meta["options"])) == 4
        assert meta["options"]["ABCD".index(row["solution"])] == right
        assert f"turns {turn} and tilts {tilt}." in meta["chain"]
        assert f"From image {start + 1} that is {right}." in meta["chain"]
        checked |= {
            (meta["task"], start),
            (meta["task"], "checks" if "Options:" in meta["chain"] else "skips"),
        }
    both_ways = {(task, start) for task in ("swing", "aim_change") for start in (0, 1)}
    endings = {("swing", "checks"), ("aim_change", "checks"), ("aim_change", "skips")}
    assert checked == {"turn_side", "tilt_side", *both_ways, *endings}
