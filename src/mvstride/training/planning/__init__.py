"""What a run will need and be fed, worked out without loading weights."""
