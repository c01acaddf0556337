"""`lora.target_modules`."""

import pytest
from safetensors.torch import load_file

from mvstride.errors import UserError
from mvstride.training.job import load_model_family
from mvstride.training.planning.estimate import count_parameters
from tests.training.support import recipe, run

LORA = {"r": 2, "target_modules": ["v_proj", "layers.1.mlp.up_proj"]}


@pytest.fixture(scope="module")
def first(model_folder, data, tmp_path_factory):
    return run(model_folder(), data, tmp_path_factory.mktemp("first"), lora=LORA, max_steps=1) / "final"


def adapter(final):
    return load_file(final / "adapter/adapter_model.safetensors")


def test_only_the_named_layers_are_adapted_and_counted(first, model_folder, data):
    layers = {name.partition("layers.")[2].partition(".lora_")[0] for name in adapter(first)}
    assert layers == {"0.self_attn.v_proj", "1.self_attn.v_proj", "1.mlp.up_proj"}
    settings = recipe(model_folder(), data, "unused", lora=LORA)
    counted = count_parameters(settings, load_model_family(settings)).trainable
    assert counted == sum(weight.numel() for weight in adapter(first).values())


def test_a_later_stage_must_name_the_adapters_layers(first, data, tmp_path):
    second = run(first, data, tmp_path / "same", lora=LORA, max_steps=1) / "final"
    assert adapter(second).keys() == adapter(first).keys()
    for names, message in (("v_proj", "an adapter on .*up_proj"), ("v_proj,up_proj", "no adapter on")):
        with pytest.raises(UserError, match=message):
            run(first, data, tmp_path / names, lora=LORA | {"target_modules": names})


@pytest.mark.parametrize("name", ["proj", "qkv", "lm_head"])
def test_a_name_that_matches_no_trained_layer_is_refused_before_weights_load(model_folder, data, name):
    settings = recipe(model_folder(), data, "unused", lora={"target_modules": ["q_proj", name]})
    with pytest.raises(UserError, match=f"ends in '{name}'; the model has down_proj, gate_proj, "):
        count_parameters(settings, load_model_family(settings))


@pytest.mark.parametrize("given", [{}, {"target_modules": "all-linear"}, {"target_modules": None}])
def test_a_run_on_every_layer_is_the_same_run_as_before_the_key_existed(given):
    assert recipe("m", "d", "o", lora=given).outcome()["lora"] == {"r": 32, "lora_alpha": 32}
