"""Starts a scenario on the stand-in GPU."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from mvstride.training.recipe import load_recipe
from tests.rehearsal import inputs
from tests.rehearsal.scenarios import SCENARIOS
from tests.standin.launcher import BUILD, ROOT, environment


def _model_and_overrides(scenario, layers):
    model = inputs.model(layers, scenario.family)
    if not scenario.recipe:
        return model, {}
    recipe, overrides = load_recipe(ROOT / scenario.recipe), {"dataloader_num_workers": 0}
    if getattr(recipe, "generation", None):
        overrides["generation.vae"] = str(inputs.vae())
    if getattr(recipe, "gate", None):
        cotraining = load_recipe(
            ROOT / "recipes/geoug/cotrain.yaml", {"generation": {"vae": str(inputs.vae())}}
        )
        model = inputs.with_head(model, cotraining.generation)
    if recipe.grpo:
        overrides["rewards"] = ",".join([*recipe.rewards, str(Path(__file__).with_name("reward.py"))])
        overrides["reward_weights"] = "none"
    return model, overrides


def rehearse(name, *, layers=None, steps=None):
    """The scenario's figures. `layers` shortens the model, and `steps` the run."""
    scenario = SCENARIOS[name]
    model, overrides = _model_and_overrides(scenario, layers)
    overrides["max_steps"] = steps or scenario.steps
    variables = environment(scenario.card) | {"MVSTRIDE_CACHE": str(BUILD / "records")}
    with tempfile.NamedTemporaryFile() as result:
        arguments = [name, model, inputs.data(scenario.data), json.dumps(overrides), result.name]
        command = [sys.executable, "-m", "tests.rehearsal.one", *arguments]
        subprocess.run(command, cwd=ROOT, env=variables, check=True, stdout=sys.stderr)
        return json.loads(Path(result.name).read_text())
