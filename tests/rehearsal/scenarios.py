"""What is rehearsed."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Scenario:
    """A shipped recipe on `data` of inputs.py, or `mvstride eval` where there is no recipe."""

    recipe: str | None
    data: str
    ranks: int = 8
    steps: int = 3
    card: str = "h100"
    overrides: dict = field(default_factory=dict)
    family: str = "qwen3_vl"  # of architectures.py


SCENARIOS = {
    "stage1": Scenario("recipes/stage1.yaml", "stage1", steps=20),
    "stage3": Scenario("recipes/stage3.yaml", "stage3", steps=20),
    "stage2": Scenario("recipes/stage2.yaml", "stage2"),
    "stage1_32": Scenario("recipes/stage1.yaml", "stage1", ranks=32),
    "stage3_32": Scenario("recipes/stage3.yaml", "stage3", ranks=32),
    "stage1_a100": Scenario("recipes/stage1.yaml", "stage1", card="a100", steps=2),
    "stage3_a100": Scenario("recipes/stage3.yaml", "stage3", card="a100", steps=2),
    "stage1_zero1_32": Scenario("recipes/stage1.yaml", "stage1", 32, 2, overrides={"deepspeed": "zero1"}),
    "stage1_zero3": Scenario("recipes/stage1.yaml", "stage1", steps=2, overrides={"deepspeed": "zero3"}),
    "stage3_zero3": Scenario("recipes/stage3.yaml", "stage3", steps=2, overrides={"deepspeed": "zero3"}),
    "stage3_uncompiled": Scenario(
        "recipes/stage3.yaml",
        "stage3",
        steps=1,
        overrides={"torch_compile": False, "max_completion_length": 32},
    ),
    "stage3_grounding": Scenario("recipes/stage3-grounding.yaml", "stage3", steps=2),
    # One rank has all of a step's rows. Smaller steps fill a row as well, and end much sooner.
    "lora_stage1": Scenario("recipes/lora/stage1.yaml", "stage1", 1, 2, overrides={"global_batch_size": 32}),
    "lora_stage2": Scenario("recipes/lora/stage2.yaml", "stage2", 1, 2, overrides={"global_batch_size": 32}),
    "lora_stage3": Scenario("recipes/lora/stage3.yaml", "stage3", 1, 1),
    "qlora_stage1": Scenario("recipes/qlora/stage1.yaml", "stage1", 1, 3, "a10", {"global_batch_size": 32}),
    "qlora_stage2": Scenario("recipes/qlora/stage2.yaml", "six_views", 1, 3, "a10", {"global_batch_size": 8}),
    "qlora_stage3": Scenario("recipes/qlora/stage3.yaml", "stage3", 1, 3, "a10", {"global_batch_size": 8}),
    "moe_lora_stage3": Scenario("recipes/lora/stage3.yaml", "stage3", steps=2, family="qwen3_vl_moe"),
    "geoug_cotrain": Scenario("recipes/geoug/cotrain.yaml", "geoug", steps=2),
    "geoug_traces": Scenario("recipes/geoug/traces.yaml", "geoug", steps=2),
    "geoug_rl": Scenario("recipes/geoug/rl.yaml", "geoug_questions"),
    "evaluation": Scenario(None, "questions", ranks=1),
    "evaluation_a10": Scenario(None, "six_view_questions", ranks=1, card="a10"),
}
OTHER_FAMILIES = (
    "qwen2_vl",
    "internvl",
    "qwen3_5",
)
SCENARIOS |= {
    f"{family}_{stage}": Scenario(f"recipes/{stage}.yaml", stage, family=family)
    for family in OTHER_FAMILIES
    for stage in ("stage1", "stage2", "stage3")
}
