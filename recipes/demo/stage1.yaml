# Stage 1 at demo size: a tiny model learns from scratch, so every part trains, at a high rate.
extends: ../stage1.yaml
model: runs/demo/pipeline/inputs/tiny
data: runs/demo/pipeline/inputs/generated/stage1.jsonl
output_dir: runs/demo/by-hand/sft
precision: fp32
freeze: []
deepspeed: null
optim: muon  # it learns left from right in a few hundred steps, where AdamW takes a thousand
learning_rate: 3.0e-3
lr_scheduler_type: linear
adam_beta2: 0.95
warmup_ratio: 0.01
global_batch_size: 32
group_size: 1
logging_steps: 10
