# `tiny` with a wider model and three times the rooms, for one GPU and `--jobs 15`. It has never run, so it is untuned.
extends: tiny.yaml
changes:
  inputs:
    batch: 72
    cold_start_batch: 48
    grpo_batch: 36
    stage1_count: 7200
    stage2_count: 2700
    stage3_count: 150
    tiny:
      config:
        scale: 0.06
        text_config: {hidden_size: 128, intermediate_size: 256, num_attention_heads: 8, num_key_value_heads: 8}
