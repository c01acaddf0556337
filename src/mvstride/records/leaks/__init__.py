"""Finding test data in training data."""
