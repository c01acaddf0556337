"""Whole experiments: inputs, stages and evaluations in a chain, on this machine or on Slurm."""
