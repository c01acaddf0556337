"""From replies to a benchmark's score."""
