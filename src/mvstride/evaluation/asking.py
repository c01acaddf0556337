"""TO DELETE with the renames."""

from mvstride.evaluation.generation import PLAIN_MODES, GenerationOptions, Mode, fill, probed, prompt_content

__all__ = ["PLAIN_MODES", "GenerationOptions", "Mode", "fill", "probed", "prompt_content"]
