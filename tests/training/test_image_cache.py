"""A frozen vision tower encodes an image once, and training gives what it would give without the cache."""

import pytest
import torch

from mvstride.batching.collator import Collator
from mvstride.models.families import BUILT_IN
from mvstride.models.families.qwen import Qwen25VL
from mvstride.training.engines.base import Engine
from mvstride.training.objectives import sft
from mvstride.training.trainer import train
from tests.support import assert_same_tensors
from tests.training.support import (
    grpo_settings,
    metrics,
    on_call,
    recipe,
    row,
    run,
    update,
    weights,
    write_lines,
)

SGD = {"optim": "sgd", "learning_rate": 0.1}
ONE_IMAGE_GIB = 30_000 / 2**30  # an image's states take 24 tokens x 256 numbers x 4 bytes at most


@pytest.fixture
def four_images(tmp_path, images):
    shown = [images[:1], images[1:3], images[2:4], []]
    return write_lines(tmp_path / "four.jsonl", [row(n, "is", "left", own) for n, own in enumerate(shown)])


@pytest.fixture
def work(monkeypatch):
    """Counts the images that are decoded, and those that pass through a tower."""
    counts, load, encode = {"decoded": 0, "encoded": 0}, Collator.load, Qwen25VL.encode

    def counted_load(self, visual):
        counts["decoded"] += 1
        return load(self, visual)

    def counted_encode(self, model, pixels):
        counts["encoded"] += int((pixels["grids"].prod(1) > 4).sum())  # the blank has four patches
        return encode(self, model, pixels)

    monkeypatch.setattr(sft, "SMALL_PIXELS_KEPT", 0)
    monkeypatch.setattr(Collator, "load", counted_load)
    monkeypatch.setattr(Qwen25VL, "encode", counted_encode)
    return counts


@pytest.mark.parametrize("changes", [{}, {"lora": {"r": 2}}, {"image_cache_gib": 0}])
def test_a_grpo_step_encodes_each_image_once(model_folder, four_images, tmp_path, work, monkeypatch, changes):
    settings = grpo_settings(tmp_path) | SGD | {"max_steps": 1, "row_tokens": 400} | changes
    cached = run(model_folder(), four_images, tmp_path / "cached", **settings)
    assert work == {"decoded": 4, "encoded": 4}
    monkeypatch.setattr("mvstride.training.setup._image_cache", lambda *_: None)
    plain = run(model_folder(), four_images, tmp_path / "plain", **settings)
    assert work["encoded"] >= 4 + 3 * 4, "without the cache: the prefill, the reference and the update"
    assert_same_tensors(update(cached, model_folder()), update(plain, model_folder()), 1e-3)


def test_grpo_keeps_images_for_later_steps_only_within_the_budget(model_folder, four_images, tmp_path, work):
    settings = grpo_settings(tmp_path) | {"max_steps": 3}
    run(model_folder(), four_images, tmp_path / "room", **settings)
    assert work["encoded"] == 4
    run(model_folder(), four_images, tmp_path / "none", **settings, image_cache_gib=0)
    assert work["encoded"] == 4 + 3 * 4


def test_a_tower_that_trains_is_not_cached_so_the_reference_keeps_its_own(
    model_folder, four_images, tmp_path
):
    settings = grpo_settings(tmp_path) | SGD | {"freeze": ["projector", "language"], "learning_rate": 1}
    first, second = metrics(run(model_folder(), four_images, tmp_path / "run", **settings))
    assert first["kl"] < 1e-9 and second["kl"] > 1e-6


@pytest.mark.parametrize("family", ["qwen3_vl", "qwen2_5_vl", "smolvlm"])
def test_later_epochs_reuse_images_and_every_merger_still_learns(
    model_folder, four_images, tmp_path, work, family
):
    model, settings = model_folder(family), SGD | {"max_steps": 3, "row_tokens": 1000}
    cached = update(run(model, four_images, tmp_path / "cached", **settings), model)
    assert work == {"decoded": 4, "encoded": 0 if family == "smolvlm" else 4}
    plain = update(run(model, four_images, tmp_path / "plain", **settings, image_cache_gib=0), model)
    assert work["decoded"] == 4 + 3 * 4
    assert_same_tensors(cached, plain, 1e-3)
    assert all(moved.any() for name, moved in cached.items() if "merger" in name or "connector" in name)


def test_a_family_that_replaces_features_is_not_bypassed(model_folder, four_images, tmp_path, monkeypatch):
    class Halved(BUILT_IN["qwen3_vl"]):
        def features(self, model, pixels):
            return [level / 2 for level in super().features(model, pixels)]

    monkeypatch.setitem(BUILT_IN, "qwen3_vl", Halved)
    settings = {"max_steps": 2, "row_tokens": 1000, "self_check": False}
    ours = metrics(run(model_folder(), four_images, tmp_path / "ours", **settings))
    plain = metrics(run(model_folder(), four_images, tmp_path / "plain", **settings, image_cache_gib=0))
    assert [line["loss"] for line in ours] == [line["loss"] for line in plain]


def test_data_workers_decode_no_image_that_the_cache_holds(model_folder, four_images, tmp_path, monkeypatch):
    log, load = tmp_path / "decoded", Collator.load

    def noted(self, visual):
        with log.open("a") as file:
            file.write("x")
        return load(self, visual)

    monkeypatch.setattr(sft, "SMALL_PIXELS_KEPT", 0)
    monkeypatch.setattr(Collator, "load", noted)
    monkeypatch.setattr("mvstride.training.objectives.prefetch.cores", lambda: 2)
    run(model_folder(), four_images, tmp_path / "run", max_steps=10, row_tokens=400, dataloader_num_workers=1)
    assert 4 <= len(log.read_text()) <= 3 * 4, "the worker is at most two steps ahead"


def test_small_pictures_are_decoded_once_for_a_tower_that_trains(
    model_folder, four_images, tmp_path, work, monkeypatch
):
    settings = {"freeze": [], "max_image_tokens": 8, "max_steps": 3}
    again = weights(run(model_folder(), four_images, tmp_path / "again", **settings) / "final")
    monkeypatch.setattr(sft, "SMALL_PIXELS_KEPT", 3)
    kept = weights(run(model_folder(), four_images, tmp_path / "kept", **settings) / "final")
    assert work["decoded"] == 3 * 4 + (3 + 3 * 1)
    assert all(torch.equal(weight, again[name]) for name, weight in kept.items())


def test_each_short_step_is_tokenised_by_one_worker(model_folder, four_images, tmp_path, monkeypatch):
    log, encode = tmp_path / "tokenised", sft._Rows._encode

    def noted(*given):
        with log.open("a") as file:
            file.write("x")
        return encode(*given)

    monkeypatch.setattr(sft._Rows, "_encode", noted)
    monkeypatch.setattr("mvstride.training.objectives.prefetch.cores", lambda: 3)
    settings = {"max_steps": 4, "row_tokens": 80, "dataloader_num_workers": 2}
    by_step = metrics(run(model_folder(), four_images, tmp_path / "by_step", **settings))
    assert len(log.read_text()) == 4 * 4
    monkeypatch.setattr(sft, "FEW_ROWS", 0)
    by_row = metrics(run(model_folder(), four_images, tmp_path / "by_row", **settings))
    assert [line["loss"] for line in by_row] == [line["loss"] for line in by_step]


def test_one_pass_over_the_data_keeps_nothing(model_folder, four_images, tmp_path, monkeypatch):
    monkeypatch.setattr("mvstride.models.image_cache.ImageCache.states", lambda *_: pytest.fail("kept"))
    assert len(metrics(run(model_folder(), four_images, tmp_path / "run", max_steps=1))) == 1


@pytest.mark.parametrize("gib", [2, ONE_IMAGE_GIB])
def test_a_resume_is_exact_although_rounding_depends_on_the_towers_batch(
    model_folder, four_images, tmp_path, monkeypatch, gib
):
    encode = Qwen25VL.encode
    monkeypatch.setattr(
        Qwen25VL, "encode", lambda *given: [state + len(state) / 64 for state in encode(*given)]
    )
    settings = {"precision": "bf16", "max_steps": 6, "global_batch_size": 2, "image_cache_gib": gib}
    whole = run(model_folder(), four_images, tmp_path / "whole", **settings)
    on_call(monkeypatch, Engine, "update", 3, lambda _: (tmp_path / "halves" / "STOP").touch())
    assert not train(recipe(model_folder(), four_images, tmp_path / "halves", **settings))
    halves = weights(run(model_folder(), four_images, tmp_path / "halves", **settings) / "final")
    assert all(torch.equal(weight, halves[name]) for name, weight in weights(whole / "final").items())
