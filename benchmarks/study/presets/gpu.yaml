# `tiny` with a wider model and more records, for about nine minutes of one H100 and 16 cores with `--jobs 15`.
extends: tiny.yaml
changes:
  inputs:
    batch: 96
    cold_start_batch: 48
    grpo_batch: 32
    sft_steps: 3000
    cold_start_steps: 1200
    pooled_steps: 3600
    grpo_steps: 25
    group_steps: 150
    stage1_count: 600
    stage2_count: 800
    held_out_count: 150
    tiny:
      config:
        scale: 0.06
        text_config: {hidden_size: 128, intermediate_size: 256, num_attention_heads: 8, num_key_value_heads: 8}
