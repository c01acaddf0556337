"""Reasoning that drafts, decides whether to measure depth, and measures."""
