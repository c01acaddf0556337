"""What GeoUG adds to a pipeline: an input, the step that writes traces, and a comparison of tasks."""
