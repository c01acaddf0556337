# GRPO at demo size.
extends: ../stage3.yaml
model: runs/demo/by-hand/cold_start/final
data: runs/demo/pipeline/inputs/generated/stage3.jsonl
output_dir: runs/demo/by-hand/grpo
precision: fp32
learning_rate: 1.0e-4
global_batch_size: 8
max_completion_length: 160
max_steps: 20
gradient_checkpointing: false
