"""mvstride beside TRL, in one run: `python -m benchmarks.speed --help`."""
