"""From scenes to a balanced dataset."""
