"""QLoRA is LoRA on the base as its 4 bits give it."""

import os
import shutil
import subprocess
import sys

import pytest
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file
from transformers import AutoModelForImageTextToText, BitsAndBytesConfig

from mvstride.errors import UserError
from mvstride.inference.generator import Generator
from mvstride.inference.ranks import Ranks
from mvstride.models import quantization
from mvstride.models.cpu import products
from mvstride.models.loader import load_weights
from mvstride.models.location import locate
from mvstride.training.engines.strategy import Hardware, Strategy
from mvstride.training.job import load_model_family, prepare
from mvstride.training.planning.estimate import count_parameters
from mvstride.training.planning.resources import choose_strategy, find_hardware
from mvstride.training.setup import set_up
from tests.support import (
    assert_same_tensors,
    gradients,
    load_policy,
    random_records,
    stock_log_probs,
)
from tests.training.support import grpo_settings, metrics, recipe, run, weights

LORA = {"lora": {"r": 2}, "learning_rate": 0.01}
QLORA = LORA | {"load_in_4bit": True}


def adapted(folder, change):
    model = load_weights(folder, torch.float32)
    torch.manual_seed(1)
    get_peft_model(model, LoraConfig(r=4, target_modules="all-linear", init_lora_weights=False))
    change(model)
    return model


def adapter(folder):
    return load_file(folder / "final/adapter/adapter_model.safetensors")


@pytest.fixture(scope="module")
def rounded(model_folder, tmp_path_factory):
    """The tiny model as transformers itself puts its decoder in 4 bits, and takes it out again."""
    folder = tmp_path_factory.mktemp("rounded")
    quantization.import_bitsandbytes()
    stock = load_weights(model_folder(), torch.float32)
    load_weights(model_folder(), torch.bfloat16).save_pretrained(folder / "bf16")
    settings = BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", llm_int8_skip_modules=["model.visual", "lm_head"]
    )
    packed = AutoModelForImageTextToText.from_pretrained(
        folder / "bf16", dtype=torch.float32, quantization_config=settings
    )
    for name, weight in packed.dequantize(torch.float32).named_parameters():
        if name.endswith("_proj.weight"):
            stock.get_parameter(name).data.copy_(weight)
    stock.save_pretrained(folder / "model")
    load_policy(model_folder()).family.processor.save_pretrained(folder / "model")
    return folder / "model"


def test_rounding_is_transformers_own_and_changes_nothing_the_second_time(model_folder, rounded):
    model, expected = (load_weights(folder, torch.float32) for folder in (model_folder(), rounded))
    layer = model.get_decoder().layers[0].mlp.up_proj
    before = layer.weight.clone()
    for _ in range(2):
        quantization.round_to_4_bits(model)
        torch.testing.assert_close(model.state_dict(), expected.state_dict(), rtol=0, atol=0)
    assert 0.05 < (layer.weight - before).norm() / before.norm() < 0.15


@pytest.mark.parametrize("family", ["qwen3_vl", "qwen2_vl"])  # the second has biases
def test_the_forest_in_4_bits_equals_the_stock_model_on_rounded_weights(
    model_folder, images, monkeypatch, family
):
    """With oneDNN's products on, and after a pass without gradients, for which bitsandbytes would repack."""
    monkeypatch.setattr(products, "FEWEST_MULTIPLICATIONS", 0)
    folder, records = model_folder(family), random_records(images, 0, 4)
    policy = load_policy(folder, model=adapted(folder, lambda model: quantization.quantize(model, "cpu")))
    stock = adapted(folder, quantization.round_to_4_bits)
    expected = torch.cat([stock_log_probs(stock, policy.family, record) for record in records])
    row = policy.collate([policy.encoder.conversation(record) for record in records])
    with torch.no_grad():
        torch.testing.assert_close(policy(row), expected, rtol=1e-4, atol=1e-5)
    policy(row).mean().backward()
    expected.mean().backward()
    assert_same_tensors(gradients(policy.model), gradients(stock))


@pytest.fixture(scope="module")
def stages(model_folder, rounded, data, tmp_path_factory):
    """SFT and then GRPO: in 4 bits, and with plain LoRA on the rounded weights."""
    folder = tmp_path_factory.mktemp("stages")
    grpo, found = grpo_settings(folder) | {"global_batch_size": 3, "self_check": True}, {}
    for name, model, settings in (("qlora", model_folder(), QLORA), ("lora", rounded, LORA)):
        settings = settings | {"optim": "sgd", "learning_rate": 0.5}
        first = run(model, data, folder / f"{name}-sft", **settings)
        found[name] = first, run(first / "final", data, folder / f"{name}-grpo", **settings | grpo)
    return found


@pytest.mark.parametrize("stage", [0, 1], ids=["sft", "grpo"])
def test_a_stage_makes_the_model_of_lora_on_rounded_weights(stages, stage):
    ours, expected = stages["qlora"][stage], stages["lora"][stage]
    assert_same_tensors(adapter(ours), adapter(expected))
    assert_same_tensors(weights(ours / "final"), weights(expected / "final"), 1e-5)
    for line, expected_line in zip(metrics(ours), metrics(expected), strict=True):
        for key in expected_line.keys() & {"loss", "grad_norm", "reward", "kl"}:
            assert line[key] == pytest.approx(expected_line[key], rel=1e-3, abs=1e-6), key
    assert not stage or metrics(ours)[0]["kl"] < 1e-9 < metrics(ours)[1]["kl"]


def test_the_result_answers_in_mvstride_as_in_plain_transformers(stages, images):
    final, [record] = stages["qlora"][1] / "final", random_records(images, 1, 1)
    plain, policy = AutoModelForImageTextToText.from_pretrained(final), Generator(str(final)).policy
    assert not hasattr(plain.config, "quantization_config")
    with torch.no_grad():
        ours = policy(policy.collate([policy.encoder.conversation(record)]))
        torch.testing.assert_close(ours, stock_log_probs(plain, policy.family, record), rtol=1e-4, atol=1e-5)


def test_its_adapter_copied_elsewhere_still_gets_the_rounded_base(stages, tmp_path):
    final = stages["qlora"][0] / "final"
    copy = shutil.copytree(final / "adapter", tmp_path / "mine", ignore=shutil.ignore_patterns("base"))
    ours, expected = (load_weights(locate(folder), torch.float32).state_dict() for folder in (copy, final))
    torch.testing.assert_close(ours, expected, rtol=0, atol=1e-6)


def test_a_stopped_run_resumes_to_the_same_bits(model_folder, data, tmp_path):
    from mvstride.training.trainer import train

    (tmp_path / "broken").mkdir()
    (tmp_path / "broken/STOP").touch()
    assert not train(recipe(model_folder(), data, tmp_path / "broken", **QLORA))
    assert (tmp_path / "broken/checkpoint-1").is_dir()
    resumed, unbroken = (run(model_folder(), data, tmp_path / name, **QLORA) for name in ("broken", "whole"))
    torch.testing.assert_close(adapter(resumed), adapter(unbroken), rtol=0, atol=0)


def test_the_weights_take_the_bytes_that_check_counts(model_folder, data, tmp_path):
    job = prepare(recipe(model_folder(), data, tmp_path, **QLORA))
    strategy = Strategy.preferred(job.recipe, find_hardware(Ranks()))
    held = list(set_up(job, model_folder(), Ranks(), strategy)[0].policy.parameters())
    scales = [weight.quant_state.absmax for weight in held if weight.dtype == torch.uint8]
    assert len(scales) == 2 * 7
    counted = count_parameters(job.recipe, job.family).weight_bytes(torch.float32)
    assert counted == sum(tensor.nbytes for tensor in (*held, *scales))


def test_what_cannot_run_in_4_bits_is_refused_before_weights_load(model_folder, data, tmp_path, monkeypatch):
    def plan(model=model_folder(), **changes):  # noqa: B008
        settings = recipe(model, data, tmp_path, **QLORA | changes)
        choose_strategy(settings, count_parameters(settings, load_model_family(settings)), Hardware.h100s(2))

    plan()
    for changes, message in (
        ({"lora": None}, "set lora too"),
        ({"deepspeed": "zero3"}, "set deepspeed: zero2"),
        (grpo_settings(tmp_path) | {"use_vllm": True}, "set use_vllm: false"),
        ({"model": model_folder("qwen3_vl_moe")}, "cannot quantize the experts"),
    ):
        with pytest.raises(UserError, match=message):
            plan(**changes)
    monkeypatch.setitem(sys.modules, "bitsandbytes", None)
    with pytest.raises(UserError, match="'qlora' extra"):
        plan()


@pytest.mark.slow
def test_importing_bitsandbytes_looks_for_no_kernel_on_the_hub():
    code = (
        "import sys\n"
        "sys.addaudithook(lambda event, _: event == 'socket.getaddrinfo' and __import__('os')._exit(3))\n"
        "from mvstride.models.quantization import import_bitsandbytes\n"
        "import_bitsandbytes()"
    )
    variables = {name: value for name, value in os.environ.items() if name != "LOCAL_KERNELS"}
    done = subprocess.run([sys.executable, "-c", code], env=variables, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
