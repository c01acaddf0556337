"""An experiment that commit 0f058d4 really stored: format1.sh made it."""

import hashlib
import json
import tarfile
from pathlib import Path

import pytest

from mvstride.errors import UserError
from mvstride.pipeline.experiment import write_experiment
from mvstride.training.recipe import load_recipe
from mvstride.training.trainer import train
from tests.pipeline.support import mvstride
from tests.provenance.support import RUN, STORE, edit, record, run
from tests.training.support import metrics

KEEP = ("--on-engine-change", "keep")
EVAL = ("eval", RUN / "sft/final", "questions/test.jsonl", "--limit=4", "--max-new-tokens=3", "--out=scores")


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("format1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    for script in Path("train").iterdir():
        script.unlink()
    write_experiment(Path())


def results():
    kinds = ("*.safetensors", "*.png", "predictions.jsonl", "stage*.jsonl")
    return {path: path.read_bytes() for kind in kinds for path in Path().rglob(kind)}


def test_a_pipeline_asks_once_and_then_keeps_every_result():
    before = results()
    with pytest.raises(UserError, match=r"an earlier release .* `--on-engine-change keep`"):
        run()
    for arguments in (KEEP, ()):
        printed = run(*arguments)
        assert printed.count(": reusing ") == 5 and "answering" not in printed
        assert results() == before
    saved = record(RUN / "grpo/training")
    assert (saved["format"], saved["engine"], saved["history"][0]["event"]) == (2, None, "kept")
    assert sorted(path.name for path in Path("runs").iterdir()) == ["pipeline", "store"]
    assert "grpo - base" in (RUN / "report/report.md").read_text()


def test_what_the_old_record_shows_to_differ_is_not_kept():
    edit("rewards/varied.py", "% 5", "% 3")
    printed = run(*KEEP)
    assert "sft: reusing" in printed and "grpo: training in" in printed
    assert "rewards/varied.py (code) differs" in printed and len(list(STORE.glob("grpo-*"))) == 2


def test_a_stopped_run_resumes_from_its_checkpoint():
    with pytest.raises(UserError, match="seed: 0 then, 1 now"):
        train(load_recipe(Path("sft.yaml"), {"on_engine_change": "keep", "seed": 1}))
    with pytest.raises(UserError, match=r"model \(content\) differs"):
        train(load_recipe(Path("sft.yaml"), {"on_engine_change": "keep", "model": str(RUN / "sft/final")}))
    first = metrics(Path("stopped"))
    assert train(load_recipe(Path("sft.yaml"), {"on_engine_change": "keep"}))
    assert metrics(Path("stopped"))[:1] == first
    assert metrics(Path("stopped"))[1]["loss"] == pytest.approx(metrics(RUN / "sft")[1]["loss"], rel=1e-4)


def test_scores_are_reported_as_they_are_and_their_replies_are_kept_or_redone():
    assert "grpo - base" in mvstride("report", RUN, "scores", "--out", "report")
    before = Path("scores/records/predictions.jsonl").read_bytes()
    with pytest.raises(UserError, match="an earlier release"):
        mvstride(*EVAL)
    with pytest.raises(UserError, match="another model"):
        mvstride(EVAL[0], RUN / "grpo/final", *EVAL[2:], *KEEP)
    assert "answering" not in mvstride(*EVAL, *KEEP)
    assert "answering 4 of 4" in mvstride(*EVAL, "--on-engine-change", "redo")
    assert Path("scores/records/superseded-1/predictions.jsonl").read_bytes() == before


def test_replies_that_were_not_yet_merged_are_found():
    folder = Path("scores/records")
    settings = json.loads((folder / "settings.json").read_text())
    del settings["format"]
    stamp = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:8]
    lines = (folder / "predictions.jsonl").read_text().splitlines(keepends=True)
    (folder / "unfinished").mkdir()
    (folder / f"unfinished/{stamp}-0.jsonl").write_text("".join(lines[:3]))
    for name in ("predictions.jsonl", "score.json"):
        (folder / name).unlink()
    assert "answering 1 of 4" in mvstride(*EVAL, *KEEP)


def test_rooms_and_a_dataset_say_what_differs():
    [rooms] = STORE.glob("rooms-*")
    command = [
        "scenes",
        "rooms",
        "--count=8",
        "--palette=category",
        "--size=96x96",
        "--views=4",
        "--draft",
        "--no-maps",
    ]
    assert "8 already there" in mvstride(*command, "--out", rooms)
    with pytest.raises(UserError, match=r"(?s)different dataset.*seed: 0 then, 5 now"):
        mvstride("generate", rooms, "--out=questions", "--settings=questions/settings.yaml", "--seed=5")
