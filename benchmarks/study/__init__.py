"""The paper's experiments at a small scale. docs/study.md has the results."""
