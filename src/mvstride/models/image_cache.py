"""Keeps what a frozen vision tower made of an image, so that the image is encoded once."""

from collections.abc import Callable, Container

import torch

from mvstride.batching.collator import HeldKeys, PackedBatch, RowVisual, join_pixels, map_pixels, upload
from mvstride.batching.sequence import Keep, Pixels

States = list[torch.Tensor]


def _host_bytes(state: torch.Tensor) -> int:
    """torch rounds a block of pinned memory up to a power of two."""
    return 1 << (state.nbytes - 1).bit_length() if state.is_cuda else state.nbytes


class ImageCache:
    """The tower's states, before the projector, in host memory and by the visual's key.

    Those kept for the run take at most `budget` bytes. None of them is ever dropped: epochs are shuffled, so
    a newer image is no likelier to come next.

    A kernel's rounding depends on what else is in its batch. So each visual that is to be kept is encoded
    alone, room or not, and a resumed run gets the same bits from an empty cache. With `lockstep`, for ZeRO-3,
    every row calls the tower exactly once instead, and so the `budget` must be 0.
    """

    def __init__(self, budget: float, blank: Pixels, *, lockstep: bool = False) -> None:
        self.budget, self.room, self.blank, self.lockstep = budget, budget, blank, lockstep
        self.held = HeldKeys()
        self._states: dict[int, States] = {}
        self._for_step: set[int] = set()

    def states(self, row: PackedBatch, encode: Callable[[Pixels], States]) -> States:
        """As `encode` would give for the pixels of all the row's visuals."""
        device, found, missing = row.tokens.device, dict[int, States](), list[RowVisual]()
        for visual in row.visuals:
            if visual.keep and visual.key in self._states:
                found[visual.key] = [upload(state, device) for state in self._states[visual.key]]
            else:
                missing.append(visual)
        if self.lockstep and not missing:
            encode(map_pixels(lambda tensor: upload(tensor, device), self.blank))
        together = [visual for visual in missing if self.lockstep or not visual.keep]
        alone = [[visual] for visual in missing if visual.keep and not self.lockstep]
        for batch in filter(None, [together, *alone]):
            counts = [visual.features for visual in batch]
            states = encode(join_pixels([row.pixels_of(visual) for visual in batch]))
            pieces = [state.split([len(state) * n // sum(counts) for n in counts]) for state in states]
            for visual, *own in zip(batch, *pieces, strict=True):
                found[visual.key] = own
                self._keep(visual, own)
        return [torch.cat(level) for level in zip(*(found[v.key] for v in row.visuals), strict=True)]

    def _keep(self, visual: RowVisual, states: States) -> None:
        size = sum(map(_host_bytes, states))
        if Keep.RUN in visual.keep and size <= self.room:
            self.room -= size
        elif Keep.STEP in visual.keep:
            self._for_step.add(visual.key)
        else:
            return
        # From a GPU they go to pinned memory. The host need not wait, since only that GPU reads them.
        self._states[visual.key] = [state.to("cpu", non_blocking=True, copy=True) for state in states]
        self.held.add(visual.key)

    def release(self, but: Container[int] = ()) -> None:
        """Drop what was kept for the step only."""
        for key in [key for key in self._for_step if key not in but]:
            self.held.discard(key)
            self._for_step.remove(key)
            del self._states[key]
