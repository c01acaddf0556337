"""How many tokens a reply may take, where the user has not said."""

from pathlib import Path

from mvstride.models.inference_config import InferenceConfig

THINKING = 16384
"""For a model that may reason whatever it is asked: one with a thinking template, or behind an endpoint."""
REASONING, GATED, DIRECT, TRAINED_DIRECT = 4096, 512, 1024, 256


def has_thinking_template(model: Path) -> bool:
    """Read from the files that a processor takes its template from, since loading one takes seconds."""
    files = [*model.glob("chat_template.*"), *model.glob("processor_config.json")]
    return any(b"<think>" in path.read_bytes() for path in files)


def default_limit(inference_config: InferenceConfig, mode: str, *, may_think: bool) -> int:
    """GRPO's own limit in the mode that it trained; else room for twice the longest reply that was taught."""
    is_gated = mode not in ("direct", "reasoning")
    is_as_trained = mode == inference_config.mode or (
        is_gated and inference_config.mode not in ("direct", "reasoning")
    )
    if inference_config.max_completion_length and is_as_trained:
        return inference_config.max_completion_length
    direct = TRAINED_DIRECT if inference_config.longest_reply else DIRECT
    usual = THINKING if may_think else GATED if is_gated else REASONING if mode == "reasoning" else direct
    return max(usual, 2 * (inference_config.longest_reply or 0))
