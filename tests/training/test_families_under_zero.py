"""All three stages of the other families, and QLoRA, make on two ranks the update of one process."""

import shutil

import pytest
import torch
from safetensors.torch import save_file

from mvstride.models.loader import load_weights
from tests.support import assert_same_tensors, load_policy
from tests.training.support import (
    grpo_settings,
    metrics,
    recipe,
    row,
    run,
    run_on_two_ranks,
    weights,
    write_lines,
)

pytestmark = pytest.mark.slow
# One large step: a smaller move of a norm's weight, which is near 1, would be lost in fp32's spacing.
SGD = {"optim": "sgd", "learning_rate": 2, "max_steps": 1, "row_tokens": 160, "global_batch_size": 8}
STAGES = ("sft", "cold_start", "grpo")
MOE = "qwen3_vl_moe"
MATCHES = [
    *((family, stage, 3) for family in ("internvl", "qwen2_vl", MOE) for stage in STAGES),
    *((family, stage, 2) for family in ("internvl", "qwen2_vl", MOE) for stage in ("sft", "grpo")),
    *((family, "idle_rank", zero) for family in ("internvl", MOE) for zero in (2, 3)),
    *((MOE, case, zero) for case in ("lora", "grpo_lora") for zero in (2, 3)),
    (MOE, "published_layout", 3),
    *(("qwen3_5", case, 3) for case in (*STAGES, "idle_rank", "deep_forest", "grpo_lora")),
    *(("qwen3_5", case, 2) for case in ("grpo", "idle_rank", "deep_forest", "qlora")),
    ("qwen3_5_moe", "grpo", 3),
    *(("qwen3_vl", case, 2) for case in ("qlora", "grpo_qlora")),
]


@pytest.fixture(scope="module")
def settings(tmp_path_factory, model_folder, data, images):
    folder = tmp_path_factory.mktemp("cases")
    grpo, lora = grpo_settings(folder) | {"global_batch_size": 3}, {"lora": {"r": 2}}
    twice = {"max_steps": 2, "learning_rate": 0.5}  # so that the policy differs from its reference
    single = write_lines(folder / "single.jsonl", [row(0, "is", "left", images[:1])])
    published = shutil.copytree(model_folder(MOE), folder / "published")  # whose experts are transposed
    turned = {name: w.mT.contiguous() if ".experts." in name else w for name, w in weights(published).items()}
    save_file(turned, published / "model.safetensors")
    cases = {
        "published_layout": {"model": published},
        "sft": {"freeze": []},
        "cold_start": {"stage": "cold_start", "system_prompt": "the"},
        "grpo": grpo,
        "idle_rank": {"data": single, "freeze": []},
        # A prefix long enough to pass a recurrent state on, in layers that are recomputed.
        "deep_forest": {"system_prompt": "the " * 70, "row_tokens": 300, "gradient_checkpointing": True},
        "lora": lora,
        "grpo_lora": grpo | lora | twice,
        "qlora": lora | {"load_in_4bit": True},
        "grpo_qlora": grpo | lora | twice | {"load_in_4bit": True},
    }
    return lambda family, case: {"model": model_folder(family), "data": data} | SGD | cases[case]


@pytest.fixture(scope="module")
def runs(tmp_path_factory, settings):
    folder = tmp_path_factory.mktemp("ranks")
    # By default ZeRO-3 leaves small weights whole, which in a tiny model is all of them.
    sharded = {"stage": 3, "stage3_param_persistence_threshold": 0, "reduce_bucket_size": 10**5}
    engines = {
        2: write_lines(folder / "2.json", [{"zero_optimization": {"stage": 2, "reduce_bucket_size": 10**4}}]),
        3: write_lines(folder / "3.json", [{"zero_optimization": sharded}]),
    }
    jobs = [
        recipe(
            **settings(family, case), output_dir=folder / f"{family}-{case}-{zero}", deepspeed=engines[zero]
        )
        for family, case, zero in MATCHES
    ]
    run_on_two_ranks([job.model_dump() for job in jobs], folder)
    return folder


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return tmp_path_factory.mktemp("alone")


def update(folder, start):
    """How far each weight moved, whatever the layout of the files."""
    before, after = (load_weights(path, torch.float64).state_dict() for path in (start, folder / "final"))
    return {name: after[name] - before[name] for name in before}


@pytest.mark.parametrize(("family", "case", "zero"), MATCHES)
def test_two_ranks_make_the_update_of_one_process(runs, alone, settings, family, case, zero):
    ours, start = runs / f"{family}-{case}-{zero}", settings(family, case)["model"]
    expected = run(**settings(family, case), output_dir=alone / f"{family}-{case}")
    assert_same_tensors(update(ours, start), update(expected, start), 2e-4)
    for line, expected_line in zip(metrics(ours), metrics(expected), strict=True):
        assert expected_line["grad_norm"] > 0
        for key in ("loss", "grad_norm"):
            assert line[key] == pytest.approx(expected_line[key], rel=1e-4, abs=1e-6), key


def test_an_idle_rank_leaves_experts_without_a_token(model_folder):
    """That is what the cases `idle_rank` are for."""
    policy, chosen = load_policy(model_folder(MOE)), set()
    experts = policy.decoder.layers[0].mlp.experts
    experts.register_forward_pre_hook(lambda _, given: chosen.update(given[1].flatten().tolist()))
    with torch.no_grad():
        policy(policy.collate([]))
    assert 0 < len(chosen) < experts.num_experts
