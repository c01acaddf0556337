"""Getting replies from a model: the sampler, vLLM and endpoints, and the journal that keeps replies."""
