"""Commit 0f058d4 stored each stage's recipe with the keys of every stage."""

import tarfile

import pytest

from mvstride.errors import UserError
from mvstride.pipeline.plan import Plan
from mvstride.settings import load_settings, read_yaml
from mvstride.training.recipe import load_recipe
from tests.pipeline.support import ROOT


def test_a_stored_recipe_and_plan_open_with_every_key_that_their_stages_use(tmp_path):
    with tarfile.open(ROOT / "tests/provenance/format1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    plan = load_settings(Plan, tmp_path / "runs/pipeline/plan.yaml")
    assert (plan.stages["sft"].recipe.learning_rate, plan.stages["grpo"].recipe.num_generations) == (0.01, 2)
    for stage, foreign in {"sft": "beta", "grpo": "max_text_tokens"}.items():
        path = tmp_path / f"runs/pipeline/{stage}/recipe.yaml"
        stored, loaded = read_yaml(path), load_recipe(path).model_dump(mode="json")
        assert foreign in stored and foreign not in loaded
        assert all(loaded[key] == stored[key] for key in stored.keys() & loaded.keys())
        with pytest.raises(UserError, match=f"{foreign} is a key of"):
            load_recipe(path, {foreign: 1})
