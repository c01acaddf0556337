"""A model's files on disk: its settings, its layout of weights, and adapters with their bases."""
