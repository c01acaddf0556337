import shutil

import pytest
import torch
from transformers import AutoModelForImageTextToText, AutoProcessor

from mvstride.errors import UserError
from mvstride.inference.generator import Generator
from mvstride.models.families import load_family
from mvstride.models.inference_config import REASONING_PROMPT, InferenceConfig
from mvstride.models.loader import load_for_inference, load_weights
from mvstride.records import load_records
from mvstride.settings import write_yaml
from mvstride.training.engines.base import Engine, PlainEngine
from mvstride.training.engines.optimizers import schedule
from tests.support import (
    INFERENCE_CONFIG,
    assert_same_tensors,
    load_policy,
    stock_inputs,
    stock_log_probs,
    write_images,
)
from tests.training.support import (
    grpo_settings,
    metrics,
    recipe,
    row,
    run,
    typical_error,
    update,
    weights,
    write_data,
    write_lines,
)

SGD = {"optim": "sgd", "learning_rate": 1.0, "max_grad_norm": 0, "max_steps": 1, "global_batch_size": 16}
FAMILIES = ["qwen3_vl", "qwen2_5_vl", "smolvlm"]


@pytest.mark.parametrize("row_tokens", [130, 4096])
def test_any_split_into_rows_gives_the_stock_models_mean_loss_and_update(
    model_folder, data, tmp_path, row_tokens
):
    folder = run(model_folder(), data, tmp_path, **SGD, row_tokens=row_tokens, freeze=[])
    stock, family = load_weights(model_folder(), torch.float32), load_family(model_folder(), INFERENCE_CONFIG)
    loss = -torch.cat([stock_log_probs(stock, family, r) for r in load_records(data, purpose="sft")]).mean()
    loss.backward()
    expected = {name: -parameter.grad for name, parameter in stock.named_parameters()}
    assert_same_tensors(update(folder, model_folder()), expected)
    [line] = metrics(folder)
    assert line["loss"] == pytest.approx(loss.item(), rel=1e-5)
    assert line["grad_norm"] == pytest.approx(
        torch.nn.utils.get_total_norm(expected.values()).item(), rel=1e-4
    )


def test_clipping_and_a_rate_per_part(model_folder, data, tmp_path, monkeypatch):
    plain = run(model_folder(), data, tmp_path / "plain", **SGD, freeze=[])
    monkeypatch.setattr(PlainEngine, "CHUNK", 5000)
    rates = {"vision_learning_rate": 4.0, "projector_learning_rate": 2.0, "max_grad_norm": 0.5}
    scaled = run(model_folder(), data, tmp_path / "scaled", **SGD | rates, freeze=[])
    clip = 0.5 / metrics(plain)[0]["grad_norm"]
    assert clip < 0.9
    expected = {
        name: step * clip * (2 if "merger" in name else 4 if "visual" in name else 1)
        for name, step in update(plain, model_folder()).items()
    }
    assert_same_tensors(update(scaled, model_folder()), expected, 1e-3)


@pytest.mark.parametrize("lora", [None, {"r": 2}])
@pytest.mark.parametrize("frozen", ["vision", "projector", "language"])
def test_a_frozen_part_stays_bit_identical_and_the_others_train(model_folder, data, tmp_path, frozen, lora):
    moved = update(run(model_folder(), data, tmp_path, freeze=[frozen], lora=lora), model_folder())
    for name, change in moved.items():
        part = "projector" if "merger" in name else "vision" if "visual" in name else "language"
        adaptable = change.ndim == 2 and "embed" not in name and "lm_head" not in name
        assert bool(change.any()) == (part != frozen and (adaptable or not lora)), name
    assert any("deepstack_merger_list" in name for name in moved)


def test_bf16_keeps_updates_of_1e_6(model_folder, images, tmp_path):
    start = shutil.copytree(model_folder(), tmp_path / "start")
    load_weights(model_folder(), torch.bfloat16).save_pretrained(start)
    data = write_lines(tmp_path / "one.jsonl", [row(0, "the chair", "left")])
    settings = {"learning_rate": 1e-6, "lr_scheduler_type": "constant", "max_steps": 100, "save_steps": 100}
    exact = run(start, data, tmp_path / "fp32", **settings)

    def error(master_weights):
        folder = tmp_path / str(master_weights)
        run(start, data, folder, precision="bf16", master_weights=master_weights, **settings)
        return typical_error(torch.load(folder / "checkpoint-100/state.pt")["weights"], exact, start)

    assert error(master_weights=True) < 0.1
    assert error(master_weights=False) > 0.9


@pytest.mark.parametrize("lora", [None, {"r": 2}])
@pytest.mark.parametrize("family", FAMILIES)
def test_final_loads_alone_in_plain_transformers_with_the_base_names(
    model_folder, data, tmp_path, family, lora
):
    start = shutil.copytree(model_folder(family), tmp_path / "start")
    final = (run(start, data, tmp_path / "run", lora=lora, row_tokens=400) / "final").rename(
        tmp_path / "any name"
    )
    shutil.rmtree(start)
    assert weights(final).keys() == weights(model_folder(family)).keys()
    plain, ours = AutoModelForImageTextToText.from_pretrained(final), Generator(final).policy
    stock = load_family(final, INFERENCE_CONFIG)
    stock.processor = AutoProcessor.from_pretrained(final)  # as saved: it must carry the image budget itself
    record = next(record for record in load_records(data, purpose="sft") if len(record.media) == 2)
    log_probs = ours(ours.collate([ours.encoder.conversation(record)]))
    torch.testing.assert_close(log_probs, stock_log_probs(plain, stock, record), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("lora", [None, {"r": 2}])
def test_log_probs_survive_each_hand_over(model_folder, data, tmp_path, monkeypatch, lora, precision):
    records, seen = list(load_records(data, purpose="sft"))[:6], []

    def score(policy):
        with torch.no_grad():
            return policy(policy.collate([policy.encoder.conversation(record) for record in records]))

    def around_update(engine, update=Engine.update):
        seen.append(score(engine.policy))
        result = update(engine)
        seen.append(score(engine.policy))
        return result

    monkeypatch.setattr(Engine, "update", around_update)
    model = model_folder()
    for stage in ({"stage": "sft"}, {"stage": "cold_start"}, grpo_settings(tmp_path)):
        model = run(
            model, data, tmp_path / stage["stage"], max_steps=1, lora=lora, precision=precision, **stage
        )
        model /= "final"
    served = load_for_inference(model, torch.bfloat16 if precision == "bf16" else torch.float32)
    seen.append(score(load_policy(model, model=served)))
    for stage in range(3):
        before, after, handed_over = seen[2 * stage : 2 * stage + 3]
        assert (after - before).abs().max() > 1e-3
        torch.testing.assert_close(handed_over, after, rtol=0, atol=0 if precision == "bf16" else 1e-5)
    assert metrics(tmp_path / "grpo")[0]["kl"] == 0, (
        "the reference must be the model that the stage began with"
    )


def test_another_lora_rank_cannot_continue_an_adapter(model_folder, data, tmp_path):
    first = run(model_folder(), data, tmp_path / "first", lora={"r": 2})
    with pytest.raises(UserError, match="set r to 2"):
        run(first / "final", data, tmp_path / "second", lora={"r": 4})


def test_a_model_remembers_its_image_budget_and_prompts(model_folder, data, tmp_path):
    first = run(model_folder(), data, tmp_path / "first", system_prompt="Be brief.", max_image_tokens=9)
    longest = InferenceConfig.load(first / "final").longest_reply
    assert InferenceConfig.load(first / "final") == InferenceConfig(
        max_image_tokens=9, direct_prompt="Be brief.", longest_reply=longest
    )
    settings = {"stage": "cold_start", "system_prompt": "Ponder.", "max_image_tokens": None}
    generator = Generator(run(first / "final", data, tmp_path / "second", **settings) / "final")
    remembered = {"direct_prompt": "Be brief.", "reasoning_prompt": "Ponder.", "mode": "reasoning"}
    assert generator.inference_config == InferenceConfig(
        max_image_tokens=9, longest_reply=longest, **remembered
    )
    assert generator.inference_config.reasoning_prompt != REASONING_PROMPT
    record = next(record for record in load_records(data, purpose="sft") if record.media)
    expected = stock_inputs(
        load_family(model_folder(), InferenceConfig(max_image_tokens=9)), record.prompt, open_reply=True
    )
    assert generator.policy.encoder.prompt(record).tokens.tolist() == expected["input_ids"][0].tolist()


@pytest.mark.parametrize(("stage", "mode"), [("sft", "direct"), ("cold_start", "reasoning")])
def test_a_mixture_of_chains_and_direct_answers_leaves_both_prompts(
    model_folder, data, tmp_path, stage, mode
):
    sources = [{"name": "chains", "path": data, "count": 2, "system_prompt": "Use <think>."}, {"path": data}]
    write_yaml(tmp_path / "mixture.yaml", {"sources": sources})
    inference_config = InferenceConfig.load(
        run(model_folder(), tmp_path / "mixture.yaml", tmp_path / "run", stage=stage) / "final"
    )
    assert (inference_config.direct_prompt, inference_config.reasoning_prompt, inference_config.mode) == (
        "",
        "Use <think>.",
        mode,
    )


def test_validation_gives_the_mean_loss_on_held_out_records(model_folder, data, tmp_path):
    held_out = write_data(tmp_path / "valid.jsonl", write_images(tmp_path / "other", seed=1), count=9, seed=1)
    folder = run(model_folder(), data, tmp_path / "run", eval_data=held_out, eval_steps=2, max_steps=3)
    assert ["eval_loss" in line for line in metrics(folder)] == [False, True, True]
    stock, family = (
        load_weights(folder / "final", torch.float32),
        load_family(model_folder(), INFERENCE_CONFIG),
    )
    loss = -torch.cat(
        [stock_log_probs(stock, family, r) for r in load_records(held_out, purpose="sft")]
    ).mean()
    assert metrics(folder)[-1]["eval_loss"] == pytest.approx(loss.item(), rel=1e-5)


def test_worker_processes_change_nothing(model_folder, data, tmp_path, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8))
    inline = run(model_folder(), data, tmp_path / "inline", max_steps=4, row_tokens=130)
    workers = run(
        model_folder(), data, tmp_path / "workers", max_steps=4, row_tokens=130, dataloader_num_workers=2
    )
    torch.testing.assert_close(weights(workers / "final"), weights(inline / "final"), rtol=0, atol=0)


def test_no_step_has_a_rate_of_zero_and_warm_up_reaches_the_peak():
    rate = schedule(recipe("m", "d", "o", warmup_ratio=0.2, lr_scheduler_type="linear"), 10)
    assert [rate(step) for step in (1, 2, 3, 10)] == pytest.approx([0.5, 1, 8 / 9, 1 / 9])
    assert schedule(recipe("m", "d", "o", warmup_ratio=0.1), 1)(1) == 1
