"""Two ranks give the update of one process, under every ZeRO stage."""

import json
import shutil

import pytest
import torch
from safetensors.torch import save_file

from mvstride.models.loader import load_weights
from tests.support import assert_same_tensors, write_images
from tests.training.support import (
    ROOT,
    grpo_settings,
    metrics,
    recipe,
    row,
    run,
    run_on_two_ranks,
    typical_error,
    update,
    weights,
    write_data,
    write_lines,
)

SGD = {"optim": "sgd", "learning_rate": 0.3, "row_tokens": 130, "global_batch_size": 8}
ENGINES = ["zero1", "zero2", "zero3", "zero2_offload", "zero3_offload", "none"]
SHARDED = ["zero2", "zero3"]
# Which cases run under which engines.
MATCHES = [
    *((case, engine) for case in ("sft", "grpo") for engine in ENGINES),
    *(
        (case, engine)
        for case in (
            "cold_start",
            "no_image",
            "idle_rank",
            "grpo_idle",
            "lora",
            "grpo_lora",
            "recompute",
            "adamw",
        )
        for engine in SHARDED
    ),
    *(("per_row", engine) for engine in ("zero2", "zero2_offload")),
    ("grpo_options", "zero3"),
    ("qwen2_5_vl", "zero3"),
    ("smolvlm", "zero3"),
]


@pytest.fixture(scope="module")
def cases(tmp_path_factory, model_folder, data, images):
    folder, model = tmp_path_factory.mktemp("cases"), model_folder()
    held_out = write_data(folder / "valid.jsonl", write_images(folder / "other", seed=1), count=3, seed=1)
    # One rank gets images and few targets; the other, no image and many targets.
    uneven = write_lines(
        folder / "uneven.jsonl", [row(0, "is", "3", images[:2]), row(1, "the", "left chair " * 15)]
    )
    single = write_lines(folder / "single.jsonl", [row(0, "is", "left", images[:1])])
    base = {"model": model, "data": data, **SGD}
    grpo = base | grpo_settings(folder) | {"global_batch_size": 3}
    adapted = run(model, data, folder / "adapted", lora={"r": 2}, learning_rate=0.01) / "final"

    rounded = shutil.copytree(model, folder / "rounded")
    load_weights(model, torch.bfloat16).save_pretrained(rounded)
    broken = shutil.copytree(model, folder / "broken")
    damaged = weights(model)
    damaged["model.visual.merger.linear_fc2.bias"][0] = torch.nan
    save_file(damaged, broken / "model.safetensors")
    return {
        "sft": base | {"eval_data": held_out},
        "cold_start": base | {"stage": "cold_start", "system_prompt": "the", "row_tokens": 160},
        "per_row": base | {"gradient_reduction": "per_row", "row_tokens": 100},
        "no_image": base | {"data": uneven, "freeze": []},
        "idle_rank": base | {"data": single, "freeze": []},
        "grpo": grpo
        | {"self_check": True, "num_iterations": 2, "learning_rate": 0.03, "eval_data": held_out},
        "grpo_idle": grpo | {"global_batch_size": 1, "beta": 0},
        "grpo_options": grpo
        | {"dynamic_sampling": True, "entropy_coef": 0.5, "top_p": 0.9, "num_generations": 2},
        "lora": base | {"lora": {"r": 2}, "freeze": []},
        "grpo_lora": grpo | {"model": adapted, "lora": {"r": 2}},
        "recompute": base | {"gradient_checkpointing": True, "freeze": ["language"]},
        "adamw": base | {"optim": "adamw_torch", "learning_rate": 1e-3, "weight_decay": 0.5, "max_steps": 3},
        # One large step: a smaller move of a norm's weight, which is near 1, would be lost in fp32's spacing.
        "qwen2_5_vl": base
        | {"model": model_folder("qwen2_5_vl"), "freeze": [], "learning_rate": 2, "max_steps": 1},
        "smolvlm": base | {"model": model_folder("smolvlm"), "freeze": [], "row_tokens": 300},
        "bf16": {
            "model": rounded,
            "data": single,
            "precision": "bf16",
            "learning_rate": 1e-6,
            "max_steps": 100,
        }
        | {"lr_scheduler_type": "constant", "save_steps": 100},
        "nan": base | {"model": broken, "data": uneven},
    }


@pytest.fixture(scope="module")
def runs(tmp_path_factory, cases):
    """The folder of all two-rank runs."""
    folder = tmp_path_factory.mktemp("ranks")
    engines = {"none": None, "zero1": "zero1", "zero2": "zero2"}
    engines["zero2_offload"] = str(ROOT / "recipes/deepspeed/zero2_offload.json")
    offload = json.loads((ROOT / "recipes/deepspeed/zero3_offload.json").read_text())["zero_optimization"]
    for name, settings in (("zero3", {"stage": 3}), ("zero3_offload", offload)):
        # By default ZeRO-3 leaves small weights whole, which in a tiny model is all of them.
        settings |= {"stage3_param_persistence_threshold": 0, "reduce_bucket_size": 10**5}
        engines[name] = write_lines(folder / f"{name}.json", [{"zero_optimization": settings}])

    def job(case, engine, name=None, **changes):
        output_dir = folder / (name or f"{case}-{engine}")
        return recipe(**cases[case] | changes, output_dir=output_dir, deepspeed=engines[engine]).model_dump()

    jobs = [job(case, engine) for case, engine in [*MATCHES, ("bf16", "zero2"), ("nan", "zero2")]]
    for engine in SHARDED:
        for case in ("adamw", "grpo_lora"):
            resumed = job(case, engine, f"resumed-{case}-{engine}")
            jobs += [resumed | {"stop": True}, resumed]
    jobs += [job("adamw", "none", "stopped-none") | {"stop": True}]
    run_on_two_ranks(jobs, folder)
    return folder


@pytest.fixture(scope="module")
def alone(tmp_path_factory, cases):
    folder = tmp_path_factory.mktemp("alone")
    return lambda case, **changes: run(**cases[case] | changes, output_dir=folder / case)


@pytest.mark.parametrize(("case", "engine"), MATCHES)
def test_two_ranks_make_the_update_of_one_process(runs, alone, cases, case, engine):
    ours, expected, start = runs / f"{case}-{engine}", alone(case), cases[case]["model"]
    assert_same_tensors(update(ours, start), update(expected, start), 2e-3 if case == "adamw" else 2e-4)
    for line, expected_line in zip(metrics(ours), metrics(expected), strict=True):
        for key in expected_line.keys() - {"seconds", "records_per_second", "sampler_gap", "tokens_per_pass"}:
            assert line[key] == pytest.approx(expected_line[key], rel=1e-4, abs=1e-6), key
        assert line.get("sampler_gap", 0) < 1e-4


@pytest.mark.parametrize("engine", SHARDED)
@pytest.mark.parametrize("case", ["adamw", "grpo_lora"])
def test_a_stopped_run_resumes_to_the_same_bits(runs, case, engine):
    resumed, unbroken = runs / f"resumed-{case}-{engine}", runs / f"{case}-{engine}"
    assert (resumed / "checkpoint-1/zero").is_dir()
    torch.testing.assert_close(weights(resumed / "final"), weights(unbroken / "final"), rtol=0, atol=0)


def test_without_zero_a_run_resumes_on_another_number_of_ranks(runs, alone, cases):
    resumed, start = (
        run(**cases["adamw"], output_dir=runs / "stopped-none", resume_with_new_code=True),
        cases["adamw"]["model"],
    )
    assert_same_tensors(update(resumed, start), update(alone("adamw"), start), 2e-3)


def test_zero_keeps_bf16_updates_of_1e_6(runs, alone, cases):
    from deepspeed.utils.zero_to_fp32 import get_fp32_state_dict_from_zero_checkpoint as read_masters

    masters = read_masters(runs / "bf16-zero2/checkpoint-100", "zero", exclude_frozen_parameters=True)
    start = cases["bf16"]["model"]
    masters = {name.removeprefix("model."): master for name, master in masters.items()}
    assert typical_error(masters, alone("bf16", precision="fp32"), start) < 0.1


def test_a_loss_that_is_not_finite_on_one_rank_stops_both(runs):
    for rank in (0, 1):
        assert "step 1: the loss is nan" in (runs / f"nan-zero2/error-{rank}.txt").read_text()
