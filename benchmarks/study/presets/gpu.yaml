# `tiny` with a wider model and three times the rooms, for one GPU and `--jobs 15`. It has never run, so it is untuned.
extends: tiny.yaml
changes:
  inputs:
    batch: 96
    cold_start_batch: 48
    grpo_batch: 32
    stage1_count: 5400
    stage2_count: 2100
    stage3_count: 150
    tiny:
      config:
        scale: 0.06
        text_config: {hidden_size: 128, intermediate_size: 256, num_attention_heads: 8, num_key_value_heads: 8}
