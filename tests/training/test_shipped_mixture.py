"""The shipped Stage 1 on rows in the layout of each of its sources, and what `inspect` shows of them."""

import io
import json
import shutil

import numpy as np
import PIL.Image
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from mvstride.cli import app
from mvstride.errors import UserError
from mvstride.records.mixture import Mixture
from mvstride.settings import load_settings
from mvstride.training.job import prepare
from mvstride.training.recipe import load_recipe
from tests.support import write_video
from tests.training.support import ROOT


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(content), path)
    elif path.suffix in (".json", ".jsonl"):
        path.write_text(
            json.dumps(content) if path.suffix == ".json" else "\n".join(map(json.dumps, content))
        )
    else:
        path.write_bytes(content)


def jpeg(seed, size=(96, 64)):
    file = io.BytesIO()
    PIL.Image.fromarray(np.random.default_rng(seed).integers(0, 256, (8, 8, 3), np.uint8)).resize(size).save(
        file, "JPEG"
    )
    return file.getvalue()


def talk(*texts):
    return [{"from": ("human", "gpt")[place % 2], "value": text} for place, text in enumerate(texts)]


def write_spar(folder, scene, seed):
    frames = [f"{scene}/video_color/frame{number}_{number * 9}.jpg" for number in range(32)]
    frame = jpeg(seed, (1296, 968))
    for name in frames:
        write(folder / "images" / name, frame)
    row = {
        "id": f"{scene}_1",
        "conversations": talk("How far is the tv (red point) from the bed (blue point)?", "2.1"),
        "image": frames,
        "depth": [name.replace("color", "depth").replace(".jpg", ".png") for name in frames],
        "type": "distance_prediction_oo_video",
        **{"red_point": [[100, 200]], "blue_point": [[700, 500]], "point_img_idx": [[0, 21]]},
    }
    write(folder / f"qa_jsonl/train/distance_prediction_oo_video/fill/fill_{seed}.jsonl", [row])


@pytest.fixture(scope="module")
def experiment(tmp_path_factory):
    root = tmp_path_factory.mktemp("experiment")
    data = shutil.copytree(ROOT / "data", root / "data", ignore=shutil.ignore_patterns("generated", "open"))
    for seed, name in enumerate(("stage1", "test")):
        write(data / f"generated/{name}.jpg", jpeg(seed))
        row = {"id": name, "image": f"{name}.jpg", "question": "Where?", "answer": "left", "scene": name}
        write(data / f"generated/{name}.jsonl", [row])
    held_out = {"image_path": ["ViewSpatial-Bench/scannetv2_val/scene0011_00/original_images/280.jpg"]}
    write(data / "open/viewspatial/ViewSpatial-Bench.json", [held_out])
    sat = {"image_bytes": [{"bytes": jpeg(2), "path": None}] * 2, "question": "How did the camera move?"}
    sat |= {"answers": ["rotated left", "rotated right"], "question_type": "action_sequence"}
    write(data / "open/sat/SAT_train.parquet", [sat | {"correct_answer": "rotated left"}])
    scenes = [("scannet", "scene0000_00"), ("scannet", "scene0011_01")]
    for seed, (source, scene) in enumerate(
        [*scenes, ("scannetpp", "7b6477cb95"), ("structured3d", "scene_00001")], 3
    ):
        write_spar(data / "open/spar/spar" / source, scene, seed)
    for seed, part in enumerate(("2D", "3D"), 7):
        write(data / f"open/refspatial/{part}/image/1.jpg", jpeg(seed))
        asked = talk(
            "<image>\nWhich is closer?\n(A) cup\n(B) bowl", "(A)", "Which is taller?\n(A) cup\n(B) jug", "(B)"
        )
        row = {"id": part, "image": ["1.jpg"], "depth": ["1.png"], "conversations": asked}
        write(data / f"open/refspatial/{part}/choice_qa.json", [row])
    texts = [
        {"user": f"How many {thing}?", "assistant": "2.", "source": "TallyQA"} for thing in ("cats", "dogs")
    ]
    write(
        data / "open/cauldron/tallyqa/train-0.parquet",
        [{"images": [{"bytes": jpeg(9), "path": None}], "texts": texts}],
    )
    video = {
        "id": "v",
        "data_source": "scannet",
        "scene_name": "scene0191_00",
        "question_type": "object_counting",
    }
    video |= {
        "video": "scannet/videos/scene0191_00.mp4",
        "conversations": talk("<image>\nHow many beds?", "1"),
    }
    write(data / "open/vlm3r/vsibench_train/merged_qa_scannet_train.json", [video])
    (data / "open/vlm3r/scannet/videos").mkdir(parents=True)
    write_video(data / "open/vlm3r" / video["video"])
    seen = {"id": "1.jpg", "conversations": talk("<image>\nWhat is it?", "A bus."), "data_source": "coco"}
    unseen = seen | {"conversations": talk("What is a bus?", "A vehicle."), "image": None}
    write(
        data / "open/llava_next/data/train-0.parquet",
        [seen | {"image": {"bytes": jpeg(10), "path": "1.jpg"}}, unseen] * 100,
    )
    return root


@pytest.fixture
def inspect(experiment, model_folder, monkeypatch):
    def run(stage, *arguments):
        command = ["inspect", str(ROOT / f"recipes/stage{stage}.yaml"), "--model", str(model_folder())]
        return CliRunner().invoke(app, [*command, *arguments], catch_exceptions=False).output

    monkeypatch.chdir(ROOT)
    return run


def test_stage_1_takes_every_source_but_no_benchmark_room(experiment, model_folder):
    changes = {"model": str(model_folder()), "data": str(experiment / "data/stage1.yaml")}
    table = prepare(load_recipe(ROOT / "recipes/stage1.yaml", changes)).records
    sources = [source.name for source in load_settings(Mixture, ROOT / "data/open_source.yaml").sources]
    assert table.counts == dict.fromkeys(["generated", *sources], 1) | {"llava-next": 10}
    first = {source: table[int(places[0])] for source, places in table.places().items()}
    assert (first["spar-scannet"].id, len(first["spar-scannet"].media)) == ("scene0000_00_1", 32)
    question, reply = (turn.text for turn in first["sat"].messages)
    assert {line[3:] for line in question.splitlines()[1:]} == {"rotated left", "rotated right"}
    assert reply == "rotated left"
    assert {len(table[int(place)].media) for place in table.places()["llava-next"]} == {0, 1}


def test_the_spatial_pool_has_the_papers_size():
    sources = load_settings(Mixture, ROOT / "data/open_source.yaml").sources
    pool = [source for source in sources if source.name not in ("vlm3r", "llava-next")]
    assert sum(source.max_count for source in pool) == 1_145_532


def lines_with_loss(output):
    rows = [line.split(maxsplit=2) for line in output.splitlines()]
    return [row[2] for row in rows if len(row) == 3 and row[1] == "1"]


def test_inspect_shows_each_image_and_what_carries_loss(inspect, experiment):
    data = ["--data", str(experiment / "data/stage1.yaml")]
    assert lines_with_loss(inspect(1, *data, "--id", "3D")) == ["(A)<|im_end|>", "(B)<|im_end|>"]
    spar = inspect(1, *data, "--id", "scene0000_00_1")
    assert spar.count("1296x968 pixels, 130 tokens") == spar.count("<|image_pad|> x 130") == 32
    assert "frame21_189.jpg: 1296x968 pixels, 130 tokens, scaled down" in spar
    assert spar.count("a blue point drawn") == 1
    assert inspect(1, *data).count("\nRecord ") == 9
    with pytest.raises(UserError, match="has the id 'scene0000'"):
        inspect(1, *data, "--id", "scene0000")


def test_inspect_shows_only_the_prompt_in_grpo_and_no_control_characters(inspect, tmp_path):
    write(tmp_path / "a.jsonl", [{"question": "Where?\x1b[2J", "answer": "left"}])
    output = inspect(3, "--data", str(tmp_path / "a.jsonl"))
    assert "solution 'left'" in output
    assert "Where?\\x1b[2J" in output
    assert not lines_with_loss(output)
    each = inspect(1, "--data", str(tmp_path / "a.jsonl"), "--tokens")
    assert [line.split()[-1] for line in lines_with_loss(each)] == ["left", "<|im_end|>"]
