"""Reasoning chains: writing them, and reading what they state."""
