# The cold start at demo size.
extends: ../stage2.yaml
model: runs/demo/by-hand/sft/final
data: runs/demo/pipeline/inputs/generated/stage2.jsonl
output_dir: runs/demo/by-hand/cold_start
precision: fp32
freeze: [vision, projector]
deepspeed: null
optim: muon
learning_rate: 3.0e-3
lr_scheduler_type: linear
adam_beta2: 0.95
warmup_ratio: 0.03
global_batch_size: 16
group_size: 1
logging_steps: 10
