"""Checkpoints as models, and what a trained model keeps of its base."""

import json
import os
import shutil
import tarfile
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor

import mvstride as api
from mvstride.errors import UserError
from mvstride.models.inference_config import InferenceConfig
from mvstride.models.loader import load_for_inference, load_weights
from mvstride.models.location import model_digests
from mvstride.models.storage.settings_files import load_processor
from mvstride.training.job import default_job
from mvstride.training.objectives.sft import Supervised
from mvstride.training.run.checkpoint_models import as_model
from mvstride.training.trainer import train
from tests.training.support import ROOT, on_call, recipe, run, weights

LORA = {"lora": {"r": 2}, "precision": "bf16"}


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.fixture(scope="module")
def experiment(tmp_path_factory, model_folder, data):
    folder = tmp_path_factory.mktemp("experiment")
    start = shutil.copytree(model_folder(), folder / "start")
    for name, changes in (("full", {}), ("lora", LORA)):
        run(start, data, folder / name, system_prompt="Be brief.", save_steps=1, **changes)
    return folder


@pytest.fixture
def own(experiment, tmp_path):
    """A copy of the experiment, while the original is out of reach."""
    copy = shutil.copytree(experiment, tmp_path / "moved", symlinks=True)
    away = experiment.rename(experiment.with_name("away"))
    yield copy
    away.rename(experiment)


@pytest.mark.parametrize("name", ["full", "lora"])
def test_the_last_checkpoint_exports_to_the_bytes_of_final(experiment, tmp_path, mvstride, name):
    mvstride("export", experiment / name / "checkpoint-2", "--out", tmp_path / "out")
    assert model_digests(tmp_path / "out") == model_digests(experiment / name / "final")
    with pytest.raises(UserError, match="is not empty"):
        api.export(experiment / name / "checkpoint-1", tmp_path / "out")


def test_eval_and_ask_take_a_checkpoint_and_leave_it_alone(experiment, data, images, tmp_path, mvstride):
    checkpoint, before = experiment / "lora/checkpoint-1", sorted(experiment.rglob("*"))
    exported = api.export(checkpoint, tmp_path / "exported")
    mvstride("eval", checkpoint, data, "--limit=3", "--max-new-tokens=4", "--out", tmp_path / "a")
    api.evaluate(exported, data, tmp_path / "b", limit=3, max_new_tokens=4)
    ours, theirs = (json.loads((tmp_path / out / "model.json").read_text()) for out in "ab")
    assert ours["content"] == theirs["content"] and ours["notes"]["name"] == str(checkpoint)
    assert ours["content"]["model"] != model_digests(experiment / "lora/final")
    assert len({(tmp_path / out / "records/predictions.jsonl").read_text() for out in "ab"}) == 1
    assert len({api.ask(m, images[0], "is it", max_new_tokens=4).text for m in (checkpoint, exported)}) == 1
    assert sorted(experiment.rglob("*")) == before


def test_the_cache_keeps_the_latest_export_and_those_being_read(experiment):
    with (
        as_model(experiment / "full/checkpoint-1") as first,
        as_model(experiment / "full/checkpoint-2") as second,
    ):
        assert first.exists() and second.exists()
    with as_model(experiment / "full/checkpoint-2") as again:
        assert again == second and not first.exists()


def test_a_checkpoint_finds_its_start_after_a_move_and_takes_no_other(own, tmp_path):
    expected = model_digests(own / "full/final")
    assert model_digests(api.export(own / "full/checkpoint-2", tmp_path / "a")) == expected
    alone, start = (own / "full/checkpoint-2").rename(tmp_path / "kept"), (own / "start").rename(own / "b")
    with pytest.raises(UserError, match=r"has moved or changed.*--base MODEL"):
        api.export(alone, tmp_path / "b")
    with pytest.raises(UserError, match="is not the model that"):
        api.export(alone, tmp_path / "b", base=own / "full/final")
    assert model_digests(api.export(alone, tmp_path / "b", base=start)) == expected


def test_a_run_keeps_its_start_although_the_link_to_it_moves_on(model_folder, data, tmp_path, monkeypatch):
    """As a pipeline's `sft/final` does when the pipeline is run again with a change."""
    other, link = shutil.copytree(model_folder(), tmp_path / "other"), tmp_path / "start"
    save_file({name: 2 * weight for name, weight in weights(other).items()}, other / "model.safetensors")
    link.symlink_to(model_folder())
    on_call(monkeypatch, Supervised, "train", 1, lambda *_: (link.unlink(), link.symlink_to(other)))
    trained, start = (
        weights(run(link, data, tmp_path / "run", max_steps=1) / "final"),
        weights(model_folder()),
    )
    frozen = [name for name in start if ".visual.blocks." in name]
    assert link.resolve() == other and frozen
    assert all(torch.equal(trained[name], start[name]) for name in frozen)


def test_what_cannot_be_exported_or_trained_from_is_named(own, data, tmp_path):
    os.truncate(own / "full/checkpoint-1/state.pt", 1000)
    for name, message in (
        ("full/checkpoint-1", "cut short"),
        ("full", "run's folder"),
        ("start", "plain model"),
    ):
        with pytest.raises(UserError, match=message):
            api.export(own / name, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    with pytest.raises(UserError, match=r"mvstride export .*checkpoint-2 --out"):
        run(own / "full/checkpoint-2", data, tmp_path / "next")


@pytest.mark.parametrize("name", ["full", "lora"])
def test_a_checkpoint_without_its_origin_is_read_with_its_run_folder(experiment, tmp_path, name):
    folder = shutil.copytree(experiment / name, tmp_path / name, symlinks=True)
    (folder / "checkpoint-2/origin.json").unlink()
    assert model_digests(api.export(folder / "checkpoint-2", tmp_path / "out")) == model_digests(
        folder / "final"
    )


def test_a_checkpoint_of_the_first_release_exports(tmp_path):
    with tarfile.open(ROOT / "tests/provenance/format1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    exported = api.export(tmp_path / "stopped/checkpoint-1", tmp_path / "out")
    saved = torch.load(tmp_path / "stopped/checkpoint-1/state.pt")["weights"]
    torch.testing.assert_close(
        weights(exported), weights(tmp_path / "runs/pipeline/inputs/tiny") | saved, rtol=0, atol=0
    )
    config = InferenceConfig.load(exported)
    assert config.max_image_tokens == 4 and config.longest_reply


def test_a_lora_result_holds_one_copy_and_says_what_the_merge_lost(experiment, tmp_path, capsys):
    final, start = experiment / "lora/final", experiment / "start"
    stored = [Path(top, name) for top, _, names in os.walk(final) for name in names if ".safetensors" in name]
    assert sorted(path.name for path in stored) == ["adapter_model.safetensors", "model.safetensors"]
    assert json.loads((final / "config.json").read_text())["dtype"] == "bfloat16"

    exact = weights(api.export(final, tmp_path / "exact", precision="fp32"))
    assert not capsys.readouterr().err and not (tmp_path / "exact/README.md").exists()
    before, merged = weights(start), weights(final)
    updates = {name: exact[name] - before[name] for name in before if (exact[name] != before[name]).any()}
    missed = [
        merged[name].float() - before[name].bfloat16().float() - update for name, update in updates.items()
    ]
    share = (sum(w.square().sum() for w in missed) / sum(w.square().sum() for w in updates.values())) ** 0.5
    told = int((final / "README.md").read_text().split("by ")[1].split("%")[0])
    assert told > 0 and told == pytest.approx(100 * share, abs=1)


def test_a_lora_result_never_falls_back_on_its_rounded_weights(own, data, tmp_path):
    final = own / "lora/final"

    def adapted(folder):
        return any(".lora_" in name for name in load_for_inference(folder, torch.bfloat16).state_dict())

    assert adapted(final)
    whole, start = shutil.copytree(final, tmp_path / "whole"), (own / "start").rename(own / "elsewhere")
    assert adapted(whole) and model_digests(whole) == model_digests(final)
    for replacement in (None, own / "full/final"):
        if replacement:
            shutil.copytree(replacement, own / "start")
        with pytest.raises(UserError, match="needs its base"):
            adapted(final)
    run(start, data, own / "lora", system_prompt="Be brief.", **LORA)
    assert adapted(final)


def test_a_lora_result_with_its_own_copy_of_the_base_is_continued(experiment, data, tmp_path):
    """As earlier releases stored it."""
    old = shutil.copytree(experiment / "lora/final", tmp_path / "old")
    (old / "adapter/base.json").unlink()
    assert "adapter/base/model.safetensors" in model_digests(old)
    ours, expected = (
        run(m, data, tmp_path / f"from-{m.name}", **LORA) for m in (old, experiment / "lora/final")
    )
    torch.testing.assert_close(weights(ours / "final"), weights(expected / "final"), rtol=0, atol=0)
    assert (ours / "final/adapter/base").resolve() == old / "adapter/base"
    assert (expected / "final/adapter/base").resolve() == experiment / "start"


def test_shards_unloaded_tensors_and_a_stored_tied_head_are_kept(model_folder, data, tmp_path):
    start = shutil.copytree(model_folder("qwen2_5_vl"), tmp_path / "start")
    stored = weights(start)
    extra = {"mtp.fc.weight": torch.ones(3).half(), "lm_head.weight": stored["model.embed_tokens.weight"]}
    (start / "model.safetensors").unlink()
    shards = {"model-1.safetensors": stored, "model-2.safetensors": extra}
    for name, tensors in shards.items():
        save_file(tensors, start / name, {"format": "pt"})
    places = {key: name for name, tensors in shards.items() for key in tensors}
    (start / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": places}))
    edit_json(start / "config.json", dtype="bfloat16")

    final = run(start, data, tmp_path / "run", max_steps=1) / "final"
    assert json.loads((final / "model.safetensors.index.json").read_text())["weight_map"] == places
    trained = weights(final)
    torch.testing.assert_close(trained["mtp.fc.weight"], extra["mtp.fc.weight"])
    assert trained["lm_head.weight"].equal(trained["model.embed_tokens.weight"])
    assert not trained["lm_head.weight"].equal(extra["lm_head.weight"])
    assert load_weights(final, "auto").dtype == torch.float32


def test_a_folder_with_the_processor_of_transformers_4_48_is_trained(model_folder, data, tmp_path):
    start = shutil.copytree(model_folder("qwen2_5_vl"), tmp_path / "start")
    images = json.loads((start / "processor_config.json").read_text())["image_processor"]
    (start / "processor_config.json").unlink()
    bounds = {"min_pixels": images["size"]["shortest_edge"], "max_pixels": images["size"]["longest_edge"]}
    old = {"image_processor_type": "Qwen2_5_VLImageProcessor", "processor_class": "Qwen2_5_VLProcessor"}
    (start / "preprocessor_config.json").write_text(json.dumps(images | bounds | old | {"size": bounds}))
    ours, expected = (
        run(model, data, tmp_path / name, max_steps=1) / "final"
        for name, model in (("ours", start), ("expected", model_folder("qwen2_5_vl")))
    )
    torch.testing.assert_close(weights(ours), weights(expected), rtol=0, atol=0)
    processor = AutoProcessor.from_pretrained(ours)
    assert processor.image_processor.size.longest_edge == 24 * 28 * 28
    assert processor.video_processor.size == load_processor(start).video_processor.size


def test_a_scripts_template_and_tokens_reach_the_model_and_its_checkpoints(model_folder, data, tmp_path):
    start = shutil.copytree(model_folder(), tmp_path / "start")

    def build_job(recipe):
        job = default_job(recipe)
        job.family.processor.chat_template += "{# mine #}"
        job.family.processor.tokenizer.add_tokens(["<mine>"])
        return job

    final = train(recipe(start, data, tmp_path / "run", max_steps=1), build_job=build_job).model
    processor = AutoProcessor.from_pretrained(final)
    assert processor.chat_template.endswith("{# mine #}") and processor.tokenizer.tokenize("<mine>") == [
        "<mine>"
    ]
    assert "<mine>" in (tmp_path / "run/checkpoint-1/origin.json").read_text()


def test_square_experts_in_the_old_layout_are_refused(model_folder, tmp_path):
    config = AutoConfig.from_pretrained(model_folder("qwen3_vl_moe"))
    config.text_config.moe_intermediate_size = config.text_config.hidden_size // 2
    AutoModelForImageTextToText.from_config(config).save_pretrained(tmp_path)
    load_weights(tmp_path, torch.float32)
    old = {name: w.mT.contiguous() if ".experts." in name else w for name, w in weights(tmp_path).items()}
    save_file(old, tmp_path / "model.safetensors", {"format": "pt"})
    with pytest.raises(UserError, match="layout of transformers 4"):
        load_weights(tmp_path, torch.float32)
