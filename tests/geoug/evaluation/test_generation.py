"""The `geoug` commands that generate, on a stand-in whose every picture is known."""

import json
import sys
from types import SimpleNamespace

import numpy as np
import PIL.Image
import pytest
import trimesh

from mvstride.errors import UserError
from mvstride.records.media.loading import load_image
from tests.evaluation.comparisons import png, untrained_folder
from tests.evaluation.support import read, write

STEPS = {"Brighter.": 51, "Darker.": -51, "Their view.": 102}


def grey(level):
    return np.full((12, 16, 3), level, np.uint8)


class ScriptedGenerator:
    """Depth is 10% more than a hundredth of the grey level. A view is the input, changed as instructed."""

    def __init__(self, model, **options):
        pass

    def depths(self, images):
        return [np.asarray(load_image(image))[..., 0] * 0.011 for image in images]

    def generate(self, records, kind):
        for record in records:
            level = load_image(record.media[0]).getpixel((0, 0))[0]
            yield grey(level + STEPS.get(record.prompt[-1].text, 0))


@pytest.fixture
def model(monkeypatch, tmp_path):
    monkeypatch.setitem(
        sys.modules, "mvstride.geoug.head.image_generator", SimpleNamespace(ImageGenerator=ScriptedGenerator)
    )
    write(tmp_path / "model/generation/head.yaml", b"")
    return untrained_folder(tmp_path / "model", "direct")


@pytest.fixture
def data(tmp_path):
    """Two scenes, of grey 51 and 102, with a record for each instruction and one for depth."""
    folder, rows = tmp_path / "my dáta", []
    for level in (51, 102):
        write(folder / f"{level}/view.png", png(grey(level)))
        write(folder / f"{level}/depth.png", png(np.full((6, 8), 10 * level, np.uint16)))
        targets = [("depth", "Estimate the depth.", {"target_depth": f"{level}/depth.png"})]
        for text, step in STEPS.items():
            write(folder / f"{level}/{step}.png", png(grey(level + step)))
            targets.append(("ego" if step > 99 else "view", text, {"target_image": f"{level}/{step}.png"}))
        for task, text, target in targets:
            row = {
                "messages": [{"role": "user", "content": f"<image>{text}"}],
                "images": [f"{level}/view.png"],
            }
            rows.append(row | target | {"meta": {"task": task, "scene": level}})
    return write(folder / "generation.jsonl", rows)


@pytest.fixture
def geoug(mvstride, model):
    return lambda command, *arguments: mvstride("geoug", command, model, *arguments)


def test_each_control_gets_the_error_worked_out_by_hand(geoug, data, tmp_path):
    summary = json.loads(geoug("score", data, "--out", tmp_path / "out", "--json"))

    def means(task, metric):
        conditions = summary["tasks"][task]["conditions"]
        return pytest.approx({name: found[metric]["mean"] for name, found in conditions.items()}, abs=1e-4)

    assert means("depth", "abs_rel, raw") == {"generated": 0.1, "another scene's image": (1.2 + 0.45) / 2}
    assert means("depth", "delta_1, scale") == {"generated": 1, "another scene's image": 1}
    assert means("view", "mse") == {
        **{"generated": 0, "another instruction": 0.16, "another task's instruction": (0.04 + 0.36) / 2},
        **{"another scene's image": 0.04, "copying the input": 0.04, "the mean target": 0.08},
    }
    assert "another instruction" not in summary["tasks"]["ego"]["conditions"], "they are all the same"
    assert summary["tasks"]["ego"]["conditions"]["copying the input"]["mse"]["change"] == pytest.approx(0.16)
    assert {path.name for path in tmp_path.glob("out/*.png")} == {"depth.png", "view.png", "ego.png"}


def test_first_person_views_meet_a_camera_motion_even_when_scored_alone(geoug, data, tmp_path):
    ego, view = (
        write(data.with_name(f"{task}.jsonl"), [row for row in read(data) if row["meta"]["task"] == task])
        for task in ("ego", "view")
    )
    alone = json.loads(geoug("score", ego, "--out", tmp_path / "alone", "--json"))["tasks"]["ego"]
    assert alone["conditions"]["another task's instruction"]["mse"]["mean"] == pytest.approx(0.16)
    assert json.loads(geoug("score", ego, view, "--out", tmp_path / "both", "--json"))["tasks"].keys() == {
        "ego",
        "view",
    }


def test_sources_weigh_the_same_whatever_their_size(geoug, data, tmp_path):
    first, second = (row for row in read(data) if "target_depth" in row)
    second |= {"meta": {"source": "other"}, "depth_scale": 1000 / 2.2}
    summary = json.loads(
        geoug("score", write(data, [first] * 3 + [second]), "--out", tmp_path / "o", "--json")
    )
    figure = summary["tasks"]["depth"]["conditions"]["generated"]["abs_rel, raw"]
    assert figure["mean"] == pytest.approx((0.1 + 0.5) / 2, abs=1e-4)


def test_one_scene_is_scored_without_the_controls_that_need_two(geoug, data, tmp_path):
    printed = geoug("score", data, "--out", tmp_path / "out", "--limit", 1)
    assert "copying the input" in printed and "another scene's" not in printed and "one scene" in printed


def test_scores_never_replace_other_scores_or_a_users_files(geoug, data, tmp_path):
    assert geoug("score", data, "--out", tmp_path / "out") == geoug("score", data, "--out", tmp_path / "out")
    with pytest.raises(UserError, match="unknown origin"):
        geoug("score", data, "--out", data.parent / "51")
    write(data.parent / "51/depth.png", png(np.full((6, 8), 7, np.uint16)))
    with pytest.raises(UserError, match="another records"):
        geoug("score", data, "--out", tmp_path / "out")


def test_depth_keeps_images_of_one_name_apart(geoug, data, tmp_path):
    for _ in range(2):
        geoug(
            "depth", *data.parent.glob("*/view.png"), data.parent / "51/view.png", "--out", tmp_path / "out"
        )
    arrays = {path.name: np.load(path) for path in tmp_path.glob("out/*.npy")}
    assert {name: (array.shape, round(100 * array.mean())) for name, array in arrays.items()} == {
        "51-view.npy": ((12, 16), 56),
        "102-view.npy": ((12, 16), 112),
    }
    assert PIL.Image.open(tmp_path / "out/51-view-colour.png").width >= 480


def test_a_cloud_has_the_pictures_colours_at_their_places(geoug, tmp_path):
    pixels = grey(100)
    pixels[0, -1] = 200, 7, 9
    geoug("cloud", write(tmp_path / "a.png", png(pixels)), "--out", tmp_path / "a.ply", "--fov", 90)
    cloud = trimesh.load(tmp_path / "a.ply")
    assert len(cloud.vertices) == 12 * 16 and cloud.colors[15].tolist() == [200, 7, 9, 255]
    assert cloud.vertices[15] == pytest.approx([2.2 * 7.5 / 8, -2.2 * 5.5 / 8, 2.2])


def test_view_follows_its_instruction(geoug, data, tmp_path):
    geoug("view", data.parent / "102/view.png", "--instruction", "Darker.", "--out", tmp_path / "new.png")
    assert np.array_equal(PIL.Image.open(tmp_path / "new.png"), grey(51))


@pytest.mark.parametrize(
    ("command", "out", "own"),
    [
        (["depth"], "", "view.npy"),
        (["cloud"], "a.ply", "a.ply"),
        (["view", "--instruction=Go."], "a.png", "a.png"),
    ],
)
def test_no_command_overwrites_a_users_file(geoug, data, tmp_path, command, out, own):
    mine = write(tmp_path / "out" / own, b"mine")
    with pytest.raises(UserError, match="already exists"):
        geoug(*command, data.parent / "51/view.png", "--out", tmp_path / "out" / out)
    assert [path.read_bytes() for path in mine.parent.iterdir()] == [b"mine"]
