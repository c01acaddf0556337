"""Scores of generated pictures and of gated reasoning, and their part of a report."""
