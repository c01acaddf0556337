# `tiny` with a wider model and more records, for about nine minutes of one H100 and 16 cores with `--jobs 15`.
# Never run, so its rates and step counts are untuned.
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
    # More turns than in `tiny`, where they are too few for the model to learn left from right.
    stage1_a: &more_turns {changes: {per_scene: {level2: 28, tilt_change: 4, forward_shift: 5, sideways_shift: 7}}}
    stage1_b: *more_turns
    stage1_c: *more_turns
    stage1_d: *more_turns
    tiny:
      config:
        scale: 0.06
        text_config: {hidden_size: 128, intermediate_size: 256, num_attention_heads: 8, num_key_value_heads: 8}
