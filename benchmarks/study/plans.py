"""The study's runs: each is a preset's pipeline file, with a variant and a seed laid over it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mvstride.pipeline.file import load_plan
from mvstride.pipeline.plan import Plan
from mvstride.settings import merge, read_yaml

FILES = Path("benchmarks/study/presets")
HELD_OUT_SEEDS = {"validation": 1, "test": 2}
GROUP_SIZES = (1, 8, 32)


@dataclass(frozen=True)
class Preset:
    stage_seeds: int
    group_seeds: int
    group_files: dict[int, str]
    """The comparison of group sizes, at each batch size."""
    smolvlm_seeds: int
    steps: dict[str, int]
    """Of the ablations with other data. What they keep is seen about as often as in the full run."""
    memos: bool
    """Whether decoded images and SmolVLM's patches fit in memory."""


PRESETS = {
    # For lack of time, no-sft and pooled get only one pass over their data.
    "cpu": Preset(
        stage_seeds=1,
        group_seeds=3,
        group_files={48: "cpu-groups", 256: "cpu-groups-256"},
        smolvlm_seeds=1,
        steps={"no-sft": 765, "level3-alone": 2030, "pooled": 3460},
        memos=True,
    ),
    "gpu": Preset(
        stage_seeds=3,
        group_seeds=3,
        group_files={256: "gpu-groups"},
        smolvlm_seeds=3,
        steps={"no-sft": 2400, "level3-alone": 6000, "pooled": 22000},
        memos=False,
    ),
}
BATCH_SIZES = sorted({batch for preset in PRESETS.values() for batch in preset.group_files})


@dataclass(frozen=True)
class Trial:
    part: str
    variant: str
    seed: int
    plan: Plan


def group_variant(size: int, batch: int) -> str:
    return f"group-{size}-of-{batch}"


def _group_variants(batch: int) -> dict[str, dict[str, Any]]:
    return {group_variant(size, batch): {"stages": {"sft": {"group_size": size}}} for size in GROUP_SIZES}


def _stage_variants(steps: dict[str, int]) -> dict[str, dict[str, Any]]:
    """What each ablation changes. Only its last model is new, so only that is evaluated."""
    chains = {"data": "${generated}/stage2.jsonl"}  # without the replay of Stage 1
    grounding = read_yaml(Path("recipes/stage3-grounding.yaml"))
    pooled = {"also_data_of": ["cold_start", "grpo"], "max_steps": steps["pooled"]}
    changes: dict[str, dict[str, Any]] = {
        "grounding": {"stages": {"grpo": {key: grounding[key] for key in ("rewards", "reward_weights")}}},
        "no-cold-start": {"skip": ["cold_start"]},
        "no-sft": {"skip": ["sft"], "stages": {"cold_start": chains | {"max_steps": steps["no-sft"]}}},
        "level3-alone": {
            "skip": ["cold_start", "grpo"],
            "stages": {"sft": {"select": {"filter": {"level": 3}}, "max_steps": steps["level3-alone"]}},
        },
        "pooled": {"skip": ["cold_start", "grpo"], "stages": {"sft": pooled, "cold_start": chains}},
    }
    for change in changes.values():
        last = "sft" if "grpo" in change.get("skip", ()) else "grpo"
        change["evaluate"] = {"after": [last], "views": ["all", "other"]}
    return {"full": {}, **changes}


def trials(preset: str, out: Path, split: str = "test") -> Iterator[Trial]:
    """Every run, in the order of running. They share one store, so equal stages are trained once."""
    sizes = PRESETS[preset]
    parts = (
        ("stages", preset, sizes.stage_seeds, _stage_variants(sizes.steps)),
        *(
            ("groups", file, sizes.group_seeds, _group_variants(batch))
            for batch, file in sizes.group_files.items()
        ),
        ("survey", f"{preset}-survey", 1, {"survey": {}}),
        ("smolvlm", f"{preset}-smolvlm", sizes.smolvlm_seeds, {"smolvlm": {}}),
    )
    for part, file, seeds, variants in parts:
        for seed in range(seeds):
            common = {
                "output_dir": str(out),
                "inputs": {"seed": seed, "held_out_seed": HELD_OUT_SEEDS[split]},
            }
            for variant, changes in variants.items():
                name = f"{preset}-{split}-{variant}-{seed}"
                plan = load_plan(FILES / f"{file}.yaml", merge(common, changes), name=name)
                yield Trial(part, variant, seed, plan)
