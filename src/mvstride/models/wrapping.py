"""Changes what a stock module does for one call, by standing in for its submodules."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import torch


@contextmanager
def replaced(
    parent: torch.nn.Module, names: Iterable[str], stand_in: Callable[[torch.nn.Module], torch.nn.Module]
) -> Iterator[None]:
    own = {name: parent.get_submodule(name) for name in names}
    try:
        for name, module in own.items():
            parent.set_submodule(name, stand_in(module))
        yield
    finally:
        for name, module in own.items():
            parent.set_submodule(name, module)


class AtTokens(torch.nn.Module):
    """Runs a `module` that treats each token apart on the `wanted` ones only. The others get zeros."""

    def __init__(self, module: torch.nn.Module, wanted: torch.Tensor) -> None:
        super().__init__()
        self.module, self.wanted = module, wanted

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        some = self.module(hidden.squeeze(0).index_select(0, self.wanted)[None]).squeeze(0)
        return some.new_zeros(hidden.shape[1], some.shape[1]).index_copy_(0, self.wanted, some)[None]
