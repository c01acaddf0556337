"""The study's runs: each is a preset's pipeline file, with a variant and a seed laid over it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, PositiveInt

from mvstride.pipeline.file import load_plan
from mvstride.pipeline.plan import Plan
from mvstride.settings import Settings, load_settings, merge
from mvstride.training.config import Stage
from mvstride.training.recipe import STAGES

PRESETS = Path("benchmarks/study/presets")
Split = Literal["validation", "test"]
HELD_OUT_SEEDS: dict[Split, int] = {"validation": 1, "test": 5}


class Variant(Settings):
    trains: list[Stage]
    """With none, the model that it starts from is only evaluated."""
    starts_from: tuple[str, Stage] | None = None
    """An earlier variant and its stage, of the same seed. By default, the pipeline's own model."""
    split: Split | None = None
    """A variant that decides a setting is held to the validation rooms."""
    changes: dict[str, Any] = Field(default={})


class Preset(Settings):
    pipeline: Path
    seeds: PositiveInt
    changes: dict[str, Any] = Field(default={})
    variants: dict[str, Variant | None]
    """The most important first. Null drops one of a preset that this one extends."""


@dataclass(frozen=True)
class Trial:
    variant: str
    seed: int
    plan: Plan
    starts_from: tuple[str, Stage] | None


def load_preset(name: str, overrides: Mapping[str, Any] | None = None) -> Preset:
    return load_settings(
        Preset, Path(name) if name.endswith(".yaml") else PRESETS / f"{name}.yaml", overrides
    )


def trials(preset: Preset, out: Path, split: Split = "test") -> Iterator[Trial]:
    """Every run, the most important first. They share one store, so both splits ask the same models."""
    for name, variant in preset.variants.items():
        for seed in range(preset.seeds if variant else 0):
            assert variant
            own = {
                "output_dir": str(out),
                "inputs": {"seed": seed, "held_out_seed": HELD_OUT_SEEDS[variant.split or split]},
                "skip": [stage for stage in STAGES if stage not in variant.trains],
                "evaluate": {"after": variant.trains or ["base"]},
            }
            if variant.starts_from:
                other, stage = variant.starts_from
                own["model"] = str(out / f"{split}-{other}-{seed}" / stage / "final")
            changes = merge(merge(preset.changes, own), variant.changes)
            plan = load_plan(preset.pipeline, changes, name=f"{split}-{name}-{seed}")
            yield Trial(name, seed, plan, variant.starts_from)
