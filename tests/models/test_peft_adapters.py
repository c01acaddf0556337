"""A PEFT adapter that was made elsewhere is a model."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForImageTextToText

import mvstride
from mvstride.errors import UserError
from mvstride.inference.generator import Generator
from mvstride.models.families import load_family
from mvstride.models.loader import load_weights
from mvstride.models.location import locate, model_digests
from mvstride.records import load_records
from tests.support import INFERENCE_CONFIG, stock_log_probs
from tests.training.support import metrics, run

pytestmark = pytest.mark.filterwarnings("ignore:.*tie_word_embeddings")
KINDS = {
    "plain": {"target_modules": "all-linear", "task_type": "CAUSAL_LM", "lora_dropout": 0.5},
    "dora": {"target_modules": ["q_proj"], "use_dora": True, "use_rslora": True},
    "saved": {"target_modules": ["v_proj"], "modules_to_save": ["lm_head", "merger"]},
    "head": {"target_modules": ["v_proj", "lm_head"]},
}


def write_adapter(base, folder, kind="plain"):
    """Returns peft's own model."""
    model = load_weights(base, torch.float32)
    from peft import LoraConfig, get_peft_model

    torch.manual_seed(0)
    adapted = get_peft_model(model, LoraConfig(r=2, lora_alpha=32, **KINDS[kind]))
    for parameter in (parameter for parameter in adapted.parameters() if parameter.requires_grad):
        parameter.data += 0.01 * torch.randn_like(parameter)
    adapted.save_pretrained(folder, save_embedding_layers=False)
    return adapted.eval()


def edit_config(folder, **changes):
    path = folder / "adapter_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.fixture(scope="module")
def base(model_folder):
    return model_folder("qwen2_5_vl")


@pytest.fixture(scope="module")
def record(data):
    return next(record for record in load_records(data, purpose="sft") if len(record.media) == 2)


def log_probs(model, record, precision="fp32"):
    policy = Generator(model, max_image_tokens=24, precision=precision).policy
    return policy(policy.collate([policy.encoder.conversation(record)]))


@pytest.mark.parametrize("kind", KINDS)
def test_it_answers_and_exports_as_peft_runs_it(base, record, tmp_path, capsys, kind):
    family = load_family(base, INFERENCE_CONFIG)
    expected = stock_log_probs(write_adapter(base, tmp_path / "adapter", kind), family, record)
    change = (log_probs(base, record) - expected).abs().max()
    assert change > 0.02
    torch.testing.assert_close(log_probs(tmp_path / "adapter", record), expected, rtol=0, atol=1e-4)
    assert (log_probs(tmp_path / "adapter", record, "bf16") - expected).abs().max() < max(0.02, change / 4)
    assert ("lm_head can only run merged" in capsys.readouterr().err) == (kind == "head")
    plain = AutoModelForImageTextToText.from_pretrained(
        mvstride.export(tmp_path / "adapter", tmp_path / "out")
    )
    torch.testing.assert_close(stock_log_probs(plain, family, record), expected, rtol=0, atol=1e-4)


def test_the_layer_names_of_an_older_transformers_are_understood(base, record, tmp_path):
    write_adapter(base, folder := tmp_path / "adapter")
    expected, path = log_probs(folder, record), folder / "adapter_model.safetensors"
    old = {
        name.replace("model.language_model.", "model.").replace(
            "model.model.visual.", "model.visual."
        ): weight
        for name, weight in load_file(path).items()
    }
    assert not old.keys() & load_file(path).keys()
    save_file(old, path)
    edit_config(folder, target_modules=r"(model\.layers|visual).*(proj|qkv|mlp\.\d)")
    torch.testing.assert_close(log_probs(folder, record), expected, rtol=0, atol=0)


def test_training_goes_on_from_it_with_and_without_lora(base, data, tmp_path):
    write_adapter(base, tmp_path / "adapter")
    merged = mvstride.export(tmp_path / "adapter", tmp_path / "merged")
    shutil.rmtree(merged / "adapter")
    starts = {"a": (merged, None), "b": (tmp_path / "adapter", None), "c": (tmp_path / "adapter", {"r": 2})}
    runs = [
        run(start, data, tmp_path / name, max_steps=1, lora=lora) for name, (start, lora) in starts.items()
    ]
    losses = [metrics(folder)[0]["loss"] for folder in runs]
    assert losses == pytest.approx(losses[:1] * 3, rel=1e-5)
    assert not (runs[1] / "final/adapter").exists() and (runs[2] / "final/adapter/base").resolve() == base
    assert model_digests(mvstride.export(runs[2] / "checkpoint-1", tmp_path / "d")) == model_digests(
        runs[2] / "final"
    )
    assert locate(runs[2] / "final/adapter") == runs[2] / "final"
    write_adapter(base, tmp_path / "saved", "saved")
    with pytest.raises(UserError, match=r"also changes .* cannot be continued"):
        run(tmp_path / "saved", data, tmp_path / "e", lora={"r": 2})


def test_its_own_template_and_its_base_s_weights_count(base, tmp_path):
    write_adapter(own := shutil.copytree(base, tmp_path / "base"), folder := tmp_path / "adapter")
    (folder / "chat_template.jinja").write_text("mine")
    assert (locate(folder) / "chat_template.jinja").read_text() == "mine"
    before, path = model_digests(locate(folder)), own / "model.safetensors"
    save_file({name: 2 * weight for name, weight in load_file(path).items()}, path)
    assert model_digests(locate(folder)) != before


def test_what_cannot_be_used_is_refused_with_its_cause(base, model_folder, tmp_path):
    write_adapter(base, good := tmp_path / "good")
    faults = {
        "Set base_model_name_or_path": {"base_model_name_or_path": str(tmp_path / "gone")},
        "is an adapter too": {"base_model_name_or_path": str(good)},
        "only LoRA": {"peft_type": "IA3"},
        "which its base, .* lacks": {"base_model_name_or_path": str(model_folder())},
        "does not fit its base": {"r": 3},
    }
    for number, (message, changes) in enumerate(faults.items()):
        edit_config(folder := shutil.copytree(good, tmp_path / str(number)), **changes)
        with pytest.raises(UserError, match=message):
            Generator(folder)
    assert mvstride.export(tmp_path / "0", tmp_path / "out", base=base).is_dir()
    (good / "adapter_model.safetensors").rename(good / "adapter_model.bin")
    with pytest.raises(UserError, match="pickled weights are never loaded"):
        locate(good)
