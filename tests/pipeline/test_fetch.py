"""`mvstride fetch` against a stand-in for the hub, and then `prepare` without it."""

import hashlib
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from mvstride.errors import UserError
from mvstride.pipeline.cluster import fetch
from mvstride.pipeline.downloads import models
from mvstride.pipeline.file import load_plan
from mvstride.pipeline.folder import begin
from mvstride.pipeline.stages import prepare
from tests.evaluation.support import picture, write
from tests.pipeline.support import mvstride

PAPER, COMMIT = Path("recipes/pipeline.yaml"), "c" * 40
ONLY_EVALUATE = {"skip": "sft,cold_start,grpo", "model": "lab/model", "evaluate": {"benchmarks": "mmstar"}}

pytestmark = pytest.mark.usefixtures("experiment")


class Hub(BaseHTTPRequestHandler):
    """Serves the folders under `server.root` as repositories."""

    def do_HEAD(self):
        api, name, rest = re.fullmatch(
            r"(/api)?(?:/models|/datasets)?/([^/]+/[^/]+)(.*)", urlsplit(self.path).path
        ).groups()
        folder = self.server.root / name
        if not folder.exists():
            return self.send_error(404)
        if not api:
            body = (folder / rest.split("/", 3)[3]).read_bytes()
        elif rest.startswith("/tree"):
            files = [
                {"type": "file", "path": p.name, "size": p.stat().st_size, "oid": COMMIT}
                for p in folder.iterdir()
            ]
            body = json.dumps(files).encode()
        else:
            body = json.dumps({"id": name, "sha": COMMIT}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD() or b"")

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    root = tmp_path / "hub"
    write(root / "lab/model/config.json", {})
    write(root / "lab/model/model.safetensors", b"weights")
    row = {"index": 0, "question": "Colour?\nOptions: A: red, B: white", "answer": "B", "image": picture()}
    write(root / "Lin-Chen/MMStar/mmstar.parquet", [row | {"category": "c", "l2_category": "d"}])
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.root = root
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
        yield root
        server.shutdown()


@pytest.mark.slow
def test_what_fetch_brings_is_enough_for_a_job_with_no_internet(hub, tmp_path, capfd):
    offline = {"HF_HUB_CACHE": str(tmp_path / "shared"), "HF_HUB_OFFLINE": "1"}
    exports = " ".join(f"{name}='{value}'" for name, value in offline.items())
    write(Path("wrapper"), f'#!/bin/sh\ntouch wrapped\nexec "{sys.executable}" "$@"'.encode()).chmod(0o755)
    Path("scripts/cluster.sh").write_text(f"set_up() {{ export {exports}; PYTHON=./wrapper; }}")
    stored = begin(load_plan(PAPER, ONLY_EVALUATE))

    def prepare_offline():
        command = [sys.executable, "-m", "mvstride.pipeline", stored, "prepare"]
        return subprocess.run(command, env=os.environ | offline, capture_output=True, text=True)

    refused = prepare_offline()
    assert refused.returncode == 1
    assert all(text in refused.stderr for text in ("lab/model", "Lin-Chen/MMStar", "run `mvstride fetch`"))
    options = ["--skip=sft,cold_start,grpo", "--model=lab/model"]
    with pytest.raises(UserError, match="did not finish"):
        mvstride("fetch", PAPER, *options, "--evaluate.benchmarks=erqa,mmstar,records=not/made/yet.jsonl")
    printed = capfd.readouterr().out.splitlines()
    assert printed[1:] == ["model lab/model: ready", "benchmark erqa: failed", "benchmark mmstar: ready"]
    assert Path("wrapped").exists()
    assert (accepted := prepare_offline()).returncode == 0, accepted.stderr


def test_prepare_names_every_missing_model_and_benchmark_although_nothing_is_trained():
    write(Path("model/config.json"), {})
    row = {
        "messages": [{"role": "user", "content": "<image>Is it?"}],
        "images": ["cut.png"],
        "solution": "yes",
    }
    write(Path("bench/cut.png"), picture()[:20])
    write(Path("bench/rows.jsonl"), [row])
    evaluate = {"benchmarks": ["mmsi=nowhere", "bench/rows.jsonl"]}
    with pytest.raises(
        UserError, match=r"(?s)holds no \*.safetensors.*nowhere does not exist.*cut\.png"
    ) as error:
        prepare(load_plan(PAPER, ONLY_EVALUATE | {"model": "model", "evaluate": evaluate}))
    assert "mvstride fetch" not in str(error.value)


def test_hub_datasets_are_found_inside_mixtures_whose_local_files_are_yet_to_be_made(monkeypatch, capsys):
    asked, rows = [], write(Path("rows.jsonl"), [{"question": "a", "answer": "b"}]).absolute()
    monkeypatch.setattr("mvstride.records.mixture._hub_files", lambda source: asked.append(source) or [rows])
    sources = [
        {"path": "generated/stage1.jsonl"},
        {"path": "lab/qa", "split": "val"},
        {"path": "a/b", "count": 0},
    ]
    Path("data/stage1.yaml").write_text(json.dumps({"sources": [*sources, {"path": "stage1.yaml"}]}))
    changes = {"model": "./local", "evaluate": None, "stages": {"grpo": {"data": "lab/pool"}}}
    fetch.download(load_plan(PAPER, changes))
    assert [(source.path, source.split) for source in asked] == [("lab/qa", "val"), ("lab/pool", None)]
    assert "dataset lab/qa val: ready" in capsys.readouterr().out


@pytest.mark.parametrize(("base", "expected"), [("lab/model", ["./tuned"]), ("./base", [])])
def test_a_local_adapter_is_fetched_if_its_base_is_on_the_hub(monkeypatch, base, expected):
    asked = []
    monkeypatch.setattr("mvstride.pipeline.downloads._whole_model", asked.append)
    Path("tuned").mkdir()
    settings = {"peft_type": "LORA", "base_model_name_or_path": base}
    Path("tuned/adapter_config.json").write_text(json.dumps(settings))
    local = {"model": "./tuned", "evaluate": {"benchmarks": ["bench/rows.jsonl"]}}
    fetch.download(load_plan(PAPER, ONLY_EVALUATE | local))
    assert asked == expected


def test_an_extensions_models_are_needed_too():
    changes = {"model": "./local", "stages": {"grpo": {"gate": {"depth": "lab/depth"}}}}
    plan = load_plan(Path("recipes/geoug/pipeline.yaml"), changes)
    assert list(models(plan)) == ["./local", "stabilityai/sd-vae-ft-mse", "lab/depth"]


def test_a_suite_is_expanded_a_repeated_benchmark_refused_and_the_base_gets_the_video_budget():
    from mvstride.evaluation.runner import Evaluation
    from mvstride.pipeline.inference_steps import options_at

    plan = load_plan(
        PAPER, {"evaluate": {"benchmarks": "easi8"}, "stages": {"sft": {"max_video_frames": 12}}}
    )
    assert len(plan.evaluate.benchmarks) == 8 and "vsi" in plan.evaluate.benchmarks
    frames = [
        options_at(plan, point, plan.evaluate, Evaluation).max_video_frames for point in ("base", "sft")
    ]
    assert frames == [12, None]
    with pytest.raises(UserError, match="mmsi is given twice"):
        load_plan(PAPER, {"evaluate": {"benchmarks": "mmsi,mmsi"}})
