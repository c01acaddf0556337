"""The benchmarks that show videos."""
