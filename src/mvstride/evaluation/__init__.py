"""Benchmarks, scores and reports. Only asking a local model imports torch."""
