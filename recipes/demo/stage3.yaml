# GRPO at demo size.
extends: ../stage3.yaml
model: runs/demo/cold_start/final
data: runs/demo/data/stage3.jsonl
output_dir: runs/demo/grpo
precision: fp32
learning_rate: 1.0e-4
global_batch_size: 8
max_completion_length: 160
max_steps: 20
gradient_checkpointing: false
