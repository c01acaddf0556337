"""A pipeline that evaluates on `easi8`, from small local copies."""

import csv
import json
from pathlib import Path

import pytest

from mvstride.inference.backends import LocalBackend
from tests.evaluation import layouts
from tests.provenance.support import RUN, run, write_files


@pytest.mark.slow
def test_every_model_sees_the_same_frames_and_the_table_has_the_suites_mean(
    tmp_path, monkeypatch, model_folder
):
    respond = LocalBackend.respond

    def always_a(*given, **named):
        """The model does read each prompt, but its random replies would all be cut off."""
        for index, [reply] in respond(*given, **named):
            yield index, [reply._replace(text="A", finished=True)]

    monkeypatch.setattr(LocalBackend, "respond", always_a)
    monkeypatch.chdir(tmp_path)
    write_files(model_folder())
    layouts.easi8(Path("copies"))
    printed = run(
        *("--skip=cold_start,grpo", "--name=pipeline"),
        *("--evaluate.benchmarks=easi8=copies", "--evaluate.after=base,sft"),
        *("--stages.sft.max_video_frames=4", "--stages.sft.max_video_tokens=8"),
    )
    assert "EASI-8" in printed and "differs too" not in printed
    with (RUN / "report/results.csv").open() as file:
        means = {(r["stage"], r["benchmark"]): r["mean"] for r in csv.DictReader(file) if not r["facet"]}
    # A wins MMSI-Bench, ViewSpatial, SITE, a quarter of EmbSpatial, and most of two of VSI-Bench's tasks.
    expected = (3 + 0.25 + (1 + 2.5 / 3) / 8) / 8
    for stage in ("base", "sft"):
        assert float(means[stage, "easi8"]) == pytest.approx(expected, abs=1e-6)
        score = json.loads((RUN / stage / "eval/vsi/score.json").read_text())
        assert (score["max_video_frames"], score["max_video_tokens"]) == (4, 8)
