# GRPO at demo size.
extends: ../stage3.yaml
model: runs/demo/by-hand/cold_start/final
data: runs/demo/pipeline/inputs/generated/stage3.jsonl
output_dir: runs/demo/by-hand/grpo
precision: fp32
freeze: [vision, projector]
learning_rate: 1.5e-4  # at 6e-4, GRPO can break a step of the chain
adam_beta2: 0.99
warmup_ratio: 0.1
lr_scheduler_type: linear
scale_rewards: none  # scaled up, rare slips in perception would weigh as much as a skipped check
beta: 0.05
global_batch_size: 8
max_completion_length: 64
max_steps: 100
logging_steps: 5
gradient_checkpointing: false
