"""How many tokens a reply may take, where the user has not said."""

from pathlib import Path

from mvstride.models.inference_config import InferenceConfig

THINKING = 16384
"""For a model that may reason whatever it is asked: one with a thinking template, or behind an endpoint."""
REASONING, DIRECT = 4096, 1024
TRAINED_DIRECT = 256
"""For a model that mvstride has trained to answer directly."""


def _template_has(model: Path, text: bytes) -> bool:
    """Read from the files that a processor takes its template from, since loading one takes seconds."""
    files = [*model.glob("chat_template.*"), *model.glob("processor_config.json")]
    return any(text in path.read_bytes() for path in files)


def has_thinking_template(model: Path) -> bool:
    return _template_has(model, b"<think>")


def has_thinking_switch(model: Path) -> bool:
    """The encoder turns such a model's thinking off for a prompt that does not name `<think>`."""
    return _template_has(model, b"enable_thinking")


def default_limit(config: InferenceConfig, usual: int, *, as_trained: bool, may_think: bool) -> int:
    """The `usual` limit of a mode, or room for twice the longest reply that the model was trained on.

    A model that is asked `as_trained` by GRPO gets GRPO's own limit.
    """
    if config.max_completion_length and as_trained:
        return config.max_completion_length
    return max(THINKING if may_think else usual, 2 * (config.longest_reply or 0))
