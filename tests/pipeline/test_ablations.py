from collections import Counter
from pathlib import Path

import pytest
import yaml

from mvstride.records import load_records
from tests.pipeline.support import ROOT, mvstride, options


@pytest.mark.slow
def test_every_ablation_runs_at_demo_size_on_the_data_that_it_names(tmp_path, monkeypatch):
    count = 20
    changes = {"inputs.other_rooms.count": 8, "inputs.equal_count": count, "evaluate.views": "[all]"}
    mvstride("demo", "--out", tmp_path, "--ablation", "all", *options(changes))
    monkeypatch.chdir(tmp_path)
    runs = Path("runs/demo")
    for path in ROOT.glob("recipes/ablations/*.yaml"):
        # Models of two steps never end a reply, so each difference stands in the table as invalid.
        differences = (runs / path.stem / "report/report.md").read_text().split("## Differences from ")[1]
        assert f"\n| **{path.stem}** |" in differences.partition("\n## ")[0]

    def records(run, stage="sft"):
        data = yaml.safe_load((runs / run / stage / "recipe.yaml").read_text())["data"]
        return list(load_records(data, purpose="grpo" if stage == "grpo" else "sft"))

    def seeds(run):
        return Counter(record.meta["scene"].split("-")[1] for record in records(run))

    levels = Counter(record.meta["level"] for record in records("pipeline"))
    for level in (1, 2, 3):
        assert Counter(r.meta["level"] for r in records(f"no-level{level}")) == levels - Counter(
            {level: 10**9}
        )
    assert (seeds("synthetic-only"), seeds("real-only")) == ({"4": count}, {"1": count})
    assert seeds("synthetic-and-real").total() == count and len(seeds("synthetic-and-real")) == 2
    assert set(seeds("open-source-only")) == {"1"}
    parts = [record.id for stage in ("sft", "cold_start", "grpo") for record in records("pipeline", stage)]
    assert [record.id for record in records("pooled-sft")] == parts
    assert '"qwen2_5_vl"' in (runs / "other-family/grpo/final/config.json").read_text()
    sizes = [
        (runs / run / "grpo/final/model.safetensors").stat().st_size for run in ("smaller-model", "pipeline")
    ]
    assert sizes[0] < sizes[1]
    for stage in ("sft", "cold_start", "grpo"):
        assert not (runs / f"no-{stage.replace('_', '-')}" / stage).exists()
    assert (runs / "no-grpo/cold_start/final").resolve() == (runs / "pipeline/cold_start/final").resolve()
