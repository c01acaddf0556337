"""The registry of extensions: the one place outside cli/ that names an extension's modules.

The core offers hooks, and an extension fills them with its parts. Each part is named here by a string, as
"module:attribute", so that it is imported only when a recipe, a pipeline or a command uses it. The
exception is the recipe sections: `training.recipe` imports them all, to build the recipes' schemas.
"""

from pkgutil import resolve_name
from typing import Any

# hook -> the name that a user writes -> the part
REGISTRY: dict[str, dict[str, str]] = {
    # An `evaluation.modes.AnswerMode`, by the name that `--mode` and `--controls` take.
    "modes": {
        "adaptive": "mvstride.geoug.evaluation.modes:ADAPTIVE",
        "always": "mvstride.geoug.evaluation.modes:ALWAYS",
        "never": "mvstride.geoug.evaluation.modes:NEVER",
        "readout": "mvstride.geoug.evaluation.modes:READOUT",
    },
    # The system prompt of each mode that a model can be trained in.
    "trained_modes": {
        "adaptive": "mvstride.geoug.wordings:GATED_PROMPT",
        "never": "mvstride.geoug.wordings:GATED_PROMPT",
    },
    # A function from runs to `evaluation.report.sections.Section`s, by the key of a score that calls for it.
    "report_sections": {"gated": "mvstride.geoug.evaluation.gate_sections:gate_sections"},
    # A `training.plugins.Plugin` class, by the section of a recipe that turns it on.
    "plugins": {
        "generation": "mvstride.geoug.head.cotraining:CoTraining",
        "gate": "mvstride.geoug.gate.rl:GatedRl",
    },
    # A `training.config.RecipeSection` class, by its key in a recipe.
    "recipe_sections": {
        "generation": "mvstride.geoug.config:Generation",
        "gate": "mvstride.geoug.config:Gate",
    },
    # A `pipeline.inputs.kinds.PipelineInput` class, by the value of `make` in a pipeline's `inputs`.
    "pipeline_inputs": {
        "geoug": "mvstride.geoug.pipeline.inputs:GeoUGData",
        "arkitscenes": "mvstride.pipeline.inputs.captures:ARKitScenes",
        "scannet": "mvstride.pipeline.inputs.captures:ScanNet",
        "scannetpp": "mvstride.pipeline.inputs.captures:ScanNetPP",
        "colmap": "mvstride.pipeline.inputs.captures:Colmap",
    },
    # A function from a `pipeline.plan.Plan` to the folders or hub ids of the further models that it loads.
    "pipeline_models": {"geoug": "mvstride.geoug.pipeline.models:models_of"},
    # A `pipeline.plan.DataStep` class, by its key in a pipeline file.
    "data_steps": {"traces": "mvstride.geoug.pipeline.traces:TracesStep"},
}

# The options that `evaluate` and `ask` take on behalf of the modes above. Those of `evaluate` are texts,
# given here with their defaults. Those of `ask` are checked by the mode that reads them.
EVALUATE_OPTIONS = {"depth": "own"}
ASK_OPTIONS = ("depth", "fov", "out")


def names(hook: str) -> list[str]:
    """The names of the parts that are registered for `hook`. Nothing is imported."""
    return list(REGISTRY[hook])


def load(hook: str, name: str) -> Any:
    """Import and return the part that is registered for `hook` under `name`."""
    return resolve_name(REGISTRY[hook][name])


def module_of(hook: str, name: str) -> str:
    """The part's module. Provenance follows imports, so it must be told of a part that was used."""
    return REGISTRY[hook][name].partition(":")[0]
