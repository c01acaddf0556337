"""Level III types beyond the paper's, which other benchmarks ask."""
