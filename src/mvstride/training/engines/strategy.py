"""How a recipe runs on given hardware: what is sharded, compiled and recomputed."""

from dataclasses import dataclass
from typing import Any

from mvstride.training.config import EngineConfig
from mvstride.training.engines.zero_config import zero_config

H100_BYTES = 78.5 * 2**30  # what torch can use of an 80 GB card


@dataclass(frozen=True)
class Hardware:
    """`gpu_bytes` is one GPU's memory, or None on a CPU. ZeRO applies to ranks that were `launched`."""

    ranks: int
    ranks_on_node: int
    gpu_bytes: float | None
    launched: bool

    @classmethod
    def h100s(cls, gpus: int) -> "Hardware":
        return cls(gpus, min(gpus, 8), H100_BYTES, gpus > 1)


@dataclass(frozen=True)
class Strategy:
    """With `whole_gradients`, each rank holds all gradients through a step, and reduces them once."""

    hardware: Hardware
    zero_config: dict[str, Any] | None
    compiled: bool
    recompute: float  # the share of the decoder's layers, from the first
    whole_gradients: bool

    @classmethod
    def preferred(cls, recipe: EngineConfig, hardware: Hardware) -> "Strategy":
        """The fastest that the recipe allows, whether or not it fits."""
        config = zero_config(recipe, hardware.ranks) if hardware.launched else None
        stage = config["zero_optimization"]["stage"] if config else 0
        flex = hardware.gpu_bytes is not None and recipe.attn_implementation == "flex_attention"
        return cls(
            hardware,
            config,
            compiled=recipe.torch_compile and flex and stage < 3,
            # Uncompiled layers keep so much that ZeRO-3 would otherwise need more memory than ZeRO-2.
            recompute=stage == 3
            if recipe.gradient_checkpointing == "auto"
            else recipe.gradient_checkpointing,
            whole_gradients=stage < 2 or (stage == 2 and recipe.gradient_reduction != "per_row"),
        )

    @property
    def zero(self) -> dict[str, Any]:
        return self.zero_config["zero_optimization"] if self.zero_config else {"stage": 0}

    @property
    def stage(self) -> int:
        return self.zero["stage"]

    def offloads(self, what: str) -> bool:
        """`what` is "optimizer" or "param"."""
        return (self.zero.get(f"offload_{what}") or {}).get("device", "none") != "none"
