import json
import shlex

import numpy as np

from mvstride.records.answers import grade
from tests.tutorials.support import blocks

PAGE = "5-your-own-question-type.md"


def test_the_tutorial_s_types_give_true_answers_that_are_graded_without_the_file(experiment, mvstride):
    (experiment / "my_questions.py").write_text(blocks(PAGE)[0])
    for line in blocks(PAGE, "bash")[0].splitlines():
        words = shlex.split(line)[1:]
        mvstride(*words, *["--workers", "1"] * (words[0] == "scenes"))
    assert list(json.loads((experiment / "trial/provenance.json").read_text())["code"]) == ["my_questions.py"]
    (experiment / "my_questions.py").unlink()

    rows = list(map(json.loads, (experiment / "trial/test.jsonl").read_text().splitlines()))
    assert {row["meta"]["task"] for row in rows} == {"camera_height", "object_camera"}
    for row in rows:
        meta = row["meta"]
        scene = json.loads((experiment / "scenes" / meta["scene"] / "scene.json").read_text())
        eyes = [np.array(scene["views"][view]["camera_to_world"])[:3, 3] for view in meta["views"]]
        if meta["task"] == "camera_height":
            height = round(eyes[0][2] - scene["floor_height"], 1)
            assert row["solution"] == f"The camera is {height} m above the floor."
            assert grade(f"About {100 * height + 5:.0f} cm", row["solution"], meta=meta) is True
            assert grade(f"{height + 0.5:.1f} m", row["solution"], meta=meta) is False
        else:
            [item] = (item for item in scene["objects"] if item["id"] in meta["objects"])
            eye = eyes[int(row["messages"][0]["content"].split("camera ")[1][0]) - 1]
            turn = complex(*item["front"][:2]) / complex(*(eye - item["center"])[:2])
            names = ["front", "front-right", "right", "back-right", "back", "back-left", "left", "front-left"]
            assert (
                meta["options"]["ABCD".index(row["solution"])] == names[round(np.angle(turn, deg=True) / 45)]
            )
