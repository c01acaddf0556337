# Stage 1 alone, on the generator's default data. Never run.
extends: gpu.yaml
skip: [cold_start, grpo]

all_stages: {save_steps: 1000, save_total_limit: 100}  # the checkpoints give accuracy over time

stages:
  sft: {max_steps: 8000}

evaluate:
  views: [all, other]
  after: [sft]
  max_new_tokens: 128
