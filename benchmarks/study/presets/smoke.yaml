# Every run of `tiny`, too small to learn anything. It shows within minutes that they all work.
extends: tiny.yaml
seeds: 1
changes:
  stages: {grpo: {num_generations: 2}}
  evaluate: {limit: 24}
  inputs:
    batch: 8
    cold_start_batch: 4
    grpo_batch: 2
    group_steps: 1
    sft_steps: 2
    cold_start_steps: 2
    pooled_steps: 2
    grpo_steps: 2
    reply_tokens: 12
    stage1_count: 1
    stage2_count: 2
    stage3_count: 3
    held_out_count: 3
