"""Decode steps as CUDA graphs."""

import torch

from mvstride.inference.decoding import Decoder

FEWEST_SEQUENCES, FEWEST_SLOTS = 16, 1024  # a smaller step takes as long, so it needs no graph of its own


def _round_up(size: int, most: int) -> int:
    """The next of 1, 2, 4, 8, 12, 16, 24, ..., so that few sizes need a graph."""
    power = 1 << (size - 1).bit_length()
    return min(most, power * 3 // 4 if 8 < size <= power * 3 // 4 else power)


class DecodeGraphs:
    """One graph per size. They last from call to call, for as long as no tensor that they read has moved."""

    def __init__(self, decoder: Decoder) -> None:
        self.decoder = decoder
        self.graphs: dict[tuple[int, int], torch.cuda.CUDAGraph] = {}
        self.addresses: list[int] = []

    def drop_stale(self) -> None:
        """Call it after the decoder has opened its cache."""
        if (addresses := self.decoder.addresses()) != self.addresses:
            self.graphs, self.addresses, self.pool = {}, addresses, torch.cuda.graph_pool_handle()

    def advance(self, rows: int, slots: int) -> None:
        decoder = self.decoder
        fewest_rows = -(-FEWEST_SEQUENCES // decoder.settings.rollouts)
        size = (
            _round_up(max(rows, fewest_rows), decoder.rows),
            _round_up(max(slots, FEWEST_SLOTS), decoder.slots),
        )
        if size in self.graphs:
            self.graphs[size].replay()
        else:  # the plain step compiles and loads the kernels, which a capture must not do
            decoder.advance(*size)
            self.graphs[size] = self._capture(*size)

    def _capture(self, rows: int, slots: int) -> torch.cuda.CUDAGraph:
        graph = torch.cuda.CUDAGraph()
        # Other threads, such as NCCL's watchdog, may use CUDA while this one captures.
        with torch.cuda.graph(graph, pool=self.pool, capture_error_mode="thread_local"):
            self.decoder.advance(rows, slots)
        return graph
