"""Checking a generated dataset for imbalance, leaks and shortcuts."""
