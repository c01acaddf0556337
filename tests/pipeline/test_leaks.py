import base64
import io
import json
import shutil
from pathlib import Path

import PIL.Image
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mvstride.errors import UserError
from mvstride.models.tiny import write_tiny_model
from mvstride.pipeline import stages
from mvstride.pipeline.file import load_plan
from mvstride.pipeline.folder import begin
from mvstride.scenes.rooms import RoomSettings, build_rooms

QUESTION = "Which is nearer?\nA. the lamp\nB. the sofa"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    out = tmp_path_factory.mktemp("leaks")
    build_rooms(
        out / "rooms",
        4,
        6,
        RoomSettings(palette="category", width=64, height=64, views=1, draft=True),
        workers=1,
    )
    write_tiny_model(out / "model", [QUESTION])
    return out / "model", sorted(out.glob("rooms/*/view-*.png"))


def row(image):
    return {"id": Path(image).parent.name, "query": QUESTION, "response": "A", "images": [str(image)]}


def write(path, rows):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def as_jpeg(view):
    PIL.Image.open(view).save(encoded := io.BytesIO(), "JPEG")
    return encoded.getvalue()


@pytest.fixture
def plan(made, experiment):
    def load(benchmark, images, **changes):
        stage = {"recipe": "recipes/demo/stage1.yaml", "data": write("train.jsonl", map(row, images))}
        stage |= {"max_steps": 1, "global_batch_size": 2, "dataloader_num_workers": 0}
        values = {"model": str(made[0]), "stages": {"sft": stage}, "evaluate": {"benchmarks": [benchmark]}}
        return load_plan(Path(write("mine.yaml", [values | changes])))

    return load


def folder_of_records(view):
    write("tests/mine/test.jsonl", [row("copy.jpg")])
    Path("tests/mine/copy.jpg").write_bytes(as_jpeg(view))
    return "records=tests"


def zipped(view):
    folder_of_records(view)
    shutil.make_archive("mine", "zip", "tests")
    shutil.rmtree("tests")
    return "records=mine.zip"


def tsv(view):
    picture = base64.b64encode(as_jpeg(view)).decode()
    Path("mine.tsv").write_text(
        f"index\tquestion\tA\tB\tanswer\timage\n0\tNearer?\tlamp\tsofa\tA\t{picture}\n"
    )
    return "mine.tsv"


def on_the_hub(view):
    question = {"id": 0, "question": QUESTION, "answer": "A", "question_type": "t", "images": [as_jpeg(view)]}
    Path("snapshot").mkdir()
    pq.write_table(pa.Table.from_pylist([question]), "snapshot/MMSI_Bench.parquet")
    return "mmsi"


@pytest.mark.parametrize("form", [folder_of_records, zipped, tsv, on_the_hub])
def test_a_benchmark_in_any_form_is_kept_out_of_training(made, plan, form, monkeypatch):
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: "snapshot")
    views = made[1]
    benchmark = form(views[0])
    stages.prepare(plan(benchmark, views[1:]))
    with pytest.raises(UserError, match=r"(?s)sft: 1 training.*an image.*on_leak: drop.*train.jsonl:1"):
        stages.prepare(plan(benchmark, views))


def test_another_scan_of_a_public_benchmarks_room_is_refused(made, plan):
    tested, trained = "bench/scannetv2_val/scene0011_00/280.png", "scans/scene0011_01/5.png"
    for view, path in zip(made[1], (tested, trained), strict=False):
        Path(path).parent.mkdir(parents=True)
        shutil.copy(view, path)
    question = {"question_type": "Camera", "question": QUESTION, "answer": "A. the lamp"}
    question["image_path"] = [tested.replace("bench", "ViewSpatial-Bench")]
    Path("bench/ViewSpatial-Bench.json").write_text(json.dumps([question]))
    with pytest.raises(UserError, match="show a scene of the benchmark viewspatial"):
        stages.prepare(plan("viewspatial=bench", [trained]))


def test_rows_added_after_the_run_began_stop_the_stage_that_would_train_on_them(made, plan):
    views = made[1]
    begun = plan(tsv(views[0]), views[1:])
    stages.prepare(begun)
    write("train.jsonl", map(row, views))
    with pytest.raises(UserError, match="test data must stay out of training"):
        stages.train(begun, "sft")


def test_a_pipeline_that_drops_leaks_trains_on_the_rest(made, plan, capsys):
    views = made[1]
    dropping = plan(tsv(views[0]), views, on_leak="drop")
    begin(dropping)
    stages.prepare(dropping)
    assert (
        "left out 1 training record(s) that overlap with test data\nsft: 3 records" in capsys.readouterr().out
    )
    stages.train(dropping, "sft")
    capsys.readouterr()
    stages.train(plan("mine.tsv", views[1:]), "sft")
    assert "sft: reusing" in capsys.readouterr().out


def test_the_papers_pipeline_drops_what_its_benchmarks_show(experiment):
    assert load_plan(Path("recipes/pipeline.yaml")).on_leak == "drop"
