# The run that the probes are set beside. It shares its training with gpu-groups.yaml. Never run.
extends: gpu-groups.yaml
