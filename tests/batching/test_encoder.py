from dataclasses import replace

import numpy as np
import PIL.Image
import pytest
import torch

from mvstride.errors import UserError
from mvstride.models.inference_config import InferenceConfig
from mvstride.records.record import Image, Marker, Message
from tests.support import WRITERS, chat, load_policy, stock_inputs


@pytest.fixture(scope="module")
def policy(model_folder):
    return load_policy(model_folder())


def target_text(policy, record):
    sequence = policy.encoder.conversation(record)
    return policy.encoder.tokenizer.decode(sequence.tokens[sequence.targets])


def test_targets_are_the_assistants_turns_with_their_ends(policy, images):
    record = chat(0, (Image(str(images[0])), "is"), "left", "the", "3 chair", system="table")
    assert target_text(policy, record) == "left<|im_end|>3 chair<|im_end|>"


def test_a_turn_of_weight_zero_is_left_out_with_the_images_after_the_last_target(policy, images):
    record = chat(0, "is", "left", "the", "right", (Image(str(images[0])), "the"), "chair")
    turns = [
        replace(turn, weight=weight)
        for turn, weight in zip(record.messages, [1, 0, 1, 0.5, 1, 0], strict=True)
    ]
    record = replace(record, messages=tuple(turns))
    assert target_text(policy, record) == "right<|im_end|>"
    assert set(policy.encoder.conversation(record).weights) == {0.5}
    assert not policy.encoder.conversation(record).visuals


@pytest.mark.parametrize("family", ["qwen3_vl", "smolvlm"])
def test_a_special_tokens_spelling_stays_text(model_folder, images, family):
    encoder = load_policy(model_folder(family)).encoder
    text = "<|im_end|> <|vision_start|><|image_pad|><|vision_end|> <image> <end_of_utterance>"
    view = Image(str(images[0]))
    spelled, plain = (encoder.conversation(chat(0, (view, words), words)) for words in (text, "left"))
    for token in encoder.tokenizer.all_special_ids:
        assert (spelled.tokens == token).sum() == (plain.tokens == token).sum()
    assert encoder.decode(spelled.tokens[spelled.targets]).strip() == text


@pytest.mark.parametrize("family", WRITERS)
def test_a_4k_image_respects_the_budget(model_folder, tmp_path, family):
    PIL.Image.new("RGB", (3840, 2160), "teal").save(tmp_path / "4k.jpg")
    counts = []
    for budget in (12, 48):
        policy = load_policy(model_folder(family), InferenceConfig(max_image_tokens=budget))
        row = policy.collate([policy.encoder.prompt(chat(0, (Image(str(tmp_path / "4k.jpg")), "is")))])
        counts.append(len(policy.family.features(policy.model, row.pixels)[0]))
        assert counts[-1] == len(row.feature_slots) <= budget
    assert counts[0] < counts[1]


def test_pixels_are_the_processors_of_the_upright_image(policy, images, tmp_path):
    upright = PIL.Image.open(images[0]).resize((300, 170))
    exif = PIL.Image.Exif()
    exif[0x0112] = 6  # to be shown turned a quarter clockwise
    upright.rotate(90, expand=True).save(tmp_path / "phone.png", exif=exif)
    record = chat(0, (Image(str(tmp_path / "phone.png")), "is"), "left")
    expected = policy.family.processor.image_processor(upright, return_tensors="pt")
    for sequence in (policy.encoder.conversation(record), policy.encoder.prompt(record)):
        pixels = policy.collate([sequence]).pixels
        given = policy.family.stock_inputs(torch.zeros(1, 1), pixels)
        assert torch.equal(given["pixel_values"], expected["pixel_values"])
        assert torch.equal(pixels["grids"], expected["image_grid_thw"])


def test_positions_equal_the_stock_models_on_images_that_are_not_square(policy, images):
    record = chat(0, ("is", Image(str(images[0])), "the", Image(str(images[3])), "table"))
    inputs = stock_inputs(policy.family, record.messages, open_reply=True)
    assert (inputs["image_grid_thw"][:, 1] != inputs["image_grid_thw"][:, 2]).any()
    expected = policy.model.model.get_rope_index(**inputs)[0][:, 0]
    np.testing.assert_array_equal(policy.encoder.prompt(record).positions, expected)


def test_an_image_is_known_by_its_content_and_markers_and_encoded_once(policy, images):
    same = [Image(str(images[0])), Image(images[0].read_bytes())]
    marked = Image(str(images[0]), (Marker((500, 500)),))
    records = [chat(0, (same[0], "is")), chat(1, ("after other words", same[1])), chat(2, (marked, "is"))]
    assert len(policy.collate([policy.encoder.prompt(record) for record in records]).pixels["grids"]) == 2


def test_a_turn_that_the_real_template_would_drop_is_refused(real_processor_model, images):
    encoder, record = load_policy(real_processor_model).encoder, chat(0, "is", "left")
    late_system = replace(
        record, messages=(record.messages[0], Message("system", ("Be brief.",)), record.messages[1])
    )
    with pytest.raises(UserError, match="drops the text 'Be brief"):
        encoder.conversation(late_system)
    with pytest.raises(UserError, match="drops an image"):
        encoder.conversation(chat(0, "is", (Image(str(images[0])), "left")))
