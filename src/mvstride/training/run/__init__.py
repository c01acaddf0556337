"""A run's folder: its log, its checkpoints and its final model."""
