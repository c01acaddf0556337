"""Faster fp32 arithmetic on a CPU."""
