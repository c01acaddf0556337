import json
import math
import re
from collections import Counter, defaultdict

import numpy as np
import pytest
from PIL import Image

from mvstride.evaluation.benchmarks import find_benchmark
from mvstride.evaluation.comparison import comparison_of
from mvstride.evaluation.scoring.scores import load_items, score
from mvstride.evaluation.variants import in_every_order
from mvstride.geoug.data.build import build
from mvstride.geoug.data.settings import DataSettings
from mvstride.geoug.measuring import intrinsics_of, run_call, write_call
from mvstride.geoug.wordings import GATED_PROMPT
from mvstride.questions.settings import SPLITS
from mvstride.records import read_records
from mvstride.scenes.rooms import RoomSettings, build_rooms
from tests.geoug.data.support import asked, rows


def things_of(row):
    stored = row["meta"]["comparison"]
    return stored["things"] + [stored["anchor"]] * bool(stored["anchor"])


def asks_for_closer(row):
    question = asked(row).split("?")[0].lower()
    closer = any(word in question for word in ("closer", "nearer", "smaller", "shorter"))
    assert closer != any(word in question for word in ("farther", "greater", "longer"))
    return closer


def letter(row, values):
    return "AB"[int((values[0] < values[1]) != asks_for_closer(row))]


def cue_is_right(row):
    points = [np.multiply(thing["point"], (128, 80)) for thing in things_of(row)]
    seeming = [math.dist(point, points[2]) if points[2:] else -point[1] for point in points[:2]]
    return letter(row, seeming) == row["solution"]


def cell(row):
    near, far = sorted(row["meta"]["metres"])
    return row["meta"]["task"], sum(round(1 - near / far, 4) >= edge for edge in (0.1, 0.16, 0.25, 0.4))


@pytest.mark.parametrize("split", SPLITS)
def test_the_2d_rule_is_right_in_exactly_half_of_every_cell(built, run, split):
    counts = defaultdict(Counter)
    for row in rows(built, split):
        counts[cell(row)][cue_is_right(row), row["solution"]] += 1
    assert set(counts) <= {(task, gap) for task in ("depth", "distance") for gap in (1, 2, 3, 4)}
    assert len(counts) >= (8 if split == "test" else 4)  # The stages have only a few scenes each.
    for found in counts.values():
        assert len(found) == 4
        assert len(set(found.values())) == 1
    audit = json.loads(run("audit", built / f"{split}.jsonl", "--json").stdout)
    assert [(c["rule"], c["always_a"], c["ties"]) for c in audit["cells"]] == [(0.5, 0.5, 0)] * len(counts)


def test_the_audit_exposes_a_set_that_is_not_balanced(peopled, tmp_path, run):
    build([peopled], tmp_path, DataSettings(splits={"test": 1}, questions={"balanced": []}), workers=1)
    written = rows(tmp_path, "test")
    audit = json.loads(run("audit", tmp_path / "test.jsonl", "--json").stdout)
    assert audit["rule"] == pytest.approx(np.mean(list(map(cue_is_right, written))))
    assert audit["rule"] > 0.6
    assert audit["always_a"] == 0.5
    assert f"{100 * audit['rule']:.1f}" in run("audit", tmp_path / "test.jsonl").stdout


def test_answers_hold_in_the_scenes_own_geometry(mixed, scenes):
    """From single pixels, poses and 3D boxes, with none of the builder's or the tools' code."""
    for row in rows(mixed, *SPLITS):
        scene = scenes[row["meta"]["scene"]]
        view = scene.views[row["meta"]["views"][0]]
        assert (mixed / row["images"][0]).resolve() == scene.folder / view.image
        depth, mask = (np.asarray(Image.open(scene.folder / name)) for name in (view.depth, view.mask))
        surface, centres = [], []
        for thing in things_of(row):
            u, v = int(thing["point"][0] * 0.128), int(thing["point"][1] * 0.08)
            assert len(np.unique(mask[v - 1 : v + 2, u - 1 : u + 2])) == 1
            item = scene.objects[mask[v, u] - 1]
            assert thing["name"].lower().endswith(item.category.lower())
            ray = view.pose[:3, :3] @ np.linalg.inv(view.K) @ (u + 0.5, v + 0.5, 1)
            surface.append(view.pose[:3, 3] + ray * depth[v, u] / 1000)
            centres.append(np.array(item.center))
        for places in [surface] + [centres] * (row["meta"]["reference"] != "point"):
            if row["meta"]["task"] == "distance":
                values = [math.dist(place, places[2]) for place in places[:2]]
            else:
                values = [(place - view.pose[:3, 3]) @ view.pose[:3, 2] for place in places]
            assert letter(row, values) == row["solution"], row["id"]


def test_the_tools_give_every_answer_on_true_depth_in_either_option_order(mixed):
    for item in in_every_order(load_items(find_benchmark("records"), mixed)):
        record, comparison = item.record, comparison_of(item.record)
        path = type(mixed)(record.media[0].source).parent / record.meta["depth"]
        depth = np.asarray(Image.open(path), dtype=np.float32) / 1000
        by_point, by_box = (
            run_call(write_call(comparison, boxes), depth, intrinsics_of(record, depth)).values
            for boxes in (False, True)
        )
        assert comparison.pick(by_point) == comparison.pick(by_box) == record.solution
        assert list(by_point.values()) == record.meta["metres"][:: -1 if item.original else 1]


def test_a_model_that_follows_the_2d_rule_is_shown_up(built):
    benchmark = find_benchmark("records")
    items = in_every_order(load_items(benchmark, built))
    summary = score(
        benchmark, items, {i.id: {"response": comparison_of(i.record).cue()} for i in items}
    ).summary
    assert summary["accuracy"] == 0.5
    assert {name: figure["accuracy"] for name, figure in summary["measures"].items()} == {
        "circular": 0.5,
        "cue-consistent": 1,
        "cue-conflicting": 0,
        "circular cue-consistent": 1,
        "circular cue-conflicting": 0,
        "agreement with the 2D rule": 1,
    }
    assert len(summary["breakdowns"]["gap"]) == 4


def test_directions_and_references_come_in_their_shares_whatever_the_cue(mixed):
    written = rows(mixed, *SPLITS)
    forms = Counter((asks_for_closer(row), row["meta"]["reference"], cue_is_right(row)) for row in written)
    assert all(count == forms[closer, kind, not right] for (closer, kind, right), count in forms.items())
    assert np.mean(list(map(asks_for_closer, written))) == pytest.approx(0.5, abs=0.03)
    for kind, share in {"box": 0.5, "point": 0.3, "name": 0.2}.items():
        assert np.mean([row["meta"]["reference"] == kind for row in written]) == pytest.approx(
            share, abs=0.04
        )
    assert len(
        {
            (row["images"][0], frozenset(row["meta"]["objects"][:2]), *row["meta"]["objects"][2:])
            for row in written
        }
    ) == len(written)


def test_a_name_alone_fits_one_thing_in_its_view(mixed, scenes):
    named = [row for row in rows(mixed, *SPLITS) if row["meta"]["reference"] == "name"]
    assert named
    for row in named:
        assert "[" not in asked(row)
        scene = scenes[row["meta"]["scene"]]
        shown = Counter(
            scene.by_id[id].category.lower() for id in scene.views[row["meta"]["views"][0]].sightings
        )
        for thing in things_of(row):
            assert shown[thing["name"].lower()] == 1 or thing["name"].startswith(("left", "right", "middle"))


def test_only_stage_one_has_replies(built):
    for record in read_records(built / "stage1.jsonl"):
        assert record.messages[0].text == GATED_PROMPT
        assert "".join(m.text for m in record.messages[2:]).endswith(f"<answer>{record.solution}</answer>")
    assert {len(row["messages"]) for row in rows(built, "stage2", "stage3", "test")} == {1}


def test_short_questions_hold_little_but_their_points(few, tmp_path):
    questions = {"references": {"box": 0, "name": 0}, "farther": False, "tasks": ["depth"]}
    build(few, tmp_path, DataSettings(short=True, splits={"test": 1}, questions=questions), workers=1)
    written = rows(tmp_path, "test")
    assert written
    for row in written:
        (x, y), (u, v) = (thing["point"] for thing in things_of(row))
        assert asked(row) == f"Closer?\nA. [{x},{y}]\nB. [{u},{v}]"


def test_a_cell_that_cannot_be_filled_is_named_and_stays_balanced(few, tmp_path, run):
    result = run(
        "data", *few, "--out", tmp_path, "--set", "splits.test=1", "--set", "questions.test_per_scene=800"
    )
    counts = Counter((cell(row), cue_is_right(row)) for row in rows(tmp_path, "test"))
    assert all(count == counts[place, not right] for (place, right), count in counts.items())
    assert f"depth 0.40-1.00 has {2 * counts[('depth', 4), True]}," in result.stderr
    assert "of 400 wanted" in result.stderr


def test_by_default_the_text_gives_neither_kinds_nor_boxes(built, mixed):
    for row in rows(built, *SPLITS):
        assert row["meta"]["options"] == [f"the object at {thing['point']}" for thing in things_of(row)[:2]]
        assert not any(re.search(rf"\b{thing['name']}\b", asked(row)) for thing in things_of(row))
    assert all(things_of(row)[0]["name"] in row["meta"]["options"][0] for row in rows(mixed, "test"))


def blind_accuracy(folder, task):
    """Of boosted trees that read the coordinates in the text, and learn from the training files."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    def examples(*names):
        for row in (row for row in rows(folder, *names) if row["meta"]["task"] == task):
            *anchor, a, b = np.array(list(map(json.loads, re.findall(r"\[[\d, ]+\]", asked(row)))))
            a_is_closer = (row["solution"] == "A") == asks_for_closer(row)
            for first, second, label in ((a, b, a_is_closer), (b, a, not a_is_closer)):
                reach = [math.dist(first, c) / math.dist(second, c) for c in anchor]
                yield [*first, *second, *(first - second), *np.ravel(anchor), *reach], label

    stages = [split for split in SPLITS if split != "test"]
    known, test = (list(zip(*examples(*names), strict=True)) for names in (stages, ["test"]))
    assert len(test[1]) > 2000
    return HistGradientBoostingClassifier(random_state=0).fit(*known).score(*test)


@pytest.mark.slow
def test_a_blind_baseline_with_no_image_scores_55_percent_at_most(tmp_path):
    build_rooms(
        tmp_path / "rooms",
        240,
        9,
        RoomSettings(palette="category", width=80, height=64, views=6, draft=True),
        workers=1,
    )
    for name, questions in (("default", {}), ("unmatched", {"matched": False})):
        settings = DataSettings(splits={"test": 0.45}, questions=questions)
        build([tmp_path / "rooms"], tmp_path / name, settings, workers=1)
    for task in ("depth", "distance"):
        assert blind_accuracy(tmp_path / "default", task) <= 0.55
        assert blind_accuracy(tmp_path / "unmatched", task) > 0.58


def test_ctrl_c_while_the_blind_baseline_learns_stops_the_command(few, tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("sklearn.neural_network.MLPRegressor._backprop", interrupt)
    with pytest.raises(KeyboardInterrupt):
        build(few, tmp_path, workers=1)
    assert not list(tmp_path.glob("*.jsonl"))
