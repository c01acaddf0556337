# Stage 1 at demo size: a tiny model learns from scratch, so every part trains, at a high rate.
extends: ../stage1.yaml
model: runs/demo/pipeline/inputs/tiny
data: runs/demo/pipeline/inputs/generated/stage1.jsonl
output_dir: runs/demo/by-hand/sft
precision: fp32
freeze: []
max_image_tokens: 4
learning_rate: 1.2e-3
adam_beta2: 0.95
warmup_ratio: 0.01
global_batch_size: 32
group_size: 1
logging_steps: 10
