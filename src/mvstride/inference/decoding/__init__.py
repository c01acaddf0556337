"""The parts of the sampler: its cache, its passes through the decoder, and speculative drafts."""
