"""The commands as a user types them, on real files."""

import os
import subprocess
import sys

import pytest
import torch
from transformers import AutoModelForImageTextToText, AutoProcessor

from mvstride.models.families import load_family
from mvstride.models.inference_config import InferenceConfig
from mvstride.models.loader import load_weights
from mvstride.models.location import locate
from mvstride.records import load_records
from tests.support import stock_log_probs
from tests.training.support import ON_CPU, ROOT, launch_command, metrics, weights

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"


def launch(script, recipe, **overrides):
    options = [word for key, value in overrides.items() for word in (f"--{key}", str(value))]
    subprocess.run(
        [*launch_command(1), script, recipe, *options], cwd=ROOT, env=os.environ | ON_CPU, check=True
    )


def assert_learns_the_real_sample(samples, model, output_dir, **overrides):
    root = samples / "qwen-vl-finetune"
    data = root / "demo/single_images.json"
    settings = {"model": model, "data": data, "image_root": root, "output_dir": output_dir}
    launch("train/sft.py", "recipes/stage1.yaml", **settings, **overrides)

    def loss(model):
        with torch.no_grad():
            records = load_records(data, purpose="sft", image_root=root)
            return -torch.cat([stock_log_probs(model, family, record) for record in records]).mean().item()

    family = load_family(output_dir / "final", InferenceConfig.load(output_dir / "final"))
    family.processor = AutoProcessor.from_pretrained(output_dir / "final")
    before = loss(load_weights(locate(model), torch.float32))
    assert metrics(output_dir)[0]["loss"] == pytest.approx(before, rel=1e-4)
    assert loss(AutoModelForImageTextToText.from_pretrained(output_dir / "final")) < 0.99 * before
    assert weights(output_dir / "final").keys() == weights(locate(model)).keys()


def test_the_qwen_sample_trains_with_the_real_processor(samples, real_processor_model, tmp_path):
    assert_learns_the_real_sample(samples, real_processor_model, tmp_path, max_steps=3, learning_rate=1e-2)


@pytest.mark.slow
def test_the_qwen_sample_trains_pretrained_smolvlm(samples, tmp_path):
    assert_learns_the_real_sample(samples, SMOLVLM, tmp_path, max_steps=2, max_image_tokens=64)


def test_a_mistyped_key_is_refused_at_once_without_a_traceback():
    command = [sys.executable, "-X", "importtime", "train/grpo.py", "recipes/stage3.yaml", "--betta", "0"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 1
    assert "did you mean 'beta'?" in result.stderr
    assert "Traceback" not in result.stderr
    assert " torch\n" not in result.stderr
