"""The demo pipeline at the smallest size that still exercises every step."""

import json
from pathlib import Path

from typer.testing import CliRunner

from mvstride.cli import app

ROOT = Path(__file__).parents[2]
DEMO = "recipes/demo/pipeline.yaml"
SMALL = {
    "inputs.rooms.count": 24,
    "inputs.rooms.views": 5,
    "inputs.generated.changes.splits": "{test: 0.25, stage1: 0.4, stage2: 0.3, stage3: 0.3}",
    "inputs.tiny.vocabulary": 600,
    "all_stages.max_steps": 2,
    "all_stages.global_batch_size": 4,
    "all_stages.dataloader_num_workers": 0,
    "all_stages.logging_steps": 1,
    "stages.grpo.num_generations": 2,
    "stages.grpo.max_completion_length": 6,
    "evaluate.limit": 12,
    "evaluate.max_new_tokens": 3,
}


def options(changes=None):
    return [f"--{key}={value}" for key, value in (SMALL | (changes or {})).items()]


def mvstride(*arguments):
    """What the command prints. It runs in this process, so that torch is imported once."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def logged_steps(stage):
    path = Path(stage, "metrics.jsonl")
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [json.loads(line)["step"] for line in lines]


def layouts(stage):
    """How the stage's checkpoints were sharded."""
    paths = Path(stage, "training").glob("checkpoint-*/checkpoint.json")
    return {json.loads(path.read_text())["layout"] for path in paths}
