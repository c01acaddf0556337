import gc
import shutil
from dataclasses import replace

import pytest
import torch
from torch.profiler import ProfilerActivity, profile
from typer.testing import CliRunner

from mvstride.cli import app
from mvstride.inference.ranks import Ranks
from mvstride.models import tiny
from mvstride.models.families import load_family
from mvstride.models.inference_config import InferenceConfig
from mvstride.models.location import locate
from mvstride.training.engines.strategy import Hardware, Strategy
from mvstride.training.job import prepare
from mvstride.training.objectives.sft import Supervised
from mvstride.training.planning.estimate import count_parameters, trims_last_layer, update_memory
from mvstride.training.planning.resources import USABLE, choose_strategy, find_hardware
from mvstride.training.planning.summary import mean_shape, summary
from mvstride.training.recipe import load_recipe
from mvstride.training.setup import set_up
from tests.support import WORDS
from tests.training.support import ROOT, recipe, row, write_lines


@pytest.mark.parametrize("number", [1, 2, 3])
def test_check_prints_the_plan_without_weights(model_folder, data, tmp_path, monkeypatch, number):
    monkeypatch.chdir(ROOT)
    model = shutil.copytree(
        model_folder(), tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors")
    )
    arguments = ["check", f"recipes/stage{number}.yaml", "--model", model, "--data", data, "--gpus", "2"]
    result = CliRunner().invoke(
        app, [*map(str, arguments), "--global_batch_size", "5"], catch_exceptions=False
    )
    assert "Data: 16 records" in result.output
    assert "Plan on 2 GPU(s): 4 steps of up to 5 records" in result.output
    assert "Estimates, not measurements" in result.output
    assert ("memory when scoring with the reference" in result.output) == (number == 3)


def test_check_says_when_a_card_is_too_small(model_folder, data, tmp_path):
    job = prepare(recipe(model_folder(), data, tmp_path))
    assert "does not fit a GPU of 0.001 GiB" in "".join(summary(job, 1, 0.001))
    assert "does not fit" not in "".join(summary(job, 1, 22))


def peak_bytes(work):
    gc.collect()  # or what earlier tests left would be freed within the count
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        work()
    events = [e for e in profiler.profiler.kineto_results.events() if e.name() == "[memory]"]
    return max(
        torch.tensor([e.nbytes() for e in sorted(events, key=lambda e: e.start_ns())]).cumsum(0)
    ).item()


@pytest.mark.parametrize(
    "settings",
    [{}, {"gradient_checkpointing": True}, {"lora": {"r": 8}}, {"precision": "bf16"}, {"optim": "sgd"}],
    ids=["plain", "recompute", "lora", "bf16", "sgd"],
)
def test_the_memory_estimate_is_within_15_percent_of_the_measured_peak(tmp_path, images, settings):
    text = {"hidden_size": 96, "intermediate_size": 288, "num_hidden_layers": 6, "num_attention_heads": 6}
    model = tiny.write_tiny_model(tmp_path / "model", WORDS * 9, text_config=text | {"vocab_size": 2000})
    data = write_lines(
        tmp_path / "data.jsonl", [row(n, f"{n} is " * 25, "left " * 8, images[:1]) for n in range(6)]
    )
    job = prepare(recipe(model, data, tmp_path / "run", row_tokens=2048, **settings))
    strategy = Strategy.preferred(job.recipe, find_hardware(Ranks()))
    engine, _ = set_up(job, locate(model), Ranks(), strategy)
    objective = Supervised(job, engine, range(1, 3))
    weights = sum(parameter.nbytes for parameter in engine.policy.parameters())
    masters = sum(master.nbytes for master in engine.masters.values()) * (job.recipe.precision == "bf16")
    measured = weights + masters + peak_bytes(lambda: [objective.train(step) for step in (1, 2)])

    shape, sizes = mean_shape(job, 1, range(1, 2), 0), count_parameters(job.recipe, job.family)
    estimate = sum(update_memory(job.recipe, sizes, strategy, int(shape.forest), int(shape.targets)).values())
    assert estimate == pytest.approx(measured, rel=0.15)


@pytest.mark.parametrize("folder, gpus", [("recipes", 8), ("recipes/lora", 1)])
@pytest.mark.parametrize("number", [1, 2, 3])
def test_the_shipped_recipes_are_estimated_to_fit_80_gb(
    samples, real_processor_model, tmp_path, folder, gpus, number
):
    model = shutil.copytree(
        real_processor_model, tmp_path / "8b", ignore=shutil.ignore_patterns("*.safetensors")
    )
    shutil.copyfile(samples / "qwen3-vl/8B-Instruct/config.json", model / "config.json")
    loaded = load_recipe(ROOT / folder / f"stage{number}.yaml", {"precision": "bf16"})
    sizes = count_parameters(loaded, load_family(model, InferenceConfig()))
    assert 8.7e9 < sizes.total < 8.9e9
    strategy = choose_strategy(loaded, sizes, Hardware.h100s(gpus))
    assert (
        sum(update_memory(loaded, sizes, strategy, loaded.row_tokens, loaded.row_tokens).values())
        < 72 * 2**30
    )
    # Only Stage 3's longer rows need recomputation, and only beside a full optimizer.
    assert (0 < strategy.recompute < 0.5) if (number, gpus) == (3, 8) else not strategy.recompute
    assert trims_last_layer(loaded, strategy) == ((number, gpus) != (3, 8))
    if (number, gpus) == (3, 8):
        on_four_nodes = choose_strategy(loaded, sizes, Hardware.h100s(32))
        assert on_four_nodes.whole_gradients and 0 < on_four_nodes.recompute < 0.5


def test_as_few_layers_are_recomputed_as_memory_allows(tmp_path, data):
    model = tiny.write_tiny_model(tmp_path / "model", text_config={"num_hidden_layers": 8})
    job = prepare(recipe(model, data, tmp_path / "run"))
    config, sizes = job.recipe, count_parameters(job.recipe, job.family)
    preferred = Strategy.preferred(config, Hardware.h100s(1))
    for share in (0, 3 / 8, 6 / 8):
        parts = update_memory(config, sizes, replace(preferred, recompute=share), 200, 200)
        card = replace(preferred.hardware, gpu_bytes=sum(parts.values()) / USABLE + 1)
        assert choose_strategy(config, sizes, card).recompute == share
    assert not choose_strategy(
        config.model_copy(update={"gradient_checkpointing": False}), sizes, card
    ).recompute
