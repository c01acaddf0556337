"""Looking at, judging and rewording a generated dataset."""
