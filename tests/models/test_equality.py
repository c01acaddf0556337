"""The forest gives the loss and the gradient of the stock model, run record by record."""

import pytest
import torch
from peft import LoraConfig, get_peft_model

from mvstride.models import output_head as head
from mvstride.models.cpu import attention, products
from mvstride.models.families import load_family
from mvstride.models.inference_config import InferenceConfig
from mvstride.models.loader import load_weights
from mvstride.models.tiny import write_tiny_model
from mvstride.records.record import Image, Video
from tests.support import (
    INFERENCE_CONFIG,
    WRITERS,
    assert_same_tensors,
    chat,
    gradients,
    load_policy,
    random_records,
    stock_log_probs,
    write_video,
)

FAMILIES = [name for name in WRITERS if "moe" not in name]


def load(folder, lora):
    model = load_weights(folder, torch.float32)
    if lora:
        torch.manual_seed(1)
        get_peft_model(model, LoraConfig(r=4, target_modules="all-linear", init_lora_weights=False))
    return model


def forest_log_probs(policy, records):
    row = policy.collate([policy.encoder.conversation(record) for record in records])
    return policy(row), row


def assert_equal_to_stock(
    folder, records, *, lora=False, inference_config=INFERENCE_CONFIG, prepare=lambda policy: None
):
    stock, family = load(folder, lora), load_family(folder, inference_config)
    expected = torch.cat([stock_log_probs(stock, family, record) for record in records])
    (-expected.mean()).backward()

    policy = load_policy(folder, inference_config, model=load(folder, lora))
    prepare(policy)
    log_probs, row = forest_log_probs(policy, records)
    (-log_probs.mean()).backward()

    torch.testing.assert_close(log_probs, expected, rtol=1e-4, atol=1e-5)
    assert_same_tensors(gradients(policy.model), gradients(stock))
    return row


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("family", WRITERS)
def test_random_forests_equal_the_stock_model(model_folder, images, family, seed):
    row = assert_equal_to_stock(model_folder(family), random_records(images, seed))
    assert len(row.tokens) < 0.9 * len(row.paths), "the records share too little to test sharing"


@pytest.mark.parametrize("family", FAMILIES)
def test_lora_equals_the_stock_model_in_every_part(model_folder, images, family):
    assert_equal_to_stock(model_folder(family), random_records(images, 7), lora=True)


@pytest.mark.parametrize("family", FAMILIES)
def test_videos_equal_the_stock_model(model_folder, images, tmp_path, family):
    clip = Video(str(write_video(tmp_path / "clip.mp4")))
    frames = Video((Image(str(images[0])),) * 3)
    records = [
        chat(0, (clip, "turns"), "left"),
        chat(1, (clip, "the camera"), "right"),
        chat(2, ("is ", frames, "table"), "behind"),
    ]
    if family != "smolvlm":  # one call of its processor cannot split images and leave frames whole
        records.append(chat(3, (Image(str(images[1])), clip, "chair"), "3"))
    assert_equal_to_stock(model_folder(family), records)


def test_chunked_logits_change_nothing(model_folder, images, monkeypatch):
    monkeypatch.setattr(head, "CHUNK_LOGITS", 3000)
    assert_equal_to_stock(model_folder(), random_records(images, 3))


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize(("family", "lora"), [*((family, False) for family in FAMILIES), ("qwen3_vl", True)])
def test_onednns_products_and_attention_equal_the_stock_model(
    model_folder, images, monkeypatch, family, lora
):
    """Tiny models would never reach the sizes from which they are used."""
    monkeypatch.setattr(products, "AVAILABLE", True)
    monkeypatch.setattr(products, "FEWEST_MULTIPLICATIONS", 0)
    monkeypatch.setattr(attention, "NARROWEST_HEAD", 0)

    def prepare(_):
        for module in ("blockwise_attention", "vision_attention"):
            monkeypatch.setattr(f"mvstride.models.{module}.scaled_dot_product_attention", None)

    assert_equal_to_stock(model_folder(family), random_records(images, 2, 16), lora=lora, prepare=prepare)


@pytest.mark.parametrize("outputs", [3, 9])
def test_onednn_gets_no_second_factor_with_gaps_or_repeats(monkeypatch, outputs):
    """It would take its slowest kernel. Slices give gaps, and the gradient of a sum has repeats."""

    def onednn_linear(left, right, bias=None):
        assert right.is_contiguous() or right.T.is_contiguous()
        return torch.nn.functional.linear(left, right, bias)

    monkeypatch.setattr(products, "suits", lambda *_: True)
    monkeypatch.setattr("mvstride.private_apis.onednn_linear", onednn_linear)
    inputs, weight = torch.randn(5, 12, requires_grad=True), torch.randn(outputs, 6, requires_grad=True)
    ours, stock = (
        torch.autograd.grad(linear(inputs[:, :6], weight).sum(), (inputs, weight))
        for linear in (products.linear, torch.nn.functional.linear)
    )
    torch.testing.assert_close(ours, stock)


@pytest.mark.parametrize("family", WRITERS)
def test_the_last_layer_computes_only_keys_and_values_where_nothing_is_predicted(
    model_folder, images, family
):
    policy, tokens = load_policy(model_folder(family)), {}
    attention = ["self_attn.k_proj", "self_attn.q_proj", "self_attn.o_proj"]
    whole, *trimmed = ["linear_attn.in_proj_qkv"] if policy.recurrent[-1] else attention
    for name in (whole, *trimmed, "mlp"):
        policy.decoder.layers[-1].get_submodule(name).register_forward_pre_hook(
            lambda _, given, name=name: tokens.update({name: given[0].shape[1]})
        )
    _, row = forest_log_probs(policy, random_records(images, 0))
    assert tokens.pop(whole) == len(row.tokens)
    assert set(tokens.values()) == {len({0, 1, *row.target_at.tolist()})}


@pytest.mark.parametrize(("share", "again"), [(0.0, []), (0.5, [0, 1]), (1.0, [0, 1, 2])])
def test_a_share_of_the_layers_is_recomputed(tmp_path, images, share, again):
    policy, calls = load_policy(write_tiny_model(tmp_path / "m", text_config={"num_hidden_layers": 4})), []
    policy.checkpoint_activations(share)
    loss = forest_log_probs(policy, random_records(images, 0, 2))[0].sum()
    for index, layer in enumerate(policy.decoder.layers):
        layer.mlp.register_forward_pre_hook(lambda *_, index=index: calls.append(index))
    loss.backward()
    assert sorted(calls) == again


def test_activation_checkpointing_recomputes_and_changes_nothing(model_folder, images):
    calls = []

    def prepare(policy):
        policy.checkpoint_activations()
        policy.decoder.layers[0].mlp.register_forward_pre_hook(lambda *_: calls.append(1))

    assert_equal_to_stock(model_folder(), random_records(images, 4), prepare=prepare)
    assert len(calls) == 2


def test_the_real_qwen_processor_gives_the_same_tokens_and_gradient(samples, images, real_processor_model):
    records = random_records(images, 5, count=4)
    assert_equal_to_stock(
        real_processor_model, records, inference_config=InferenceConfig(max_image_tokens=128)
    )


def test_reordering_records_keeps_each_ones_log_probs(model_folder, images):
    policy = load_policy(model_folder())
    pool = [Image(str(path)) for path in images]
    records = [chat(n, (*pool[n % 2 : n % 2 + n], "where is the chair"), "left") for n in (0, 1, 2, 5)]
    alone = [forest_log_probs(policy, [record])[0] for record in records]
    for order in ([3, 1, 0, 2], [2, 3, 1, 0]):
        together = forest_log_probs(policy, [records[index] for index in order])[0]
        torch.testing.assert_close(together, torch.cat([alone[index] for index in order]))


def test_editing_a_record_leaves_its_neighbours_unchanged(model_folder, images):
    policy = load_policy(model_folder())
    view = Image(str(images[0]))
    kept = chat(0, (view, "the table"), "left")
    before, _ = forest_log_probs(policy, [kept, chat(1, (view, "the chair"), "right")])
    after, _ = forest_log_probs(policy, [kept, chat(1, (view, "the camera turns"), "behind")])
    count = len(forest_log_probs(policy, [kept])[0])
    torch.testing.assert_close(before[:count], after[:count])


def test_patch_embedding_runs_as_a_matrix_product(model_folder, images, monkeypatch):
    policy = load_policy(model_folder())
    monkeypatch.setattr(torch.nn.functional, "conv3d", lambda *_: pytest.fail("ran a convolution"))
    assert forest_log_probs(policy, [chat(0, (Image(str(images[0])), "is"), "left")])[0].isfinite().all()
