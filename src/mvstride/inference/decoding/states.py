"""What recurrent layers remember of each reply: the rule's state, and the convolution's last inputs."""

import math
from typing import Any, NamedTuple

import torch

from mvstride.models.recurrence import ForestRecurrence, Kernels, recurrent_layers, run_rule


def _layout(config: Any, dtype: torch.dtype) -> list[tuple[tuple[int, ...], torch.dtype]]:
    """The shape and type of each of `States`' tensors, for one layer and one reply."""
    text = config.get_text_config()
    heads, key, value = text.linear_num_value_heads, text.linear_key_head_dim, text.linear_value_head_dim
    channels = 2 * text.linear_num_key_heads * key + heads * value
    return [((heads, key, value), torch.float32), ((channels, text.linear_conv_kernel_dim - 1), dtype)]


def state_bytes(config: Any, dtype: torch.dtype) -> int:
    """For each reply, however long. It is 0 for a model without recurrent layers."""
    layers = sum(recurrent_layers(config))
    return layers and layers * sum(math.prod(shape) * kind.itemsize for shape, kind in _layout(config, dtype))


class States(NamedTuple):
    """Each has (layers, replies, ...), by the replies' numbers. A last, spare reply serves padding."""

    rule: torch.Tensor
    convolution: torch.Tensor

    @classmethod
    def within(cls, memory: torch.Tensor, config: Any, dtype: torch.dtype) -> "States":
        """As many as fill the bytes `memory`."""
        first = sum(recurrent_layers(config)), len(memory) // state_bytes(config, dtype)
        layout = [((*first, *shape), kind) for shape, kind in _layout(config, dtype)]
        parts = memory.split([math.prod(shape) * kind.itemsize for shape, kind in layout])
        states = cls(
            *(part.view(kind).view(shape) for part, (shape, kind) in zip(parts, layout, strict=True))
        )
        for tensor in states:
            tensor[:, -1].zero_()
        return states

    @property
    def spare(self) -> int:
        return self.rule.shape[1] - 1


class PrefillRecurrence:
    """The forest's recurrence. Each of `replies` also gets the state at the end that `sources` numbers."""

    def __init__(
        self, states: States, forest: ForestRecurrence, sources: torch.Tensor, replies: torch.Tensor
    ) -> None:
        self.rule, self.convolution = iter(states.rule), iter(states.convolution)
        self.forest, self.sources, self.replies = forest, sources, replies

    def convolve(
        self, kernels: Kernels, inputs: torch.Tensor, *weights: Any, activation: str
    ) -> torch.Tensor:
        self._keep(next(self.convolution), self.forest.inputs_at_ends(inputs))
        return self.forest.convolve(kernels, inputs, *weights, activation=activation)

    def scan(self, kernels: Kernels, *inputs: torch.Tensor) -> torch.Tensor:
        outputs, states = self.forest.scan_to_ends(kernels, *inputs)
        self._keep(next(self.rule), states)
        return outputs

    def _keep(self, layer: torch.Tensor, at_ends: torch.Tensor) -> None:
        layer.index_copy_(0, self.replies, at_ends.index_select(0, self.sources))


class DecodeRecurrence:
    """Each token of the pass advances the state of its own reply, which `replies` numbers."""

    def __init__(self, states: States, replies: torch.Tensor) -> None:
        self.rule, self.convolution, self.replies = iter(states.rule), iter(states.convolution), replies

    def convolve(
        self, kernels: Kernels, inputs: torch.Tensor, *weights: Any, activation: str
    ) -> torch.Tensor:
        layer = next(self.convolution)
        last = layer.index_select(0, self.replies)  # the kernel shifts the new inputs into it
        outputs = kernels.convolve_step(inputs.transpose(0, 2), last, *weights, activation)
        layer.index_copy_(0, self.replies, last)
        return outputs.transpose(0, 2)

    def scan(self, kernels: Kernels, *inputs: torch.Tensor) -> torch.Tensor:
        layer, apart = next(self.rule), (tensor.transpose(0, 1) for tensor in inputs)
        outputs, states = run_rule(kernels.scan_step, layer.index_select(0, self.replies), *apart)
        layer.index_copy_(0, self.replies, states)
        return outputs.transpose(0, 1)
