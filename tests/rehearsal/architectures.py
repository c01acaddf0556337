"""The models that are rehearsed, at their real sizes.

Each function takes a Qwen3-VL processor and a number of layers, or None for all of them. It gives the model's
configuration and its own processor.
"""

from benchmarks.speed.workloads import PRESETS
from mvstride.models import tiny


def qwen3_vl(processor, layers):
    """Qwen3-VL-8B."""
    text, vision = PRESETS["8b"].text, PRESETS["8b"].vision
    if layers:
        text = text | {"num_hidden_layers": layers}
        vision = vision | {"depth": layers, "deepstack_visual_indexes": list(range(min(layers, 3)))}
    return tiny.make_config(processor.tokenizer, text_config=text, vision_config=vision), processor


ARCHITECTURES = {"qwen3_vl": qwen3_vl}
