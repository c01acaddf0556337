"""From losses to updates, with and without DeepSpeed ZeRO."""
