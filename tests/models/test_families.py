"""What is particular to a family, and the models that have none."""

import shutil

import PIL.Image
import pytest
import torch

from mvstride.errors import UserError
from mvstride.models.families import load_family
from mvstride.records.record import Image
from tests.support import INFERENCE_CONFIG, WRITERS, chat, edit_config, load_policy


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ('{"model_type": "internvl_chat", "auto_map": {"AutoConfig": "a.B"}}', "OpenGVLab/InternVL3_5-8B-HF"),
        ('{"model_type": "newer_vl"}', r"supports idefics3, internvl, .*qwen2_vl, .*4-your-own-model-family"),
        ('{"model_type": "llama"}', r"is a llama model; mvstride supports .*write families/llama\.py"),
        ("{}", "config.json has no model_type"),
        ("{", "cannot read the config"),
    ],
)
def test_another_model_is_refused_with_the_way_forward(tmp_path, config, message):
    (tmp_path / "config.json").write_text(config)
    with pytest.raises(UserError, match=message):
        load_family(tmp_path, INFERENCE_CONFIG)


@pytest.mark.parametrize(
    ("size", "budget", "tiles"),
    [
        ((160, 120), 4, 1),
        ((160, 120), 12, 1),
        ((200, 100), 12, 3),
        ((160, 120), 28, 7),
        ((160, 120), 999, 13),
    ],
)
def test_internvl_tiles_as_finely_as_the_budget_allows(model_folder, tmp_path, size, budget, tiles):
    PIL.Image.new("RGB", size).save(tmp_path / "a.png")
    family = load_family(model_folder("internvl"), INFERENCE_CONFIG.changed(max_image_tokens=budget))
    [image] = chat(0, (Image(str(tmp_path / "a.png")),)).media
    assert family.layout(image).text == f"<img>{'<IMG_CONTEXT>' * tiles}</img>"
    assert len(family.pixels(image)["pixel_values"]) == tiles


def test_internvls_own_tokens_stay_text_in_a_record(model_folder, images):
    encoder, text = load_policy(model_folder("internvl")).encoder, "<img><IMG_CONTEXT></img><video>"
    sequence = encoder.conversation(chat(0, (text, Image(str(images[0]))), text))
    assert encoder.decode(sequence.tokens).count(text) == 2


@pytest.mark.parametrize("family", WRITERS)
def test_state_width_is_what_the_tower_gives_for_a_feature(model_folder, images, family):
    policy = load_policy(model_folder(family))
    row = policy.collate([policy.encoder.prompt(chat(0, (Image(str(images[0])),)))])
    with torch.no_grad():
        numbers = sum(state.numel() for state in policy.family.encode(policy.model, row.pixels))
    assert numbers == policy.family.state_width * len(row.feature_slots)


def test_a_quantized_folder_is_refused_with_the_way_to_qlora(model_folder, tmp_path):
    folder = shutil.copytree(model_folder(), tmp_path / "model")
    edit_config(folder, lambda values: values | {"quantization_config": {"quant_method": "bitsandbytes"}})
    with pytest.raises(UserError, match=r"give its unquantized weights.*load_in_4bit"):
        load_family(folder, INFERENCE_CONFIG)
