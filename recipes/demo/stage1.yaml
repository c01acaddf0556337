# Stage 1 at demo size: a tiny model learns from scratch, so every part trains, at a high rate.
extends: ../stage1.yaml
model: runs/demo/model
data: runs/demo/data/stage1.jsonl
output_dir: runs/demo/sft
precision: fp32
freeze: []
learning_rate: 4.0e-3
warmup_ratio: 0.03
global_batch_size: 64
max_steps: 1500
logging_steps: 10
