# Every run of `tiny`, too small to learn anything. It shows within minutes that they all work.
extends: tiny.yaml
seeds: 1
changes:
  all_stages: {max_steps: 2}
  stages: {grpo: {num_generations: 2}}
  evaluate: {limit: 24}
  inputs:
    batch: 8
    cold_start_batch: 4
    grpo_batch: 2
    grpo_steps: 2
    group_steps: 1
    reply_tokens: 12
    stage1_count: 6
    stage2_count: 4
    stage3_count: 3
    held_out_count: 3
