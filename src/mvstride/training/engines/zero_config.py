"""The DeepSpeed configuration that a recipe's `deepspeed` key stands for."""

import json
from pathlib import Path
from typing import Any

from mvstride.errors import UserError
from mvstride.settings import merge
from mvstride.training.config import EngineConfig

PRESETS = {
    f"zero{stage}": {"zero_optimization": {"stage": stage, "overlap_comm": True}} for stage in (1, 2, 3)
}
# Unless a file says otherwise. A gradient goes to the rank that owns it alone, which halves the traffic.
DEFAULTS = {
    "zero_optimization": {"use_multi_rank_bucket_allreduce": False, "reduce_bucket_size": 200_000_000}
}


def _without_auto(values: dict[str, Any]) -> dict[str, Any]:
    """Files written for transformers say "auto" where the trainer decides."""
    return {k: _without_auto(v) if isinstance(v, dict) else v for k, v in values.items() if v != "auto"}


def _read(path: Path) -> dict[str, Any]:
    try:
        values = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise UserError(
            f"deepspeed: give zero1, zero2, zero3, null or a JSON file; {path}: {error}"
        ) from None
    config = _without_auto(values) if isinstance(values, dict) else {}
    if config.get("zero_optimization", {}).get("stage") not in (1, 2, 3):
        raise UserError(f"deepspeed: {path} must set zero_optimization.stage to 1, 2 or 3")
    for section, setting in (("optimizer", "params"), ("scheduler", "params"), ("fp16", "enabled")):
        if config.pop(section, {}).get(setting):
            raise UserError(f"deepspeed: remove '{section}' from {path}; the recipe sets it")
    return config


def zero_config(recipe: EngineConfig, ranks: int = 1) -> dict[str, Any] | None:
    if recipe.deepspeed is None:
        return None
    decided_here = {
        # The trainer marks the last row of each step itself, so these batch sizes only need to agree.
        "train_batch_size": ranks,
        "train_micro_batch_size_per_gpu": 1,
        "gradient_accumulation_steps": 1,
        "gradient_clipping": recipe.max_grad_norm,
        "bf16": {"enabled": recipe.precision == "bf16", "check_grad_overflow": True},
        "timers": {"throughput": {"enabled": False}},  # it would make the host wait for the GPU
        "zero_allow_untested_optimizer": True,
        "zero_force_ds_cpu_optimizer": False,
    }
    config = merge(
        merge(DEFAULTS, PRESETS.get(recipe.deepspeed) or _read(Path(recipe.deepspeed))), decided_here
    )
    if config["zero_optimization"]["stage"] == 1:
        config["zero_optimization"] = config["zero_optimization"] | {"overlap_comm": False}
    return config
