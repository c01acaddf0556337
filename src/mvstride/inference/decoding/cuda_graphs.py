"""Decode passes as CUDA graphs."""

import torch

from mvstride.inference.decoding.cache import CacheTensors
from mvstride.inference.decoding.decoder import DecodePass, Decoder


class DecodeGraphs:
    """One graph per shape. They last from call to call, for as long as no tensor that they read has moved."""

    def __init__(self, decoder: Decoder) -> None:
        self.decoder = decoder
        self.graphs: dict[tuple[int, ...], tuple[torch.cuda.CUDAGraph, DecodePass, torch.Tensor]] = {}
        self.addresses: list[int] = []

    def drop_stale(self, cache: CacheTensors) -> None:
        """Call it with each new cache."""
        policy = self.decoder.policy
        own = [cache.slots, *(cache.states or ())]
        addresses = [tensor.data_ptr() for tensor in (*own, *policy.parameters(), *policy.buffers())]
        addresses += [size for tensor in own for size in tensor.shape]
        if addresses != self.addresses:
            self.graphs, self.addresses, self.pool = {}, addresses, torch.cuda.graph_pool_handle()

    def decode(self, cache: CacheTensors, stride: int, width: int, given: DecodePass) -> torch.Tensor:
        """As `Decoder.decode`, for tokens that fill their grid."""
        shape = (len(given.labels), stride, width)
        if shape not in self.graphs:
            # An ordinary pass first compiles and loads the kernels, which a capture must not do.
            inputs = DecodePass(given.labels.clone(), given.tokens.clone(), given.uniforms.clone())
            result = self.decoder.decode(cache, stride, width, inputs)
            self.graphs[shape] = self._capture(cache, stride, width, inputs, result), inputs, result
            return result.clone()
        graph, inputs, result = self.graphs[shape]
        inputs.labels.copy_(given.labels)
        inputs.tokens.copy_(given.tokens)
        inputs.uniforms.copy_(given.uniforms)
        graph.replay()
        return result.clone()

    def _capture(
        self, cache: CacheTensors, stride: int, width: int, inputs: DecodePass, result: torch.Tensor
    ) -> torch.cuda.CUDAGraph:
        graph = torch.cuda.CUDAGraph()
        # Other threads, such as NCCL's watchdog, may use CUDA while this one captures.
        with torch.cuda.graph(graph, pool=self.pool, capture_error_mode="thread_local"):
            result.copy_(self.decoder.decode(cache, stride, width, inputs))
        return graph
